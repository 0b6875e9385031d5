"""Define the confidence strata that an audit may accept, and divide alpha among them.

Nothing here depends on the label of an audit sample, which makes the search over thresholds valid.

A stratum keeps its excluded members, those labelled for training, as entries that are never errors.
Held-out photos form the start of the random order and cannot be trained on. If training removed the
other photos from a stratum, the sample would represent a fully labelled camera instead of the
unlabelled photos.
"""

from dataclasses import dataclass

import numpy as np

from camtrap_al.statistics.acceptance.betting import BettingTest

TOTAL_ALPHA = 0.05  # probability that any accepted class violates the precision

# A stratum is the largest set whose expected error rate is at most this multiple of the allowed
# rate. The multiples are far apart because the model may be miscalibrated in either direction.
ERROR_RATE_MULTIPLES = np.array([0.03, 0.25, 0.45, 0.7, 1.1, 2.5])
PRIOR_WEIGHTS = np.array([0.1, 0.25, 0.25, 0.2, 0.12, 0.08])
MERGE_SIZE_RATIO = 0.97
MIN_ALLOWED_ERRORS = 10  # a smaller stratum passes only when most of it is sampled
MIN_SAMPLE_FACTOR = 6  # divided by the allowed error rate: samples for an error-free stratum


@dataclass(frozen=True)
class ConfidenceStratum:
    """All candidates predicted as one class with a confidence of at least `threshold`."""

    class_index: int
    threshold: float
    indices: np.ndarray  # in random-key order, so every prefix is a simple random sample
    expected_error: float
    test: BettingTest


def build_strata(
    predicted: np.ndarray,
    confidence: np.ndarray,
    random_keys: np.ndarray,
    is_excluded: np.ndarray,
    precision: float,
    alpha: float = TOTAL_ALPHA,
    min_gain_per_sample: float = 0,
) -> list[ConfidenceStratum]:
    """Return nested strata for each class, smallest first, whose levels sum to `alpha`.

    `predicted` (class indices), `confidence`, `random_keys` and `is_excluded` have shape [n]. A
    stratum is omitted if it is too small to accept `min_gain_per_sample` members per sample.
    """
    allowed_rate = 1 - precision
    min_size = max(
        compute_min_stratum_size(precision), min_gain_per_sample * MIN_SAMPLE_FACTOR / allowed_rate
    )
    order = np.argsort(random_keys)
    definitions = []
    for class_index in np.unique(predicted).tolist():
        indices = order[predicted[order] == class_index]
        open_confidences = confidence[indices[~is_excluded[indices]]]
        for threshold, prior_weight in _choose_thresholds(open_confidences, allowed_rate):
            uncertainties = 1 - open_confidences[open_confidences >= threshold]
            if len(uncertainties) >= min_size:
                members = indices[confidence[indices] >= threshold]
                # Sample sizes grow only with log(1 / alpha), so size adds little weight.
                weight = prior_weight * len(uncertainties) ** 0.25
                definitions.append((class_index, threshold, members, uncertainties, weight))
    total_weight = sum(weight for *_, weight in definitions)
    return [
        ConfidenceStratum(
            class_index,
            threshold,
            members,
            expected_error=float(uncertainties.mean()),
            test=BettingTest.from_error_count(
                allowed_rate * len(uncertainties), len(members), alpha * weight / total_weight
            ),
        )
        for class_index, threshold, members, uncertainties, weight in definitions
    ]


def compute_audit_alpha(previous_count: int) -> float:
    """Return the alpha of an audit after `previous_count` others. The sum is `TOTAL_ALPHA`."""
    return float(TOTAL_ALPHA * ((previous_count + 1) ** -1.5 - (previous_count + 2) ** -1.5))


def compute_min_stratum_size(precision: float) -> int:
    """Return the minimum number of candidates in a stratum that is tested at `precision`."""
    return round(MIN_ALLOWED_ERRORS / (1 - precision))


def _choose_thresholds(confidence: np.ndarray, allowed_rate: float) -> list[tuple[float, float]]:
    """Return (threshold, prior weight) pairs for one class, merging strata of similar size."""
    ranked = np.sort(confidence)[::-1]
    expected = np.cumsum(1 - ranked, dtype=float) / np.arange(1, len(ranked) + 1)
    sizes = np.searchsorted(expected, ERROR_RATE_MULTIPLES * allowed_rate, side="right")
    merged: dict[int, float] = {}
    for size, prior_weight in zip(sizes.tolist(), PRIOR_WEIGHTS, strict=True):
        if size:
            min_size = min(MERGE_SIZE_RATIO * size, size - MIN_ALLOWED_ERRORS / 2 / allowed_rate)
            size = next((other for other in merged if other >= max(min_size, size / 2)), size)
            merged[size] = merged.get(size, 0.0) + prior_weight
    return [(float(ranked[size - 1]), prior_weight) for size, prior_weight in merged.items()]
