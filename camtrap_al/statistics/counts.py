"""Estimate the photo count of each species by prediction-powered inference.

    count = labelled + M1 * P(species | predicted) + M0 * P(species | not predicted)

M1 and M0 count the unlabelled photos that are and are not predicted as the species. The two
rates come from the held-out sample, so a poor model widens the interval and does not bias it.

In a small sample that formula increases the error, so the point estimate is shrunk. It moves
photos between predicted classes, which preserves their total, and only where several bursts show
an asymmetric confusion.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from camtrap_al.statistics.intervals import (
    REPLICATE_COUNT,
    Estimate,
    Resampler,
    allocate_pseudo_clusters,
)
from camtrap_al.statistics.metrics import Outcomes, divide_or_zero

PRIOR_BURST_COUNT = 10  # weight of the model's own count, in held-out bursts
NOISE_BURST_COUNT = 3  # a confusion seen in at most this many bursts is treated as noise

NEIGHBOUR_COUNT = 25  # on each side, not counting held-out photos
CONFIDENCE_BANDS = (0.5, 0.7, 0.9, 0.97)


@dataclass(frozen=True)
class SpeciesCount:
    """The estimated number of `photos` of a species, and the counts that it is based on."""

    species: str
    labelled: int
    predicted: int  # among the photos without a label, or with only their burst's
    photos: Estimate


@dataclass(frozen=True)
class UnlabelledPredictions:
    """The predictions for the unlabelled photos, as arrays of shape [m]."""

    predicted: np.ndarray  # class index
    clusters: np.ndarray
    is_represented: np.ndarray  # False in an ingestion that has no held-out sample yet


def count_species(
    names: Sequence[str],
    labelled: np.ndarray,
    unlabelled: UnlabelledPredictions,
    outcomes: Outcomes,
    weights: np.ndarray,
    clusters: np.ndarray,
    bounded_counts: Mapping[str, Estimate] | None = None,
) -> list[SpeciesCount]:
    """Return an estimate for each of `names`, the largest first.

    `labelled` [C] counts human observations. `outcomes`, `weights` [n] and `clusters` [n] describe
    the sample, and `weights` must make it representative of `unlabelled`. `bounded_counts` has, by
    name, the count in a further set of photos, with deterministic bounds.
    """
    resampler = Resampler(weights, clusters)
    cluster_indices = np.unique(unlabelled.clusters, return_inverse=True)[1]
    cluster_sizes = np.bincount(
        cluster_indices[unlabelled.is_represented], minlength=len(cluster_indices)
    )
    unrepresented_count = int((~unlabelled.is_represented).sum())
    predicted = np.bincount(unlabelled.predicted, minlength=len(names))
    corrected = correct_counts(predicted, outcomes, weights, clusters)
    counts = []
    for index, name in enumerate(names):
        is_predicted = unlabelled.predicted == index
        predicted_sizes = np.bincount(
            cluster_indices[is_predicted & unlabelled.is_represented],
            minlength=len(cluster_indices),
        )
        strata = outcomes.predicted[:, [index]] == np.array([True, False])
        is_present = strata & outcomes.present[:, [index]]
        lows, highs = _resample_counts(
            resampler, is_present, strata, [predicted_sizes, cluster_sizes - predicted_sizes]
        )
        unlabelled_count = Estimate.from_replicates(
            corrected[index],
            np.floor(lows),
            np.minimum(np.ceil(highs) + unrepresented_count, len(unlabelled.predicted)),
        )
        bounded = (bounded_counts or {}).get(name, Estimate(0, 0, 0))
        known_count = int(labelled[index])
        estimate = Estimate(
            known_count + bounded.value + unlabelled_count.value,
            known_count + bounded.low + unlabelled_count.low,
            known_count + bounded.high + unlabelled_count.high,
        )
        counts.append(
            SpeciesCount(name, known_count, int(is_predicted.sum() + bounded.value), estimate)
        )
    return sorted(counts, key=lambda count: (-count.photos.value, count.species))


def correct_counts(
    predicted: np.ndarray, outcomes: Outcomes, weights: np.ndarray, clusters: np.ndarray
) -> np.ndarray:
    """Return the `predicted` counts [C], corrected for the confusions in `outcomes`.

    `weights` and `clusters` have one entry per sampled photo.
    """
    unpredicted = outcomes.present & ~outcomes.predicted
    confused = unpredicted & ~outcomes.is_correct[:, None] & (unpredicted.cumsum(axis=1) == 1)
    sample = predicted, outcomes.predicted, weights, clusters
    moved, variance = _estimate_confusion_counts(confused, *sample)
    # Confusions in opposite directions cancel.
    net_moved = _shrink_counts(moved - moved.T, variance + variance.T)
    # A second species adds a photo to its own count without taking one from the first.
    added = _shrink_counts(*_estimate_confusion_counts(unpredicted & ~confused, *sample))
    return np.asarray(predicted + (net_moved + added).sum(axis=0))


def _estimate_confusion_counts(
    is_present: np.ndarray,
    predicted: np.ndarray,
    is_predicted: np.ndarray,
    weights: np.ndarray,
    clusters: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return how many photos predicted as class i contain class j [C, C], and the variance.

    `is_present` and `is_predicted` [n, C] describe the sample. `predicted` [C] counts the
    unlabelled photos.
    """
    counts, variance = np.zeros((2, len(predicted), len(predicted)))
    for index in np.flatnonzero(is_predicted.any(axis=0)):
        in_class = is_predicted[:, index]
        cluster_weights = (np.unique(clusters[in_class])[:, None] == clusters[in_class]) * weights[
            in_class
        ]
        sizes = cluster_weights.sum(axis=1)
        effective_size = divide_or_zero(sizes.sum() ** 2, sizes @ sizes)
        shrunk_count = predicted[index] * effective_size / (effective_size + PRIOR_BURST_COUNT)
        by_cluster = shrunk_count * divide_or_zero(
            cluster_weights @ is_present[in_class], sizes.sum()
        )
        counts[index], variance[index] = by_cluster.sum(axis=0), (by_cluster**2).sum(axis=0)
    return counts, variance


