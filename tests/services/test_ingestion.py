"""Tests of `init`, `add`, `relink` and `clock`."""

import json
import shutil
import unicodedata
from datetime import datetime
from unittest.mock import Mock

import pytest

from camtrap_al.storage.project import Project, lock_ingestion
from tests.projects import read_rows, write_rows
from tests.services.memory_cards import START_TIME, write_card, write_image

FIRST_PATH = "A/DCIM/100RECNX/IMG_0001.JPG"


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "photos"
    write_card(root / "A/DCIM/100RECNX", 5)
    write_card(root / "A/DCIM/101RECNX", 3, start_time=datetime(2025, 6, 1, 8, 9))
    write_card(root / "B/DCIM/100RECNX", 4)
    return root


@pytest.fixture
def init_project(cli, root, small_backbone):
    return lambda *options: cli("init", root, "--backbone", small_backbone, *options)


@pytest.fixture
def export_rows(cli, tmp_path):
    def read_export():
        cli("export", "--format", "csv", "--out", tmp_path / "all.csv")
        return {row["path"]: row for row in read_rows(tmp_path / "all.csv")}

    return read_export


@pytest.fixture
def import_label(cli, tmp_path):
    def import_row(path, name):
        cli("label", write_rows(tmp_path / "sheet.csv", [{"path": path, "label": name}]))

    return import_row


def get_status_counts(cli):
    status = cli("status", "--json").json
    return [status[name] for name in ("images", "unreadable", "cameras", "bursts")]


def test_init_finds_cameras_and_bursts_without_modifying_media(cli, root, init_project):
    before = {file: file.read_bytes() for file in root.rglob("*") if file.is_file()}
    init_project()
    assert get_status_counts(cli) == [24, 0, 2, 12]
    assert {file: file.read_bytes() for file in root.rglob("*") if file.is_file()} == before
    assert "Embedded" not in init_project().stdout


def test_unreadable_files_are_listed_and_retried(cli, root, init_project):
    (root / "B/empty.JPG").touch()
    (root / "B/text.JPG").write_text("no picture")
    (root / "B/cut.JPG").write_bytes((root / FIRST_PATH).read_bytes()[:900])
    (root / "B/clip.MP4").touch()
    output = init_project().stdout
    assert all(name in output for name in ("empty.JPG", "text.JPG", "cut.JPG", "clip.MP4"))
    assert get_status_counts(cli)[:2] == [24, 4]
    write_image(root / "B/cut.JPG", START_TIME)
    assert "Embedded 1 photo" in cli("add").stdout
    assert get_status_counts(cli)[:2] == [25, 3]


def test_unicode_and_special_character_paths_round_trip(
    cli, root, init_project, import_label, export_rows
):
    name = "Río [1] !!/v1.2/ñandú.b.JPG"
    write_image(root / unicodedata.normalize("NFD", name), START_TIME)
    init_project()
    import_label(name.replace("/", "\\"), "Ñandú")
    assert export_rows()[unicodedata.normalize("NFD", name)]["label"] == "Ñandú"


def test_duplicate_files_share_holdout_assignment(cli, root, init_project):
    shutil.copytree(root / "A", root / "copy")
    init_project()
    shutil.copytree(root / "B", root / "later copy")
    cli("add")
    with Project(cli.project_directory) as project:
        catalog = project.media.load_catalog()
    holdout_keys, pool_keys = (
        set(catalog.random_keys[catalog.held_out]),
        set(catalog.random_keys[~catalog.held_out]),
    )
    assert holdout_keys and pool_keys
    assert holdout_keys.isdisjoint(pool_keys)


def test_metadata_table_overrides_paths_and_exif(cli, init_project, tmp_path, export_rows):
    def write_metadata(camera):
        row = {"path": FIRST_PATH, "camera": camera, "timestamp": "2020-02-03 04:05:06"}
        return write_rows(tmp_path / "metadata.csv", [row])

    init_project("--metadata", write_metadata("ridge"))
    row = export_rows()[FIRST_PATH]
    assert (row["camera"], row["timestamp"]) == ("ridge", "2020-02-03T04:05:06")
    assert export_rows()[FIRST_PATH.replace("0001", "0002")]["camera"] == "A"
    assert "Embedded" not in cli("add", "--metadata", write_metadata("creek")).stdout
    assert export_rows()[FIRST_PATH]["camera"] == "creek"


def test_imported_detections_reembed_only_media_with_box(cli, init_project, tmp_path):
    box = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.2, 0.3, 0.4]}
    images = [
        {"file": FIRST_PATH.replace("/", "\\"), "detections": [box]},
        {"file": FIRST_PATH.replace("0001", "0002"), "detections": []},
    ]
    text = json.dumps({"info": {}, "detection_categories": {"1": "animal"}, "images": images})
    file = tmp_path / "detections.json"
    init_project()
    file.write_text(text[:-30])
    assert "detections.json" in cli.expect_error("add", "--detections", file)
    file.write_text(text)
    run = cli("add", "--detections", file)
    assert "2 of 24" in run.stderr
    assert "Embedded 1 photo" in run.stdout
    assert "Embedded" not in cli("add", "--detections", file).stdout


