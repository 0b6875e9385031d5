"""Checks that the media root is mounted and that its files are the ones that were ingested."""

import os
from collections.abc import Iterable
from pathlib import Path

from camtrap_al.domain.errors import UserError
from camtrap_al.media.originals import OriginalFile
from camtrap_al.media.paths import PathResolver
from camtrap_al.storage.project import Project

PROBE_COUNT = 50
# In a larger set, only the files whose size or mtime has changed are read.
MAX_FULL_CHECK_FILES = 50
# If no file in a sample of this size is overwritten, the mtimes changed because of a copy.
MAX_SAMPLED_FILES = 200


class MediaRoot:
    """A project's media root, verified on a sample of its files.

    The constructor raises `UserError` if the directory is missing or contains different images.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self.root = project.media_root
        self.known_missing: dict[int, str] = {}
        probes = get_original_files(project, project.inventory.sample_ids(PROBE_COUNT)).values()
        present = (
            [original for original in probes if original.file.is_file()]
            if self.root.is_dir()
            else None
        )
        if present is None or (probes and not present):
            raise build_missing_root_error(self.root)
        with_digest = [original for original in present if original.digest]
        if with_digest and all(original.is_overwritten() for original in with_digest):
            raise build_wrong_media_error(self.root)

    def find_missing_ids(self, media_ids: Iterable[int]) -> set[int]:
        """Return the `media_ids` whose file is missing or overwritten; update `known_missing`."""
        missing, overwritten = _find_unavailable_media(self._project, list(media_ids))
        self.known_missing |= missing | overwritten
        return {*missing, *overwritten}


def get_original_files(project: Project, media_ids: Iterable[int]) -> dict[int, OriginalFile]:
    """Return the original file of each of `media_ids`, by id. All pixel reads go through these."""
    return project.media.get_original_files(media_ids, project.media_root)


def require_originals(project: Project, media_ids: Iterable[int]) -> None:
    """Raise `UserError` if the file of one of `media_ids` is overwritten. Missing files pass."""
    if overwritten := _find_unavailable_media(project, list(media_ids))[1]:
        raise UserError(
            f"'{min(overwritten.values())}' is no longer the picture that the project took in, so "
            "its label could be another photo's. Put the original back, or run `camtrap-al add`."
        )


def _find_unavailable_media(
    project: Project, media_ids: list[int]
) -> tuple[dict[int, str], dict[int, str]]:
    """Return the paths of the missing and of the overwritten `media_ids`, each by media id."""
    root, missing, suspect_paths = project.media_root, {}, {}
    for media_id, path, size, modified in project.media.iter_file_stats(media_ids):
        try:
            file_stat = os.stat(f"{root}/{path}")  # noqa: PTH116 (no Path: a million calls)
        except OSError:
            missing[media_id] = path
            continue
        is_unchanged = file_stat.st_size == size and modified in (int(file_stat.st_mtime), None)
        if size and (len(media_ids) <= MAX_FULL_CHECK_FILES or not is_unchanged):
            suspect_paths[media_id] = path
    suspect_ids = list(suspect_paths)
    sample = get_original_files(
        project, suspect_ids[:: len(suspect_ids) // MAX_SAMPLED_FILES + 1]
    ).values()
    if not any(original.is_overwritten() for original in sample):
        return missing, {}
    originals = get_original_files(project, suspect_ids)
    return missing, {
        media_id: suspect_paths[media_id]
        for media_id in suspect_ids
        if originals[media_id].is_overwritten()
    }


def build_wrong_media_error(root: Path) -> UserError:
    """Return the error for a media `root` whose files are not the ingested images."""
    return UserError(
        f"Other photos lie where this project's were, in {root}. Plug in the right drive, or put "
        "the originals back and give each new card a folder of its own."
    )


def build_missing_root_error(root: Path) -> UserError:
    """Return the error for a media `root` that is missing or contains none of the files."""
    return UserError(
        f"The photos are not at {root}. Plug in the drive, or run `camtrap-al relink FOLDER` "
        "if they have moved."
    )


def create_path_resolver(project: Project) -> PathResolver:
    """Return a resolver from user-supplied paths to the media ids of `project`."""
    return PathResolver(project.media.find_media_by_path_key, project.media_root)
