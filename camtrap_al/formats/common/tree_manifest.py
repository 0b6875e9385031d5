"""The manifest that distinguishes the files of a directory export from the user's files."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from camtrap_al.formats.tables.table import read_table, write_table
from camtrap_al.media.generated import EXPORT_MANIFEST

_JOURNAL_NAME = ".camtrap-al-files.journal"
_COLUMNS = ("file", "original", "source", "content", "size_and_date", "digest", "seen")


class TreeFile(NamedTuple):
    """One file of a directory export."""

    name: str  # relative to the output directory
    media_path: str  # of the original media file
    source: str  # of that file's label
    content_key: str  # equal only if the exported file would be
    seen: str = ""  # "yes" or "no" for a copy with a human label, as in the CSV export


class ManifestEntry(NamedTuple):
    """An exported file, with the data needed to detect a later modification."""

    file: TreeFile
    stat_signature: str  # from `get_stat_signature`, when it was written
    digest: str  # hexadecimal, of a copy that differs from its original; otherwise ""


def get_stat_signature(path: str) -> str:
    """Return the size and modification time of `path`, or "" if it does not exist."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def read_manifest(directory: Path) -> dict[str, ManifestEntry]:
    """Return the entries of the export in `directory` by name, with those of a killed run."""
    entries = {}
    if (directory / EXPORT_MANIFEST).is_file():
        for row in read_table(directory / EXPORT_MANIFEST, ["file", "source"]):
            name, media_path, source, content_key, signature, digest, seen = (
                row[key] for key in _COLUMNS
            )
            file = TreeFile(
                name.removeprefix("./"), media_path.removeprefix("./"), source, content_key, seen
            )
            entries[file.name] = ManifestEntry(file, signature, digest)
    for record in _read_journal(directory):
        if "entry" in record:
            fields, signature, digest = record["entry"]
            entries[fields[0]] = ManifestEntry(TreeFile(*fields), signature, digest)
    return entries


def read_exported_files(directory: Path) -> dict[str, TreeFile]:
    """Return the exported files below `directory`, by their path relative to it.

    `directory` is the output directory of an export, or one of its subdirectories.
    """
    files = {}
    for parent in reversed((resolved := directory.resolve(), *resolved.parents)):
        prefix = "".join(f"{part}/" for part in resolved.relative_to(parent).parts)
        for name, entry in read_manifest(parent).items():
            if name.startswith(prefix):
                files[name.removeprefix(prefix)] = entry.file
    return files


def read_original_paths(directory: Path) -> dict[bytes, list[str]]:
    """Return the originals' paths by their copy's digest, for the export around `directory`."""
    original_paths: dict[bytes, list[str]] = defaultdict(list)
    for candidate in (resolved := directory.resolve(), *resolved.parents):
        for file, _, digest in read_manifest(candidate).values():
            with suppress(ValueError):  # a spreadsheet may have rewritten the cell
                if digest and file.media_path not in (
                    paths := original_paths[bytes.fromhex(digest)]
                ):
                    paths.append(file.media_path)
    return dict(original_paths)


class ManifestWriter:
    """A context manager that journals each file before it is created and writes the manifest.

    The manifest is written on exit. After a crash, the next run recovers from the journal.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.entries = read_manifest(directory)
        self._temporary_directories: set[str] = set()
        for record in _read_journal(directory):
            if "scratch_directory" in record:
                _remove_temporary_files(directory / record["scratch_directory"])

    def __enter__(self) -> ManifestWriter:
        self._directory.mkdir(parents=True, exist_ok=True)
        self._journal = (self._directory / _JOURNAL_NAME).open("ab", buffering=0)
        return self

    def __exit__(self, *exception: object) -> None:
        self._journal.close()
        # A leading ./ prevents a spreadsheet from parsing a name as a formula.
        rows = (
            (
                f"./{file.name}",
                f"./{file.media_path}",
                file.source,
                file.content_key,
                signature,
                digest,
                file.seen,
            )
            for file, signature, digest in self.entries.values()
        )
        write_table(self._directory / EXPORT_MANIFEST, _COLUMNS, rows)
        (self._directory / _JOURNAL_NAME).unlink(missing_ok=True)

    def reserve_temporary_path(self, name: str) -> str:
        """Return a path beside the file `name` that the next run removes if this one is killed."""
        parent = name.rpartition("/")[0]
        if parent not in self._temporary_directories:
            self._append_record({"scratch_directory": parent})
            (self._directory / parent).mkdir(parents=True, exist_ok=True)
            self._temporary_directories.add(parent)
        extension = name.rpartition(".")[2]
        return f"{self._directory}/{parent}/.camtrap-al-files.{os.getpid()}.partial.{extension}"

    def add_entry(self, entry: ManifestEntry) -> None:
        """Append `entry` to the journal and add it to `entries`."""
        self._append_record({"entry": entry})
        self.entries[entry.file.name] = entry

    def _append_record(self, record: dict[str, object]) -> None:
        # The newline comes first, to end a record that a full disk truncated.
        self._journal.write(f"\n{json.dumps(record)}".encode())


def _read_journal(directory: Path) -> Iterator[dict]:
    with (
        suppress(FileNotFoundError, PermissionError),
        (directory / _JOURNAL_NAME).open("rb") as lines,
    ):
        for line in lines:
            with suppress(ValueError):
                yield json.loads(line)


def _remove_temporary_files(directory: Path) -> None:
    for temporary_path in directory.glob(".camtrap-al-files.*.partial.*"):
        temporary_path.unlink()
