"""Merge an annotation into a label, preserving the details that it does not state."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from camtrap_al.domain.annotation import COUNT, Observation
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.groups import (
    get_detail_names,
    get_exact_count,
    get_identity_values,
    get_minimum_count,
    merge_observations,
)
from camtrap_al.formats.common.detail_columns import PER_GROUP_ATTRIBUTES
from camtrap_al.services.annotation.details import NOTES, format_observations, group_by_species

NOTE_SEPARATOR = "; "


class GroupMatch(NamedTuple):
    """Groups that describe the same animals. At most one side has several."""

    new: list[Observation]
    old: list[Observation]  # empty if the annotation adds these animals


def align_groups(
    new: Sequence[Observation], old: Sequence[Observation], stated: Collection[str]
) -> list[GroupMatch]:
    """Return matches that contain each group of `new` and of `old` exactly once.

    `new` is not empty. Groups are compared on the attributes in `stated`.
    """
    matches = [GroupMatch([group], []) for group in new]
    remaining = dict(enumerate(old))

    # A new group may summarise several old ones: `3 female` for `2 female adult; 1 female`.
    identities = [get_identity(group, stated) for group in new]
    for group, identity, match in zip(new, identities, matches, strict=True):
        members = {
            index: old_group
            for index, old_group in remaining.items()
            if get_identity(old_group, stated) == identity
        }
        has_same_total = group.count in (None, get_exact_count(members.values()))
        if identities.count(identity) == 1 and has_same_total:
            match.old.extend(map(remaining.pop, members))

    # The others are paired one to one, by descending similarity and then in order.
    pairs = product((match for match in matches if not match.old), remaining.items())
    for match, (index, _) in sorted(
        pairs, key=lambda pair: -_compute_similarity(pair[0].new[0], pair[1][1])
    ):
        if not match.old and index in remaining:
            match.old.append(remaining.pop(index))

    for group in remaining.values():
        max(matches, key=lambda match: _compute_similarity(match.new[0], group)).old.append(group)
    for match in [match for match in matches if not match.old]:
        group = match.new[0]
        if parents := [parent for parent in matches if _can_split(parent, group)]:
            parent = max(parents, key=lambda parent: _compute_similarity(group, parent.old[0]))
            parent.new.append(match.new.pop())
    return [
        GroupMatch(groups, sorted(members, key=old.index)) for groups, members in matches if groups
    ]


def get_identity(group: Observation, stated: Collection[str]) -> dict[str, str]:
    """Return the definite identity values of `group`, for the attributes in `stated`."""
    values = get_identity_values(dict(group.attributes))
    return {name: value for name, value in values.items() if name in stated}


def _compute_similarity(new: Observation, old: Observation) -> int:
    """Return the similarity of two groups, in which identity outweighs the other details."""
    shared_count = len({*new.attributes} & {*old.attributes})
    return 2 * shared_count - 4 * _count_contradictions(new, old) + (new.count == old.count)


def _count_contradictions(new: Observation, old: Observation) -> int:
    new_values, old_values = (get_identity_values(dict(group.attributes)) for group in (new, old))
    return sum(old_values.get(name, value) != value for name, value in new_values.items())


def _can_split(match: GroupMatch, group: Observation) -> bool:
    """Return whether `group` may be animals of `match.old` that `match.new` does not cover."""
    if len(match.old) != 1 or _count_contradictions(group, match.old[0]):
        return False
    total = match.old[0].count
    return total is None or get_minimum_count(match.new) < total


type Groups = tuple[Observation, ...]


class AmbiguousCountError(UserError):
    """A total count is below the sum of a label's groups, and no group is specified."""

    def __init__(self, count: int, groups: Sequence[Observation]) -> None:
        super().__init__(
            f"the count {count} is lower than the total of the label's groups, "
            f"'{format_observations(groups)}'. Give each group with its own count and attributes."
        )


def merge_details(new: Groups, old: Groups, stated: Collection[str] | None) -> Groups:
    """Return `new` with the details of `old` that are not in `stated`. None means all details.

    A detail in `stated` is replaced, or cleared if it is blank in `new`. Any other detail of `new`
    is added only where `old` has none, and such a note is appended. A species that `new` omits
    loses its count and its `OF_ONE_GROUP` attributes. Raises `AmbiguousCountError`.
    """
    if stated is None or new == old:
        return new
    old_by_species, new_by_species = group_by_species(old), group_by_species(new)
    compared = {*stated, *get_detail_names(new)}
    merged: list[Observation] = []
    for species, groups in new_by_species.items():
        for match in align_groups(groups, old_by_species.get(species, ()), compared):
            merged += _merge_match(match, stated)
    removed = [group for group in old if group.species not in new_by_species]
    return merge_observations(_transfer_media_details(removed, merged, old_by_species, stated))


