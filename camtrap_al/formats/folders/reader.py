"""Read labels from directories that are named after species, at any depth."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from enum import IntEnum
from functools import cache
from pathlib import Path
from statistics import fmean

from camtrap_al.domain.annotation import LabelRow, Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import get_name_key
from camtrap_al.formats.common.file_tree import find_exported_predictions
from camtrap_al.formats.common.label_file import (
    VOUCH_HINT,
    LabelFile,
    LabelFormat,
    ReadOptions,
    is_marked_unseen,
    merge_rows_by_media,
)
from camtrap_al.formats.common.tree_manifest import read_exported_files, read_manifest
from camtrap_al.media import directory_names
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.media.generated import is_folders_export, is_sorted_by_classifier
from camtrap_al.media.scan import scan_directory

_UNSORTED_NAME = re.compile(r"unsorted|tosort|todo|new|dcim")

DirectoryParts = tuple[str, ...]


class NameScore(IntEnum):
    """The category of a directory name. A higher value is more likely to be a species."""

    VISIT = -2
    CAMERA = -1
    NEUTRAL = 0
    AMBIGUOUS = 1
    ANIMAL = 2
    KNOWN_SPECIES = 3


def read_folders(root: Path, options: ReadOptions) -> LabelFile:
    """Return the labels given by the directory names under `root`, with absolute paths.

    Copies of one file in two directories give one row with both species. Files that a classifier
    sorted are skipped, unless a person verified them or `options.vouched` is set.
    """
    if not root.is_dir():
        raise UserError(f"{root}: not a folder. Check the path and --format.")
    root = root.absolute()
    directories = {path: _split_directory(path) for path in scan_directory(root).media_paths}
    if not any(directories.values()):
        raise UserError(f"{root}: no folders of photos. Put each species in a folder of its own.")
    classified_files = {} if options.vouched else _find_classified_files(root, directories)
    manual_files = {
        path: directory
        for path, directory in directories.items()
        if directory and path not in classified_files
    }
    species_by_directory = (
        _infer_species_by_directory(root, set(manual_files.values()), options)
        if manual_files
        else {}
    )
    species = {
        path: species_by_directory.get(directory, "") for path, directory in manual_files.items()
    } | classified_files
    predicted_paths = {
        *find_exported_predictions(root),
        *(path for path, name in classified_files.items() if not name),
    }
    sorted_paths = [path for path in directories if species.get(path) or path in classified_files]
    sizes = {
        path: (root / path).stat().st_size for path in sorted_paths if path not in predicted_paths
    }
    size_counts = Counter(sizes.values())
    first_copies: dict[object, str] = {}
    rows = []
    unseen_paths = {
        path for path, file in read_exported_files(root).items() if is_marked_unseen(file.seen)
    }
    seen_files = set()  # moving any copy of an unseen frame labels that frame
    for path, size in sizes.items():
        digest = compute_file_digest(root / path) if size_counts[size] > 1 else None
        file = first_copies.setdefault(digest or path, str(root / path))
        observations = (Observation(species[path]),)
        rows.append(
            LabelRow(f"file {path}", file, observations, human_verified=path in classified_files)
        )
        if path not in unseen_paths:
            seen_files.add(file)
    rows = [
        row if row.path in seen_files else replace(row, scope=Scope.BURST, inherited=True)
        for row in merge_rows_by_media(rows)
    ]
    label_file = LabelFile(LabelFormat.FOLDERS, rows, detail_names=frozenset())
    label_file.machine_row_count = len(sorted_paths) - len(sizes)
    if unsorted_count := len(directories) - len(sorted_paths):
        label_file.notes.append(
            f"Photos outside any species folder, left unlabelled: {unsorted_count:,}."
        )
    if unverified_count := sum(not name for name in classified_files.values()):
        label_file.notes.append(
            f"Photos that a classifier sorted: {unverified_count:,}. {VOUCH_HINT}"
        )
    return label_file


def _find_classified_files(root: Path, directories: dict[str, DirectoryParts]) -> dict[str, str]:
    """Return the files in `directories` that a classifier sorted, each with its verified species.

    The species is the name of a parent directory, or "" if no person verified it for that file.
    """
    # These modules import Pillow, which the other label formats do not need.
    from camtrap_al.formats.tags.keywords import read_embedded_metadata
    from camtrap_al.formats.tags.provenance import get_provenance

    is_output = cache(is_sorted_by_classifier)
    is_own_export = is_folders_export(root)
    exported = read_manifest(root) if is_own_export else {}  # which gives each file's source
    classified_files = {}
    for path, names in directories.items():
        file = root / path
        # In an export, a person may also have moved a file to another species' directory.
        if path in exported or (is_own_export and not is_output(file.parent)):
            continue
        metadata = read_embedded_metadata(file, with_keywords=False)
        if provenance := get_provenance(metadata, in_output_directory=is_output(file.parent)):
            keys = {key for detection in provenance.verified for key in detection.keys}
            classified_files[path] = next(
                (name for name in names if get_name_key(name) in keys), ""
            )
    return classified_files


def _split_directory(path: str) -> DirectoryParts:
    return tuple(filter(None, directory_names.get_card_directory(path).split("/")))


def _infer_species_by_directory(
    root: Path, directories: Collection[DirectoryParts], options: ReadOptions
) -> dict[DirectoryParts, str]:
    """Return the species name of each of `directories` that has one."""
    score_name = _make_name_scorer(options)
    level = _find_species_level(
        root, directories, score_name, is_format_explicit=options.format is not None
    )
    has_species_evidence = any(
        score_name(directory[level]) > 0 for directory in directories if len(directory) > level
    )
    species = {}
    for directory in directories:
        names_at_level = directory[level : level + 1]
        # One station may have a directory per camera while the others have none.
        likely_names = [
            name for name in directory[min(level, len(directory) - 1) :] if score_name(name) > 0
        ]
        if names := likely_names or [
            name
            for name in names_at_level
            if not has_species_evidence or score_name(name) != NameScore.VISIT
        ]:
            species[directory] = names[0]
    return species


def _find_species_level(
    root: Path,
    directories: Collection[DirectoryParts],
    score_name: Callable[[str], int],
    is_format_explicit: bool,
) -> int:
    """Return the depth in `directories` whose names have the highest mean `score_name`."""
    names_by_level = defaultdict(set)
    for directory in directories:
        for level, name in enumerate(directory):
            names_by_level[level].add(name)
    scores = {
        level: fmean(map(score_name, level_names)) for level, level_names in names_by_level.items()
    }
    best_level, *other_levels = sorted(scores, key=lambda level: -scores[level])
    example = min(names_by_level[best_level])
    if other_levels and (
        scores[best_level] == scores[other_levels[0]]
        or max(map(score_name, names_by_level[best_level])) < 0
    ):
        raise UserError(
            f"{root}: cannot tell whether folders like '{example}' or like "
            f"'{min(names_by_level[other_levels[0]])}' are the species. Name one species with "
            "--new-species."
        )
    cameras = sorted(
        name
        for name in names_by_level[best_level]
        if score_name(name) in (NameScore.CAMERA, NameScore.AMBIGUOUS)
    )
    if not is_format_explicit and (cameras or scores[best_level] < 0):
        raise UserError(
            f"{root}: '{cameras[0] if cameras else example}' looks like a camera's folder, not a "
            "species'. If the folders are species, pass --format folders. For keywords in the "
            "photos, pass --format tags."
        )
    return best_level


def _make_name_scorer(options: ReadOptions) -> Callable[[str], int]:
    species_keys = set(map(get_name_key, options.species))
    camera_keys = {get_name_key(name) for camera in options.cameras for name in camera.split("/")}

    @cache
    def score_name(name: str) -> int:
        key = get_name_key(name)
        if key in species_keys:
            return NameScore.KNOWN_SPECIES
        if directory_names.is_visit(name) or _UNSORTED_NAME.fullmatch(key):
            return NameScore.VISIT
        if directory_names.is_species(name):
            return NameScore.AMBIGUOUS if key in camera_keys else NameScore.ANIMAL
        return (
            NameScore.CAMERA
            if key in camera_keys or any(map(str.isdigit, name))
            else NameScore.NEUTRAL
        )

    return score_name
