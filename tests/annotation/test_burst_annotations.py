"""Scope, propagation and export of burst-level annotations."""

import json
from collections import defaultdict

import pytest

from camtrap_al.domain.annotation import Scope
from camtrap_al.formats.common.label_file import ReadOptions
from camtrap_al.formats.label_files import read_labels
from tests.conftest import CliRunner
from tests.formats.survey_records import make_media_record, run_export
from tests.projects import create_synthetic_survey, read_rows, write_rows


@pytest.fixture
def survey_with_burst(tmp_path):
    """A new survey, and the paths of one of its multi-frame training bursts."""
    survey = create_synthetic_survey(tmp_path, 2, 30)
    bursts = defaultdict(list)
    with survey.open_project() as project:
        catalog = project.media.load_catalog()
        for frame in project.media.get_media_by_ids(
            catalog.ids[~catalog.held_out].tolist()
        ).values():
            bursts[frame.burst].append(frame.path)
    paths = max(bursts.values(), key=len)
    assert len(paths) > 1
    return survey, paths


@pytest.fixture
def cli(survey_with_burst):
    """A CLI runner for the project of `survey_with_burst`."""
    return CliRunner(survey_with_burst[0].project_directory)


def import_row(cli, tmp_path, **row):
    """Import a sheet that contains only `row`."""
    cli("label", write_rows(tmp_path / "row.csv", [row]))


def export_rows(cli, source):
    """Export the project, and return the rows with the given `source`."""
    rows = read_rows(cli("export", "--json").json["out"])
    return [row for row in rows if row["source"] == source]


def test_note_keeps_scope_and_disputed_annotation_does_not_propagate(
    cli, survey_with_burst, tmp_path
):
    paths = survey_with_burst[1]
    import_row(cli, tmp_path, path=paths[0], label="boar", scope="burst")
    note = {"label": "boar", "notes": "wallow", "labeller": "Ana"}
    correction = {"label": "lynx", "scope": "burst"}
    for row in (note, note, correction, correction):
        import_row(cli, tmp_path, path=paths[0], **row)
        labels = [(row["label"], row["scope"]) for row in export_rows(cli, "human")]
        assert labels == [("boar", "burst")] * len(paths)


def test_one_class_model_exports_blank_confidence(cli, survey_with_burst, tmp_path):
    import_row(cli, tmp_path, path=survey_with_burst[1][0], label="boar")
    assert {row["confidence"] for row in export_rows(cli, "model")} == {""}


def test_export_rejects_open_sheet_of_another_labeller(cli, tmp_path):
    sheet = tmp_path / "sheet.csv"
    cli("suggest", "--for", "Ana", "--out", sheet)
    assert "the sheet for Ana" in cli.expect_error("export", "--out", sheet)


@pytest.mark.parametrize("frame_count", [1, 3])
@pytest.mark.parametrize("format", ["megadetector", "camtrap-dp"])
def test_multi_species_burst_annotation_is_not_a_frame_observation(tmp_path, format, frame_count):
    records = [
        make_media_record(f"A/{index}.jpg", "deer", "fox", scope=Scope.BURST, seen=index == 0)
        for index in range(frame_count)
    ]
    output_path, _ = run_export(tmp_path, format, records)
    if format == "megadetector":
        frame_entries = json.loads(output_path.read_text())["images"]
    else:
        rows = [
            row
            for row in read_rows(output_path / "observations.csv")
            if row["classificationMethod"]
        ]
        frame_entries = [row for row in rows if row["mediaID"]]
        assert len(rows) - len(frame_entries) == 2
    assert bool(frame_entries) == (frame_count == 1)
    assert {
        (row.path, row.observations, row.scope, row.inherited)
        for row in read_labels(output_path, ReadOptions()).rows
    } == {(frame.path, frame.observations, Scope.BURST, not frame.seen) for frame in records}
