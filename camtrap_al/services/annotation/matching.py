"""Match the rows of a label file to a project's media by path, content or capture time."""

import re
from calendar import timegm
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from camtrap_al.domain.annotation import LabelRow
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import get_name_key
from camtrap_al.formats.common.label_file import LabelFile, LabelFormat
from camtrap_al.formats.common.tree_manifest import read_original_paths
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.media.file_names import get_natural_sort_key
from camtrap_al.media.paths import (
    AmbiguousPathError,
    UnknownPathError,
    UnresolvedPathError,
    get_path_key,
)
from camtrap_al.services.media_root import create_path_resolver
from camtrap_al.storage.media import TimedMedia, iter_timed_media
from camtrap_al.storage.project import Project

MAX_LISTED_ERRORS = 8

# Another tool's times may be in a different time zone from the camera's clock.
ZONE_STEP_SECONDS = 15 * 60
MAX_ZONE_SHIFT_SECONDS = 15 * 3600
MAX_SAMPLED_ROWS = 100  # rows per deployment that are used to infer its camera

_UPLOAD_TIME_PREFIX = re.compile(r"^\d{14}-")  # Agouti's 20241001120000-IMG_0001.JPG

# A project camera, and the offset in seconds to add to the label file's times.
CameraOffset = tuple[str, int]
MatchResult = list[int] | UnresolvedPathError


def match_media(
    project: Project, source: Path, file: LabelFile, skip_missing: bool = False
) -> list[tuple[LabelRow, int]]:
    """Return (row, media ID) for each labelled row of `file`, which was read from `source`.

    A row appears once for each identical copy that it matches. An unresolved row raises
    `UserError`, unless its path is unknown and `skip_missing` is set.
    """
    results = _match_by_path(project, file.rows)
    if file.format in (LabelFormat.FOLDERS, LabelFormat.TAGS):
        _match_by_content(project, source, file.rows, results, file.format == LabelFormat.FOLDERS)
    elif any(row.camera for row in file.rows):
        _match_by_time(project, file, results)
    matches, unresolved = [], []
    for row, result in zip(file.rows, results, strict=True):
        if not row.observations:
            continue
        if isinstance(result, list):
            matches += [(row, media_id) for media_id in result]
        elif not (skip_missing and isinstance(result, UnknownPathError)):
            unresolved.append((row.row_reference, result))
    if unresolved:
        (row_reference, first_error), *other_errors = unresolved
        other_rows = ", ".join(
            row_reference for row_reference, _ in other_errors[:MAX_LISTED_ERRORS]
        )
        overflow_text = (
            f" and {len(other_errors) - MAX_LISTED_ERRORS:,} more"
            if len(other_errors) > MAX_LISTED_ERRORS
            else ""
        )
        other_rows_text = f" Also {other_rows}{overflow_text}." if other_errors else ""
        hint = (
            " --skip-missing leaves such rows out."
            if matches and isinstance(first_error, UnknownPathError)
            else ""
        )
        raise UserError(f"{source}, {row_reference}: {first_error}{other_rows_text}{hint}")
    return matches


def _match_by_path(project: Project, rows: Sequence[LabelRow]) -> list[MatchResult]:
    resolver, moved_media = create_path_resolver(project), project.batches.get_moved_media()
    results: list[MatchResult] = []
    for row in rows:
        try:
            moved_id = moved_media.get((row.rank, get_path_key(row.path))) if row.rank else None
            results.append(
                [moved_id or resolver.resolve_path(row.path)[0]] if row.observations else []
            )
        except UnresolvedPathError as error:
            results.append(error.with_traceback(None))  # a traceback would retain stack frames
    return results


def _match_by_content(
    project: Project,
    source: Path,
    rows: Sequence[LabelRow],
    results: list[MatchResult],
    match_all: bool,
) -> None:
    """Update `results` by file digest for unresolved `rows`, or for all if `match_all` is set.

    A copy whose location tags an export removed is matched through the manifest of `source`.
    """
    digests = {
        index: compute_file_digest(Path(row.path))
        for index, row in enumerate(rows)
        if match_all or not isinstance(results[index], list)
    }
    ids_by_digest: dict[bytes | None, list[int]] = defaultdict(list)
    for digest, media_id in project.media.find_media_by_digests(
        set(filter(None, digests.values()))
    ):
        ids_by_digest[digest].append(media_id)
    if unmatched_digests := set(digests.values()) - ids_by_digest.keys():
        resolver = create_path_resolver(project)
        for copy_digest, paths in read_original_paths(source).items():
            for path in paths if copy_digest in unmatched_digests else ():
                with suppress(UnresolvedPathError):
                    ids_by_digest[copy_digest].append(resolver.resolve_path(path)[0])
    for index, row_digest in digests.items():
        results[index] = ids_by_digest.get(row_digest) or results[index]


