"""Merge the groups of one species across the frames of an event.

Groups in one frame are distinct animals. Groups in different frames are the same animals unless
their sex, life stage or individual conflict, or only one of them is described as young.
"""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.groups import (
    get_exact_count,
    get_identity_values,
    get_minimum_count,
    merge_observations,
)
from camtrap_al.statistics.ecology.events import Event

Frame = tuple[Observation, ...]


@dataclass(frozen=True)
class _AnimalGroup:
    """`size` animals with equal attributes. An uncounted group has a `size` of 1."""

    attributes: dict[str, str]
    size: int
    is_counted: bool

    @cached_property
    def identity(self) -> dict[str, str]:
        """The identity attributes that have a definite value, in lower case."""
        return get_identity_values(self.attributes)

    def has_identity_of(self, other: _AnimalGroup) -> bool:
        """Return whether this group has every identity value of `other`."""
        return self.identity.items() >= other.identity.items()

    def is_compatible(self, other: _AnimalGroup) -> bool:
        """Return whether this group and `other` can describe the same animals.

        Partial descriptions, such as `female` and `adult`, are never combined for young animals:
        `female` beside `juvenile` is usually the mother.
        """
        identity, other_identity = self.identity, other.identity
        shared_names = identity.keys() & other_identity.keys()
        if "individual" in shared_names:
            return identity["individual"] == other_identity["individual"]
        if self.has_identity_of(other) or other.has_identity_of(self):
            return True
        is_adult = (identity | other_identity).get("life_stage", "adult") == "adult"
        return is_adult and all(identity[name] == other_identity[name] for name in shared_names)


def count_event_animals(event: Event) -> int | None:
    """Return the minimum number of animals in `event`, or None if a group has no count."""
    return get_exact_count(merge_frames(sighting.groups for sighting in event.sightings))


def merge_frames(frames: Iterable[Frame]) -> Frame:
    """Return the distinct groups in `frames`, which are the labels of one species in one event.

    A group has no count if no frame counts it.
    """
    distinct_frames = list(dict.fromkeys(frames))
    if len(distinct_frames) == 1:
        return distinct_frames[0]
    species = distinct_frames[0][0].species
    grouped_frames = [
        [
            _AnimalGroup(dict(group.attributes), group.count or 1, bool(group.count))
            for group in frame
        ]
        for frame in sorted(distinct_frames, key=get_minimum_count, reverse=True)
    ]
    grouped_frames.sort(key=lambda frame: -max(len(group.identity) for group in frame))
    groups: list[_AnimalGroup] = []
    for frame in grouped_frames:
        groups = _merge_frame(groups, frame)
    return merge_observations(
        Observation.from_attributes(
            species, group.size if group.is_counted else None, group.attributes
        )
        for group in groups
    )


def _merge_frame(
    known_groups: Sequence[_AnimalGroup], frame: Sequence[_AnimalGroup]
) -> list[_AnimalGroup]:
    """Return `known_groups`, refined by `frame` and extended with its unmatched animals."""
    candidates = [_rank_candidates(group, known_groups) for group in frame]
    matches = _match_animals(frame, known_groups, candidates)
    merged: list[_AnimalGroup] = []
    unmatched_sizes = [group.size for group in frame]
    for known_index, known in enumerate(known_groups):
        for frame_index, size in (+matches[known_index]).items():
            merged.append(_combine_groups(known, frame[frame_index], size))
            unmatched_sizes[frame_index] -= size
        merged.append(replace(known, size=known.size - matches[known_index].total()))
    merged += [
        replace(group, size=size) for group, size in zip(frame, unmatched_sizes, strict=True)
    ]
    return [group for group in merged if group.size]


def _rank_candidates(group: _AnimalGroup, known_groups: Sequence[_AnimalGroup]) -> list[int]:
    """Return the indices of the `known_groups` compatible with `group`, the best match first."""
    sort_keys = {
        index: (
            not known.has_identity_of(group),
            not group.has_identity_of(known) and not known.has_identity_of(group),
            group.is_counted and not known.is_counted,
            known.attributes != group.attributes,
        )
        for index, known in enumerate(known_groups)
        if known.is_compatible(group)
    }
    return sorted(sort_keys, key=sort_keys.__getitem__)


def _combine_groups(known: _AnimalGroup, group: _AnimalGroup, size: int) -> _AnimalGroup:
    """Return `size` animals that are in both `known` and `group`, with the attributes of both."""
    added_values = {name: group.attributes[name] for name in group.identity.keys() - known.identity}
    attributes = group.attributes | known.attributes | added_values
    return _AnimalGroup(attributes, size, known.is_counted or group.is_counted)


def _match_animals(
    frame: Sequence[_AnimalGroup],
    known_groups: Sequence[_AnimalGroup],
    candidates: Sequence[Sequence[int]],
) -> list[Counter[int]]:
    """Return a maximum bipartite matching, as animal counts by known index and frame index.

    `candidates` has, for each group of `frame`, the indices of the compatible `known_groups`.
    """
    matches: list[Counter[int]] = [Counter() for _ in known_groups]
    capacities = {index: group.size for index, group in enumerate(known_groups)}
    for start in sorted(range(len(frame)), key=lambda index: -len(frame[index].identity)):
        remaining = frame[start].size
        while remaining and (path := _find_augmenting_path(start, candidates, matches, capacities)):
            # Each group after the first releases the known group that its predecessor matches.
            released = [(path[step][0], path[step - 1][1]) for step in range(1, len(path))]
            released_sizes = (matches[known][index] for index, known in released)
            size = min(remaining, capacities[path[-1][1]], *released_sizes)
            for index, known in path:
                matches[known][index] += size
            for index, known in released:
                matches[known][index] -= size
            capacities[path[-1][1]] -= size
            remaining -= size
    return matches


def _find_augmenting_path(
    start: int,
    candidates: Sequence[Sequence[int]],
    matches: Sequence[Counter[int]],
    capacities: Mapping[int, int],
) -> list[tuple[int, int]]:
    """Return the (frame index, known index) edges from `start` to free capacity, or no edges."""
    queue: deque[tuple[int, list[tuple[int, int]]]] = deque([(start, [])])
    visited = {start}
    while queue:
        frame_index, path = queue.popleft()
        for known_index in candidates[frame_index]:
            extended_path = [*path, (frame_index, known_index)]
            if capacities[known_index]:
                return extended_path
            displaced = [index for index in +matches[known_index] if index not in visited]
            visited.update(displaced)
            queue.extend((index, extended_path) for index in displaced)
    return []
