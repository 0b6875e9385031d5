"""Detect clock resets, stuck clocks and missing capture times in one camera's shots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import groupby, pairwise

from camtrap_al.media.directory_names import get_card_directory
from camtrap_al.media.shots import BURST_GAP, Shot, find_stuck_runs, infer_shooting_order

_MIN_RESET_STEP = timedelta(hours=2)  # exceeds a daylight saving time change
MIN_CLOCK_JUMP = timedelta(days=180)  # a forward jump this long means that the clock was set
_FIRST_HOUR = timedelta(hours=1)
_MAX_TRIGGER_LENGTH = 10  # files
# A trigger that is numbered out of order is plausible within this distance of its card's times.
_MAX_OUTLIER_DISTANCE = timedelta(days=30)


class ClockFault(StrEnum):
    """The type of a clock problem."""

    RESET = "reset"
    STUCK = "stuck"
    MISSING = "missing"


@dataclass(frozen=True, slots=True)
class ClockProblem:
    """A run of shots whose capture times are wrong or missing."""

    fault: ClockFault
    paths: tuple[str, ...]  # the affected files, in shooting order
    first_time: datetime | None = None  # the capture time of `paths[0]`
    previous_time: datetime | None = None  # for a reset, the time of the preceding file

    @property
    def first_path(self) -> str:
        """The path of the first affected file."""
        return self.paths[0]

    @property
    def last_path(self) -> str:
        """The path of the last affected file."""
        return self.paths[-1]

    def __str__(self) -> str:
        if self.fault is ClockFault.MISSING:
            description = "no capture time"
        elif self.fault is ClockFault.STUCK:
            description = f"clock stuck at {self.first_time}"
        elif self.previous_time is None:
            description = f"clock starts at {self.first_time}, like one never set"
        else:
            description = f"clock reset from {self.previous_time} to {self.first_time}"
        if len(self.paths) == 1:
            return f"{description} (1 photo, {self.first_path})"
        return f"{description} ({len(self.paths):,} photos, {self.first_path} to {self.last_path})"


def find_clock_problems(shots: Sequence[Shot]) -> list[ClockProblem]:
    """Return the resets, stuck runs and missing times in one camera's `shots`, in any order."""
    order, by_name = infer_shooting_order(shots)
    shots = [shots[index] for index in order]
    problems = []
    has_valid_time = [shot.taken_at is not None for shot in shots]
    for run in find_stuck_runs(shots):
        paths = tuple(shots[index].path for index in run)
        problems.append(ClockProblem(ClockFault.STUCK, paths, shots[run.start].taken_at))
        has_valid_time[run.start : run.stop] = [False] * len(run)
    if by_name:  # otherwise the true shooting order is unknown
        dated_shots = [
            shot for shot, is_valid in zip(shots, has_valid_time, strict=True) if is_valid
        ]
        ordered_shots, outlier_problems = _remove_outliers(dated_shots)
        problems += [*_find_resets(ordered_shots), *outlier_problems]
    if undated_paths := tuple(shot.path for shot in shots if shot.taken_at is None):
        problems.append(ClockProblem(ClockFault.MISSING, undated_paths))
    return problems


def _remove_outliers(shots: list[Shot]) -> tuple[list[Shot], list[ClockProblem]]:
    """Return the dated `shots` without out-of-order triggers, and a list of problems.

    Only an outlier with an implausible time is a problem. A reset shifts every later file, so a
    single trigger between consistent neighbours is not a reset.
    """
    ordered_shots: list[Shot] = []
    problems = []
    for _, group in groupby(shots, lambda shot: get_card_directory(shot.path)):
        card_shots = list(group)
        times = [shot.taken_at for shot in card_shots if shot.taken_at]
        outliers = list(_find_outliers(times))
        removed_indices: set[int] = set()
        outlier_indices = {index for outlier in outliers for index in outlier}
        other_times = [time for index, time in enumerate(times) if index not in outlier_indices]
        earliest = min(other_times, default=times[0]) - _MAX_OUTLIER_DISTANCE
        latest = max(other_times, default=times[0]) + _MAX_OUTLIER_DISTANCE
        for outlier in outliers:
            time = times[outlier.start]
            if not earliest <= time <= latest or _is_near_factory_setting(time, _FIRST_HOUR):
                if outlier.start == 0 or outlier.stop == len(times):
                    continue  # with one neighbour, it is indistinguishable from a reset
                paths = tuple(card_shots[index].path for index in outlier)
                previous_time = times[outlier.start - 1]
                problems.append(ClockProblem(ClockFault.RESET, paths, time, previous_time))
            removed_indices.update(outlier)
        ordered_shots += (
            shot for index, shot in enumerate(card_shots) if index not in removed_indices
        )
    return ordered_shots, problems


def _find_outliers(times: list[datetime]) -> Iterator[range]:
    """Yield the indices of each trigger whose removal from `times` undoes a backward step."""
    starts = [
        index
        for index, time in enumerate(times)
        if index == 0 or abs(time - times[index - 1]) > BURST_GAP
    ]
    triggers = [range(start, stop) for start, stop in pairwise([*starts, len(times)])]
    max_length = min(_MAX_TRIGGER_LENGTH, (len(times) - 1) // 2)
    median_time = sorted(times)[len(times) // 2]

    def is_backward_step(earlier_index: int, later_index: int) -> bool:
        in_bounds = earlier_index >= 0 and later_index < len(times)
        return in_bounds and times[earlier_index] - times[later_index] >= _MIN_RESET_STEP

    for earlier, later in pairwise(triggers):
        if is_backward_step(earlier[-1], later[0]):
            candidates = [
                trigger
                for trigger in (earlier, later)
                if len(trigger) <= max_length
                and not is_backward_step(trigger.start - 1, trigger.stop)
            ]
            if candidates:
                yield max(candidates, key=lambda trigger: abs(times[trigger[0]] - median_time))


def _find_resets(shots: list[Shot]) -> Iterator[ClockProblem]:
    times = [shot.taken_at for shot in shots if shot.taken_at]

    def is_card_boundary(index: int) -> bool:
        """Return whether the card or media type changes at `index`.

        Stills and clips may have separate file counters.
        """
        first, second = shots[index - 1 : index + 1]
        changes_media_type = (first.duration is None) != (second.duration is None)
        return changes_media_type or get_card_directory(first.path) != get_card_directory(
            second.path
        )

    def is_reset(index: int) -> bool:
        if index == 0:
            return _is_near_factory_setting(times[0], _FIRST_HOUR)
        if times[index - 1] - times[index] < _MIN_RESET_STEP:
            return False
        # Card directories need not sort by date, so a backward step alone is insufficient.
        return not is_card_boundary(index) or _is_near_factory_setting(
            times[index], timedelta(days=2)
        )

    starts = [index for index in range(len(shots)) if is_reset(index)]
    for start, limit in zip(starts, [*starts[1:], len(shots)], strict=False):
        previous_time = times[start - 1] if start else None
        stop = start + 1
        while stop < limit and abs(times[stop] - times[stop - 1]) < MIN_CLOCK_JUMP:
            if previous_time and times[stop] >= previous_time and is_card_boundary(stop):
                break
            stop += 1
        paths = tuple(shot.path for shot in shots[start:stop])
        yield ClockProblem(ClockFault.RESET, paths, times[start], previous_time)


def _is_near_factory_setting(time: datetime, tolerance: timedelta) -> bool:
    return time - datetime(time.year, 1, 1) < tolerance
