"""The `Shot` record, and inference of the order in which one camera's files were captured."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from camtrap_al.media.file_names import (
    get_directory,
    get_file_name,
    get_name_without_digits,
    get_natural_sort_key,
)

BURST_GAP = timedelta(seconds=60)
_MAX_SHOTS_PER_SECOND = 10
_COUNTER = re.compile(r"(\d+)\D*\.\w+$")
_MONTH_DAY_NAME = re.compile(r"(\d{4})(\d{4})\.\w+")


class Shot(NamedTuple):
    """The metadata of a still or clip that ordering and burst detection use."""

    path: str
    sequence: str | None  # the user-supplied sequence ID
    taken_at: datetime | None
    signature: bytes | None  # None until its pixels have been read
    time_lapse: bool = False
    duration: float | None = None  # of a clip, in seconds


class ShootingOrder(NamedTuple):
    """Shot indices in capture order, and the basis of that order."""

    indices: list[int]
    by_name: bool  # False if sorted by capture time instead, with undated shots last


def infer_shooting_order(shots: Sequence[Shot]) -> ShootingOrder:
    """Return the capture order of one camera's `shots`.

    File name order is used if the names have a counter, because a clock reset does not affect it.
    Otherwise capture time order is used.
    """
    order = sorted(range(len(shots)), key=lambda index: get_natural_sort_key(shots[index].path))
    if any(shot.duration is not None for shot in shots):
        order = _merge_stills_and_clips(shots, order)
    if backward_steps := _count_backward_steps(shots, order):
        directories = groupby(order, lambda index: get_directory(shots[index].path))
        order = [
            index for _, indices in directories for index in _sort_by_counter(shots, [*indices])
        ]
        backward_steps = _count_backward_steps(shots, order)
    if backward_steps and len({get_file_name(shot.path) for shot in shots}) == len(shots):
        # One card's files may have been sorted into directories, for example by species.
        merged = sorted(
            order, key=lambda index: get_natural_sort_key(get_file_name(shots[index].path))
        )
        merged = _sort_by_counter(shots, merged)
        if (merged_backward_steps := _count_backward_steps(shots, merged)) < backward_steps:
            order, backward_steps = merged, merged_backward_steps
    stills = [index for index in order if shots[index].duration is None] or order
    stems = (get_name_without_digits(shots[index].path) for index in stills)
    name_changes = sum(first != second for first, second in pairwise(stems))
    if name_changes <= (len(stills) - 1) / 2 and backward_steps <= max(2, len(shots) / 4):
        return ShootingOrder(order, by_name=True)
    order.sort(key=lambda index: shots[index].taken_at or datetime.max)
    return ShootingOrder(order, by_name=False)


def parse_file_counter(path: str) -> int | None:
    """Return the last number in the file name of `path`, or None if it has none."""
    match = _COUNTER.search(get_file_name(path))
    return int(match[1]) if match else None


def _merge_stills_and_clips(shots: Sequence[Shot], order: list[int]) -> list[int]:
    """Return `order` with stills and clips interleaved by counter, unless times contradict it.

    An example is IMG_0001.JPG, VID_0002.MP4, IMG_0003.JPG.
    """

    def get_counter_key(index: int) -> tuple[str, bool]:
        path = shots[index].path
        digits = "_".join(re.findall(r"\d+", get_file_name(path).rpartition(".")[0]))
        return get_natural_sort_key(f"{get_directory(path)}/{digits}"), shots[
            index
        ].duration is not None

    merged = sorted(order, key=get_counter_key)
    return (
        merged
        if _count_backward_steps(shots, merged) <= _count_backward_steps(shots, order)
        else order
    )


def _sort_by_counter(shots: Sequence[Shot], order: list[int]) -> list[int]:
    """Return `order` corrected for month-and-day name prefixes and for counter wraparound."""
    if not _count_backward_steps(shots, order):
        return order
    matches = [_MONTH_DAY_NAME.fullmatch(get_file_name(shots[index].path)) for index in order]
    if all(matches) and _has_date_prefixes([shots[index] for index in order]):
        counters = {
            index: int(match[2]) for index, match in zip(order, matches, strict=True) if match
        }
        if len(set(counters.values())) < len(order):  # the counter restarts daily
            times = {get_file_name(shots[index].path)[:4]: shots[index].taken_at for index in order}
            return sorted(
                order, key=lambda index: times[get_file_name(shots[index].path)[:4]] or datetime.max
            )
        counter_order = sorted(order, key=counters.__getitem__)
        return _unwrap_counter(shots, counter_order, [counters[index] for index in counter_order])
    return _unwrap_counter(
        shots, order, [parse_file_counter(shots[index].path) or 0 for index in order]
    )


def _has_date_prefixes(shots: list[Shot]) -> bool:
    """Return whether most names of `shots` start with their capture date as MMDD or DDMM."""
    days = [
        (get_file_name(shot.path)[:4], (f"{shot.taken_at:%m%d}", f"{shot.taken_at:%d%m}"))
        for shot in shots
        if shot.taken_at
    ]
    return sum(prefix in date_prefixes for prefix, date_prefixes in days) > len(days) / 2


def _unwrap_counter(shots: Sequence[Shot], order: list[int], counters: list[int]) -> list[int]:
    """Return `order` rotated to start after the largest gap in `counters`, if they wrapped.

    That gap must be at least the gap across the maximum, such as from 9999 to 1.
    """
    gaps = [later - earlier for earlier, later in pairwise(counters)]
    start = gaps.index(max(gaps)) + 1
    wraparound_gap = 10 ** max(3, len(str(counters[-1]))) - counters[-1] + counters[0]
    rotated = order[start:] + order[:start]
    if wraparound_gap <= max(gaps) and _count_backward_steps(
        shots, rotated
    ) < _count_backward_steps(shots, order):
        return rotated
    return order


def find_stuck_runs(shots: Sequence[Shot]) -> Iterator[range]:
    """Yield each index range of `shots`, in shooting order, in which the clock does not advance."""
    start = 0
    for time, run in groupby(shot.taken_at for shot in shots):
        length = sum(1 for _ in run)
        if time is not None:
            # A factory default, or a date without time.
            is_whole_hour = time.minute == time.second == 0
            if length > (3 if is_whole_hour else _MAX_SHOTS_PER_SECOND):
                yield range(start, start + length)
        start += length


def _count_backward_steps(shots: Sequence[Shot], order: list[int]) -> int:
    times = (time for index in order if (time := shots[index].taken_at))
    return sum(earlier - later > BURST_GAP for earlier, later in pairwise(times))
