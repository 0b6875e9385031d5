"""The layout of the survey report in a browser."""

from tests.projects import create_synthetic_survey


def test_table_header_does_not_break_a_word(context, cli, tmp_path):
    names = ["hippopotamus", "elk", "fox", "deer", "hare", "lynx", "boar", "wolf"]
    survey = create_synthetic_survey(tmp_path, species_fractions=dict.fromkeys(names, 1 / 8))
    survey.record_true_labels(list(survey.true_labels))
    cli("report", "--out", report := tmp_path / "report.html")
    page = context.new_page()
    page.set_content(report.read_text("utf-8"))
    headers = page.locator(".matrix:not(.overlap) thead .name").all()
    assert len(headers) == len(names)
    assert len({header.bounding_box()["height"] for header in headers}) == 1
