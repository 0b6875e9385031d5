"""Directory scanning."""

import os
import sys

import pytest

from camtrap_al.domain.errors import UserError
from camtrap_al.media.scan import scan_directory


def create_files(root, *paths):
    """Create an empty file at each of `paths` under `root`."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()


def test_scan_returns_paths_in_natural_order(tmp_path):
    media_paths = [
        "a/clip.AVI",
        "a/img_9.jpeg",
        "a/IMG_10.JPG",
        "a b/[x] !!.v2.png",
        "cam2/é.TIF",
        "Cam10/1.jpg",
    ]
    create_files(tmp_path, *reversed(media_paths), "a/notes.txt", "a/raw.CR2")
    result = scan_directory(tmp_path)
    assert result.media_paths == media_paths
    assert [path for path, _ in result.skipped] == ["a/raw.CR2"]


def test_scan_excludes_system_backup_and_project_directories(tmp_path):
    ignored_directories = [
        ".Trashes",
        "$RECYCLE.BIN",
        "a/@eaDir",
        "a/.vthumb",
        "Backups",
        "DeletedFiles",
    ]
    create_files(
        tmp_path,
        "a/1.jpg",
        "a/._1.jpg",
        "project/sheet.jpg",
        *(f"{directory}/1.jpg" for directory in ignored_directories),
    )
    create_files(tmp_path, "old/project.sqlite", "old/sheets/1.jpg")
    result = scan_directory(tmp_path, exclude=[tmp_path / "a" / ".." / "project"])
    assert result.media_paths == ["a/1.jpg"]
    assert [path for path, _ in result.skipped] == ["Backups", "DeletedFiles", "old"]


def test_scan_follows_symlinks_once(tmp_path):
    root = tmp_path / "photos"
    create_files(tmp_path, "photos/real/1.jpg", "elsewhere/2.jpg", "private.jpg")
    links = {"alias": "real", "real/loop": "..", "up": "..", "card": "../elsewhere"}
    for link, target in {**links, "gone.jpg": "nothing", "self": "self"}.items():
        (root / link).symlink_to(target)
    result = scan_directory(root)
    assert result.media_paths == ["card/2.jpg", "real/1.jpg"]
    assert [path for path, _ in result.skipped] == ["alias", "gone.jpg", "real/loop", "self", "up"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_scan_reports_undecodable_names_and_pipes(tmp_path):
    create_files(tmp_path, "1.jpg", os.fsdecode(b"caf\xe9.jpg"))
    os.mkfifo(tmp_path / "pipe.jpg")
    result = scan_directory(tmp_path)
    assert result.media_paths == ["1.jpg"]
    (name, reason), pipe = result.skipped
    assert name.isascii() and "Unicode" in reason
    assert pipe == ("pipe.jpg", "not a plain file")


def test_scan_reports_unreadable_directory(tmp_path, monkeypatch):
    create_files(tmp_path, "open/1.jpg", "locked/2.jpg")
    original_scandir = os.scandir

    # File permissions do not restrict root, and tests may run as root.
    def scandir_with_permission_error(directory):
        if directory.name == "locked":
            raise PermissionError(13, "Permission denied")
        return original_scandir(directory)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir_with_permission_error)
        result = scan_directory(tmp_path)
    assert result.media_paths == ["open/1.jpg"]
    assert result.skipped == [("locked", "folder cannot be read: Permission denied")]


def test_scan_without_media_raises_error(tmp_path):
    for directory in (tmp_path / "unplugged", tmp_path):
        with pytest.raises(UserError, match="plugged in"):
            scan_directory(directory)
    create_files(tmp_path, "1.mp4")
    assert scan_directory(tmp_path).media_paths == ["1.mp4"]
