"""Label import, the edit history, undo and redo through the CLI."""

import sqlite3

import pytest

from tests.annotation.media_paths import A, B, C, D
from tests.projects import read_rows, write_rows


def test_import_normalises_spellings_and_reports_new_species_once(cli, sheet, labels):
    first = cli("label", sheet(f"{A},Fox ", f"{B},fox", f"{C},Red  Deer"))
    second = cli("label", sheet(f"{D},RED_DEER"))
    assert labels() == {A: "Fox", B: "Fox", C: "Red Deer", D: "Red Deer"}
    assert "New species: Fox, Red Deer." in first.stdout
    assert "New species" not in second.stdout


@pytest.mark.parametrize(
    ("invalid_row", "expected"),
    [
        ("cam01/nothing.JPG,fox", "line 3"),
        ("IMG_00001.JPG,fox", "line 3"),
        (f"{A},empty", "line 2"),
        (f"{B},empty; fox", "line 3"),
        (f"{B},{'x' * 200}", "line 3"),
    ],
)
def test_import_rejects_file_with_line_of_invalid_row(cli, survey, sheet, invalid_row, expected):
    message = cli.expect_error("label", sheet(f"{A},fox", invalid_row))
    assert "sheet.csv" in message
    assert expected in message


def test_dry_run_reports_counts_without_recording(cli, sheet, labels):
    result = cli("label", sheet(f"{A},fox", f"{B},"), "--dry-run", "--json")
    assert (result.json["added"], result.json["unfilled"]) == (1, 1)
    assert labels() == {}


def test_repeated_import_adds_no_edit(cli, survey, sheet):
    file = sheet(f"{A},fox", f"{A},Fox")
    cli("label", file)
    assert cli("label", file, "--json").json["unchanged"] == 1
    assert len(cli("history", "--json").json) == 1


def test_import_rejects_typo_unless_passed_as_new_species(cli, sheet, labels):
    cli("label", sheet(f"{A},raccoon"))
    file = sheet(f"{B},deer", f"{C},racoon")
    assert "line 3: 'racoon' looks like a typo for 'raccoon'" in cli.expect_error("label", file)
    cli("label", file, "--new-species", "Racoon")
    assert labels()[C] == "Racoon"


def test_import_reports_rarer_similar_name_as_typo(cli, survey, sheet):
    file = sheet(f"{A},racoon", f"{B},raccoon", f"{C},raccoon")
    assert "line 2: 'racoon'" in cli.expect_error("label", file)


def test_burst_label_propagates_to_frames_without_frame_label(cli, sheet, labels):
    cli("label", sheet(f"{C},empty"))
    cli("label", sheet(f"{A},fox,burst", header="path,label,scope"))
    assert labels() == {A: "fox", B: "fox", C: "empty"}
    cli("label", sheet(f"{B},deer,burst", header="path,label,scope"))
    assert labels() == {A: "deer", B: "deer", C: "empty"}


def test_import_rejects_conflicting_burst_labels(cli, survey, sheet):
    file = sheet(f"{A},fox,burst", f"{B},deer,burst", header="path,label,scope")
    assert "line 3" in cli.expect_error("label", file)


def test_export_preserves_species_counts_and_scope(cli, survey, sheet, tmp_path):
    cli("label", sheet(f"{A},fox; deer,2; 1,burst", header="path,label,count,scope"))
    cli("export", "--format", "csv", "--out", tmp_path / "all.csv")
    rows = {row["path"]: row for row in read_rows(tmp_path / "all.csv")}
    assert rows.keys() == survey.true_labels.keys()
    for path in (A, B, C):
        actual = [
            rows[path][name].replace(" ", "") for name in ("label", "count", "scope", "source")
        ]
        assert actual == ["fox;deer", "2;1", "burst", "human"]
    assert rows[D]["source"] != "human"


def test_history_lists_labeller_time_and_source(cli, survey, sheet):
    cli("label", sheet(f"{A},fox", name="monday.csv"), "--labeller", "first")
    cli("label", sheet(f"{A},deer", name="tuesday.csv"), "--labeller", "second")
    history = cli("history", A, "--json").json
    assert [(entry["who"], entry["label"]) for entry in history] == [
        ("first", "fox"),
        ("second", "deer"),
    ]
    assert history[0]["source"].endswith("monday.csv")
    assert history[0]["when"] <= history[1]["when"]


def test_undo_restores_previous_labels_and_keeps_history(cli, sheet, labels):
    cli("label", sheet(f"{A},fox"))
    cli("label", sheet(f"{A},deer", f"{B},deer"))
    cli("undo")
    assert labels() == {A: "fox"}
    cli("undo")
    assert labels() == {}
    assert "no edit" in cli.expect_error("undo")
    assert [step["undone"] for step in cli("history", A, "--json").json] == [True, True]


def test_rename_and_merge_can_be_undone(cli, sheet, labels):
    cli(
        "label",
        sheet(f"{A},fox,", f"{B},vixen,", f"{C},fox; vixen,1; 2", header="path,label,count"),
    )
    assert "species merge" in cli.expect_error("species", "rename", "vixen", "Fox")
    cli("species", "merge", "vixen", "fox")
    cli("species", "rename", "FOX", "red fox")
    assert cli("species", "--json").json == {"red fox": 3}
    assert cli("history", C, "--json").json[-1]["label"] == "red fox x3"
    assert "undo 3" in cli.expect_error("undo", 1)
    cli("undo")
    cli("undo")
    assert labels() == {A: "fox", B: "vixen", C: "fox x1; vixen x2"}


