"""Predictions, stale rows and misread files are never recorded as human labels."""

import json
import shutil
from random import Random

import pytest
from PIL import Image

from camtrap_al.domain.annotation import Observation
from camtrap_al.media.generated import EXPORT_MANIFEST
from camtrap_al.services.annotation.exported_predictions import record_export
from tests.annotation.media_paths import A, B, C, D
from tests.projects import read_rows, write_rows


@pytest.fixture
def exported_rows(cli, survey, sheet, tmp_path):
    """The rows of an export in which six media files have a human label."""
    cli(
        "label",
        sheet(*(f"{path},{survey.true_labels[path]}" for path in [*survey.true_labels][:90:15])),
    )
    cli("export", "--out", tmp_path / "all.csv")
    return read_rows(tmp_path / "all.csv")


def select_columns(rows, *columns):
    """Return `rows` with only the given `columns`."""
    return [{name: row[name] for name in columns} for row in rows]


def select_predictions(rows):
    """Return the `rows` whose source is the model."""
    return [row for row in rows if row["source"] == "model"]


@pytest.mark.parametrize(
    "transform_rows",
    [
        pytest.param(lambda rows: rows, id="whole"),
        pytest.param(lambda rows: select_predictions(rows)[::-7], id="some rows"),
        pytest.param(
            lambda rows: [row | {"label": "hare"} for row in rows[:50]] + rows[50:],
            id="half checked",
        ),
        pytest.param(
            lambda rows: [
                row | {"label": f"wild {row['label']}"} for row in select_predictions(rows)
            ],
            id="renamed",
        ),
    ],
)
def test_import_rejects_export_without_source_column(cli, exported_rows, tmp_path, transform_rows):
    file = write_rows(
        tmp_path / "back.csv", select_columns(transform_rows(exported_rows), "path", "label")
    )
    assert "guesses that this project exported" in cli.expect_error("label", file)


def test_vouch_option_accepts_exported_predictions(cli, exported_rows, tmp_path, labels):
    cli(
        "label",
        write_rows(tmp_path / "back.csv", select_columns(exported_rows, "path", "label")),
        "--vouch",
    )
    assert len(labels()) == len(exported_rows)


def test_remaining_export_columns_identify_predictions(cli, exported_rows, tmp_path, labels):
    row = select_predictions(exported_rows)[0]
    scored_file = write_rows(
        tmp_path / "scored.csv", select_columns([row], "path", "label", "confidence")
    )
    assert "guesses" in cli.expect_error("label", scored_file)
    row["label"] = "hare"
    cli(
        "label",
        write_rows(
            tmp_path / "b.csv", select_columns(exported_rows, "path", "label", "model_label")
        ),
    )
    assert len(labels()) == 7 and labels()[row["path"]] == "hare"


def test_import_accepts_human_labels_that_match_predictions(
    cli, survey, exported_rows, tmp_path, labels
):
    cli(
        "label",
        write_rows(
            tmp_path / "typed.csv",
            select_columns(select_predictions(exported_rows)[:3], "path", "label"),
        ),
    )
    cli("suggest", "--out", sheet_path := tmp_path / "asked.csv")
    label_by_path = {row["path"]: row["label"] for row in exported_rows}
    labelled_rows = [
        {"path": row["path"], "label": label_by_path[row["path"]]} for row in read_rows(sheet_path)
    ]
    cli("label", write_rows(tmp_path / "answers.csv", labelled_rows))
    assert len(labels()) == 9 + len(labelled_rows) > 14


def test_new_species_on_few_rows_is_not_a_renamed_prediction(cli, exported_rows, sheet):
    same_species_rows = [
        row
        for row in select_predictions(exported_rows)
        if row["label"] == select_predictions(exported_rows)[0]["label"]
    ]
    assert len(same_species_rows) > 9
    cli(
        "label",
        sheet(*(f"{row['path']},wolverine" for row in same_species_rows[:6]), name="new.csv"),
    )


