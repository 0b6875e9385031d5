"""Write and incrementally update exports that have one file per media file."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from camtrap_al.domain.annotation import Source
from camtrap_al.formats.common.export_options import ExportSummary
from camtrap_al.formats.common.label_file import is_machine_source, is_marked_unseen
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.common.text import format_truncated_list
from camtrap_al.formats.common.tree_manifest import (
    ManifestEntry,
    ManifestWriter,
    TreeFile,
    get_stat_signature,
    read_exported_files,
)
from camtrap_al.media.generated import EXPORT_MANIFEST
from camtrap_al.media.image import UnreadableMediaError

# Creates a file at an unused path. Returns its digest if it is an altered copy of the original.
FileCreator = Callable[[TreeFile, str], bytes | None]


def list_output_files(survey: Survey, output_directory: Path) -> list[Path]:
    """Return the manifest in `output_directory`, the one file that is always replaced."""
    return [output_directory / EXPORT_MANIFEST]


def write_tree(
    output_directory: Path,
    files: Iterable[TreeFile],
    create_file: FileCreator,
    is_removable: Callable[[TreeFile], bool] = lambda file: True,
) -> ExportSummary:
    """Synchronise `output_directory` with `files`, and return a summary.

    A file of an earlier export is replaced or removed only if it is unmodified and `is_removable`.
    Any other file is left unchanged. A file is skipped if `create_file` cannot read its original.
    """
    expected_files = {file.name: file for file in files}
    conflicts: list[str] = []
    failures: dict[str, str] = {}
    written_count = prediction_count = unseen_count = 0
    with ManifestWriter(output_directory) as manifest:
        # Remove these first: on a case-insensitive disk, `Fox/1.jpg` is the outdated `fox/1.jpg`.
        outdated_names = [name for name in manifest.entries if name not in expected_files]
        retained_names = []
        for name in outdated_names:
            file, signature, _ = manifest.entries[name]
            current_signature = get_stat_signature(f"{output_directory}/{name}")
            if not current_signature or (current_signature == signature and is_removable(file)):
                _remove_file(output_directory, name)
                del manifest.entries[name]
            else:
                retained_names.append(name)
        for name, file in expected_files.items():
            target, entry = f"{output_directory}/{name}", manifest.entries.get(name)
            signature = get_stat_signature(target)
            if signature and not (entry and entry.stat_signature == signature):
                conflicts.append(name)
                continue
            if signature and entry and entry.file._replace(seen=file.seen) == file:
                manifest.entries[name] = entry._replace(file=file)  # `seen` alone needs no new copy
            elif signature and entry:
                if not is_removable(entry.file):
                    conflicts.append(name)
                    continue
                Path(target).unlink()
                signature = ""
            try:
                if not signature:
                    _create_atomically(create_file, file, target, manifest)
            except UnreadableMediaError as error:
                failures[file.media_path] = str(error)
                continue
            written_count += 1
            prediction_count += file.source == Source.MODEL
            unseen_count += is_marked_unseen(file.seen)
    notes = []
    if conflicts:
        notes.append(
            "Files that are not ours to replace, left as they are: "
            f"{format_truncated_list(conflicts)}."
        )
    if removed_count := len(outdated_names) - len(retained_names):
        notes.append(f"Files of an earlier export that this one removed: {removed_count:,}.")
    if retained_names:
        notes.append(
            "Files of an earlier export that were kept, because they were modified or may be the "
            f"last copy: {format_truncated_list(retained_names)}. Check them before you share the "
            "folder."
        )
    if failures:
        reasons = [f"{path}: {reason}" for path, reason in failures.items()]
        notes.append(f"Files that could not be copied, left out: {format_truncated_list(reasons)}.")
    if prediction_count:
        notes.append(
            f"{prediction_count:,} of {written_count:,} files rest on the model's guesses."
        )
    if unseen_count:
        notes.append(
            f"{unseen_count:,} of {written_count:,} files are frames that nobody saw. They have "
            f"their burst's label and may not show that species: see `seen` in {EXPORT_MANIFEST}."
        )
    return ExportSummary(written_count, notes)


def _create_atomically(
    create_file: FileCreator, file: TreeFile, target: str, manifest: ManifestWriter
) -> None:
    temporary_path = manifest.reserve_temporary_path(file.name)
    try:
        digest = create_file(file, temporary_path) or b""
        manifest.add_entry(ManifestEntry(file, get_stat_signature(temporary_path), digest.hex()))
        os.rename(temporary_path, target)  # noqa: PTH104 (a million calls)
    except BaseException:
        Path(temporary_path).unlink(missing_ok=True)
        raise


def _remove_file(output_directory: Path, name: str) -> None:
    (output_directory / name).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (output_directory / parent).rmdir()


def find_exported_predictions(directory: Path) -> set[str]:
    """Return the names of the exported files in `directory` whose label came from the model."""
    files = read_exported_files(directory)
    return {name for name, file in files.items() if is_machine_source(file.source)}
