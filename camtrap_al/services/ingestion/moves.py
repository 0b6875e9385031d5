"""Detect which of a project's media files have been moved, modified, replaced or deleted."""

import logging
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from camtrap_al.domain.media import ImageMetadata
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.media.file_names import get_file_name
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.media.originals import read_current_metadata
from camtrap_al.media.scan import ScanResult
from camtrap_al.services.holdout import HOLDOUT_NEEDS_RESELECTION
from camtrap_al.services.ingestion.grouping import GROUPING_STALE
from camtrap_al.storage.inventory import KnownFile
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


DIGEST_SAMPLE_SIZE = 100
MAX_REDATED_DIGESTS = 2000  # more files with a new mtime suggest a copied drive, and are sampled


@dataclass
class MediaChanges:
    """The differences between a project's media and a scan. Integer keys are media ids."""

    unchanged_count: int = 0
    moved: dict[int, str] = field(default_factory=dict)
    retagged: dict[int, ImageMetadata] = field(default_factory=dict)
    redated: dict[int, int] = field(default_factory=dict)
    rewritten: list[int] = field(default_factory=list)  # before they were ever embedded
    replaced: list[int] = field(default_factory=list)
    generated: dict[int, int] = field(default_factory=dict)  # the original's id, by its copy's
    without_original: list[str] = field(default_factory=list)  # kept in an output directory
    missing: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)

    @property
    def retained_count(self) -> int:
        """The number of known media that are still present."""
        return (
            self.unchanged_count + len(self.moved) + len(self.retagged) + len(self.without_original)
        )

    def apply(self, project: Project) -> None:
        """Record the changes to known media in `project`. Call inside `write_transaction`."""
        project.inventory.retire_media(self.replaced)
        project.inventory.retire_generated_copies(self.generated)
        project.inventory.update_paths(self.moved)
        project.inventory.record_modified_times(self.redated)
        project.inventory.update_tags(self.retagged)
        project.inventory.invalidate_headers(self.rewritten)
        if self.generated:
            project.state[HOLDOUT_NEEDS_RESELECTION] = True
        if self.replaced or self.generated or self.retagged or self.rewritten:
            project.state[GROUPING_STALE] = True


@log_duration(logger, "Change detection")
def detect_changes(project: Project, root: Path, scan: ScanResult) -> MediaChanges:
    """Return how `scan`, the scan of `root`, differs from the media of `project`."""
    paths = scan.media_paths
    known_files = list(project.inventory.iter_files())
    present_paths = set(paths)
    changes = MediaChanges()
    unmatched_files = _find_unmatched_files(known_files, root, present_paths, changes)
    unchanged_paths = {file.path for file in known_files} - {file.path for file in unmatched_files}
    unmatched_paths = dict.fromkeys(path for path in paths if path not in unchanged_paths)
    # An original has priority over an identical copy in matching a moved file.
    unmatched_files.sort(key=lambda file: file.replaced or scan.is_generated(file.path))
    changes.unchanged_count, changes.moved = (
        len(unchanged_paths),
        _match_moved_files(unmatched_files, list(unmatched_paths), root),
    )
    for path in changes.moved.values():
        del unmatched_paths[path]
    generated_paths, missing_ids = {}, set()
    for file in unmatched_files:
        if file.id in changes.moved or file.replaced:
            continue
        if scan.is_generated(file.path):
            generated_paths[file.id] = file.path
        elif file.path not in present_paths:
            changes.missing.append(file.path)
            missing_ids.add(file.id)
        elif file.path not in unmatched_paths:
            changes.replaced.append(file.id)
        elif (metadata := _try_read_metadata(root / file.path)) is None:
            changes.unchanged_count += 1  # corrupt, not replaced: it may be restored
            del unmatched_paths[file.path]
        elif project.media.get_original_files([file.id], root)[file.id].is_same_image(metadata):
            changes.retagged[file.id] = metadata
            del unmatched_paths[file.path]
        else:
            changes.replaced.append(file.id)
    excluded_ids = missing_ids.union(changes.replaced)
    changes.generated = project.inventory.find_originals(generated_paths, excluded_ids)
    for media_id, path in generated_paths.items():
        if media_id not in changes.generated:
            (changes.without_original if (root / path).exists() else changes.missing).append(path)
    changes.new = list(unmatched_paths)
    return changes


def _get_size_and_mtime(root: Path, path: str) -> tuple[int | None, int | None]:
    try:
        stat_result = os.stat(f"{root}/{path}")  # noqa: PTH116 (no Path: a million calls)
    except OSError:
        return None, None
    return stat_result.st_size, int(stat_result.st_mtime)


def _find_unmatched_files(
    known_files: list[KnownFile], root: Path, present_paths: set[str], changes: MediaChanges
) -> list[KnownFile]:
    """Return the `known_files` that are absent or modified at their recorded path.

    Also record redated and rewritten files in `changes`.
    """

    def has_changed(file: KnownFile) -> bool:
        return compute_file_digest(root / file.path) not in (file.digest, None)

    unchanged, redated, unmatched_files = [], [], []
    for file in known_files:
        size, mtime = _get_size_and_mtime(root, file.path)
        if file.path not in present_paths:
            unmatched_files.append(file)
        elif not file.digest:
            if file.modified is not None and (size, mtime) != (file.size, file.modified):
                changes.rewritten.append(file.id)
        elif file.size and file.size != size:
            unmatched_files.append(file)
        elif mtime and file.modified not in (mtime, None):
            redated.append(file)
            changes.redated[file.id] = mtime
        else:
            unchanged.append(file)
    # Some cameras pad all files to one size, so hash every file if a sampled digest differs.
    for files, sample_size in ((unchanged, DIGEST_SAMPLE_SIZE), (redated, MAX_REDATED_DIGESTS)):
        if any(map(has_changed, files[:: len(files) // sample_size + 1])):
            unmatched_files += filter(has_changed, files)
    return unmatched_files


def _match_moved_files(
    unmatched_files: list[KnownFile], paths: list[str], root: Path
) -> dict[int, str]:
    """Return new paths by media id, matching by digest, or by name and size if there is none."""
    sizes = {file.size for file in unmatched_files if file.digest}
    names = {get_file_name(file.path) for file in unmatched_files if not file.digest}
    paths_by_key: dict[object, list[str]] = defaultdict(list)
    for path in paths if unmatched_files else ():
        size, name = _get_size_and_mtime(root, path)[0], get_file_name(path)
        if size in sizes:
            paths_by_key[compute_file_digest(root / path)].append(path)
        if name in names:
            paths_by_key[name, size].append(path)
            paths_by_key[name, None].append(path)
    moved: dict[int, str] = {}
    matched_paths = set()
    for file in sorted(unmatched_files, key=lambda file: not file.digest):
        candidates = paths_by_key.get(file.digest or (get_file_name(file.path), file.size), [])
        if file.digest or len(candidates) == 1:
            available = (path for path in candidates if path not in matched_paths)
            if best_path := max(
                available,
                key=lambda path: _count_matching_components(path, file.path),
                default=None,
            ):
                moved[file.id] = best_path
                matched_paths.add(best_path)
    return moved


def _count_matching_components(first: str, second: str) -> int:
    pairs = zip(first.split("/")[::-1], second.split("/")[::-1], strict=False)
    return sum(first_part == second_part for first_part, second_part in pairs)


def _try_read_metadata(file: Path) -> ImageMetadata | None:
    try:
        return read_current_metadata(file)
    except UnreadableMediaError:
        return None
