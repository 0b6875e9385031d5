"""Refine the cameras inferred from paths with the files' serial numbers and capture times."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from camtrap_al.media import directory_names
from camtrap_al.media.cameras import ROOT_CAMERA, DirectoryParts, infer_cameras_from_paths
from camtrap_al.media.file_names import get_directory, get_file_name
from camtrap_al.media.shots import parse_file_counter
from camtrap_al.media.timestamp_text import interpret_timestamp, parse_file_name_timestamp

_COUNTER_MODULUS = 10_000  # higher digits are often the month and day
_MIN_INCREASING_FRACTION = 0.8  # of the directory transitions; two cameras give about 0.5
_MAX_FILES_PER_TRANSITION = 100  # a higher ratio indicates one camera moved between stations
_MAX_VISIT_DISTANCE = timedelta(days=180)
_SIX_DIGITS = re.compile(r"(\d\d)(\d\d)(\d\d)")


class TaggedFile(NamedTuple):
    """A media path with the camera serial number and capture time from its EXIF tags."""

    path: str
    serial: str | None
    taken_at: datetime | None


def infer_cameras(files: Sequence[TaggedFile]) -> list[str]:
    """Return the camera name of each of `files`, inferred from their paths and tags."""
    path_cameras = infer_cameras_from_paths(_strip_date_directories(files))
    return _split_by_serial(files, _merge_sorted_directories(files, path_cameras))


def _strip_date_directories(files: Sequence[TaggedFile]) -> list[str]:
    """Return the paths of `files` without directories that name their capture dates.

    Examples are `2024/05` and `240517`.
    """
    times = defaultdict(list)
    for file in files:
        if file.taken_at:
            times[get_directory(file.path)].append(file.taken_at)
    stripped = {
        directory: _strip_date_components(directory, min(capture_times), max(capture_times))
        for directory, capture_times in times.items()
    }
    return [
        f"{directory}/{get_file_name(path)}"
        if (directory := stripped.get(get_directory(path)))
        else path
        for path, *_ in files
    ]


def _strip_date_components(directory: str, first_time: datetime, last_time: datetime) -> str:
    names = f"/{directory}/"
    for date_format in ("/%Y/%m/%d/", "/%Y/%m/", "/%Y/"):
        if first_time.strftime(date_format) == last_time.strftime(date_format):
            names = names.replace(first_time.strftime(date_format), "/")

    def is_visit(name: str) -> bool:
        match = _SIX_DIGITS.fullmatch(name)
        days = interpret_timestamp(f"{'-'.join(match.groups())} 00:00:00").values() if match else ()
        return any(
            first_time - _MAX_VISIT_DISTANCE < day < last_time + _MAX_VISIT_DISTANCE for day in days
        )

    return "/".join(name for name in names.split("/") if name and not is_visit(name))


def _merge_sorted_directories(files: Sequence[TaggedFile], path_cameras: list[str]) -> list[str]:
    """Return `path_cameras` with sibling directories merged if they share a file counter.

    One camera's files may be sorted into directories whose names are not recognised.
    """
    members: dict[DirectoryParts, list[TaggedFile]] = defaultdict(list)
    for file, path_camera in zip(files, path_cameras, strict=True):
        members[tuple(path_camera.split("/"))].append(file)
    siblings = defaultdict(list)
    for directory in members:
        for level, name in enumerate(directory if len(directory) > 1 else ()):
            if not any(map(str.isdigit, name)) and not directory_names.is_camera_position(name):
                siblings[level, directory[:level] + directory[level + 1 :]].append(directory)
    category_directories = {
        (level, directory[level])
        for (level, _), directories in siblings.items()
        if len(directories) > 1
        and _has_shared_counter([members[sibling] for sibling in directories])
    }
    # A station with few files gives no evidence, but has the same subdirectories as the others.
    merged = {
        "/".join(directory): "/".join(other_parts)
        for (level, other_parts), directories in siblings.items()
        if any((level, sibling[level]) in category_directories for sibling in directories)
        for directory in directories
    }
    return [merged.get(path_camera, path_camera) for path_camera in path_cameras]


def _has_shared_counter(directories: list[list[TaggedFile]]) -> bool:
    """Return whether the file counter increases across `directories` in capture time order."""
    if any(parse_file_name_timestamp(files[0].path) for files in directories):
        return False  # timestamped names also increase across cameras
    shots = sorted(
        (file.taken_at, counter % _COUNTER_MODULUS, directory)
        for directory, files in enumerate(directories)
        for file in files
        if file.taken_at and (counter := parse_file_counter(file.path)) is not None
    )
    increases = [
        later[1] > earlier[1] for earlier, later in pairwise(shots) if earlier[2] != later[2]
    ]
    has_enough_transitions = len(increases) > max(
        len(directories), len(shots) / _MAX_FILES_PER_TRANSITION
    )
    return has_enough_transitions and sum(increases) >= _MIN_INCREASING_FRACTION * len(increases)


def _split_by_serial(files: Sequence[TaggedFile], path_cameras: list[str]) -> list[str]:
    times: dict[str, dict[str, list[datetime]]] = defaultdict(lambda: defaultdict(list))
    for file, path_camera in zip(files, path_cameras, strict=True):
        if file.serial:
            times[path_camera][file.serial] += [file.taken_at] if file.taken_at else []
    names: dict[tuple[str, str], str] = {}
    for path_camera, serials in times.items():
        if _is_generic_camera_name(path_camera) and len(times) + len(serials) > 2:
            names |= {(path_camera, serial): serial for serial in serials}
        elif _has_overlapping_periods([*serials.values()]):
            names |= {(path_camera, serial): f"{path_camera}/{serial}" for serial in serials}
    # A clip has no serial number, so it inherits that of the previous still in its directory.
    cameras, previous = [], ("", "")
    for file, path_camera in zip(files, path_cameras, strict=True):
        directory = get_directory(file.path)
        if file.serial:
            previous = directory, file.serial
        cameras.append(
            names.get((path_camera, previous[1]), path_camera)
            if previous[0] == directory
            else path_camera
        )
    return cameras


def _has_overlapping_periods(times_by_serial: Sequence[list[datetime]]) -> bool:
    """Return whether the periods of two serial numbers in `times_by_serial` overlap.

    Consecutive periods indicate one station whose camera was replaced.
    """
    spans = sorted((min(times), max(times)) for times in times_by_serial if times)
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def _is_generic_camera_name(camera: str) -> bool:
    """Return whether `camera` names only the media root, a card or a visit."""
    return camera == ROOT_CAMERA or all(map(directory_names.is_visit, camera.split("/")))
