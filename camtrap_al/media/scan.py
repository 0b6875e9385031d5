"""List the media files under a directory without opening them."""

import logging
import os
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from camtrap_al.domain.errors import UserError
from camtrap_al.media.file_names import get_directory, get_extension, get_natural_sort_key, is_media
from camtrap_al.media.generated import describe_output_directory
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


_UNSUPPORTED_IMAGE_EXTENSIONS = {
    "heic",
    "heif",
    "avif",
    "gif",
    "dng",
    "cr2",
    "cr3",
    "nef",
    "arw",
    "orf",
    "raf",
}
_SYSTEM_NAMES = {
    *("$recycle.bin", "recycler", "system volume information", "lost+found", "__macosx"),
    *("@eadir", "#recycle", "#snapshot", "thumbs.db", "desktop.ini"),
}
_TIMELAPSE_DIRECTORIES = {"backups", "deletedfiles"}
_PROJECT_MARKER = "project.sqlite"


class SkippedPath(NamedTuple):
    """A file or directory that a scan excluded, with the reason."""

    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class ScanResult:
    """The result of a scan.

    Paths are relative to the scanned directory, `/`-separated, spelled as on disk and in natural
    order.
    """

    media_paths: list[str] = field(default_factory=list)  # stills and clips
    skipped: list[SkippedPath] = field(default_factory=list)
    output_directories: set[str] = field(default_factory=set)  # among the skipped paths
    notes: list[str] = field(default_factory=list)

    def is_generated(self, path: str) -> bool:
        """Return whether `path` is inside a skipped output directory."""
        while path and path not in self.output_directories:
            path = get_directory(path)
        return bool(path)


@log_duration(logger, "Scanning")
def scan_directory(root: Path, exclude: Iterable[Path] = ()) -> ScanResult:
    """Return the media under `root`, outside `exclude` and hidden, system or output directories.

    Symbolic links are followed, and each directory is listed once. Raise `UserError` if `root` is
    not a directory or contains no media.
    """
    if not os.path.isdir(root):  # noqa: PTH112 (Path.is_dir raises without permission)
        raise UserError(
            f"{root} is not a folder that can be opened. "
            "Check the path, and that the drive is plugged in."
        )
    result = _DirectoryWalker(root, exclude).walk_tree()
    if not result.media_paths:
        raise UserError(_format_no_media_error(root, result))
    result.media_paths.sort(key=get_natural_sort_key)
    result.skipped.sort()
    return result


class _DirectoryWalker:
    def __init__(self, root: Path, exclude: Iterable[Path]) -> None:
        self.root = root
        self.excluded = {directory.resolve() for directory in exclude}
        self.visited: set[Path] = set()
        self.pending = deque([""])
        self.result = ScanResult()

    def walk_tree(self) -> ScanResult:
        """Visit every directory under the root, and return the unsorted result."""
        while self.pending:
            self._visit_directory(self.pending.pop())
        return self.result

    def _visit_directory(self, directory: str) -> None:
        real_path = (self.root / directory).resolve()
        if directory and real_path in self.excluded:
            return
        if real_path in self.visited or (directory and real_path in self.root.resolve().parents):
            self._skip_path(directory, "link to a folder that is already included")
            return
        self.visited.add(real_path)
        try:
            with os.scandir(real_path) as iterator:
                entries = sorted(iterator, key=lambda entry: entry.name)
            file_names = {entry.name for entry in entries}
            output_description = describe_output_directory(real_path, file_names)
        except OSError as error:
            self._skip_path(directory or ".", f"folder cannot be read: {error.strerror}")
            return
        if directory and _PROJECT_MARKER in file_names:
            self._skip_path(directory, "another camtrap-al project")
            return
        if output_description and directory:
            self.result.output_directories.add(directory)
            self._skip_path(directory, f"{output_description}, which holds copies")
            return
        if output_description:  # the user selected it explicitly, and may have no other copy
            self.result.notes.append(
                f"{self.root} is {output_description}, so its files are copies that the next "
                "export may delete or replace. Use the originals if you have them."
            )
        for entry in entries:
            if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES:
                path = f"{directory}/{entry.name}" if directory else entry.name
                try:
                    self._classify_entry(entry, path)
                except OSError as error:
                    self._skip_path(path, f"cannot be read: {error.strerror}")

    def _classify_entry(self, entry: os.DirEntry[str], path: str) -> None:
        extension = get_extension(entry.name)
        if _escape_surrogates(path) != path:
            self._skip_path(path, "name is not valid Unicode; rename it")
        elif entry.is_dir():
            if entry.name.lower() in _TIMELAPSE_DIRECTORIES:
                self._skip_path(path, "Timelapse's folder of backups or deleted files")
            elif entry.is_symlink():
                # Visited last, so that real paths take precedence over links.
                self.pending.appendleft(path)
            else:
                self.pending.append(path)
        elif not entry.is_file():
            self._skip_path(
                path, "link to a missing file" if entry.is_symlink() else "not a plain file"
            )
        elif is_media(entry.name):
            self.result.media_paths.append(path)
        elif extension == "tlv":
            self._skip_path(path, ".tlv time-lapse videos are not supported; extract their frames")
        elif extension in _UNSUPPORTED_IMAGE_EXTENSIONS:
            self._skip_path(path, f".{extension} pictures are not supported; convert to JPEG")

    def _skip_path(self, path: str, reason: str) -> None:
        self.result.skipped.append(SkippedPath(_escape_surrogates(path), reason))


def _escape_surrogates(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


def _format_no_media_error(root: Path, result: ScanResult) -> str:
    if result.skipped:
        path, reason = result.skipped[0]
        return (
            f"No photos found in {root}; {len(result.skipped):,} skipped, first {path}: {reason}."
        )
    return (
        f"No photos (JPEG, PNG, TIFF, BMP, WebP) or clips (AVI, MP4, MOV, ASF) found in {root}. "
        "Check the path, and that the drive is plugged in."
    )
