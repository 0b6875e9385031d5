"""Validate user-supplied sequence IDs before they are used as burst boundaries."""

import re
from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise

from camtrap_al.media.file_names import get_natural_sort_key
from camtrap_al.media.shots import BURST_GAP, Shot, infer_shooting_order

MAX_SEQUENCE_GAP = timedelta(hours=2)

_POSITION = re.compile(r"\D{0,8}?(\d{1,3})(\s*(of|/|de|von|sur)\s*\d{1,3})?", re.IGNORECASE)
_EPISODE_SUFFIX = re.compile(
    r":\d+\|\d+$"
)  # Timelapse's 17:2|3 is the second of three in episode 17


def number_valid_sequences(shots: Sequence[Shot]) -> list[int | None]:
    """Return a sequence number, or None, for each of one camera's `shots` in shooting order.

    Frame indices within a burst (1, 2, 3, 1, 2, 3) are ignored. An ID that recurs after a gap, as
    on the next card, starts a new sequence.
    """
    shot_indices = [index for index, shot in enumerate(shots) if shot.sequence]
    ids = [_EPISODE_SUFFIX.sub("", shots[index].sequence or "") for index in shot_indices]
    numbers: list[int | None] = [None] * len(shots)
    if _is_position_column(ids):
        return numbers
    # If equal IDs are scattered over the files, the file names are not in shooting order.
    is_contiguous = sum(first == second for first, second in pairwise(ids)) >= len(ids) / 3
    last_id_indices: dict[str, int] = {}
    for id_index, (index, sequence_id) in enumerate(zip(shot_indices, ids, strict=True)):
        numbers[index] = index
        if (previous_id_index := last_id_indices.get(sequence_id)) is not None:
            earlier, later = shots[shot_indices[previous_id_index]].taken_at, shots[index].taken_at
            is_adjacent = previous_id_index == id_index - 1
            if earlier and later:
                is_continuation = abs(later - earlier) <= (
                    MAX_SEQUENCE_GAP if is_adjacent else BURST_GAP
                )
            else:
                is_continuation = is_adjacent or not is_contiguous
            if is_continuation:
                numbers[index] = numbers[shot_indices[previous_id_index]]
        last_id_indices[sequence_id] = id_index
    return numbers


def count_invalid_sequence_ids(shots: Sequence[Shot]) -> int:
    """Return how many sequence IDs of one camera's `shots` are ignored or split.

    `shots` may be in any order.
    """
    if not any(shot.sequence for shot in shots):
        return 0
    shots = [shots[index] for index in infer_shooting_order(shots).indices]
    numbers_by_id: dict[str, set[int | None]] = {}
    for shot, number in zip(shots, number_valid_sequences(shots), strict=True):
        if shot.sequence:
            numbers_by_id.setdefault(shot.sequence, set()).add(number)
    return sum(len(numbers) > 1 or None in numbers for numbers in numbers_by_id.values())


def _is_position_column(ids: list[str]) -> bool:
    matches = {name: _POSITION.fullmatch(name) for name in set(ids)}
    if not all(matches.values()):  # such as a, b, c, or 01-Mar, Excel's conversion of 1/3
        numbers = {
            name: number for number, name in enumerate(sorted(matches, key=get_natural_sort_key), 1)
        }
        if len(numbers) > len(ids) / 2:
            return False
    elif any(match and match[2] for match in matches.values()):
        return True
    else:
        numbers = {name: int(match[1]) for name, match in matches.items() if match}
    positions = [numbers[name] for name in ids]
    increment_count = sum(later == earlier + 1 for earlier, later in pairwise(positions))
    restart_count = sum(later <= 1 and later < earlier for earlier, later in pairwise(positions))
    # True sequence IDs mostly repeat in consecutive files, and rarely restart.
    repeat_count = sum(later == earlier > 1 for earlier, later in pairwise(positions))
    return restart_count > repeat_count and increment_count + restart_count >= (len(ids) - 1) / 2