def test_invalid_input_creates_no_project(cli, root, tmp_path):
    (tmp_path / "bad.csv").write_text("file,place\n1,2\n")
    (tmp_path / "void").mkdir()
    for arguments in (
        [tmp_path / "nowhere"],
        [tmp_path / "void"],
        [root, "--metadata", tmp_path / "bad.csv"],
        [root, "--detections", tmp_path / "bad.csv"],
        [root, "--backbone", "no_such_model"],
        [root / "B", "--holdout-by", "camera"],
    ):
        cli.expect_error("init", *arguments)
        assert not cli.project_directory.exists()


def test_init_rejects_changed_seed_or_media_root(cli, root, init_project):
    init_project("--seed", 3)
    assert "--seed 3" in cli.expect_error("init", root, "--seed", 4)
    assert "relink" in cli.expect_error("init", root / "A")


def test_speed_change_reembeds_all_media_and_keeps_labels(
    cli, root, init_project, import_label, export_rows
):
    init_project()
    import_label(FIRST_PATH, "fox")
    assert "Embedded 24" in cli("init", root, "--speed", "fast").stdout
    assert cli("status", "--json").json["backbone"].endswith("test_resnet.safetensors")
    assert len(list((cli.project_directory / "features").iterdir())) == 1
    assert export_rows()[FIRST_PATH]["label"] == "fox"


def test_deleted_embeddings_are_recomputed(cli, init_project):
    init_project()
    (file,) = (cli.project_directory / "features").iterdir()
    before = file.read_bytes()
    file.unlink()
    shutil.rmtree(cli.project_directory / "cache")
    assert "camtrap-al add" in cli.expect_error("suggest")
    cli("add")
    assert file.read_bytes() == before


@pytest.mark.parametrize("absolute", [True, False])
def test_add_embeds_only_new_cards(cli, root, init_project, tmp_path, absolute):
    init_project()
    write_card(root / "C/DCIM/100RECNX", 2)
    write_card(root / "D/DCIM/100RECNX", 1)
    assert "outside" in cli.expect_error("add", tmp_path)
    assert "Embedded 4 photos" in cli("add", root / "C" if absolute else "C").stdout
    assert "Embedded 2 photos" in cli("add").stdout
    assert get_status_counts(cli) == [30, 0, 4, 15]


def test_relink_matches_moved_and_reorganised_media(
    cli, root, init_project, import_label, export_rows, tmp_path
):
    init_project()
    import_label(FIRST_PATH, "fox")
    moved = root.rename(tmp_path / "drive")
    for old, new in (("A", "swap"), ("B", "A"), ("swap", "B")):
        (moved / old).rename(moved / new)
    write_card(tmp_path / "other/X", 2)
    assert "does not hold" in cli.expect_error("relink", tmp_path / "other")
    assert "Embedded" not in cli("relink", moved).stdout
    rows = export_rows()
    assert [path for path in rows if rows[path]["source"] == "human"] == ["B" + FIRST_PATH[1:]]
    assert "Found 0 new" in cli("add").stdout


def test_label_is_not_transferred_to_replacement_file(
    cli, root, init_project, import_label, export_rows
):
    init_project()
    import_label(FIRST_PATH, "fox")
    write_image(root / FIRST_PATH, datetime(2026, 1, 5, 9, 9), scene="a card copied over the last")
    assert "Embedded 1 photo" in cli("add").stdout
    rows = export_rows()
    assert rows[FIRST_PATH]["source"] != "human"
    assert [row["label"] for row in rows.values() if row["source"] == "human"] == ["fox"]


def test_metadata_edit_keeps_label(cli, root, init_project, import_label, export_rows):
    init_project()
    import_label(FIRST_PATH, "fox")
    data = (root / FIRST_PATH).read_bytes()
    (root / FIRST_PATH).write_bytes(data[:2] + b"\xff\xfe\x00\x06note" + data[2:])
    assert "Found 0 new" in cli("add").stdout
    assert export_rows()[FIRST_PATH]["source"] == "human"


def test_species_directories_are_matched_by_content(cli, root, init_project, export_rows, tmp_path):
    init_project()
    (tmp_path / "sorted/fox").mkdir(parents=True)
    shutil.copy(root / FIRST_PATH, tmp_path / "sorted/fox/renamed.jpg")
    cli("label", tmp_path / "sorted")
    assert export_rows()[FIRST_PATH]["label"] == "fox"
    assert "camera" in cli.expect_error("label", root)


def test_media_root_is_rejected_as_species_directories(cli, tmp_path, small_backbone):
    write_card(tmp_path / "drive/north", 2)
    cli("init", tmp_path / "drive", "--backbone", small_backbone)
    assert "--format folders" in cli.expect_error("label", tmp_path / "drive")


def test_unreadable_media_only_creates_no_project(cli, init_project, tmp_path, small_backbone):
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/1.JPG").touch()
    assert (
        "0 bytes" in cli.run_command("init", tmp_path / "bad", "--backbone", small_backbone).stderr
    )
    init_project()


