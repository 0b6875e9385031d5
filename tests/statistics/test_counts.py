"""Prediction-powered species counts, under a biased model."""

import numpy as np
import pytest

from camtrap_al.statistics.counts import (
    UnlabelledPredictions,
    compute_importance_weights,
    count_species,
)
from camtrap_al.statistics.metrics import compare_predictions

NAMES = ["empty", "deer", "fox", "lynx"]
BURSTS = np.repeat(np.arange(4000), 3)
TRUTH = np.random.default_rng(0).choice(4, 4000, p=[0.6, 0.25, 0.145, 0.005])[BURSTS]
# Half of the foxes and every lynx are predicted as deer.
PREDICTED = np.where((TRUTH == 3) | ((TRUTH == 2) & (BURSTS % 2 == 0)), 1, TRUTH)


def estimate_counts(sampled, represented=True):
    is_unlabelled = ~sampled
    counts = count_species(
        NAMES,
        np.bincount(TRUTH[sampled], minlength=4),
        UnlabelledPredictions(
            PREDICTED[is_unlabelled],
            BURSTS[is_unlabelled],
            (is_unlabelled & represented)[is_unlabelled],
        ),
        compare_predictions(np.eye(4, dtype=bool)[TRUTH[sampled]], np.eye(3)[PREDICTED[sampled]]),
        np.ones(sampled.sum()),
        BURSTS[sampled],
    )
    return [count.photos for count in sorted(counts, key=lambda count: NAMES.index(count.species))]


def sample_bursts(count, seed):
    return np.isin(BURSTS, np.random.default_rng(seed).choice(4000, count, replace=False))


@pytest.mark.slow
@pytest.mark.parametrize("bursts", [5, 200])
def test_intervals_cover_common_and_rare_species_under_biased_model(bursts):
    covered = [
        [
            estimate.low <= true_count <= estimate.high
            for estimate, true_count in zip(estimates, np.bincount(TRUTH), strict=True)
        ]
        for estimates in (estimate_counts(sample_bursts(bursts, seed)) for seed in range(60))
    ]

    assert np.sum(covered, axis=0).min() >= 55


def test_sample_corrects_predicted_count():
    fox = estimate_counts(sample_bursts(600, seed=0))[2]

    assert fox.value == pytest.approx((TRUTH == 2).sum(), rel=0.12)
    assert fox.low > 1.5 * (PREDICTED == 2).sum()


def test_accurate_model_narrows_interval():
    empty = estimate_counts(sample_bursts(200, seed=0))[0]

    sample_only_width = 2 * 1.96 * np.sqrt(0.6 * 0.4 / 200) * len(TRUTH)
    assert empty.high - empty.low < sample_only_width / 2


def test_reviewed_errors_are_not_corrected_twice():
    confidence = np.where(PREDICTED == TRUTH, 0.99, 0.6)
    sampled = sample_bursts(400, seed=0)
    labelled = sampled | (confidence < 0.9)
    is_unlabelled = ~labelled

    counts = count_species(
        NAMES,
        np.bincount(TRUTH[labelled]),
        UnlabelledPredictions(
            PREDICTED[is_unlabelled], BURSTS[is_unlabelled], is_unlabelled[is_unlabelled]
        ),
        compare_predictions(np.eye(4, dtype=bool)[TRUTH[sampled]], np.eye(3)[PREDICTED[sampled]]),
        compute_importance_weights(labelled, sampled, sampled, confidence)[sampled],
        BURSTS[sampled],
    )

    assert [count.photos.value for count in counts] == np.bincount(TRUTH).tolist()


def test_fully_labelled_collection_has_exact_counts():
    estimates = estimate_counts(np.ones(len(TRUTH), bool))

    assert [(estimate.low, estimate.value, estimate.high) for estimate in estimates] == [
        (n, n, n) for n in np.bincount(TRUTH)
    ]


def test_unrepresented_media_widen_upper_limit():
    old = BURSTS < 3000

    assert estimate_counts(sample_bursts(300, seed=0) & old, represented=old)[3].high > (~old).sum()


@pytest.mark.parametrize("bursts", [3, 30, 600])
def test_counts_sum_to_media_count(bursts):
    assert sum(
        estimate.value for estimate in estimate_counts(sample_bursts(bursts, seed=1))
    ) == len(TRUTH)


def test_single_misclassified_burst_causes_no_correction():
    incorrect_burst, correct_burst = (
        BURSTS[(PREDICTED == 1) & (species == TRUTH)][0] for species in (2, 1)
    )
    sampled = np.isin(BURSTS, [incorrect_burst, correct_burst])

    uncorrected = np.bincount(np.where(sampled, TRUTH, PREDICTED), minlength=4)
    assert [estimate.value for estimate in estimate_counts(sampled)] == uncorrected.tolist()


def test_correction_does_not_amplify_symmetric_errors():
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(20):
        truth = rng.integers(0, 4, 900)
        predicted = (truth + (rng.random(900) < 0.22) * rng.integers(1, 4, 900)) % 4
        counts = count_species(
            NAMES,
            np.zeros(4, int),
            UnlabelledPredictions(predicted[200:], np.arange(700), np.ones(700, bool)),
            compare_predictions(truth[:200], np.eye(4)[predicted[:200]]),
            np.ones(200),
            np.arange(200),
        )
        true_counts = dict(zip(NAMES, np.bincount(truth[200:]), strict=True))
        errors += [
            np.subtract([count.photos.value, count.predicted], true_counts[count.species])
            for count in counts
        ]

    corrected, uncorrected = np.abs(errors).mean(axis=0)
    assert corrected < 1.1 * uncorrected


def test_second_species_increases_only_its_own_count():
    present = np.array([[False, True, True, False]] * 90)
    is_unlabelled = UnlabelledPredictions(np.ones(1000, int), np.arange(1000), np.ones(1000, bool))
    outcomes = compare_predictions(present, np.eye(4)[[1] * 90])

    deer, fox, *_ = count_species(
        NAMES, np.zeros(4), is_unlabelled, outcomes, np.ones(90), np.arange(90)
    )

    assert deer.photos.value == 1000
    assert fox.photos.value == pytest.approx(1000 * 0.9 * (1 - 3 / 90), abs=1)
