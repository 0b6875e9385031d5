"""By default, an export has no private data and presents no prediction as an observation."""

import json
import shutil

import pytest

from camtrap_al.domain.annotation import Scope, Source
from camtrap_al.domain.detection import Box
from camtrap_al.formats.common.label_file import ReadOptions
from camtrap_al.formats.label_files import read_labels
from camtrap_al.media.generated import GENERATED_FILE_PROBLEM
from camtrap_al.services.ingestion.grouping import CLOCK_WARNINGS, ClockWarning
from tests.conftest import CliRunner
from tests.formats.survey_records import fill_templates, make_media_record, run_export
from tests.projects import read_rows, write_rows

POSITION = "den at 51.2128 5.3412"
BURST_LABEL = ("fox", 3, (("sex", "male"),))
BURST = [
    make_media_record(
        f"A/{index}.jpg", BURST_LABEL, scope=Scope.BURST, seen=index == 1, box=Box(0, 0, 0.5, 1)
    )
    for index in range(3)
]


def read_package_text(package):
    """Return the concatenated text of all files in the directory `package`."""
    return "".join(file.read_text("utf-8") for file in package.iterdir())


def export_package(cli, *options):
    """Run a Camtrap DP export with `cli` and `options`, and return its directory."""
    cli("export", "--format", "camtrap-dp", *options)
    return cli.project_directory / "exports/camtrap-dp"


def export_human_rows(cli):
    """Run a CSV export without predictions with `cli`, and return its rows."""
    return read_rows(cli("export", "--trusted-only", "--json").json["out"])


@pytest.mark.parametrize(
    "attribute", ["notes", "behaviour", "individual", "sex", "life_stage", "remark"]
)
def test_package_omits_free_text(tmp_path, attribute):
    label = ("fox", 1, ((attribute, POSITION),))
    records = [make_media_record("A/1.jpg", label), make_media_record("A/2.jpg", label, seen=False)]
    records.append(
        make_media_record("A/3.jpg", "fox", predicted_attributes=label[2], problem=POSITION)
    )
    package, summary = run_export(tmp_path, "camtrap-dp", records)
    assert "51.2128" not in read_package_text(package)
    assert f"Free text is left out of '{attribute}'" in " ".join(summary.notes)
    run_export(tmp_path, "camtrap-dp", records, with_notes=True)
    assert POSITION in read_package_text(package)


def test_package_reimport_keeps_omitted_details(survey, cli, tmp_path):
    first, second = survey.list_paths(held_out=False)[:6:3]
    cli("attributes", "add", "collar", "red")
    label = {"label": "deer", "count": 2, "labeller": "user42", "individual": "F-12"}
    rows = [
        label | {"path": first, "notes": POSITION, "collar": "red", "scope": "burst"},
        label | {"path": second, "notes": "", "collar": "lost by the ford", "scope": ""},
    ]
    cli("label", write_rows(tmp_path / "labels.csv", rows))
    expected = export_human_rows(cli)
    fill_templates(cli)
    package = export_package(cli)
    text = read_package_text(package)
    assert [value for value in (POSITION, "user42", "ford") if value in text] == []
    assert "collar:red" in text
    assert "F-12" not in text
    assert "individual-1" in text
    assert "Recorded 0 labels" in cli("label", package).stdout
    assert export_human_rows(cli) == expected
    text = read_package_text(export_package(cli, "--with-notes", "--with-labellers"))
    assert all(value in text for value in (POSITION, "user42", "ford", "F-12"))


def test_package_omits_bursts_with_people(survey, cli, tmp_path):
    paths = list(survey.true_labels)
    labels = {0: "hiker", 1: "dog", 2: "empty", 3: "truck", 6: "fox", 9: "fox", 12: "unknown"}
    rows = [{"path": paths[index], "label": label} for index, label in labels.items()]
    cli("label", write_rows(tmp_path / "labels.csv", rows))
    with survey.open_project() as project:
        project.db.execute(
            """INSERT INTO detections (media, state, person)
               SELECT id, 'empty', 1 FROM media WHERE path IN (?, ?)""",
            (paths[9], paths[12]),
        )
    fill_templates(cli)

    def export_listed_indices(*options):
        media = read_rows(export_package(cli, *options) / "media.csv")
        return [index for row in media if (index := paths.index(row["mediaID"])) < 15]

    assert export_listed_indices() == [6, 7, 8, 9, 10, 11]
    text = read_package_text(cli.project_directory / "exports/camtrap-dp")
    assert [name for name in ("hiker", "truck", "dog") if name in text] == []
    assert "also show animals: 'dog' in 1" in cli("export", "--format", "camtrap-dp").stderr
    assert export_listed_indices("--species", "dog") == []
    assert export_listed_indices("--with-people") == list(range(15))


def test_predicted_person_does_not_remove_a_labelled_animal(tmp_path):
    records = [
        make_media_record("A/1.jpg", "fox"),
        make_media_record("A/2.jpg", "person", source=Source.MODEL),
    ]
    package, _ = run_export(tmp_path, "camtrap-dp", records)
    assert [row["mediaID"] for row in read_rows(package / "media.csv")] == ["A/1.jpg"]


