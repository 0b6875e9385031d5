"""The trend of the learning curve, and the probability of an unseen species."""

import numpy as np
import pytest

from camtrap_al.statistics.learning_curve import (
    Trend,
    assess_progress,
    compute_curve_sizes,
    estimate_unseen_species_probability,
)
from camtrap_al.statistics.metrics import compare_predictions


def test_curve_sizes_halve_down_to_ten_labels():
    assert compute_curve_sizes(3) == [3]
    assert compute_curve_sizes(20) == [10, 20]
    assert compute_curve_sizes(300) == [18, 37, 75, 150, 300]


@pytest.mark.parametrize(
    ("photo_count", "before", "after", "trend"),
    [
        (20, 10, 18, Trend.TOO_EARLY),
        (200, 150, 170, Trend.RISING),
        (200, 180, 180, Trend.FLAT),
        (40, 36, 36, Trend.UNCLEAR),
        (40, 36, 37, Trend.UNCLEAR),
        (40, 35, 40, Trend.UNCLEAR),
    ],
)
def test_trend_requires_sufficient_evidence(photo_count, before, after, trend):
    truth = np.arange(photo_count) % 2
    outcomes = [
        compare_predictions(
            truth, np.eye(2)[np.where(np.arange(photo_count) < correct_count, truth, 1 - truth)]
        )
        for correct_count in (before, after)
    ]

    progress = assess_progress([50, 100], outcomes, np.ones(photo_count), np.arange(photo_count))

    assert progress.trend == trend
    assert progress.curve[-1].accuracy.value == pytest.approx(after / photo_count)


@pytest.mark.slow
def test_unseen_species_probability_is_unbiased_under_active_selection():
    shares = 1 / np.arange(1, 101) ** 1.2
    shares /= shares.sum()
    rng = np.random.default_rng(0)
    estimates, truths = [], []
    for _ in range(300):
        held_out, selected = rng.choice(100, 80, p=shares), rng.choice(100, 40)
        burst_counts = np.bincount([*held_out, *selected], minlength=100)
        present = np.eye(100, dtype=bool)[held_out]
        estimates.append(
            estimate_unseen_species_probability(present, burst_counts, np.ones(80), np.arange(80))
        )
        truths.append(shares[burst_counts == 0].sum())

    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(
        np.mean(truths), rel=0.1
    )
    assert (
        sum(
            estimate.low <= truth <= estimate.high
            for estimate, truth in zip(estimates, truths, strict=True)
        )
        >= 285
    )
