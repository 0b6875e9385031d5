"""Estimate the trend of the learning curve, and the probability of an unseen species."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from camtrap_al.statistics.intervals import Estimate, Resampler, is_sample_sufficient
from camtrap_al.statistics.metrics import Outcomes, compute_metrics

MIN_TRAINING_SIZE = 10  # labels
MIN_RISING_GAIN = 0.02
MIN_CORRECTED_COUNT = 3  # held-out photos that the last doubling corrected
MIN_GAIN_PROBABILITY = 0.8
MAX_FLAT_GAIN = 0.05


@dataclass(frozen=True)
class CurvePoint:
    """The held-out metrics of a model trained on `labels` labels."""

    labels: int
    accuracy: Estimate
    macro_f1: float


class Trend(StrEnum):
    """The direction of the learning curve over the last doubling of the labels."""

    TOO_EARLY = "too-early"
    RISING = "rising"
    UNCLEAR = "unclear"
    FLAT = "flat"


@dataclass(frozen=True)
class LearningProgress:
    """The learning curve, and the effect of the last doubling of the labels."""

    curve: list[CurvePoint]
    trend: Trend
    accuracy_gain: Estimate | None


def compute_curve_sizes(label_count: int) -> list[int]:
    """Return ascending training sizes, obtained by halving `label_count` repeatedly."""
    halvings = max(1, (label_count // MIN_TRAINING_SIZE).bit_length())
    return [label_count >> step for step in reversed(range(halvings))]


def assess_progress(
    sizes: list[int],
    outcomes: list[Outcomes],
    weights: np.ndarray,
    clusters: np.ndarray,
    skipped_count: int = 0,
) -> LearningProgress:
    """Return the learning curve and its trend, given the `outcomes` of one model per size.

    All models are scored on the same photos, with `weights` and `clusters` of shape [n]. Curves
    flatten, so the last doubling overestimates the next. Rare species hardly affect accuracy, so a
    rise in macro-F1 prevents the trend `FLAT`. `skipped_count` widens the intervals as in
    `evaluate_outcomes`.
    """
    resampler = Resampler(weights, clusters)
    skipped_share = skipped_count / (skipped_count + len(weights))
    curve = [
        CurvePoint(
            size,
            resampler.estimate_rate(model_outcomes.is_correct).widen_interval(skipped_share),
            compute_metrics(model_outcomes, weights).macro_f1,
        )
        for size, model_outcomes in zip(sizes, outcomes, strict=True)
    ]
    if len(curve) < 2 or not is_sample_sufficient(len(weights), curve[-1].accuracy):
        return LearningProgress(curve, Trend.TOO_EARLY, None)
    paired = resampler.estimate_rate((1.0 + outcomes[-1].is_correct - outcomes[-2].is_correct) / 2)
    gain = Estimate(2 * paired.value - 1, 2 * paired.low - 1, 2 * paired.high - 1)
    changes = outcomes[-1].is_correct.astype(float) - outcomes[-2].is_correct
    is_probable = np.mean(resampler.resample_totals(changes[:, None]) > 0) >= MIN_GAIN_PROBABILITY
    is_too_few = (changes > 0).sum() < MIN_CORRECTED_COUNT
    if (
        is_probable
        and not is_too_few
        and min(gain.value, 1 - curve[-1].accuracy.value) >= MIN_RISING_GAIN
    ):
        return LearningProgress(curve, Trend.RISING, gain)
    is_flat = gain.high < MAX_FLAT_GAIN and curve[-1].macro_f1 - curve[-2].macro_f1 < MAX_FLAT_GAIN
    return LearningProgress(curve, Trend.FLAT if is_flat else Trend.UNCLEAR, gain)


def estimate_unseen_species_probability(
    present: np.ndarray, burst_counts: np.ndarray, weights: np.ndarray, clusters: np.ndarray
) -> Estimate:
    """Return the Good-Turing probability that a random photo has a species in no label.

    It is the share of the held-out photos, `present` [n, C], with a species that occurs in no other
    labelled burst; `burst_counts` [C] counts the labelled bursts. Actively selected photos
    determine which species are known, but are not random and so never count as trials.
    """
    resampler = Resampler(weights, clusters)
    singletons, doubletons = (
        resampler.estimate_rate(present @ (burst_counts == count)) for count in (1, 2)
    )
    # The unseen set also varies with the sample, which adds the doubletons to the variance.
    scale = (1 + doubletons.value / (singletons.value + 1 / resampler.cluster_count)) ** 0.5
    low, high = (
        singletons.value + scale * (limit - singletons.value)
        for limit in (singletons.low, singletons.high)
    )
    return Estimate(singletons.value, max(low, 0.0), min(high, 1.0))
