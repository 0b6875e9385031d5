"""Recognise output directories, which contain a program's copies of media files."""

import csv
import re
from collections.abc import Container
from pathlib import Path

from camtrap_al.media.file_names import is_media

ADDAXAI_MARKER = ".addaxai-output"
EXPORT_MANIFEST = "camtrap-al-files.csv"
# The stored `problem` of a generated file that a project ingested before it was recognised.
GENERATED_FILE_PROBLEM = "a program's output, and not a camera's file"

_MAX_LINE_LENGTH = 2**14
_DEEPFAUNE_DIRECTORY = re.compile(r"deepfaune_\d[\d_-]+")
# Earlier AddaxAI versions sorted the originals into these, so a scan does not skip them.
_CONFIDENCE_BIN = re.compile(r"conf_[01]\.\d(-[01]\.\d)?")


def describe_output_directory(directory: Path, file_names: Container[str]) -> str | None:
    """Return a description of the output `directory`, or None if it has no marker.

    `file_names` are the names of its entries.
    """
    if EXPORT_MANIFEST in file_names and is_folders_export(directory):
        return "the output directory of `export --format folders`"
    return _describe_classifier_output(directory, has_marker=ADDAXAI_MARKER in file_names)


def is_sorted_by_classifier(directory: Path) -> bool:
    """Return whether a classifier sorted the files of `directory`, or of one of its parents."""
    directory = directory.resolve()
    return any(
        _describe_classifier_output(path, has_marker=(path / ADDAXAI_MARKER).exists())
        or _CONFIDENCE_BIN.fullmatch(path.name)
        for path in (directory, *directory.parents)
    )


def _describe_classifier_output(directory: Path, *, has_marker: bool) -> str | None:
    if has_marker:
        return "AddaxAI's output directory"
    if _DEEPFAUNE_DIRECTORY.fullmatch(directory.name):
        return "DeepFaune's output directory"
    return None


def is_folders_export(directory: Path) -> bool:
    """Return whether `directory` has an export manifest that lists media files.

    The manifest of an XMP export lists only sidecars.
    """
    manifest = directory / EXPORT_MANIFEST
    if not manifest.is_file():
        return False
    with manifest.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = [stream.readline(_MAX_LINE_LENGTH) for _ in range(2)]
    return any(is_media(row.get("file") or "") for row in csv.DictReader(lines))
