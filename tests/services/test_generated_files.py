"""A program's output inside the media root is not ingested as a camera."""

import shutil

import pytest

from camtrap_al.media.generated import ADDAXAI_MARKER
from camtrap_al.media.scan import scan_directory
from tests.projects import read_rows, write_rows
from tests.services.memory_cards import START_TIME, write_card, write_image

ORIGINAL, COPY = "A/IMG_0001.JPG", "addaxai-media/red fox/IMG_0001.JPG"


@pytest.fixture
def root(tmp_path):
    write_card(tmp_path / "photos/A", 3)
    return tmp_path / "photos"


@pytest.fixture
def init_project(cli, root, small_backbone):
    return lambda: cli("init", root, "--backbone", small_backbone)


def get_media_counts(cli):
    return {row["camera"]: row["photos"] for row in cli("clock", "--json").json}


def import_label(cli, directory, path):
    cli("label", write_rows(directory / "labels.csv", [{"path": path, "label": "fox"}]))


def test_addaxai_output_is_skipped_and_reported(cli, root, init_project):
    write_image(root / COPY, START_TIME)
    (root / "addaxai-media" / ADDAXAI_MARKER).touch()
    assert "addaxai-media: AddaxAI's output directory" in init_project().stdout
    assert get_media_counts(cli) == {"A": 6}


def test_marked_root_is_scanned_with_warning(root):
    (root / ADDAXAI_MARKER).touch()
    scan = scan_directory(root)
    assert len(scan.media_paths) == 6
    assert "is AddaxAI's output directory" in scan.notes[0]


def test_own_exports_are_skipped_but_originals_with_sidecars_are_not(
    cli, root, init_project, tmp_path
):
    init_project()
    import_label(cli, tmp_path, ORIGINAL)
    cli("export", "--format", "folders", "--out", tmp_path / "sorted")
    shutil.move(tmp_path / "sorted", root)
    cli("export", "--format", "xmp", "--out", root / "B")
    write_image(root / "B/IMG_0001.JPG", START_TIME)
    output = cli("add").stdout
    assert "sorted: the output directory" in output
    assert get_media_counts(cli) == {"A": 6, "B": 1}


@pytest.mark.parametrize("command", ["add", "relink"])
def test_ingested_output_is_retired_and_its_label_is_transferred_to_the_original(
    cli, root, init_project, tmp_path, command
):
    write_image(root / COPY, START_TIME)
    init_project()
    assert len(get_media_counts(cli)) == 2
    import_label(cli, tmp_path, COPY)
    (root / "addaxai-media" / ADDAXAI_MARKER).touch()
    output = cli(command).stdout
    assert "Set aside 1 photo that a program had generated" in output
    assert "No longer on the drive" not in output
    assert "Set aside" not in cli(command).stdout
    assert get_media_counts(cli) == {"A": 6}
    cli("export", "--out", tmp_path / "all.csv")
    rows = {row["path"]: row for row in read_rows(tmp_path / "all.csv")}
    assert {row["camera"] for row in rows.values()} == {"A"}
    assert (rows[ORIGINAL]["label"], rows[ORIGINAL]["source"]) == ("fox", "human")
    cli("export", "--format", "events", "--trusted-only", "--out", tmp_path / "events.csv")
    assert len(read_rows(tmp_path / "events.csv")) == 1
    (root / "addaxai-media" / ADDAXAI_MARKER).unlink()
    cli("add")
    assert sum(get_media_counts(cli).values()) == 7
    assert cli("history", COPY, "--json").json[0]["label"] == "fox"


@pytest.mark.parametrize("command", ["add", "relink"])
def test_files_without_an_original_are_kept_and_listed(cli, root, init_project, tmp_path, command):
    init_project()
    import_label(cli, tmp_path, ORIGINAL)
    (root / "A" / ADDAXAI_MARKER).touch()
    write_image(root / "B/other.JPG", START_TIME.replace(year=START_TIME.year - 1))
    assert "no original found (6)" in cli(command).stdout
    cli("export", "--out", tmp_path / "all.csv")
    rows = {row["path"]: row for row in read_rows(tmp_path / "all.csv")}
    assert sum(path.startswith("A/") for path in rows) == 6
    assert (rows[ORIGINAL]["label"], rows[ORIGINAL]["source"]) == ("fox", "human")


def test_copy_of_a_deleted_original_is_kept(cli, root, init_project):
    write_image(root / COPY, START_TIME)
    init_project()
    (root / ORIGINAL).unlink()
    (root / "addaxai-media" / ADDAXAI_MARKER).touch()
    assert "no original found (1)" in cli("add").stdout


def test_deepfaune_output_is_skipped(root):
    write_image(root / "deepfaune_01-05-2024_10-00-00/fox/1.JPG", START_TIME)
    assert scan_directory(root).output_directories == {"deepfaune_01-05-2024_10-00-00"}
