"""Overwrite protection: only a file that the project wrote, without unsaved edits, is replaced."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from camtrap_al.atomic import pre_replace_hook, write_atomically
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.sheet.additions import describe_first_addition, read_annotation_table
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.services.annotation.disputes import is_same_person
from camtrap_al.services.annotation.importing import has_unsaved_labels
from camtrap_al.services.annotation.open_batches import list_pending_tasks
from camtrap_al.storage.project import Project

# An empty file with another suffix may be a corrupt image or a write-ahead log.
TEXT_SUFFIXES = ("", ".csv", ".json", ".txt", ".html", ".htm")
_HINT = "Choose another name, or move that file away."


@contextmanager
def guard_overwrite(project: Project, *files: Path) -> Iterator[None]:
    """Guard a block that writes `files`, and record `files` as outputs of `project`.

    Raises `UserError` before the block runs if overwriting one of `files` would lose data.
    """
    require_replaceable_files(project, *files)
    for file in files:
        require_no_foreign_sheet(project, file)
    with record_outputs(project, *files):
        yield


@contextmanager
def record_outputs(project: Project, *files: Path) -> Iterator[None]:
    """Record the `files` that the block writes as project outputs, even after a process kill."""
    initial_versions = {file: _get_file_version(file) for file in files}
    try:
        with pre_replace_hook.set(partial(_journal_output, project)):
            yield
    finally:  # also record the files written before an exception
        _store_digests(
            project, *(file for file in files if _get_file_version(file) != initial_versions[file])
        )


def require_replaceable_files(project: Project, *files: Path) -> None:
    """Raise `UserError` if overwriting one of `files` would lose data that is not in `project`."""
    for file in files:
        if error := _find_overwrite_error(project, file):
            raise UserError(f"{file} {error}")


def require_no_foreign_sheet(
    project: Project, output_file: Path, labeller: str | None = None
) -> None:
    """Raise `UserError` if `output_file` is an open sheet that is not assigned to `labeller`.

    A `labeller` of None is the project's owner.
    """
    for batch in project.batches.list_open_batches() if output_file.exists() else ():
        recipient = batch.request.labeller
        if (
            batch.sheet
            and not is_same_person(recipient or "", labeller or "")
            and Path(batch.sheet).exists()
            and output_file.samefile(batch.sheet)
            and (row_count := len(list_pending_tasks(project, batch)))
        ):
            description = f"the sheet for {recipient}" if recipient else "the owner's sheet"
            raise UserError(
                f"{output_file} is {description} (unanswered rows: {row_count:,}). "
                "Choose another name for --out, or move that file."
            )


def is_replaceable(project: Project, file: Path) -> bool:
    """Return whether `file` can be overwritten without losing data that is not in `project`."""
    return _find_overwrite_error(project, file) is None


def _store_digests(project: Project, *files: Path) -> None:
    """Record the digests of `files`. Write errors are ignored, so exports work on a full disk."""
    for file in filter(Path.is_file, files):
        with suppress(OSError, sqlite3.OperationalError):
            previous, digest = (
                project.written_files.find_record_by_path(file),
                _compute_digest(file),
            )
            columns = _read_label_table_header(file)
            project.written_files.record_file(file, digest, columns)
            if previous and not project.written_files.has_digest(previous.digest):
                _get_cached_table(project, previous.digest).unlink(missing_ok=True)
                _get_journal_entry(project, previous.digest).unlink(missing_ok=True)
            if columns:
                with write_atomically(_get_cached_table(project, digest)) as temporary_path:
                    shutil.copyfile(file, temporary_path)


def _journal_output(project: Project, temporary_path: Path) -> None:
    """Record the digest of `temporary_path` before its rename, so that the output is recognised.

    The entry is a file because the caller's open transaction is lost if the process is killed.
    """
    with suppress(OSError):  # an export must work from a full or read-only disk
        entry = _get_journal_entry(project, _compute_digest(temporary_path))
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.touch()


def _get_journal_entry(project: Project, digest: str) -> Path:
    return project.cache_directory / "written" / digest


def _find_overwrite_error(project: Project, file: Path) -> str | None:
    """Return the reason that `file` must not be overwritten, or None if it can be."""
    if not file.exists():
        return None
    if not file.is_file():
        return "is not a file. Give the name of a file."
    if not file.stat().st_size and file.suffix.lower() in TEXT_SUFFIXES:
        return None
    digest = _compute_digest(file)
    if project.written_files.has_digest(digest) or _get_journal_entry(project, digest).exists():
        return None
    written = project.written_files.find_record_by_path(file)
    if written is None:
        return f"exists, and this project did not write it. {_HINT}"
    modified_message = f"has been changed since it was written. {_HINT}"
    if not written.columns:
        return modified_message
    cached_table = _get_cached_table(project, written.digest)
    try:
        original = read_annotation_table(cached_table) if cached_table.exists() else None
        edited, attributes = read_annotation_table(file), project.labels.get_attribute_choices()
        addition = describe_first_addition(edited, written.columns, original, attributes)
    except UserError:
        return modified_message
    if addition:
        return f"{addition}, which the project does not keep. {_HINT}"
    if has_unsaved_labels(project, file):
        return (
            "holds labels that are not in the project. Pass it to `camtrap-al label` first, "
            "or choose another name."
        )
    return None


def _get_file_version(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_ino, file.stat().st_mtime_ns) if file.exists() else None


def _compute_digest(file: Path) -> str:
    return (compute_file_digest(file) or b"?").hex()


def _get_cached_table(project: Project, digest: str) -> Path:
    """Return the path of the unedited copy of the table with `digest`, used to detect edits."""
    return project.cache_directory / "written" / f"{digest}.csv"


def _read_label_table_header(file: Path) -> list[str]:
    """Return the column names of `file` if it is a table that `label` can import, or else []."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        columns = stream.readline(10_000).strip().split(",")
    return columns if {"path", "label"} <= {*columns} or "RelativePath" in columns else []
