"""The `export` command: round trips, filters and edited exports."""

import shutil
from collections import Counter

import pytest

from tests.formats.survey_records import fill_templates
from tests.projects import create_synthetic_survey, read_rows, write_rows


@pytest.fixture
def labelled_survey(survey, cli, tmp_path):
    """A survey with plain, multi-species, formula-like and burst labels."""
    paths = survey.list_paths(held_out=False)
    survey.record_true_labels(paths[6:60:3])
    rows = [
        {"path": paths[0], "label": "fox; =1+1", "count": "2; 1", "scope": "", "sex": "male;"},
        {"path": paths[3], "label": "deer", "count": "4", "scope": "burst", "sex": ""},
    ]
    cli("label", write_rows(tmp_path / "answers.csv", rows), "--new-species", "=1+1")
    return survey


def export_human_labels(cli):
    """Run a CSV export with `cli` and return the label cells of its human rows."""
    rows = read_rows(cli("export", "--json").json["out"])
    keys = ("path", "label", "count", "scope", "sex", "seen")
    return [[row[key] for key in keys] for row in rows if row["source"] == "human"]


@pytest.mark.parametrize(
    "format", ["csv", "observations", "timelapse", "coco", "camtrap-dp", "megadetector"]
)
def test_export_restores_labels_in_new_project(labelled_survey, cli, tmp_path, format):
    if format == "camtrap-dp":
        fill_templates(cli)
    expected = export_human_labels(cli)
    assert len(expected) == 22
    summary = cli("export", "--format", format, "--json").json
    expected_row_counts = {"observations": 23, "timelapse": 22, "megadetector": 298}
    assert summary["rows"] == expected_row_counts.get(format, 300)
    assert "Recorded 0 labels" in cli("label", summary["out"]).stdout

    cli.project_directory = create_synthetic_survey(tmp_path / "fresh").project_directory
    cli("label", summary["out"], "--new-species", "=1+1")
    assert export_human_labels(cli) == expected


def test_burst_label_marks_other_frames_unseen(labelled_survey, cli):
    rows = read_rows(cli("export", "--json").json["out"])
    assert [row["seen"] for row in rows if row["scope"] == "burst"] == ["yes", "no", "no"]


def test_human_labels_export_without_embeddings_or_media(labelled_survey, cli):
    expected = export_human_labels(cli)
    for directory in (
        labelled_survey.media_root,
        cli.project_directory / "features",
        cli.project_directory / "cache",
    ):
        shutil.rmtree(directory)
    assert export_human_labels(cli) == expected
    assert "guesses are left out" in cli("export").stderr


def test_duplicate_files_share_label_and_count_once(survey, cli):
    paths = list(survey.true_labels)
    survey.true_labels |= {paths[0]: "otter", paths[63]: "mink"}
    survey.record_true_labels([paths[0], paths[63]])
    with survey.open_project() as project:
        project.db.execute("UPDATE media SET copy_of = id - 60 WHERE camera = 'cam02'")
    rows = read_rows(cli("export", "--trusted-only", "--json").json["out"])
    assert [row["label"] for row in rows if row["label"]] == ["otter", "mink"] * 2
    events = read_rows(cli("export", "--format", "events", "--json").json["out"])
    assert [(row["site"], row["species"]) for row in events] == [
        ("cam01", "mink"),
        ("cam01", "otter"),
    ]


def test_events_include_predictions_only_with_option(labelled_survey, cli):
    def count_sources(*options):
        summary = cli("export", "--format", "events", "--json", *options).json
        return Counter(row["source"] for row in read_rows(summary["out"])), " ".join(
            summary["notes"]
        )

    trusted_counts, notes = count_sources()
    assert trusted_counts.keys() == {"human"}
    assert "278 of 300 photos have neither a human nor an accepted label" in notes
    all_counts, notes = count_sources("--with-guesses")
    assert f"{all_counts['model']} of {all_counts.total()} events rest on" in notes
    assert all_counts["human"] == trusted_counts["human"] < all_counts["model"]


