"""Infer the camera of each media file from the directory and file names of the collection."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from camtrap_al.domain.errors import UserError
from camtrap_al.media import directory_names
from camtrap_al.media.file_names import get_directory, get_file_name

ROOT_CAMERA = "(top folder)"

# camtrapR's Station__Camera__2024-05-17__04-10-00(1).JPG, where the camera is optional.
_CAMTRAPR_NAME = re.compile(r"(.+?)(?:__(.+?))??__\d{4}-\d\d-\d\d__\d\d-\d\d")
# A user-defined prefix before the date, or before the camera's default file name.
_NAMED_FILE = re.compile(
    r"(.*?[^\W\d_].*?)[ _-]+"
    r"((19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|(IMG|IMAG|DSCF?|PICT|RCNX|MFDC|SUNP|VID)_?\d{3})",
    re.IGNORECASE,
)
# A name before a counter or after a time. It has many false matches, so it is only a fallback.
_LOOSELY_NAMED_FILE = re.compile(
    r"(?:([^\W\d_].*?)[ _-]+(?:\d{3,8}|\(\d+\))|[\d _-]{13,}([^\W\d_][^\W_]*))\.\w+"
)
_GENERIC_PREFIX = re.compile(
    r"(img|imag|image|vid|video|mov|dsc.?|pict?|photo|pxl|screenshot|whatsapp (image|video)"
    r"|wgi|stc|cdy|seq|sequence|event|burst|trigger|frame)[ _-]?\d*",
    re.IGNORECASE,
)
_MIN_FILES_PER_STATION = 2  # mean; with fewer files the prefixes identify files, not stations

DirectoryParts = tuple[str, ...]

AUTOMATIC_PATTERN = "auto"
MAX_WILDCARDS = 6  # bounds regular expression backtracking

_TOKEN = re.compile(r"(\{camera\}|\*\*/|\*+)", re.IGNORECASE)
_WILDCARDS = {"{camera}": "([^/]+?)", "**/": "(?:[^/]+/)*", "*": "[^/]*"}


def infer_cameras_from_paths(paths: Sequence[str]) -> list[str]:
    """Return the camera name of each of `paths`.

    The name is the path's directory without its card, visit and species components, unless the file
    names identify the station.
    """
    indices_by_directory = defaultdict(list)
    cameras = [ROOT_CAMERA] * len(paths)
    for index, path in enumerate(paths):
        if "__" in path and (match := _CAMTRAPR_NAME.match(get_file_name(path))):
            cameras[index] = "/".join(filter(None, match.groups()))
        else:
            indices_by_directory[get_directory(path)].append(index)
    indices_by_station: dict[DirectoryParts, list[int]] = defaultdict(list)
    for directory, station_directory in _infer_station_directories(indices_by_directory).items():
        indices_by_station[station_directory] += indices_by_directory[directory]
    for station_directory, indices in indices_by_station.items():
        names = [get_file_name(paths[index]) for index in indices]
        station_cameras = _infer_cameras_from_file_names(
            station_directory, names, is_only_directory=len(indices_by_station) == 1
        )
        for index, camera in zip(indices, station_cameras, strict=True):
            cameras[index] = camera
    return cameras


def _infer_station_directories(directories: Iterable[str]) -> dict[str, DirectoryParts]:
    parts = {
        directory: tuple(
            filter(None, directory_names.get_card_directory(f"{directory}/").split("/"))
        )
        for directory in directories
    }
    parts = _merge_visit_directories(_merge_copied_directories(parts))
    parts = {directory: _strip_visit_directories(names) for directory, names in parts.items()}
    species_directories = _find_species_directories(set(parts.values()))
    category_directories = species_directories | _find_count_directories(
        set(parts.values()), species_directories
    )
    return {
        directory: _strip_card_directories(
            name
            for depth, name in enumerate(names)
            if names[: depth + 1] not in category_directories
        )
        for directory, names in parts.items()
    }


def _strip_card_directories(names: Iterable[str]) -> DirectoryParts:
    """Return `names` without card subdirectories and their numbered copies."""
    directory = "/".join(map(directory_names.strip_card_number, names))
    return tuple(filter(None, directory_names.get_card_directory(f"{directory}/").split("/")))


def _merge_visit_directories(parts: dict[str, DirectoryParts]) -> dict[str, DirectoryParts]:
    """Return `parts` without visit affixes wherever two siblings differ only by one.

    For example, `North_2024-05-17` and `North_2024-06-14` both become `North`.
    """
    children = _index_children(parts.values())
    station_names = {
        name: directory_names.strip_visit(name) for names in children.values() for name in names
    }
    revisited = {
        parent
        for parent, names in children.items()
        if len({*map(station_names.get, names)}) < len(names)
    }
    return {
        directory: tuple(
            station_names[name] if names[:depth] in revisited else name
            for depth, name in enumerate(names)
        )
        for directory, names in parts.items()
    }


def _index_children(directories: Iterable[DirectoryParts]) -> dict[DirectoryParts, set[str]]:
    children = defaultdict(set)
    for directory in directories:
        for depth, name in enumerate(directory):
            children[directory[:depth]].add(name)
    return children


def _merge_copied_directories(parts: dict[str, DirectoryParts]) -> dict[str, DirectoryParts]:
    existing = set(parts.values())
    stripped = {
        directory: tuple(map(directory_names.strip_copy_marker, names))
        for directory, names in parts.items()
    }
    return {
        directory: stripped[directory] if stripped[directory] in existing else parts[directory]
        for directory in parts
    }


def _strip_visit_directories(names: DirectoryParts) -> DirectoryParts:
    station_parts: list[str] = []
    for depth, name in enumerate(names):
        # `U10/U10_R4` and `North/North_2024-05-17` are visits too.
        repeats_parent = bool(station_parts) and name.startswith(station_parts[-1])
        suffix = name.removeprefix(station_parts[-1]).lstrip(" _-") if repeats_parent else name
        if not (
            directory_names.is_visit(suffix)
            or directory_names.is_media_type_name(name)
            or (repeats_parent and re.fullmatch(r"R\d\d?", suffix))
            # A final one may be a station ID.
            or (directory_names.is_year(name) and depth < len(names) - 1)
        ):
            station_parts.append(name)
    # If no other component remains, `card1` and `card2` may be two cameras.
    return tuple(station_parts) or tuple(
        name for name in names if not directory_names.is_media_type_name(name)
    )


def _find_species_directories(directories: set[DirectoryParts]) -> set[DirectoryParts]:
    """Return the `directories` named after a known species, and their alphabetic siblings."""
    children = _index_children(directories)
    known_species = {
        name for names in children.values() for name in names if directory_names.is_species(name)
    }
    species_directories = set()
    for _ in range(2):  # the second pass applies a rare species found at one station to the others
        for parent, names in children.items():
            words = {name for name in names if not any(map(str.isdigit, name))}
            species_names = words & known_species
            has_empties = any(map(directory_names.is_no_animal_name, species_names))
            # At the top level, `Fox` and `Badger` may be station names.
            is_nested = bool(parent) or _has_station_subdirectories(
                [children.get((name,), set()) for name in species_names]
            )
            is_plausible = is_nested and len(species_names) >= len(names) / 2
            if is_plausible or (has_empties and len(species_names) >= len(names) / 4):
                species_directories |= {(*parent, name) for name in words}
                known_species |= words
    return species_directories


def _has_station_subdirectories(contents: list[set[str]]) -> bool:
    """Return whether `contents`, the subdirectories of each directory, are station names.

    Camera positions such as `left` are not.
    """
    are_positions = all(
        directory_names.is_camera_position(name) for names in contents for name in names
    )
    return len(contents) > 1 and all(contents) and not are_positions


def _find_count_directories(
    directories: set[DirectoryParts], species_directories: set[DirectoryParts]
) -> set[DirectoryParts]:
    """Return the `directories` that name an animal count, as in `Station/Species/02`.

    If they all have one grandparent, the numbers may be station IDs, so none is returned.
    """
    count_directories = {
        directory
        for directory in directories
        if directory[:-1] in species_directories and re.fullmatch(r"\d\d?", directory[-1])
    }
    return (
        count_directories if len({directory[:-2] for directory in count_directories}) > 1 else set()
    )


def _infer_cameras_from_file_names(
    station_directory: DirectoryParts, names: list[str], *, is_only_directory: bool
) -> list[str]:
    """Return the camera of each file in `names`: its station prefix, or `station_directory`."""
    prefixes = [match[1] if (match := _NAMED_FILE.match(name)) else "" for name in names]
    stations = {prefix for prefix in set(prefixes) if _is_station_prefix(prefix, station_directory)}
    if not (2 if station_directory else 1) <= len(stations) <= len(names) / _MIN_FILES_PER_STATION:
        stations = set()
    if is_only_directory and not any(prefixes):
        matches = map(_LOOSELY_NAMED_FILE.fullmatch, names)
        prefixes = [match[1] or match[2] if match else "" for match in matches]
        stations = set(prefixes)
        is_plausible_count = 2 <= len(stations) <= len(names) ** 0.5
        if not is_plausible_count or not all(
            _is_station_prefix(prefix, station_directory) for prefix in stations
        ):
            stations = set()
    cameras = {
        station: station if is_only_directory else "/".join((*station_directory, station))
        for station in stations
    }
    return [cameras.get(prefix, "/".join(station_directory) or ROOT_CAMERA) for prefix in prefixes]


def _is_station_prefix(prefix: str, station_directory: DirectoryParts) -> bool:
    if not prefix or _GENERIC_PREFIX.fullmatch(prefix) or directory_names.is_species(prefix):
        return False
    return _strip_visit_directories(("", *station_directory[-1:], prefix))[-1] == prefix


class CameraPattern:
    """A compiled `--cameras` pattern.

    It matches from the start of a path to the end of a directory or file name.
    """

    def __init__(self, text: str) -> None:
        normalised = (
            unicodedata.normalize("NFC", text).strip().replace("\\", "/").removeprefix("./")
        )
        parts = _TOKEN.split(normalised.strip("/"))
        wildcards = [token.lower() if token.strip("*") else "*" for token in parts[1::2]]
        if "{camera}" not in wildcards or any(
            "{" in literal or "}" in literal for literal in parts[::2]
        ):
            raise UserError(
                f"--cameras '{text}' needs {{camera}} where the path names the camera, and no "
                "other braces. Write it like '*/{camera}' or '**/{camera}_*'."
            )
        if len(wildcards) > MAX_WILDCARDS:
            raise UserError(f"--cameras '{text}' has over {MAX_WILDCARDS} wildcards. Use fewer.")
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = (_WILDCARDS[token] for token in wildcards)
        self._regex = re.compile("".join(parts) + r"(?:/|\Z)", re.IGNORECASE)

    def match_camera(self, path: str) -> str | None:
        """Return the `{camera}` captures in `path` joined by `/`, or None if it does not match."""
        match = self._regex.match(unicodedata.normalize("NFC", path))
        # A complete file name is not a camera name.
        if not match or match.groups()[-1] == get_file_name(match.string):
            return None
        return "/".join(match.groups())