def test_label_is_rejected_before_burst_assignment(
    cli, init_project, import_label, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(
            "camtrap_al.services.ingestion.workflow.regroup_media",
            Mock(side_effect=KeyboardInterrupt),
        )
        with pytest.raises(AssertionError):
            init_project()
    sheet = write_rows(tmp_path / "early.csv", [{"path": FIRST_PATH, "label": "fox"}])
    assert "still being taken in" in cli.expect_error("label", sheet)
    cli("add")
    cli("label", sheet)


def test_restored_file_has_its_label_restored(cli, root, init_project, import_label, export_rows):
    init_project()
    import_label(FIRST_PATH, "fox")
    original = (root / FIRST_PATH).read_bytes()
    write_image(root / FIRST_PATH, datetime(2026, 1, 5, 9, 9), scene="another")
    cli("add")
    (root / FIRST_PATH).write_bytes(original)
    assert "Found 0 new" in cli("add").stdout
    row = export_rows()[FIRST_PATH]
    assert (row["label"], row["source"], row["problem"]) == ("fox", "human", "")


def test_different_media_root_at_same_path_is_rejected(cli, root, init_project):
    init_project()
    for file in root.rglob("*.JPG"):
        write_image(file, START_TIME, scene=f"another {file}")
    assert "right drive" in cli.expect_error("add")


def test_open_sheet_resolves_moved_media(cli, root, init_project, export_rows, tmp_path):
    init_project()
    cli("suggest", "--out", tmp_path / "open.csv")
    rows = read_rows(tmp_path / "open.csv")
    rows = [row | {"label": {"A": "fox", "B": "deer"}[row["path"][0]]} for row in rows]
    for old, new in (("A", "swap"), ("B", "A"), ("swap", "B")):
        (root / old).rename(root / new)
    cli("relink")
    cli("label", write_rows(tmp_path / "open.csv", rows))
    human = {
        (path[0], row["label"]) for path, row in export_rows().items() if row["source"] == "human"
    }
    assert human == {("B", "fox"), ("A", "deer")}


def test_new_media_join_camera_of_moved_directory(cli, root, init_project):
    init_project()
    (root / "2025").mkdir()
    (root / "A").rename(root / "2025/A")
    cli("relink")
    write_card(root / "2025/A/DCIM/102RECNX", 1, start_time=datetime(2025, 7, 1, 8, 9))
    cli("add")
    assert get_status_counts(cli) == [26, 0, 2, 13]


def test_corrected_timestamp_overrides_clock_shift(cli, root, init_project, export_rows, tmp_path):
    second, third = (FIRST_PATH.replace("0001", number) for number in ("0002", "0003"))
    init_project()
    cli("clock", "A", "--offset", "+5h")
    write_image(root / second, datetime(2024, 2, 3, 4, 5))
    timestamps = {
        FIRST_PATH: "2025-05-01 11:07:00",
        third: "2025-05-01 07:07:00",
    }  # third: same as EXIF
    rows = [{"path": path, "timestamp": time} for path, time in timestamps.items()]
    cli("add", "--metadata", write_rows(tmp_path / "times.csv", rows))
    times = [export_rows()[path]["timestamp"] for path in (FIRST_PATH, second, third)]
    assert times == ["2025-05-01T11:07:00", "2024-02-03T04:05:00", "2025-05-01T12:07:00"]


def test_clock_reset_is_reported_and_corrected_with_labels_kept(
    cli, root, init_project, import_label, export_rows
):
    write_card(root / "B/DCIM/100RECNX", 2, start_time=datetime(2017, 1, 1, 0, 5), first_number=9)
    reset, before = "B/DCIM/100RECNX/IMG_0009.JPG", "B/DCIM/100RECNX/IMG_0008.JPG"
    assert "clock reset" in init_project().stdout
    import_label(reset, "fox")
    cli("clock", "B", "--from", reset, "--true-time", "2025-05-02 10:00")
    cli("clock", "b", "--offset", "-1h")
    rows = export_rows()
    assert (rows[reset]["timestamp"], rows[reset]["label"]) == ("2025-05-02T09:00:00", "fox")
    assert rows[before]["timestamp"] == "2025-05-01T08:07:01"
    assert rows[FIRST_PATH]["timestamp"] == "2025-05-01T06:07:00"
    assert not cli("status", "--json").json["clocks"]
    assert "no camera" in cli.expect_error("clock", "Z", "--offset", "1h")


def test_ingestion_lock_blocks_add_but_not_label(cli, init_project, import_label):
    init_project()
    with lock_ingestion(cli.project_directory):
        assert "Another command" in cli.expect_error("add")
        import_label(FIRST_PATH, "fox")
    assert cli("status", "--json").json["labelled"] == 1


def test_camera_files_have_expected_timestamps(cli, shared_directory, small_backbone, export_rows):
    directory = shared_directory / "data/camera_files"
    cli("init", directory / "images", "--backbone", small_backbone)
    expected = {
        row["path"]: datetime.strptime(row["datetime_original"], "%Y:%m:%d %H:%M:%S").isoformat()
        for row in read_rows(directory / "expected.csv")
    }
    assert {path: row["timestamp"] for path, row in export_rows().items()} == expected