def test_export_filters_by_camera_site_species_and_date(labelled_survey, cli, tmp_path):
    def export_rows(*options):
        return read_rows(cli("export", "--json", *options).json["out"])

    site = {"camera": "cam02", "site": "Ford", "start": "2025-04-20", "end": "2025-05-09"}
    cli("deployments", write_rows(tmp_path / "d.csv", [site, site | {"camera": "cam03"}]))
    all_rows = export_rows()
    assert (
        export_rows("--camera", "CAM02", "--camera", "cam03")
        == all_rows[60:180]
        == export_rows("--site", "ford")
    )
    assert export_rows("--species", "Deer") == [row for row in all_rows if row["label"] == "deer"]
    assert export_rows("--from", "2025-05-02") == [
        row for row in all_rows if row["timestamp"] > "2025-05-02"
    ]
    filters = "--site", "Ford", "--from", "2025-05-01", "--to", "2025-05-02"
    assert export_rows("--format", "camera-operation", *filters) == [
        {"site": "Ford", "2025-05-01": "1", "2025-05-02": "1"}
    ]
    assert "no camera 'cam9'" in cli.expect_error("export", "--camera", "cam9")
    assert "labelled 'yeti'" in cli.expect_error("export", "--species", "yeti")


def test_camtrapr_interval_merges_records(labelled_survey, cli, tmp_path):
    def export_records(minutes):
        cli("export", "--format", "camtrapr", "--interval", minutes, "--out", tmp_path / "r.csv")
        return [(row["Station"], row["Species"]) for row in read_rows(tmp_path / "r.csv")]

    assert export_records(100_000) == sorted(set(export_records(30))) != export_records(30)


def test_camtrap_dp_reports_missing_metadata(labelled_survey, cli, tmp_path):
    command = ("export", "--format", "camtrap-dp", "--out", tmp_path / "package")
    assert "--templates" in cli.expect_error(*command)
    cli(*command, "--templates")
    assert "longitude and timezone of camera 'cam01'" in cli.expect_error(*command)
    row = {"camera": "cam01", "start": "2025-05-01", "end": "2025-05-02"}
    cli("deployments", write_rows(tmp_path / "d.csv", [row]))
    assert "pass it to `camtrap-al deployments` again" in cli.expect_error(*command)
    assert not (tmp_path / "package").exists()


def test_export_does_not_overwrite_filled_sheet(survey, cli, tmp_path):
    sheet = tmp_path / "sheet.csv"
    cli("suggest", "--out", sheet)
    rows = survey.fill_sheet(sheet)
    assert "not in the project" in cli.expect_error("export", "--out", sheet)
    assert read_rows(sheet) == rows


EDITABLE_FORMATS = pytest.mark.parametrize(
    ("format", "label", "source"),
    [("csv", "label", "source"), ("timelapse", "Species", "LabelSource")],
)


@EDITABLE_FORMATS
def test_correction_in_export_is_preserved(labelled_survey, cli, tmp_path, format, label, source):
    command = ("export", "--format", format, "--with-guesses", "--out", tmp_path / "all.csv")
    cli(*command)
    rows = read_rows(tmp_path / "all.csv")
    corrected, recased, *_ = (row for row in rows if row[source] == "model")
    corrected[label], recased[label] = "wolverine", recased[label].upper()
    write_rows(tmp_path / "all.csv", rows)

    assert "not in the project" in cli.expect_error(*command)
    assert cli("label", tmp_path / "all.csv", "--json").json["species"] == {"wolverine": 1}
    cli(*command)
    exported_row = read_rows(tmp_path / "all.csv")[rows.index(corrected)]
    assert (exported_row[label], exported_row[source]) == ("wolverine", "human")


@EDITABLE_FORMATS
def test_label_rejects_bulk_rename_of_predictions(
    labelled_survey, cli, tmp_path, format, label, source
):
    cli("export", "--format", format, "--with-guesses", "--out", tmp_path / "all.csv")
    rows = read_rows(tmp_path / "all.csv")
    write_rows(
        tmp_path / "all.csv", [row | {label: row[label].replace("deer", "roe")} for row in rows]
    )
    assert "species rename" in cli.expect_error("label", tmp_path / "all.csv")