def test_format_1_export_is_treated_as_unknown_predictions(cli, survey, sheet):
    with survey.open_project() as project, project.write_transaction():
        project.db.execute("INSERT INTO exports VALUES (1, '', 0, '[]', NULL)")
    rows = [f"{path},{name}" for path, name in survey.true_labels.items()]
    assert "--vouch" in cli.expect_error("label", sheet(*rows))
    cli("label", sheet(*rows[:10]))


def test_record_export_returns_false_for_read_only_project(survey, tmp_path):
    with survey.open_project() as project:
        project.db.execute("PRAGMA query_only = ON")
        assert not record_export(project, tmp_path / "all.csv", 0, [(1, (Observation("fox"),))])


@pytest.mark.parametrize(
    "columns", [None, ("path", "label", "source", "labeller"), ("path", "label")], ids=str
)
def test_outdated_export_does_not_revert_correction(
    cli, exported_rows, sheet, tmp_path, labels, columns
):
    human_rows = [row for row in exported_rows if row["source"] == "human"]
    cli("label", sheet(f"{A},hare", name="fix.csv"))
    human_rows[1]["label"] = "stoat"
    result = cli(
        "label",
        write_rows(tmp_path / "copy.csv", select_columns(human_rows, *columns or human_rows[0])),
    )
    assert (labels()[A], labels()[human_rows[1]["path"]]) == ("hare", "stoat")
    assert "passed over: 1 (line 2)" in result.stdout


def test_edited_new_export_can_restore_earlier_label(cli, exported_rows, sheet, tmp_path, labels):
    initial_label = labels()[A]
    cli("label", sheet(f"{A},hare", name="fix.csv"))
    cli("export", "--out", tmp_path / "new.csv")
    rows = [
        row | {"label": initial_label} if row["path"] == A else row
        for row in read_rows(tmp_path / "new.csv")
    ]
    cli("label", write_rows(tmp_path / "edited.csv", rows))
    assert labels()[A] == initial_label


def test_export_does_not_restore_undone_label(cli, exported_rows, tmp_path, labels):
    cli("undo")
    cli("label", tmp_path / "all.csv")
    assert labels() == {}


def test_renamed_outdated_sheet_does_not_revert_correction(cli, sheet, tmp_path, labels):
    old_sheet = sheet(f"{A},fox", f"{B},fox")
    cli("label", old_sheet)
    cli("label", sheet(f"{A},hare", name="fix.csv"))
    cli("label", shutil.copy(old_sheet, tmp_path / "copy.csv"))
    cli("label", sheet(f"{D},deer", f"{B},Fox", f"{A},fox", name="longer.csv"))
    assert labels() == {A: "hare", B: "fox", D: "deer"}
    cli("label", sheet(f"{A},fox", name="second thoughts.csv"))
    assert labels()[A] == "fox"


def test_empty_frame_does_not_erase_species_of_burst(cli, sheet, labels):
    cli("label", sheet(f"{A},fox,burst", header="path,label,scope"))
    cli("label", sheet(f"{C},empty,burst", header="path,label,scope"))
    assert labels() == {A: "fox", B: "fox", C: "empty"}
    cli("label", sheet(f"{A},empty,burst", header="path,label,scope"))
    assert set(labels().values()) == {"empty"}


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("лиса", "cp1251"), ("ёж", "cp1251"), ("αλεπού", "cp1253"), ("żubr", "cp1250"),
     ("łoś", "cp1250"), ("jeleń", "cp1250"), ("tavşan", "cp1254"), ("狐狸", "gbk"),
     ("キツネ", "shift_jis"), ("kočka", "cp1250"), ("lièvre", "cp1252")],
)  # fmt: skip
def test_import_reports_non_utf8_encoding(cli, survey, tmp_path, name, encoding):
    (tmp_path / "sheet.csv").write_text(f"path,label\n{A},{name}\n", encoding=encoding)
    message = cli.expect_error("label", tmp_path / "sheet.csv")
    assert "sheet.csv, line 2" in message and "CSV UTF-8" in message


