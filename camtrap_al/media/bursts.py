"""Group the shots of one camera into bursts, which are never split between data sets."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from camtrap_al.media.file_names import get_directory
from camtrap_al.media.frame_difference import (
    compute_background_differences,
    find_nearest_pairs,
    stack_signatures,
)
from camtrap_al.media.sequences import number_valid_sequences
from camtrap_al.media.shots import (
    BURST_GAP,
    Shot,
    find_stuck_runs,
    infer_shooting_order,
    parse_file_counter,
)

MAX_TIMED_SHOTS = 100
MAX_TIMED_SECONDS = 15 * 60
MAX_SIMILAR_SHOTS = 30

# Lenient, because a split burst leaks into the holdout while a false merge costs little.
_MAX_SCENE_DIFFERENCE = 0.2
# Stricter, because comparing all pairs of shots produces more false matches.
_MAX_UNORDERED_SCENE_DIFFERENCE = 0.1


def find_bursts(shots: Sequence[Shot]) -> list[int]:
    """Return the burst number of each of one camera's `shots`, which may be in any order.

    Bursts are numbered from 0 in shooting order. Valid sequence IDs take precedence, then capture
    times. Where the clock is missing or stuck, adjacent shots are grouped by signature similarity.
    Each time-lapse shot is a separate burst.
    """
    order, by_name = infer_shooting_order(shots)
    sequences = number_valid_sequences([shots[index] for index in order])
    unsequenced_indices = _find_unsequenced_indices(shots, order, sequences)
    groups = dict(
        zip(
            unsequenced_indices,
            _group_shots([shots[index] for index in unsequenced_indices], by_name),
            strict=True,
        )
    )
    burst_numbers: dict[tuple[int | None, int | None], int] = {}
    bursts = [0] * len(shots)
    for index, sequence in zip(order, sequences, strict=True):
        singleton_id = -1 - index if sequence is None else None
        bursts[index] = burst_numbers.setdefault(
            (sequence, groups.get(index, singleton_id)), len(burst_numbers)
        )
    return bursts


def find_shots_needing_signatures(shots: Sequence[Shot]) -> list[int]:
    """Return the indices of the `shots` whose signatures `find_bursts` compares."""
    order = infer_shooting_order(shots).indices
    unsequenced_indices = _find_unsequenced_indices(
        shots, order, number_valid_sequences([shots[index] for index in order])
    )
    if len(unsequenced_indices) < 2:
        return []
    untimed = ~_compute_timed_mask([shots[index] for index in unsequenced_indices])
    # Each shot is compared with two neighbours on either side.
    is_compared = np.convolve(untimed, np.ones(5))[2:-2] > 0
    return [unsequenced_indices[index] for index in np.flatnonzero(is_compared)]


def _find_unsequenced_indices(
    shots: Sequence[Shot], order: list[int], sequences: list[int | None]
) -> list[int]:
    pairs = zip(order, sequences, strict=True)
    return [index for index, sequence in pairs if sequence is None and not shots[index].time_lapse]


def _compute_timed_mask(shots: list[Shot]) -> NDArray[np.bool_]:
    timed = np.array([shot.taken_at is not None for shot in shots])
    for run in find_stuck_runs(shots):
        timed[run.start : run.stop] = False
    return timed


def _group_shots(shots: list[Shot], by_name: bool) -> list[int]:
    """Return a group ID for each of `shots`, which are in shooting order."""
    if len(shots) < 2:
        return [0] * len(shots)
    seconds = np.array([_convert_to_seconds(shot.taken_at) for shot in shots])
    timed = _compute_timed_mask(shots)

    # Link i joins shots i and i + 1. A missing time gives NaN, which excludes no link.
    steps = np.diff(seconds)
    gaps = steps - np.array([shot.duration or 0 for shot in shots[:-1]])
    is_candidate = ~((steps < 0) | (gaps > BURST_GAP.total_seconds()))
    is_timed_link = timed[:-1] & timed[1:]
    groups = _BoundedDisjointSets(np.where(timed, seconds, np.nan))
    groups.union_pairs(_pair_stills_with_clips(shots, seconds, timed), MAX_TIMED_SHOTS)
    links = np.flatnonzero(is_candidate & is_timed_link)
    groups.union_pairs(_sort_by_distance(_build_pairs(links, 1), gaps[links]), MAX_TIMED_SHOTS)

    if not timed.all():
        signatures = stack_signatures([shot.signature for shot in shots])
        has_signature = np.array([shot.signature is not None for shot in shots])
        if by_name:
            links = np.flatnonzero(
                is_candidate & ~is_timed_link & has_signature[:-1] & has_signature[1:]
            )
            pairs = _find_similar_neighbours(signatures, links)
        else:
            pairs = _find_similar_pairs(signatures, np.flatnonzero(~timed & has_signature), seconds)
        groups.union_pairs(pairs, MAX_SIMILAR_SHOTS)
    return [groups.find_root(index) for index in range(len(shots))]


def _pair_stills_with_clips(
    shots: list[Shot], seconds: NDArray[np.float64], timed: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """Return the index pairs [n, 2] of each still and the clip recorded directly after it.

    The two may differ in file name prefix and directory.
    """
    is_clip = np.array([shot.duration is not None for shot in shots])
    if not is_clip.any():
        return np.empty((0, 2), np.intp)
    stills = sorted(np.flatnonzero(timed & ~is_clip).tolist(), key=seconds.__getitem__)
    pairs: list[tuple[int, int]] = []
    for clip in np.flatnonzero(timed & is_clip).tolist():
        if earlier_count := bisect_right(stills, seconds[clip], key=seconds.__getitem__):
            still = stills[earlier_count - 1]
            if seconds[clip] - seconds[still] <= BURST_GAP.total_seconds():
                pairs.append((still, clip))
    for index, (first, second) in enumerate(pairwise(shots)):
        if is_clip[index + 1] and not is_clip[index] and not timed[index : index + 2].all():
            step = (parse_file_counter(second.path) or -1) - (parse_file_counter(first.path) or 1)
            if step in (0, 1) and get_directory(first.path) == get_directory(second.path):
                pairs.append((index, index + 1))
    return np.array(pairs, np.intp).reshape(-1, 2)


def _find_similar_neighbours(
    signatures: NDArray[np.uint8], links: NDArray[np.intp]
) -> NDArray[np.intp]:
    differences = np.full(len(signatures) - 1, np.inf)
    differences[links] = compute_background_differences(signatures, _build_pairs(links, 1))
    # An animal may occlude the background of one frame, so also compare that frame's neighbours.
    dissimilar_links = np.flatnonzero(
        np.isfinite(differences[:-1] + differences[1:]) & (differences[:-1] > _MAX_SCENE_DIFFERENCE)
    )
    skip_differences = compute_background_differences(signatures, _build_pairs(dissimilar_links, 2))
    for link in (dissimilar_links, dissimilar_links + 1):
        differences[link] = np.minimum(differences[link], skip_differences)
    links = np.flatnonzero(differences <= _MAX_SCENE_DIFFERENCE)
    return _sort_by_distance(_build_pairs(links, 1), differences[links])


def _find_similar_pairs(
    signatures: NDArray[np.uint8], untimed_indices: NDArray[np.intp], seconds: NDArray[np.float64]
) -> NDArray[np.intp]:
    if len(untimed_indices) < 2:
        return np.empty((0, 2), np.intp)
    pairs = untimed_indices[find_nearest_pairs(signatures[untimed_indices])]
    differences = compute_background_differences(signatures, pairs)
    exceeds_gap = np.abs(seconds[pairs[:, 0]] - seconds[pairs[:, 1]]) > BURST_GAP.total_seconds()
    is_similar = (differences <= _MAX_UNORDERED_SCENE_DIFFERENCE) & ~exceeds_gap
    return _sort_by_distance(pairs[is_similar], differences[is_similar])


def _build_pairs(starts: NDArray[np.intp], step: int) -> NDArray[np.intp]:
    return np.column_stack([starts, starts + step])


def _sort_by_distance(pairs: NDArray[np.intp], distances: NDArray[np.floating]) -> NDArray[np.intp]:
    return pairs[np.argsort(distances, kind="stable")]


def _convert_to_seconds(time: datetime | None) -> float:
    return np.nan if time is None else (time - datetime.min).total_seconds()


class _BoundedDisjointSets:
    """A union-find structure whose sets are bounded in size and duration.

    When pairs are merged in ascending order of distance, a long run of shots (wind, time-lapse) is
    split at its most distant pairs.
    """

    def __init__(self, seconds: NDArray[np.float64]) -> None:
        self._parent = list(range(len(seconds)))
        self._size = [1] * len(seconds)
        self._start = np.nan_to_num(seconds, nan=np.inf).tolist()
        self._end = np.nan_to_num(seconds, nan=-np.inf).tolist()

    def find_root(self, index: int) -> int:
        """Return the representative of the set that contains `index`."""
        parent = self._parent
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    def union_pairs(self, pairs: Iterable[NDArray[np.intp]], max_shots: int) -> None:
        """Merge the sets of each of `pairs`, up to `max_shots` and `MAX_TIMED_SECONDS` per set."""
        for pair in pairs:
            first, second = map(self.find_root, pair.tolist())
            size = self._size[first] + self._size[second]
            start = min(self._start[first], self._start[second])
            end = max(self._end[first], self._end[second])
            if first != second and size <= max_shots and end - start <= MAX_TIMED_SECONDS:
                self._parent[second] = first
                self._size[first], self._start[first], self._end[first] = size, start, end
