"""camtrapR's `ProblemN_from` and `ProblemN_to` columns, from the table to the exports."""

from datetime import datetime
from itertools import pairwise

import numpy as np
import pytest

from camtrap_al.domain.deployment import DeploymentIndex
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.deployments.outages import format_outage_columns
from camtrap_al.formats.deployments.sheet import find_ignored_columns, read_deployments
from camtrap_al.formats.tables.table import write_table
from camtrap_al.statistics.ecology.effort import build_operation_matrix, count_outage_nights
from tests.ecology.random_surveys import generate_survey
from tests.ecology.test_against_r import R_RESULTS
from tests.formats.survey_records import fill_templates
from tests.projects import read_rows, write_rows

HEADER = "camera,start,end,Problem1_from,Problem1_to,Problem2_from,Problem2_to"
FIVE_DAYS = "A,2024-05-01,2024-05-05"
TIMED_FIVE_DAYS = "A,2024-05-01 12:00,2024-05-05 12:00"


def write_lines(directory, *lines):
    """Write `lines` to `deployments.csv` in `directory`, and return its path."""
    file = directory / "deployments.csv"
    file.write_text("\n".join(lines), encoding="utf-8")
    return file


def parse_lines(directory, *lines):
    """Return the deployments parsed from a table of `lines`."""
    return read_deployments(write_lines(directory, *lines), [])


def compute_daily_effort(deployments):
    """Return the effort on each day of one site with `deployments`."""
    return build_operation_matrix({"site": deployments}).daily_effort[0].round(4).tolist()


@pytest.mark.parametrize(
    ("row", "expected_effort"),
    [
        (f"{FIVE_DAYS},NA,NA,,", [1, 1, 1, 1, 1]),
        (f"{FIVE_DAYS},2024-05-02,2024-05-03", [1, 0, 0, 1, 1]),
        (f"{FIVE_DAYS},,,2024-05-02,2024-05-02", [1, 0, 1, 1, 1]),
        (f"{FIVE_DAYS},2024-05-04,2024-05-05,2024-05-01,2024-05-01", [0, 1, 1, 0, 0]),
        (f"{FIVE_DAYS},2024-05-02,2024-05-03,2024-05-03,2024-05-04", [1, 0, 0, 0, 1]),
        (f"{FIVE_DAYS},2024-05-01,2024-05-05", [0, 0, 0, 0, 0]),
        (f"{FIVE_DAYS},2024-05-02 18:00,2024-05-04 06:00", [1, 0.75, 0, 0.75, 1]),
        (f"{FIVE_DAYS},2024-05-02 00:00,2024-05-04 00:00", [1, 0, 0, 1, 1]),
        (f"{FIVE_DAYS},2024-05-04 18:00,2024-05-06 00:00", [1, 1, 1, 0.75, 0]),
        (f"{TIMED_FIVE_DAYS},2024-05-01,2024-05-01,2024-05-05,2024-05-05", [0, 1, 1, 1, 0]),
        (f"{TIMED_FIVE_DAYS},2024-05-01 12:00,2024-05-05 12:00", [0, 0, 0, 0, 0]),
    ],
)
def test_outages_are_subtracted_from_effort(tmp_path, row, expected_effort):
    deployments = parse_lines(tmp_path, HEADER, row)
    assert compute_daily_effort(deployments) == expected_effort
    assert bool(deployments[0].split_at_outages()) == any(expected_effort)


def test_outage_columns_are_parsed_in_any_number_and_order(tmp_path):
    days = range(12, 0, -1)
    header = ",".join(f"problem{day}.to,Problem {day} From" for day in days)
    cells = ",".join(f"{2 * day}/5/24,{2 * day}/5/24" for day in days)
    deployments = parse_lines(tmp_path, f"camera,start,end,{header}", f"A,1/5/24,24/5/24,{cells}")
    assert compute_daily_effort(deployments) == [1, 0] * 12


def test_outage_date_determines_day_month_order(tmp_path):
    (deployment,) = parse_lines(tmp_path, HEADER, "A,5/1/24,6/7/24,5/15/24,5/28/24")
    assert deployment.end == datetime(2024, 6, 7, 23, 59, 59)
    assert count_outage_nights([deployment]) == 14


def test_outage_with_utc_offset_is_converted_to_camera_time(tmp_path):
    row = f"{FIVE_DAYS},2024-05-02T12:00Z,2024-05-03T00:00Z,,,UTC+6"
    deployments = parse_lines(tmp_path, f"{HEADER},timezone", row)
    assert compute_daily_effort(deployments) == [1, 0.75, 0.75, 1, 1]