def is_restatement(new: Groups, old: Groups, stated: Collection[str] | None) -> bool:
    """Return whether merging `new`, which states the details in `stated`, leaves `old` as it is."""
    if new == old:
        return True
    if {group.species for group in new} != {group.species for group in old}:
        return False
    try:
        replaced = None if stated is None else {*stated, *get_detail_names(new)}
        return {*merge_details(new, old, replaced)} == {*old}
    except AmbiguousCountError:
        return False


def _merge_match(match: GroupMatch, stated: Collection[str]) -> Sequence[Observation]:
    if not match.old:
        return match.new
    if len(match.new) > 1:
        (parent,) = match.old
        parts = [_merge_attributes(group, [parent], stated)[0] for group in match.new]
        parts = [
            replace(part, count=group.count) for part, group in zip(parts, match.new, strict=True)
        ]
        return _distribute_count(None if COUNT in stated else parent.count, parts) or parts
    (new_group,) = match.new
    groups = _merge_attributes(new_group, match.old, stated)
    if COUNT not in stated:
        return _distribute_count(new_group.count, groups, may_extend=False) or groups
    if new_group.count is None:
        return [replace(group, count=None) for group in groups]
    # If the total is too low for all groups, the annotation removes those of another identity.
    identity = get_identity(new_group, stated)
    listed = [group for group in match.old if get_identity(group, stated) == identity]
    for candidates in (groups, _merge_attributes(new_group, listed, stated)):
        if len({group.attributes for group in candidates}) == 1:
            return [replace(candidates[0], count=new_group.count)]
        if candidates and (counted := _distribute_count(new_group.count, candidates)):
            return counted
    raise AmbiguousCountError(new_group.count, match.old)


def _merge_attributes(
    new_group: Observation, groups: Sequence[Observation], stated: Collection[str]
) -> list[Observation]:
    """Return `groups`, with their own counts, updated with the attributes of `new_group`."""
    present = get_detail_names(groups) - {*stated}
    updates = {name: value for name, value in new_group.attributes if name not in present}
    existing_notes = _join_notes(group.get_attribute(NOTES) for group in groups)
    added_note = (
        _subtract_notes(new_group.get_attribute(NOTES), existing_notes) if NOTES in present else ""
    )
    merged = []
    for group in groups:
        values = {name: value for name, value in group.attributes if name not in stated} | updates
        if added_note:
            values[NOTES] = _join_notes([group.get_attribute(NOTES), added_note])
        merged.append(Observation.from_attributes(group.species, group.count, values))
    return merged


def _distribute_count(
    total: int | None, groups: Sequence[Observation], *, may_extend: bool = True
) -> list[Observation] | None:
    """Return `groups` with counts that sum to `total`, or None if there are no such counts.

    A single uncounted group gets the remainder. Otherwise each uncounted group is one animal, and
    the remainder is a further group with the attributes that all share. Without `may_extend`,
    fully counted `groups` get no further group.
    """
    remainder = (total or 0) - get_minimum_count(groups)
    uncounted_count = sum(group.count is None for group in groups)
    if remainder < 0 or not (uncounted_count or may_extend):
        return None
    if uncounted_count == 1:
        return [replace(group, count=group.count or 1 + remainder) for group in groups]
    counted = [replace(group, count=group.count or 1) for group in groups]
    shared = set.intersection(*({*group.attributes} for group in groups))
    if remainder:
        counted.append(Observation.from_attributes(groups[0].species, remainder, dict(shared)))
    return counted


def _transfer_media_details(
    removed: Sequence[Observation],
    merged: Sequence[Observation],
    old_species: Collection[str],
    stated: Collection[str],
) -> list[Observation]:
    """Return `merged` with the unstated notes and user-defined attributes of `removed` groups.

    They go to the species that replace those groups. If there is none, only the notes are kept.
    """
    result = list(merged)
    targets = [index for index, group in enumerate(merged) if group.species not in old_species]
    attributes = {
        name: value
        for group in reversed(removed if targets else ())
        for name, value in group.attributes
        if name not in stated and name not in PER_GROUP_ATTRIBUTES
    }
    notes = "" if NOTES in stated else _join_notes(group.get_attribute(NOTES) for group in removed)
    if not targets:
        notes = _subtract_notes(notes, _join_notes(group.get_attribute(NOTES) for group in merged))
    for index in targets or [0]:
        group = result[index]
        values = attributes | dict(group.attributes)
        values[NOTES] = _join_notes([notes, group.get_attribute(NOTES)])
        result[index] = Observation.from_attributes(group.species, group.count, values)
    return result


def _join_notes(notes: Iterable[str]) -> str:
    """Return `notes` as one text, without the parts that an earlier note has."""
    joined = ""
    for note in notes:
        joined = NOTE_SEPARATOR.join(filter(None, [joined, _subtract_notes(note, joined)]))
    return joined


def _subtract_notes(note: str, existing: str) -> str:
    existing_parts = set(existing.split(NOTE_SEPARATOR)) if existing else set()
    parts = note.split(NOTE_SEPARATOR)
    return NOTE_SEPARATOR.join(part for part in parts if part not in existing_parts)