def _shrink_counts(counts: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return integer `counts`, scaled by 1 - NOISE_BURST_COUNT / n for n equal bursts."""
    return (
        counts * np.maximum(1 - NOISE_BURST_COUNT * divide_or_zero(variance, counts**2), 0)
    ).astype(int)


def _resample_counts(
    resampler: Resampler,
    is_present: np.ndarray,
    strata: np.ndarray,
    cluster_sizes: list[np.ndarray],
) -> list[np.ndarray]:
    """Return low and high replicates of one species' photo count, summed over both `strata`.

    The binomial draw accounts for the variance of the count in a stratum of few bursts, which
    remains even if the rate is known.
    """
    sizes = np.array([stratum_sizes.sum() for stratum_sizes in cluster_sizes])
    squares = np.array([stratum_sizes @ stratum_sizes for stratum_sizes in cluster_sizes])
    effective_sizes = np.maximum(divide_or_zero(sizes**2, squares), 1).astype(int)
    pseudo_clusters = allocate_pseudo_clusters(sizes / ((resampler.weights > 0) @ (1 * strata) + 1))
    rng = np.random.default_rng(2)
    return [
        rng.binomial(effective_sizes, rates.clip(0, 1), (REPLICATE_COUNT, 2))
        @ (sizes / effective_sizes)
        for rates in resampler.resample_rates(is_present, strata, pseudo_clusters)
    ]


def compute_local_unlabelled_share(labelled: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Return the approximate share [n] of each photo's neighbours that are not `labelled`.

    It is zero only if there is no such neighbour. `held_out` photos do not consume the window.
    """
    positions = np.cumsum(~held_out)
    unlabelled = np.bincount(positions, ~labelled)
    window = np.ones(2 * NEIGHBOUR_COUNT + 1)
    return np.minimum(np.convolve(unlabelled, window)[positions + NEIGHBOUR_COUNT] / len(window), 1)


def compute_importance_weights(
    labelled: np.ndarray, held_out: np.ndarray, holdout: np.ndarray, confidence: np.ndarray
) -> np.ndarray:
    """Return factors [n] that match the `holdout` media to the unlabelled media.

    They match on the position in the catalog and on `confidence`. All arguments have shape [n].
    """
    local_share = compute_local_unlabelled_share(labelled, held_out)
    band = np.digitize(confidence, CONFIDENCE_BANDS)
    target_counts, sample_counts = (
        np.bincount(band, ~labelled),
        np.bincount(band, local_share * holdout),
    )
    return np.asarray(local_share * divide_or_zero(target_counts, sample_counts)[band])