def test_prefilled_animal_type_does_not_publish_a_person(survey, cli, tmp_path):
    path = next(iter(survey.true_labels))
    cli("label", write_rows(tmp_path / "labels.csv", [{"path": path, "label": "mountain biker"}]))
    fill_templates(cli)
    row = {"label": "mountain biker", "scientificName": "", "type": "animal"}
    write_rows(cli.project_directory / "survey/species.csv", [row])
    assert path not in read_package_text(export_package(cli))


@pytest.mark.parametrize("format", ["camtrap-dp", "timelapse", "coco"])
def test_predictions_are_exported_only_with_option(survey, cli, format):
    survey.record_true_labels(survey.list_paths(held_out=False)[:60:3])
    fill_templates(cli)

    def count_machine_rows(*options):
        output_path = cli("export", "--format", format, "--json", *options).json["out"]
        return read_labels(cli.project_directory / output_path, ReadOptions()).machine_row_count

    assert count_machine_rows() == 0
    assert count_machine_rows("--with-guesses") >= 280


def test_package_lists_unseen_frames_as_unclassified(tmp_path):
    package, _ = run_export(tmp_path, "camtrap-dp", BURST)
    columns = ("mediaID", "observationType", "count", "sex", "classificationMethod")
    assert [[row[name] for name in columns] for row in read_rows(package / "observations.csv")] == [
        ["A/0.jpg", "unclassified", "", "", ""],
        ["A/1.jpg", "animal", "3", "male", "human"],
        ["A/2.jpg", "unclassified", "", "", ""],
        ["", "animal", "3", "male", "human"],
    ]


def test_megadetector_has_no_entry_for_unseen_frames(tmp_path):
    document = json.loads(run_export(tmp_path, "megadetector", BURST)[0].read_text())
    assert [image["file"] for image in document["images"]] == ["A/1.jpg"]


def test_coco_and_timelapse_have_no_count_for_unseen_frames(tmp_path):
    document = json.loads(run_export(tmp_path, "coco", BURST)[0].read_text())
    assert [annotation.get("count") for annotation in document["annotations"]] == [None, 3, None]
    assert "Count" not in read_rows(run_export(tmp_path, "timelapse", BURST)[0])[0]
    for name in ("timelapse-count.csv", "timelapse-sex.csv"):
        assert [row["File"] for row in read_rows(tmp_path / name)] == ["1.jpg"]


@pytest.mark.parametrize("format", ["camtrap-dp", "megadetector", "coco", "timelapse"])
def test_unseen_frames_are_read_back_as_inherited(tmp_path, format):
    rows = read_labels(run_export(tmp_path, format, BURST)[0], ReadOptions()).rows
    assert {row.path: (row.observations, row.scope, row.inherited) for row in rows} == {
        frame.path: (frame.observations, Scope.BURST, not frame.seen) for frame in BURST
    }


def test_package_flags_cameras_with_a_clock_fault(survey, cli):
    faults = {"cam01": "reset", "cam02": "stuck", "cam03": "missing"}
    with survey.open_project() as project, project.write_transaction():
        project.state[CLOCK_WARNINGS] = [
            ClockWarning(camera, fault, "", "", "") for camera, fault in faults.items()
        ]
    fill_templates(cli)
    deployments = read_rows(export_package(cli) / "deployments.csv")
    assert [row["timestampIssues"] for row in deployments] == ["true", "true", "", "", ""]


def test_generated_files_are_exported_only_with_their_own_label(survey, cli):
    paths = list(survey.true_labels)
    survey.record_true_labels([paths[0]])
    with survey.open_project() as project:
        project.db.execute(
            "UPDATE media SET problem = ? WHERE path IN (?, ?)",
            (GENERATED_FILE_PROBLEM, *paths[:2]),
        )
    assert [row["path"] for row in export_human_rows(cli)] == [paths[0], *paths[2:]]


def test_help_describes_the_effects_on_folders(cli):
    words = " ".join(cli("export", "--help").stdout.replace("│", " ").split())
    assert "folders: also copy accepted and predicted photos" in words
    assert "folders: also keep all metadata" in words


def test_xmp_round_trip_keeps_unseen_frames(survey, cli, tmp_path):
    unlabelled_cli = CliRunner(shutil.copytree(survey.project_directory, tmp_path / "copy"))
    row = {"path": survey.list_paths(held_out=False)[0], "label": "fox", "scope": "burst"}
    cli("label", write_rows(tmp_path / "labels.csv", [row]))
    expected = export_human_rows(cli)
    cli("export", "--format", "xmp", "--out", tmp_path / "sidecars")
    assert "Recorded 0 labels" in cli("label", tmp_path / "sidecars", "--format", "tags").stdout
    assert export_human_rows(cli) == expected
    unlabelled_cli("label", tmp_path / "sidecars", "--format", "tags")
    seen_values = [row["seen"] for row in export_human_rows(unlabelled_cli) if row["label"]]
    assert seen_values == ["yes", "no", "no"]
