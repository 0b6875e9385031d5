"""Chance-corrected agreement between labellers."""

from collections import defaultdict
from collections.abc import Hashable, Mapping


def compute_kappa(pairs: Mapping[tuple[Hashable, Hashable], float]) -> float | None:
    """Return Cohen's kappa, given the weight of each of the label `pairs`.

    If `pairs` has every pair in both orders, the result is Fleiss' kappa. It is None if only one
    label occurs, because the expected agreement is then 1.
    """
    first_weights: dict[Hashable, float] = defaultdict(float)
    second_weights: dict[Hashable, float] = defaultdict(float)
    for (first_label, second_label), weight in pairs.items():
        first_weights[first_label] += weight
        second_weights[second_label] += weight
    if len(first_weights.keys() | second_weights.keys()) < 2:
        return None
    total = sum(pairs.values())
    expected = (
        sum(weight * second_weights[label] for label, weight in first_weights.items()) / total**2
    )
    return (compute_observed_agreement(pairs) - expected) / (1 - expected)


def compute_observed_agreement(pairs: Mapping[tuple[Hashable, Hashable], float]) -> float:
    """Return the share of the total weight of `pairs` whose two labels are equal."""
    agreeing_weight = sum(
        weight
        for (first_label, second_label), weight in pairs.items()
        if first_label == second_label
    )
    return agreeing_weight / sum(pairs.values())