def _match_by_time(project: Project, file: LabelFile, results: list[MatchResult]) -> None:
    """Update `results` by capture time for the rows of `file` without a resolved full path.

    A file name alone is insufficient, because every camera has an IMG_0001.JPG.
    """
    unverified_indices = {
        index
        for index, row in enumerate(file.rows)
        if row.observations
        and not (isinstance(results[index], list) and "/" in get_path_key(row.path))
    }
    if not unverified_indices:
        return
    time_index = CaptureTimeIndex(iter_timed_media(project.db))
    capture_counts = Counter(
        path for path, *_ in {(row.path, row.camera, row.taken_at) for row in file.rows}
    )
    deployments = defaultdict(list)
    for index, row in enumerate(file.rows):
        deployments[row.camera].append(index)
    for camera, indices in deployments.items():
        rows = [file.rows[index] for index in indices]
        aliases, first_only = (
            file.camera_aliases.get(camera, ()),
            file.format == LabelFormat.CAMTRAPR,
        )
        for index, row, match in zip(
            indices, rows, time_index.match_deployment(rows, aliases, first_only), strict=True
        ):
            is_unique = isinstance(results[index], list) and capture_counts[row.path] == 1
            if index in unverified_indices and (isinstance(match, list) or not is_unique):
                results[index] = match


