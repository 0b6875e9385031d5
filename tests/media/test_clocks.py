"""A file that is numbered out of order is not a clock reset."""

from datetime import datetime
from itertools import permutations

import pytest

from camtrap_al.media.clocks import find_clock_problems
from tests.media.images import NOON, make_shots

DAY = 86400


def get_problem_numbers(seconds):
    """Return the file numbers of each problem of a card whose files have the times `seconds`."""
    problems = find_clock_problems(make_shots(seconds))
    return [[int(path[-8:-4]) for path in problem.paths] for problem in problems]


@pytest.mark.parametrize("trigger_length", [1, 3])
def test_moved_trigger_is_not_reported(trigger_length):
    for source_index, target_index in permutations(range(8), 2):
        days = list(range(8))
        days.insert(target_index, days.pop(source_index))
        seconds = [day * DAY + frame for day in days for frame in range(trigger_length)]
        assert get_problem_numbers(seconds) == [], days


def test_frame_inside_another_trigger_is_not_reported():
    seconds = [day * DAY + frame for day in range(6) for frame in range(3)]
    for source_index, target_index in permutations(range(len(seconds)), 2):
        moved = seconds.copy()
        moved.insert(target_index, moved.pop(source_index))
        assert get_problem_numbers(moved) == [], moved


def test_swapped_files_are_not_reported():
    for first, second in permutations(range(10), 2):
        days = list(range(10))
        days[first], days[second] = second, first
        assert get_problem_numbers([day * DAY for day in days]) == [], days


@pytest.mark.parametrize("day", [-3000, -60, 60, 3000])
def test_implausible_time_is_reported_for_one_file(day):
    assert get_problem_numbers([index * DAY for index in (0, 1, 2, day, 4, 5, 6)]) == [[4]]


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ([0, 4, 8, 12, 1, 2, 3], [5, 6, 7]),
        ([0, 1, 2, 3, -400], [5]),
        ([0, -400, -399, -398], [2, 3, 4]),
    ],
)
def test_reset_is_reported(days, expected):
    assert get_problem_numbers([day * DAY for day in days]) == [expected]


def test_factory_time_within_deployment_is_reported():
    new_year = (datetime(2024, 1, 1) - NOON).total_seconds()
    assert get_problem_numbers([new_year + day * DAY for day in (-2, -1, 3, 4, 0)]) == [[5]]
