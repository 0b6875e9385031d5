"""Parsing, validation and resolution of deployments."""

from datetime import datetime

import pytest

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.deployments.sheet import read_deployments
from camtrap_al.services.ingestion.grouping import GROUPING_STALE, regroup_media
from tests.formats.survey_records import fill_templates
from tests.projects import read_rows, write_rows

HEADER = "camera,start,end,latitude,longitude,timezone,site"
MAY = "2024-05-01,2024-05-31"


def parse_rows(directory, *rows, header=HEADER):
    """Return the deployments parsed from a table of `header` and `rows`."""
    (directory / "d.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return read_deployments(directory / "d.csv", ["A", "007"])


@pytest.mark.parametrize(
    "row",
    [
        "007;-1,5;35,25;25.06.2024;30.06.2024;UTC-3",
        "7;1.5° S;35.25 E;6/25/2024;6/30/2024;-03:00",
        "007;\N{MINUS SIGN}1.5;+35.25;2024-06-25T03:00Z;2024-06-30;america/sao paulo",
        "007;-1.5;35.25;2024-06-25T00:00-03:00;2024-06-30;",
    ],
)
def test_read_deployments_accepts_alternative_notations(tmp_path, row):
    (deployment,) = parse_rows(tmp_path, row, header="Camera;Lat;Longitude;Start;End;Time zone")
    assert (deployment.camera, deployment.site, deployment.latitude, deployment.longitude) == (
        "007",
        "007",
        -1.5,
        35.25,
    )
    assert (
        deployment.start.replace(tzinfo=deployment.zone).isoformat() == "2024-06-25T00:00:00-03:00"
    )
    assert deployment.end == datetime(2024, 6, 30, 23, 59, 59)


def test_consecutive_rows_share_boundary_day_and_inherit_location(tmp_path):
    first, second = parse_rows(
        tmp_path, f"A,{MAY},51.2,5.3,UTC+1,Ford", "a,2024-05-31,2024-06-09,,,,"
    )
    assert (second.start - first.end).total_seconds() == 1
    assert second._replace(start=first.start, end=first.end) == first


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([f"A,{MAY}", "a,2024-05-30,2024-06-09"], "line 3: .* overlaps the one on line 2"),
        (["A,2024-05-10,2024-05-10", f"A,{MAY}"], "line 3: .* overlaps"),
        ([f"A,{MAY}", f"A,{MAY}"], "line 3: .* overlaps"),
        (["A,2024-05-31,2024-05-01"], "line 2: .* end before its start"),
        ([f"A,{MAY},-118.2,34.1"], "line 2: latitude and longitude look swapped"),
        ([f"A,{MAY},5.3 E,51.2 N"], "line 2: .* swapped"),
        ([f"A,{MAY},5.3,51.2,Europe/Amsterdam"], "line 2: .* swapped"),
        ([f"A,{MAY},5.3,51.2", f"B,{MAY},51.2,5.4", f"C,{MAY},51.3,5.3"], "line 2: .* swapped"),
        ([f"A,{MAY},95,135"], "latitude '95' is not in decimal degrees"),
        ([f"A,{MAY},51.2,"], "no longitude"),
        ([f"A,{MAY},,,CEST"], "timezone 'CEST' is not known"),
        (["A,01/06/2024,02/06/2024"], "line 2: '01/06/2024' could be"),
        (["A,2024-05-01,"], "line 2: camera 'A' has no end"),
        ([f"A,{MAY},51.2,5.3", "A,2024-06-02,2024-06-09,51.4,5.3"], "line 3: .* was moved"),
        ([f"A,{MAY}", f"O07,{MAY}"], "line 3: the project has no camera 'O07'"),
        ([], "no rows"),
    ],
)
def test_invalid_deployment_is_rejected_with_line_number(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        parse_rows(tmp_path, *rows)


def test_deployments_reports_gaps_inferred_dates_and_excluded_media(survey, cli, tmp_path):
    assert "from the day of its first photo" in cli("deployments").stderr
    rows = [
        {"camera": "cam01", "start": "2025-04-21", "end": "2025-04-30"},
        {"camera": "cam01", "start": "2025-05-02", "end": "2025-05-03"},
    ]
    result = cli("deployments", write_rows(tmp_path / "d.csv", rows), "--json").json
    assert result["trap_nights"] == {"cam01": 12, "cam02": 2, "cam03": 2, "cam04": 2, "cam05": 2}
    assert len(result["photos_outside"]["cam01"]) == 54
    assert "left out: 54, from 'cam01'" in cli("export", "--format", "events").stderr
    rows[1]["start"] = "2025-04-25"
    assert "line 3" in cli.expect_error("deployments", write_rows(tmp_path / "d.csv", rows))


def test_camera_without_media_is_exported_as_absence(survey, cli, tmp_path):
    survey.record_true_labels(survey.true_labels)
    rows = [
        {"camera": f"cam0{number}", "start": "2025-05-01", "end": "2025-05-02"}
        for number in range(1, 7)
    ]
    assert (
        "seen nothing: 'cam06'" in cli("deployments", write_rows(tmp_path / "d.csv", rows)).stderr
    )
    options = "--format", "detection-history", "--species", "deer", "--occasion", 2, "--json"
    assert [row["2025-05-01"] for row in read_rows(cli("export", *options).json["out"])] == [
        *"111110"
    ]


def test_most_recent_of_sheet_and_import_takes_precedence(survey, cli, tmp_path):
    def get_trap_nights():
        return cli("deployments", "--json").json["trap_nights"]["cam01"]

    fill_templates(cli)
    assert get_trap_nights() == 62
    sheet = cli.project_directory / "survey/deployments.csv"
    shortened_rows = [row | {"end": "2025-05-09"} for row in read_rows(sheet)]
    cli("deployments", write_rows(tmp_path / "d.csv", shortened_rows))
    assert get_trap_nights() == 10
    write_rows(sheet, [row | {"end": "2025-05-19"} for row in shortened_rows])
    assert get_trap_nights() == 20


def test_summary_exports_reject_survey_without_timestamps(survey, cli, tmp_path):
    with survey.open_project() as project:
        project.db.execute("UPDATE media SET exif_time = NULL")
    history = "detection-history", "--species", "empty", "--occasion", 1
    for format in (["events"], ["camtrapr"], ["camera-operation"], history):
        assert "No photo has a date" in cli.expect_error("export", "--format", *format)
    assert "No photo has a date" in cli.expect_error("report")
    assert not (cli.project_directory / "exports").exists()


def set_timestamps(survey, sql_expression):
    """Set the timestamps of media 31 to 60, the second half of cam01, to `sql_expression`."""
    with survey.open_project() as project:
        with project.write_transaction():
            project.db.execute(
                f"UPDATE media SET exif_time = {sql_expression} WHERE id BETWEEN 31 AND 60"
            )
            project.state[GROUPING_STALE] = True
        regroup_media(project)


def export_otter_history(survey, cli, *options):
    """Label the last image of cam01 as the only otter, and return its detection history row."""
    survey.true_labels["cam01/IMG_00059.JPG"] = "otter"
    survey.record_true_labels(survey.true_labels)
    history = "--format", "detection-history", "--species", "otter", "--occasion", 1, "--json"
    return read_rows(cli("export", *history, *options).json["out"])[0]


def test_clock_reset_adds_neither_effort_nor_absences(survey, cli, tmp_path):
    set_timestamps(survey, "replace(exif_time, '2025-05', '2000-01')")
    result = cli("deployments", "--json").json
    assert result["trap_nights"]["cam01"] == 3
    assert "clock was reset" in result["notes"][1]
    row = {"camera": "cam01", "start": "2025-05-01", "end": "2025-05-02"}
    cli("deployments", write_rows(tmp_path / "d.csv", [row]))
    assert [*export_otter_history(survey, cli).values()] == ["cam01", "NA", "NA"]


def test_date_filter_does_not_turn_undated_detection_into_absence(survey, cli):
    set_timestamps(survey, "NULL")
    history = export_otter_history(survey, cli, "--to", "2025-05-01")
    assert history == {"site": "cam01", "2025-05-01": "NA"}
