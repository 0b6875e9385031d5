"""Infer capture times for one camera's files that lack them. Ambiguous times stay unset."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from camtrap_al.media.file_names import get_directory, get_file_name
from camtrap_al.media.shots import Shot, infer_shooting_order
from camtrap_al.media.timestamp_text import (
    DateOrder,
    interpret_timestamp,
    parse_file_name_timestamp,
)

# The digits in 20240517_000123.JPG are a counter if every name's apparent hour is 00.
_COUNTER_AFTER_DATE = re.compile(r"(?<!\d)\d{8}\D?00\d{4}[^/]*$")
_AGREEMENT_TOLERANCE = timedelta(minutes=2)
_MAX_SUPPORT_DISTANCE = timedelta(days=1)
_MAX_NEIGHBOUR_GAP = timedelta(days=31)
_MAX_MISREAD_RUN = 3  # consecutive files; a longer consistent run is taken as correctly read
_MIN_DATE_COUNT = 3
_MAX_SPREAD_RATIO = 5  # swapping day and month increases the gap between dates about thirtyfold


class TimeSource(StrEnum):
    """The source of an inferred capture time."""

    INFO_BAR = "info bar"
    FILE_NAME = "file name"
    CLIP_HEADER = "clip header"


class TimestampEvidence(NamedTuple):
    """The available evidence for one file's capture time."""

    shot: Shot  # with the time from its EXIF tags or the metadata table, if any
    bar_timestamp: str | None
    container_time: datetime | None


class InferredTimestamps(NamedTuple):
    """The capture times inferred for one camera's files."""

    times: dict[int, tuple[datetime, TimeSource]]  # by file index
    ambiguous_indices: list[int]  # legible timestamps whose date order is undetermined


def infer_timestamps(
    files: Sequence[TimestampEvidence], date_order: DateOrder | None = None
) -> InferredTimestamps:
    """Return capture times for the undated `files` of one camera.

    `date_order` is the camera's date format, if the user specified it.
    """
    shots = [file.shot for file in files]
    bar_timestamps = {
        index: file.bar_timestamp for index, file in enumerate(files) if file.bar_timestamp
    }
    name_timestamps = {
        index: timestamp
        for index, shot in enumerate(shots)
        if (timestamp := parse_file_name_timestamp(shot.path))
    }
    if len(name_timestamps) > 1 and all(
        _COUNTER_AFTER_DATE.search(shots[index].path) for index in name_timestamps
    ):
        name_timestamps = {}
    name_times = _resolve_timestamps(name_timestamps, shots, date_order)
    # A date in the file name may disambiguate the date order of the info bar.
    shots_with_name_times = [
        shot._replace(taken_at=shot.taken_at or name_times.get(index))
        for index, shot in enumerate(shots)
    ]
    bar_times = _resolve_timestamps(bar_timestamps, shots_with_name_times, date_order)
    known_times = bar_times | {
        index: shot.taken_at for index, shot in enumerate(shots) if shot.taken_at
    }
    header_times = {
        index: file.container_time for index, file in enumerate(files) if file.container_time
    }
    if not _has_plausible_spacing(header_times, shots):
        header_times = {}

    times = {index: (time, TimeSource.INFO_BAR) for index, time in bar_times.items()}
    for source, candidate_times in (
        (TimeSource.FILE_NAME, name_times),
        (TimeSource.CLIP_HEADER, header_times),
    ):
        # Either may be the time of a copy or conversion, so validate it against known times.
        agreement = [
            abs(candidate_times[index] - known_times[index]) <= _AGREEMENT_TOLERANCE
            for index in candidate_times.keys() & known_times
        ]
        if 2 * sum(agreement) >= len(agreement):
            times = {index: (time, source) for index, time in candidate_times.items()} | times
    times = {index: entry for index, entry in times.items() if not shots[index].taken_at}
    ambiguous_indices = sorted(
        index
        for index in {*bar_timestamps, *name_timestamps}
        - {*times, *bar_times, *name_times, *known_times}
    )
    dated_shots = [
        shot._replace(taken_at=times[index][0]) if index in times else shot
        for index, shot in enumerate(shots)
    ]
    misread_indices = _find_misread_indices(dated_shots, set(times))
    return InferredTimestamps(
        {index: entry for index, entry in times.items() if index not in misread_indices},
        ambiguous_indices,
    )


def _resolve_timestamps(
    timestamps: dict[int, str], shots: Sequence[Shot], date_order: DateOrder | None
) -> dict[int, datetime]:
    """Return, by index, the `timestamps` that give one time under all plausible date orders."""
    by_layout: dict[int, dict[int, dict[DateOrder, datetime]]] = defaultdict(dict)
    for index, timestamp in timestamps.items():
        # By whether the year comes first.
        by_layout[timestamp.index("-", 3)][index] = interpret_timestamp(timestamp)
    resolved = {}
    for interpretations in by_layout.values():
        readings = {
            order: {
                index: times[order] for index, times in interpretations.items() if order in times
            }
            for order in DateOrder
        }
        orders = (
            [date_order]
            if date_order and readings[date_order]
            else _infer_date_orders(readings, shots)
        )
        for index in interpretations:
            time, *others = {readings[order].get(index) for order in orders}
            if time and not others:
                resolved[index] = time
    return resolved


