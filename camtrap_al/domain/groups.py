"""Counts and attributes aggregated over the observations of one label."""

from collections.abc import Iterable, Mapping

from camtrap_al.domain.annotation import COUNT, UNKNOWN, Observation

# Groups that differ in one of these attributes are different animals. Other attributes, such as
# behaviour, can change between two frames of one animal.
IDENTITY_ATTRIBUTES = ("sex", "life_stage", "individual")
_UNSPECIFIED_VALUES = ("", UNKNOWN, "undetermined", "indeterminate", "unidentified")


def get_identity_values(attributes: Mapping[str, str]) -> dict[str, str]:
    """Return the `IDENTITY_ATTRIBUTES` with a definite value in `attributes`, in lower case."""
    values = {name: attributes.get(name, "").casefold() for name in IDENTITY_ATTRIBUTES}
    return {name: value for name, value in values.items() if value not in _UNSPECIFIED_VALUES}


def merge_observations(observations: Iterable[Observation]) -> tuple[Observation, ...]:
    """Return `observations` in order, with the counts of equal species and attributes summed.

    An uncounted group stays separate from a counted one, because their sum is unknown.
    """
    totals: dict[tuple, int] = {}
    for group in observations:
        key = group.species, group.attributes, group.count is not None
        totals[key] = totals.get(key, 0) + (group.count or 0)
    return tuple(
        Observation(species, total if is_counted else None, attributes)
        for (species, attributes, is_counted), total in totals.items()
    )


def get_minimum_count(groups: Iterable[Observation]) -> int:
    """Return the total count of `groups`, where an uncounted group is one animal."""
    return sum(group.count or 1 for group in groups)


def get_exact_count(groups: Iterable[Observation]) -> int | None:
    """Return the total count of `groups`, or None if any group has no count."""
    counts = [group.count for group in groups]
    return sum(filter(None, counts)) if all(counts) else None


def get_detail_names(groups: Iterable[Observation]) -> frozenset[str]:
    """Return the names of the attributes in `groups`, and `COUNT` if any group has a count."""
    names: set[str] = set()
    for group in groups:
        names.update(dict(group.attributes), [COUNT] if group.count else [])
    return frozenset(names)
