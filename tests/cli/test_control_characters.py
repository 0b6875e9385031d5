"""Control characters in user input reach neither the terminal nor a chart."""

import base64
import warnings
from xml.etree import ElementTree

from camtrap_al.reports.charts import create_chart
from tests.projects import write_rows


def test_library_warning_is_printed_without_control_characters(cli):
    cli("--version")
    text = warnings.formatwarning("site \x1b[2J is odd", UserWarning, "library.py", 1)
    assert text == "Warning: site ?[2J is odd\n"


def test_chart_with_control_character_is_valid_svg_and_raises_no_warning():
    with warnings.catch_warnings(action="error"), create_chart() as result:
        result.axes.set_title("狐 \x1b[2J")
    svg = ElementTree.fromstring(base64.b64decode(result.uri.partition(",")[2]))
    assert "狐 ?[2J" in svg.itertext()


def test_newline_and_bidi_override_in_header_are_replaced(survey, cli, tmp_path):
    path = next(iter(survey.true_labels))
    rows = [{"path": path, "label": "fox", "site\nError: forged\u202e": "x"}]
    result = cli("label", write_rows(tmp_path / "labels.csv", rows))
    assert "site?Error: forged?" in result.stdout + result.stderr