def test_site_loses_effort_only_while_all_cameras_are_inactive(tmp_path):
    rows = f"S,{FIVE_DAYS},2024-05-02,2024-05-03", "S,B,2024-05-01,2024-05-05,2024-05-03,2024-05-04"
    deployments = parse_lines(tmp_path, f"site,{HEADER}", *rows)
    assert compute_daily_effort(deployments) == [1, 1, 0, 1, 1]
    assert count_outage_nights(deployments) == 1


@pytest.mark.parametrize(
    ("cells", "expected_message"),
    [
        ("2024-05-02,", "Problem1_from is '2024-05-02', but Problem1_to is empty"),
        (",,NA,2024-05-02", "Problem2_to is '2024-05-02', but Problem2_from is empty"),
        ("2024-05-03,2024-05-02", "Problem1_to '2024-05-02' is not after Problem1_from"),
        ("2024-05-03 10:00,2024-05-03 10:00", "Problem1_to .* is not after"),
        ("2024-04-30,2024-05-02", "Problem1, .* is not within the deployment"),
        ("2024-05-04,2024-05-06", "Problem1, .* is not within the deployment"),
        ("2024-05-02,2024-05-04,2024-05-03,2024-05-05", "Problem2 overlaps Problem1"),
        ("2024-05-02,retrieval", "'retrieval' is not a date"),
    ],
)
def test_invalid_period_is_rejected_with_line_number(tmp_path, cells, expected_message):
    with pytest.raises(UserError, match=f"line 3: {expected_message}"):
        parse_lines(tmp_path, HEADER, "B,2024-05-01,2024-05-05", f"{FIVE_DAYS},{cells}")


def test_period_without_its_second_column_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"line 2: .* Problem3_to is empty"):
        parse_lines(tmp_path, "camera,start,end,Problem3_from", f"{FIVE_DAYS},2024-05-02")


@pytest.mark.parametrize("seed", range(len(R_RESULTS)))
def test_effort_from_problem_columns_equals_camtrapr(tmp_path, seed):
    lines = [HEADER]
    for camera, periods in DeploymentIndex(generate_survey(seed)[0]).by_camera.items():
        gaps = [f"{earlier.end},{later.start}" for earlier, later in pairwise(periods)]
        lines.append(",".join([camera, str(periods[0].start), str(periods[-1].end), *gaps]))
    actual = build_operation_matrix(
        DeploymentIndex(parse_lines(tmp_path, *lines)).by_camera
    ).daily_effort
    rows_in_r = [row for _, row in sorted(R_RESULTS[seed]["by_camera"].items())]
    expected = np.array([row.replace("NA", "nan").split() for row in rows_in_r], float)
    np.testing.assert_allclose(actual, expected, atol=0.0002)


def test_formatted_outages_round_trip(tmp_path):
    deployments = parse_lines(
        tmp_path,
        HEADER,
        f"{TIMED_FIVE_DAYS},2024-05-01,2024-05-02,2024-05-04 08:30,2024-05-05",
        "B,2024-05-01,2024-05-05",
    )
    headers, outage_rows = format_outage_columns(deployments)
    rows = [
        [deployment.camera, str(deployment.start), str(deployment.end), *cells]
        for deployment, cells in zip(deployments, outage_rows, strict=True)
    ]
    write_table(tmp_path / "copy.csv", ["camera", "start", "end", *headers], rows)
    assert read_deployments(tmp_path / "copy.csv", []) == deployments


def test_ignored_columns_include_unnamed_and_shadowed_columns(tmp_path):
    file = write_lines(
        tmp_path,
        "camera,start,end,Problem1_from,Problem1_to,Bait,Unused,site,station,location,,firstPhoto",
        f"{FIVE_DAYS},2024-05-02,2024-05-03,fish,,Ford,Ford,North,flooded,2024-05-01",
    )
    assert find_ignored_columns(file) == ["Bait", "location", "column 11"]


def test_ignored_columns_are_reported_for_both_sources(survey, cli, tmp_path):
    lines = "camera,start,end,Downtime", "cam01,2025-05-01,2025-05-02,1 day"
    file = write_lines(tmp_path, *lines)
    assert "'Downtime'" in cli("deployments", file).stderr
    assert "'Downtime'" in cli("deployments", file, "--json").json["notes"][0]
    (cli.project_directory / "survey").mkdir()
    write_lines(cli.project_directory / "survey", *lines)
    assert "'Downtime'" in cli("export", "--format", "camera-operation").stderr