def _infer_date_orders(
    readings: dict[DateOrder, dict[int, datetime]], shots: Sequence[Shot]
) -> list[DateOrder]:
    known_times = sorted(shot.taken_at for shot in shots if shot.taken_at)

    def count_valid_dates(times: dict[int, datetime]) -> int:
        return len({time.date() for time in times.values()})

    def count_supported_times(times: dict[int, datetime]) -> int:
        """Return how many `times` are near a known time or match their name's MMDD prefix."""
        return sum(
            any(
                abs(known_time - time) < _MAX_SUPPORT_DISTANCE
                for known_time in known_times[max(0, insertion_index - 1) : insertion_index + 1]
            )
            or get_file_name(shots[index].path).startswith(f"{time:%m%d}")
            for index, time in times.items()
            for insertion_index in [bisect_left(known_times, time)]
        )

    orders = list(readings)
    for compute_score in (count_valid_dates, count_supported_times):
        scores = {order: compute_score(readings[order]) for order in orders}
        orders = [order for order in orders if scores[order] == max(scores.values())]
    median_gaps = {order: _compute_median_day_gap(readings[order]) for order in orders}
    if count_valid_dates(readings[orders[0]]) >= _MIN_DATE_COUNT:
        orders = [
            order
            for order in orders
            if median_gaps[order] < _MAX_SPREAD_RATIO * min(median_gaps.values())
        ]
    if len(orders) > 1 and (shooting_order := infer_shooting_order(shots)).by_name:
        series = {
            order: [*filter(None, map(readings[order].get, shooting_order.indices))]
            for order in orders
        }
        orders = [order for order in orders if series[order] == sorted(series[order])] or orders
    return orders


def _compute_median_day_gap(times: dict[int, datetime]) -> float:
    """Return the median number of days between consecutive distinct dates in `times`."""
    days = sorted({time.toordinal() for time in times.values()})
    steps = sorted(later - earlier for earlier, later in pairwise(days))
    return steps[len(steps) // 2] if steps else 1


def _has_plausible_spacing(times: dict[int, datetime], shots: Sequence[Shot]) -> bool:
    """Return whether at most 10% of the clips that start at `times` would overlap.

    Clips converted in one batch have timestamps closer together than their durations.
    """
    clips = sorted((time, shots[index].duration or 0) for index, time in times.items())
    overlap_count = sum(
        (next_start - start).total_seconds() < duration - 2
        for (start, duration), (next_start, _) in pairwise(clips)
    )
    return overlap_count <= len(clips) / 10


def _find_misread_indices(shots: list[Shot], inferred_indices: set[int]) -> set[int]:
    """Return the `inferred_indices` of `shots` whose times contradict the adjacent files."""
    order, by_name = infer_shooting_order(shots)
    series = defaultdict(list)
    for index in order if by_name else ():
        if time := shots[index].taken_at:
            series[shots[index].sequence or get_directory(shots[index].path)].append((index, time))
    misread_indices = set()
    for members in series.values():
        misread_indices |= {
            members[member_index][0]
            for member_index in _find_out_of_order_indices([time for _, time in members])
        }
    return misread_indices & inferred_indices


def _find_out_of_order_indices(times: list[datetime]) -> set[int]:
    """Return the indices of the shortest runs whose removal fixes each backward step in `times`."""

    def is_removable_run(run: range) -> bool:
        if run.start < 0 or run.stop > len(times):
            return False
        if run.start == 0 or run.stop == len(times):
            # An end has only one neighbour, so all but one field must match that neighbour.
            neighbour_index = run.stop if run.start == 0 else run.start - 1
            is_single_outlier = len(run) == 1 and len(times) > 2
            return is_single_outlier and _is_one_field_apart(
                times[run.start], times[neighbour_index]
            )
        return timedelta() <= times[run.stop] - times[run.start - 1] <= _MAX_NEIGHBOUR_GAP

    indices: set[int] = set()
    for step in (
        index for index in range(1, len(times)) if times[index - 1] - times[index] > timedelta(0, 2)
    ):
        for length in range(1, _MAX_MISREAD_RUN + 1):
            runs = [
                *filter(is_removable_run, (range(step - length, step), range(step, step + length)))
            ]
            if runs:
                indices.update(*runs)
                break
    return indices


def _is_one_field_apart(first: datetime, second: datetime) -> bool:
    fields = zip(first.timetuple()[:5], second.timetuple()[:5], strict=True)
    return sum(one != other for one, other in fields) <= 1