@pytest.mark.parametrize("change", ["DELETE FROM label_events", "UPDATE edits SET author = ''"])
def test_database_rejects_modification_of_history(survey, change):
    survey.record_true_labels([A])
    with (
        survey.open_project() as project,
        pytest.raises(sqlite3.IntegrityError, match="append-only"),
    ):
        project.db.execute(change)


def test_outdated_sheet_does_not_revert_correction_or_rename(cli, sheet, labels):
    cli("label", sheet(f"{A},fox", f"{B},fox", name="old.csv"))
    cli("species", "rename", "fox", "red fox")
    cli("label", sheet(f"{B},deer"))
    result = cli("label", sheet(f"{A},fox", f"{B},fox", f"{D},Fox", name="old.csv"))
    assert "passed over: 1" in result.stdout
    assert labels() == {A: "red fox", B: "deer", D: "red fox"}


def test_reimported_edited_file_applies_each_change(cli, sheet, labels):
    for name in ("fox", "deer", "fox"):
        cli("label", sheet(f"{A},{name}"))
        assert labels() == {A: name}


def test_undo_is_rejected_after_later_rename(cli, sheet, labels):
    cli("label", sheet(f"{A},fox", f"{B},fox"))
    cli("label", sheet(f"{B},deer"))
    cli("species", "rename", "fox", "red fox")
    assert "undo 3" in cli.expect_error("undo", 2)


def test_suggest_does_not_overwrite_undone_sheet(cli, survey, tmp_path):
    cli("suggest", "--out", file := tmp_path / "sheet.csv")
    survey.fill_sheet(file)
    cli("label", file)
    cli("undo")
    assert "not in the project" in cli.expect_error("suggest", "--out", file)


def test_export_overwrites_only_its_own_unmodified_file(cli, survey, sheet, tmp_path):
    output_path, detections = tmp_path / "all.csv", tmp_path / "md.json"
    for name in ("fox", "deer"):
        cli("label", sheet(f"{A},{name}"))
        cli("export", "--out", output_path)
    output_path.write_text(output_path.read_text().replace(",deer,,human", ",hare,,human"))
    detections.write_text('{"info": {}, "detection_categories": {}, "images": []}')
    for file in (output_path, sheet(f"{B},fox", name="mine.csv"), detections):
        original_content = file.read_bytes()
        expected_message = "not in the project" if file == output_path else "did not write it"
        assert expected_message in cli.expect_error("export", "--out", file)
        assert file.read_bytes() == original_content


def test_exported_burst_label_covers_only_listed_frames(cli, sheet, labels):
    cli("label", sheet(f"{A},fox,burst,7,human", header="path,label,scope,burst,source"))
    assert labels() == {A: "fox"}


def test_burst_row_accepts_several_species_with_empty(cli, sheet, labels):
    cli("label", sheet(f"{B},empty; fox; deer,burst", header="path,label,scope"))
    assert labels() == dict.fromkeys([A, B, C], "fox; deer")


def test_import_joins_one_row_per_species(cli, sheet, labels):
    file = sheet(f"{A},fox", f"{A.upper()},deer", header="Image,Animal")
    assert "--path-column" in cli.expect_error("label", file)
    cli("label", file, "--path-column", "image", "--species-column", "animal")
    assert labels() == {A: "fox; deer"}


def test_redo_restores_labels_except_newer_labels(cli, sheet, labels):
    cli("label", sheet(f"{A},fox", f"{B},fox"))
    cli("label", sheet(f"{B},deer"))
    cli("species", "rename", "deer", "roe deer")
    for command in ["undo"] * 3 + ["redo"] * 3:
        cli(command)
    assert labels() == {A: "fox", B: "roe deer"}
    assert "no edit to redo" in cli.expect_error("redo")
    for _ in range(3):
        cli("undo")
    cli("label", sheet(f"{A},hare", name="later.csv"))
    cli("redo")
    assert labels() == {A: "hare", B: "fox"}


def test_undo_by_id_reverts_only_that_edit(cli, sheet, labels):
    for path in (A, B, C):
        cli("label", sheet(f"{path},fox"))
    cli("undo", 1)
    assert labels() == {B: "fox", C: "fox"}


def test_edited_export_corrects_burst_or_inherited_frame(cli, sheet, labels, tmp_path):
    cli("label", sheet(f"{A},fox,burst", header="path,label,scope"), "--labeller", "volunteer")
    cli("export", "--trusted-only", "--out", output_path := tmp_path / "all.csv")
    changes = {A: {"label": "jackal"}, C: {"label": "empty"}}
    write_rows(output_path, [row | changes.get(row["path"], {}) for row in read_rows(output_path)])
    for _ in range(2):
        cli("label", output_path)
        assert labels() == {A: "jackal", B: "jackal", C: "empty"}
    assert len(cli("history", "--json").json) == 2
    assert cli("history", B, "--json").json[-1]["who"] != "volunteer"