@pytest.mark.parametrize(
    ("categories", "extra"),
    [
        (["empty", "animal"], {}),
        (["animal", "person", "vehicle"], {}),
        (["fox"], {"detector": "x"}),
    ],
)
def test_import_rejects_detector_coco_output(cli, survey, tmp_path, labels, categories, extra):
    document = {
        "info": extra,
        "images": [{"id": 1, "file_name": A}],
        "annotations": [{"image_id": 1, "category_id": 0}],
        "categories": [{"id": index, "name": name} for index, name in enumerate(categories)],
    }
    (file := tmp_path / "found.json").write_text(json.dumps(document))
    assert "a detector's output" in cli.expect_error("label", file)
    cli("label", file, "--vouch")
    assert labels() == {A: categories[0]}


def test_species_column_option_rejects_prediction_column(cli, survey, sheet):
    file = sheet(f"{A},,fox", header="path,label,guess")
    assert "our model's guesses" in cli.expect_error("label", file, "--species-column", "Guess")


def test_stripped_export_preserves_inherited_labels(cli, survey, sheet, tmp_path):
    cli("label", sheet(f"{A},fox,burst", f"{D},deer,burst", header="path,label,scope"))
    cli("export", "--trusted-only", "--out", output_path := tmp_path / "all.csv")
    cli(
        "label",
        write_rows(tmp_path / "cut.csv", select_columns(read_rows(output_path), "path", "label")),
    )
    assert len(cli("history", "--json").json) == 1


def test_undone_correction_can_be_repeated_in_another_export(cli, sheet, tmp_path, labels):
    cli("label", sheet(f"{A},fox"))
    cli(
        "export",
        "--format",
        "timelapse",
        "--trusted-only",
        "--out",
        output_path := tmp_path / "t.csv",
    )
    cli("label", sheet(f"{A},hare", name="fix.csv"))
    cli("undo")
    cli(
        "label",
        write_rows(
            tmp_path / "e.csv", [row | {"Species": "hare"} for row in read_rows(output_path)]
        ),
    )
    assert labels() == {A: "hare"}


def test_filled_down_column_does_not_confirm_predictions(cli, exported_rows, tmp_path, labels):
    def write_edited_export(cells, rows=exported_rows):
        return write_rows(tmp_path / "back.csv", [row | cells for row in rows])

    assert "filled down" in cli.expect_error("label", write_edited_export({"count": 1}))
    cli("label", write_edited_export({"habitat": "wood"}), "--attribute", "habitat")
    assert len(labels()) == 6
    cli("label", write_edited_export({"count": 1}, select_predictions(exported_rows)[:3]))
    assert len(labels()) == 9


@pytest.fixture
def media_directory(cli, tmp_path, small_backbone):
    """A directory of six distinct images that have been ingested with `init`."""
    (directory := tmp_path / "card" / "north").mkdir(parents=True)
    for index in range(6):
        make_noise_image(index).save(directory / f"{index}.jpg")
    cli("init", directory.parent, "--backbone", small_backbone)
    return directory


def make_noise_image(seed):
    """Return a random image determined by `seed`."""
    return Image.frombytes("RGB", (8, 6), Random(seed).randbytes(144)).resize((160, 120))


@pytest.mark.slow
def test_import_rejects_sheet_for_overwritten_image(cli, media_directory, sheet):
    make_noise_image(99).save(media_directory / "1.jpg")
    file = sheet("north/0.jpg,fox", "north/1.jpg,fox")
    assert "'north/1.jpg' is no longer the picture" in cli.expect_error("label", file)


@pytest.mark.slow
def test_folders_import_records_only_moved_predictions(cli, media_directory, sheet, tmp_path):
    cli("label", sheet(*(f"north/{index}.jpg,{('fox', 'deer')[index % 2]}" for index in range(4))))
    cli(
        "export",
        "--format",
        "folders",
        "--with-guesses",
        "--out",
        output_path := tmp_path / "sorted",
    )
    manifest_rows = read_rows(output_path / EXPORT_MANIFEST)
    moved, _ = (output_path / row["file"] for row in manifest_rows if row["source"] == "model")
    (hare_directory := moved.parent.with_name("hare")).mkdir()
    moved.rename(hare_directory / moved.name)
    summary = cli("label", output_path, "--json").json
    assert (summary["species"], summary["machine_rows"]) == ({"hare": 1}, 1)
