"""Normalise, format and compare the counts and attributes of observations."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from camtrap_al.domain.annotation import COUNT, EMPTY, Observation
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.groups import get_exact_count, get_minimum_count, merge_observations
from camtrap_al.domain.taxon import get_name_key, normalise_whitespace
from camtrap_al.formats.common.detail_columns import get_detail_names_by_key
from camtrap_al.formats.tables.table import make_column_key
from camtrap_al.storage.labels import DECLARED_ATTRIBUTES, FREE_TEXT_ATTRIBUTES
from camtrap_al.storage.project import Project

NOTES = "notes"
MAX_ATTRIBUTES = 100
MAX_VALUE_LENGTH = 2000
MAX_NORMALISED_VALUES = 100  # per attribute; with more values it is treated as free text

_RESERVED_NAMES = frozenset(
    """path label species count scope source labeller camera site burst timestamp confidence problem
    seen edit groups rank score purpose guess labelled_as start end""".split()  # noqa: SIM905
)
_ABBREVIATIONS = {
    "sex": {"f": "female", "\N{FEMALE SIGN}": "female", "m": "male", "\N{MALE SIGN}": "male"},
    "life_stage": {"ad": "adult", "juv": "juvenile", "sub": "subadult", "subad": "subadult"},
}
_YES_OR_NO = {"y": "yes", "n": "no"}


def normalise_attribute_name(raw_name: str) -> str:
    """Return `raw_name` in snake case: `Snow depth` becomes `snow_depth`.

    Raise `UserError` if it is malformed or reserved.
    """
    name = re.sub(r"[\s_-]+", "_", normalise_whitespace(raw_name).lower())
    if not re.fullmatch(r"[^\W\d][^|:;,]{0,59}", name):
        raise UserError(
            f"'{raw_name}' cannot name an attribute. Use a few words, without | : ; or ,."
        )
    if name in _RESERVED_NAMES or name.startswith("model_"):
        raise UserError(f"'{raw_name}' is a column of our own. Give the attribute another name.")
    return name


def declare_attribute(project: Project, raw_name: str, values: Iterable[str]) -> str:
    """Add the attribute `raw_name` and its choices `values` to `project`, and return its name."""
    name = normalise_attribute_name(raw_name)
    name = get_detail_names_by_key(project.labels.get_attribute_choices()).get(
        make_column_key(name), name
    )
    if name == COUNT:
        raise UserError(f"'{raw_name}' is read as the count. Give the attribute another name.")
    with project.write_transaction():
        declared = project.state[DECLARED_ATTRIBUTES]
        choices = dict.fromkeys(
            [*declared.get(name, ()), *filter(None, map(normalise_whitespace, values))]
        )
        project.state[DECLARED_ATTRIBUTES] = declared | {name: tuple(choices)}
    return name


def format_observations(observations: Sequence[Observation]) -> str:
    """Return `observations` as text, such as `deer x2 (female); fox`."""
    return "; ".join(map(_format_observation, observations))


def _format_observation(group: Observation) -> str:
    count = f" x{group.count}" if group.count else ""
    values = ", ".join(value for _, value in group.attributes)
    return f"{group.species}{count} ({values})" if values else f"{group.species}{count}"


def normalise_groups(groups: Iterable[Observation]) -> tuple[Observation, ...]:
    """Return `groups` as a label stores them: equal groups merged, and no count for `empty`."""
    return merge_observations(
        replace(group, count=None) if group.species == EMPTY else group for group in groups
    )


def normalise_attributes(group: Observation, choices: dict[str, tuple[str, ...]]) -> Observation:
    """Return `group` with its attribute values spelled as in `choices`.

    New values are added to `choices` in place.
    """
    values = {}
    for name, raw_value in group.attributes:
        name = name if name in choices else normalise_attribute_name(name)
        if len(choices) > MAX_ATTRIBUTES:
            raise UserError(f"a project may have {MAX_ATTRIBUTES} attributes at most.")
        if len(raw_value) > MAX_VALUE_LENGTH:
            raise UserError(f"the {name} is over {MAX_VALUE_LENGTH:,} characters. Shorten it.")
        if name in FREE_TEXT_ATTRIBUTES:
            values[name] = raw_value.strip()
            continue
        if raw_value.strip() == "?":
            continue
        expansion = _ABBREVIATIONS.get(name, _YES_OR_NO).get(raw_value.lower().rstrip("."))
        known_values = choices.setdefault(name, ())
        key = _get_value_key(
            expansion
            if expansion and expansion in known_values and raw_value not in known_values
            else raw_value
        )
        values[name] = next(
            (value for value in known_values if _get_value_key(value) == key),
            normalise_whitespace(raw_value),
        )
        if values[name] not in known_values and len(known_values) < MAX_NORMALISED_VALUES:
            choices[name] += (values[name],)
    return Observation.from_attributes(group.species, group.count, values)


def _get_value_key(value: str) -> str:
    # Words match loosely, but -5 must differ from 5, and "none" from "blank".
    return get_name_key(f"={value.rstrip('.')}") if value[:1].isalpha() else value


def restore_numbers(
    new: tuple[Observation, ...], old: tuple[Observation, ...]
) -> tuple[Observation, ...]:
    """Return `new` with the leading and trailing zeros of `old`'s numeric values restored.

    Spreadsheets remove those zeros on saving.
    """
    original_values = {
        (name, _strip_zeros(value)): value for group in old for name, value in group.attributes
    }
    original_values |= {(name, value): value for group in old for name, value in group.attributes}
    return tuple(
        replace(
            group,
            attributes=tuple(
                (name, original_values.get((name, value), value))
                for name, value in group.attributes
            ),
        )
        for group in new
    )


def _strip_zeros(value: str) -> str:
    return f"{float(value):.15g}" if re.fullmatch(r"\d+(\.\d+)?", value) else value


def group_by_species(observations: Iterable[Observation]) -> dict[str, list[Observation]]:
    """Return the groups of each species in `observations`, in order."""
    groups: dict[str, list[Observation]] = {}
    for group in observations:
        groups.setdefault(group.species, []).append(group)
    return groups


def has_conflicting_details(first: Sequence[Observation], second: Sequence[Observation]) -> bool:
    """Return whether the details of `first` and `second` conflict for a species in both.

    Notes are ignored, as are details that only one side has.
    """
    second_groups = group_by_species(second)
    return any(
        _has_conflicting_groups(groups, second_groups[species])
        for species, groups in group_by_species(first).items()
        if species in second_groups
    )


def _has_conflicting_groups(first: Sequence[Observation], second: Sequence[Observation]) -> bool:
    first_values, second_values = _collect_values(first), _collect_values(second)
    shared_names = first_values.keys() & second_values.keys()
    if any(first_values[name] != second_values[name] for name in shared_names):
        return True
    # Attributes that every group has partition the animals, so the counts must match in each part.
    names = [
        name
        for name in shared_names
        if all(group.get_attribute(name) for group in (*first, *second))
    ]
    first_parts, second_parts = _partition_groups(first, names), _partition_groups(second, names)
    return first_parts.keys() != second_parts.keys() or any(
        _exceeds_count(part, second_parts[key]) or _exceeds_count(second_parts[key], part)
        for key, part in first_parts.items()
    )


def _collect_values(groups: Iterable[Observation]) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    for group in groups:
        for name, value in group.attributes:
            if name != NOTES:
                values.setdefault(name, set()).add(value)
    return values


def _partition_groups(
    groups: Iterable[Observation], names: Sequence[str]
) -> dict[tuple[str, ...], list[Observation]]:
    parts: dict[tuple[str, ...], list[Observation]] = {}
    for group in groups:
        parts.setdefault(tuple(map(group.get_attribute, names)), []).append(group)
    return parts


def _exceeds_count(groups: Sequence[Observation], others: Sequence[Observation]) -> bool:
    total = get_exact_count(others)
    return total is not None and get_minimum_count(groups) > total


def preserves_details(new: Sequence[Observation], old: Sequence[Observation]) -> bool:
    """Return whether `new` has every species, count and attribute of `old`, apart from notes."""
    new_groups = group_by_species(new)
    return not has_conflicting_details(new, old) and all(
        species in new_groups
        and _collect_values(groups).keys() <= _collect_values(new_groups[species]).keys()
        and _sum_counts(groups) <= _sum_counts(new_groups[species])
        for species, groups in group_by_species(old).items()
    )


def _sum_counts(groups: Iterable[Observation]) -> int:
    return sum(group.count or 0 for group in groups)