class CaptureTimeIndex:
    """An index of `media` by capture time and by file name."""

    def __init__(self, media: Iterable[TimedMedia]) -> None:
        self._media_by_time: dict[int, list[TimedMedia]] = defaultdict(list)
        self._media_by_name: dict[str, list[TimedMedia]] = defaultdict(list)
        self._captures_by_name_and_phase: dict[tuple[str, int], list[tuple[str, int]]] = (
            defaultdict(list)
        )
        for media_file in media:
            self._media_by_name[name := _get_file_name_key(media_file.path)].append(media_file)
            # Another tool may have either the original or the clock-corrected time.
            times = (
                ()
                if media_file.seconds is None
                else {media_file.seconds, media_file.seconds - media_file.clock_offset}
            )
            for seconds in times:
                self._media_by_time[seconds].append(media_file)
                self._captures_by_name_and_phase[name, seconds % ZONE_STEP_SECONDS].append(
                    (media_file.camera, seconds)
                )

    def match_deployment(
        self, rows: Sequence[LabelRow], aliases: Iterable[str], first_only: bool
    ) -> list[MatchResult]:
        """Return the IDs of the matching identical files, or an error, for one deployment's `rows`.

        `aliases` are other names of its camera. `first_only` means that the label file lists only
        the first of several files captured in one second.
        """
        names = {get_name_key(name) for name in (rows[0].camera, *aliases) if name}
        camera_offsets = self._infer_camera_offsets(rows, names)
        paths_by_second = defaultdict(set)
        for row in rows:
            paths_by_second[_get_epoch_seconds(row)].add(row.path)
        return [
            self._match_row_by_time(
                row, paths_by_second[_get_epoch_seconds(row)], camera_offsets, first_only
            )
            or self._match_row_by_name(row, names)
            for row in rows
        ]

    def _infer_camera_offsets(
        self, rows: Sequence[LabelRow], names: set[str]
    ) -> list[CameraOffset]:
        """Return the best-supported camera and time offset for `rows`, or all that tie."""
        dated_rows = [
            (row, seconds) for row in rows if (seconds := _get_epoch_seconds(row)) is not None
        ]
        sampled_rows = dated_rows[:: len(dated_rows) // MAX_SAMPLED_ROWS + 1]
        name_votes: Counter[CameraOffset] = Counter()
        time_votes: Counter[CameraOffset] = Counter()
        for row, seconds in sampled_rows:
            name_matches = self._captures_by_name_and_phase.get(
                (_get_file_name_key(row.path), seconds % ZONE_STEP_SECONDS), ()
            )
            shifts = {
                (camera, capture_seconds - seconds) for camera, capture_seconds in name_matches
            }
            name_votes.update(
                candidate for candidate in shifts if abs(candidate[1]) <= MAX_ZONE_SHIFT_SECONDS
            )
            time_votes.update(
                {(media_file.camera, 0) for media_file in self._media_by_time.get(seconds, ())}
            )
        ranks = {
            candidate: (
                name_votes[candidate],
                time_votes[candidate],
                _count_matching_names(candidate[0], names),
            )
            for candidate in name_votes | time_votes
            # A single match by time, or by name in another time zone, may be coincidental.
            if (name_votes[candidate] and not candidate[1])
            or 2 * max(name_votes[candidate], time_votes[candidate]) > len(sampled_rows)
        }
        if named_ranks := {candidate: rank for candidate, rank in ranks.items() if rank[2]}:
            ranks = named_ranks
        return [candidate for candidate, rank in ranks.items() if rank == max(ranks.values())]

    def _match_row_by_time(
        self,
        row: LabelRow,
        same_second_paths: set[str],
        camera_offsets: list[CameraOffset],
        first_only: bool,
    ) -> MatchResult:
        if (seconds := _get_epoch_seconds(row)) is None:
            return []
        candidates = [
            media_file
            for camera, shift in camera_offsets
            for media_file in self._media_by_time.get(seconds + shift, ())
            if media_file.camera == camera
        ]
        name_matches = [
            media_file
            for media_file in candidates
            if _get_file_name_key(media_file.path) == _get_file_name_key(row.path)
        ]
        duplicate_groups = _group_identical_files(name_matches or candidates)
        if len(duplicate_groups) == 1 and (
            name_matches or len(same_second_paths) == 1 or first_only
        ):
            return duplicate_groups[0]
        if len(camera_offsets) == 1 and not name_matches and duplicate_groups:
            if first_only:
                return duplicate_groups[0]
            if len(duplicate_groups) == len(same_second_paths):  # renaming preserves file order
                return duplicate_groups[
                    sorted(same_second_paths, key=get_natural_sort_key).index(row.path)
                ]
        return _build_ambiguity_error(row, name_matches or candidates) if candidates else []

    def _match_row_by_name(self, row: LabelRow, names: set[str]) -> MatchResult:
        """Match `row` by a file name that is unique in its camera or in the project.

        It applies only where the row or the media file has no capture time.
        """
        name_matches = self._media_by_name.get(_get_file_name_key(row.path), [])
        name_matches = [
            media_file
            for media_file in name_matches
            if _count_matching_names(media_file.camera, names)
        ] or name_matches
        if row.taken_at:
            name_matches = [media_file for media_file in name_matches if media_file.seconds is None]
        if len(duplicate_groups := _group_identical_files(name_matches)) == 1:
            return duplicate_groups[0]
        if name_matches:
            return _build_ambiguity_error(row, name_matches)
        return UnknownPathError(
            f"{_format_row(row)} is not a photo of this project, by its path or by its time."
        )


def _get_file_name_key(path: str) -> str:
    return _UPLOAD_TIME_PREFIX.sub("", path.replace("\\", "/").rpartition("/")[2]).casefold()


def _get_epoch_seconds(row: LabelRow) -> int | None:
    return timegm(row.taken_at.timetuple()) if row.taken_at else None


def _count_matching_names(camera: str, names: set[str]) -> int:
    """Return how many of `names` equal `camera` or one of its path components."""
    return len(names & {get_name_key(name) for name in (camera, *camera.split("/"))})


def _group_identical_files(media: Sequence[TimedMedia]) -> list[list[int]]:
    """Return the IDs of `media` grouped by digest, in natural path order."""
    copies = defaultdict(list)
    for media_file in sorted(
        set(media), key=lambda media_file: get_natural_sort_key(media_file.path)
    ):
        copies[media_file.digest or media_file.id].append(media_file.id)
    return list(copies.values())


def _format_row(row: LabelRow) -> str:
    return f"'{row.path[:300]}' of '{row.camera}'" + (f" at {row.taken_at}" if row.taken_at else "")


def _build_ambiguity_error(row: LabelRow, media: Sequence[TimedMedia]) -> AmbiguousPathError:
    alternatives = " or ".join(f"'{media_file.path}'" for media_file in media[:2])
    return AmbiguousPathError(
        f"{_format_row(row)} could be {alternatives}, or another photo. "
        "Write its path from the photo folder in place of its name."
    )


def redirect_to_originals(project: Project, rows: Iterable[LabelRow]) -> None:
    """Set the path of each verified copy in `rows` to that of its original in `project`.

    The copy's path must end with the original's, and both must have the same EXIF capture time.
    """
    resolver, root = create_path_resolver(project), project.media_root
    for row in rows:
        with suppress(UnresolvedPathError):
            match = resolver.find_match(row.path) if row.human_verified else None
            if match and resolver.is_different_file(row.path, match):
                capture_time = _read_capture_time(Path(row.path))
                has_evidence = capture_time is not None or not resolver.is_generic_match(match)
                if has_evidence and capture_time == _read_capture_time(root / match.path):
                    row.path = str(root / match.path)


def _read_capture_time(file: Path) -> object:
    """Return the raw EXIF DateTimeOriginal of `file`, or None if it has none."""
    from PIL import ExifTags

    from camtrap_al.media.image import UnreadableMediaError, open_header, open_media_file

    with (
        suppress(UnreadableMediaError),
        open_media_file(file) as stream,
        open_header(stream) as image,
    ):
        return image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    return None