@pytest.fixture
def survey_with_outages(survey, cli, tmp_path):
    """A survey with outages on 2-3 May for `cam01` and throughout for `cam03`.

    Every camera has 54 images on 1 May and 6 on 2 May.
    """
    survey.record_true_labels(survey.true_labels)
    outages = {"cam01": "2025-05-02,2025-05-03", "cam03": "2025-05-01,2025-05-04"}
    rows = [
        f"{camera},5,-3,UTC+1,2025-05-01,2025-05-04,{outages.get(camera, ',')}"
        for camera in (f"cam0{number}" for number in range(1, 6))
    ]
    header = "camera,latitude,longitude,timezone,start,end,Problem1_from,Problem1_to"
    cli("deployments", write_lines(tmp_path, header, *rows))
    return survey


def export_rows(cli, *options):
    """Run `export --format` with `options`, and return the rows of its output."""
    return read_rows(cli("export", "--json", "--format", *options).json["out"])


@pytest.mark.usefixtures("survey_with_outages")
def test_deployments_reports_stored_outages_and_their_media(cli):
    result = cli("deployments", "--json").json
    assert list(result["trap_nights"].values()) == [2, 4, 0, 4, 4]
    assert list(result["outage_nights"].values()) == [2, 0, 4, 0, 0]
    photo_counts = {camera: len(paths) for camera, paths in result["photos_in_outages"].items()}
    assert (photo_counts, result["photos_outside"]) == ({"cam01": 6, "cam03": 60}, {})
    assert "excludes 6.0 trap-nights lost to outages" in cli("deployments").stdout


@pytest.mark.usefixtures("survey_with_outages")
def test_outage_is_neither_effort_nor_absence_nor_detection(cli):
    def get_cells(row):
        return list(row.values())[1:]

    operation = export_rows(cli, "camera-operation")
    assert (get_cells(operation[0]), get_cells(operation[2])) == ([*"1001"], [*"0000"])
    assert get_cells(export_rows(cli, "camera-operation", "--from", "2025-05-03")[0]) == [*"01"]
    history = export_rows(cli, "detection-history", "--species", "deer", "--occasion", 1)
    assert (get_cells(history[0]), get_cells(history[2])) == (["1", "NA", "NA", "0"], ["NA"] * 4)
    event_days = {(event["site"], event["start"][:10]) for event in export_rows(cli, "events")}
    assert {site_day for site_day in event_days if site_day[0] in ("cam01", "cam03")} == {
        ("cam01", "2025-05-01")
    }


@pytest.mark.usefixtures("survey_with_outages")
def test_report_rates_use_active_trap_nights(cli, tmp_path):
    cli("report", "--out", tmp_path / "report.html")

    sites = read_rows(tmp_path / "report-tables/sites.csv")
    trap_nights = {row["site"]: float(row["trap_nights"]) for row in sites}
    assert trap_nights == {"cam01": 2, "cam02": 4, "cam04": 4, "cam05": 4}
    row = read_rows(tmp_path / "report-tables/species.csv")[0]
    assert float(row["rate_per_100_nights"]) == pytest.approx(100 * int(row["events"]) / 14)
    assert "6 trap-nights lost to outages" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.usefixtures("survey_with_outages")
def test_camtrap_dp_has_one_deployment_for_each_active_period(cli, tmp_path):
    fill_templates(cli)

    result = cli("export", "--format", "camtrap-dp", "--out", tmp_path / "package")

    periods = [
        (row["cameraID"], row["deploymentStart"][:10], row["deploymentEnd"][:10])
        for row in read_rows(tmp_path / "package/deployments.csv")
        if row["cameraID"] in ("cam01", "cam03")
    ]
    assert periods == [("cam01", "2025-05-01", "2025-05-01"), ("cam01", "2025-05-04", "2025-05-04")]
    assert len(read_rows(tmp_path / "package/media.csv")) == 300 - 66
    assert "during an outage, left out: 66" in result.stderr


def test_deployments_template_keeps_outages(survey, cli, tmp_path):
    row = "cam01,2025-05-01,2025-05-04,2025-05-02,2025-05-03"
    cli("deployments", write_lines(tmp_path, HEADER, row))
    cli("export", "--format", "camtrap-dp", "--templates")
    template = cli.project_directory / "survey/deployments.csv"
    write_rows(template, read_rows(template)[:1])

    result = cli("deployments", "--json").json

    assert str(template) in result["notes"][0]
    assert result["trap_nights"]["cam01"] == 2
