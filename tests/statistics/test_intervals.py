"""The coverage and width of the bootstrap intervals."""

from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from camtrap_al.statistics.evaluation import evaluate_outcomes
from camtrap_al.statistics.intervals import Resampler
from camtrap_al.statistics.metrics import compare_predictions, compute_metrics

NAMES = ["empty", "deer", "fox", "lynx"]


def generate_population(bursts, frames):
    """Return outcomes and burst IDs. A burst's frames have one species and similar predictions."""
    rng = np.random.default_rng(0)
    truth = rng.choice(4, bursts, p=[0.6, 0.25, 0.12, 0.03])
    logits = rng.normal(size=(bursts, 4)) + np.eye(4)[truth] * [2.5, 2, 1.5, 0.5]
    burst = np.repeat(np.arange(bursts), frames)
    logits = logits[burst] + 0.2 * rng.normal(size=(len(burst), 4))
    return compare_predictions(truth[burst], softmax(2 * logits, axis=1)), burst


@pytest.mark.parametrize(
    ("correct_count", "photo_count"), [(5, 5), (0, 5), (3, 5), (1, 1), (180, 200)]
)
def test_independent_images_have_clopper_pearson_interval(correct_count, photo_count):
    estimate = Resampler(np.ones(photo_count), np.arange(photo_count)).estimate_rate(
        np.arange(photo_count) < correct_count
    )

    exact = binomtest(correct_count, photo_count).proportion_ci()
    assert (estimate.low, estimate.high) == pytest.approx((exact.low, exact.high), abs=0.02)


def test_duplicate_frames_do_not_narrow_interval():
    is_correct = np.arange(10) < 8
    once = Resampler(np.ones(10), np.arange(10)).estimate_rate(is_correct)
    copied = Resampler(np.ones(200), np.repeat(np.arange(10), 20)).estimate_rate(
        np.repeat(is_correct, 20)
    )

    assert asdict(copied) == pytest.approx(asdict(once))


@pytest.mark.parametrize(
    "predicted", [[0, 1, 2, 0, 1], [1, 2, 0, 1, 2]], ids=["correct", "incorrect"]
)
def test_five_labels_yield_wide_intervals(predicted):
    outcomes = compare_predictions(np.array([0, 1, 2, 0, 1]), 0.97 * np.eye(3)[predicted] + 0.01)

    metrics = evaluate_outcomes(outcomes, NAMES[:3], np.ones(5), np.arange(5)).figures

    assert all(metric.high - metric.low > 0.45 for metric in metrics.values())


@pytest.mark.slow
@pytest.mark.parametrize(("bursts", "max_width"), [(5, 1), (60, 0.25)])
def test_intervals_cover_population_metrics(bursts, max_width):
    outcomes, burst = generate_population(3000, frames=4)
    truth = asdict(compute_metrics(outcomes))
    rng = np.random.default_rng(1)
    covered, widths = Counter(), []
    for _ in range(80):
        rows = np.flatnonzero(np.isin(burst, rng.choice(3000, bursts, replace=False)))
        metrics = evaluate_outcomes(
            outcomes.select_rows(rows), NAMES, np.ones(len(rows)), burst[rows]
        ).figures
        covered.update(
            name for name, metric in metrics.items() if metric.low <= truth[name] <= metric.high
        )
        widths.append(metrics["accuracy"].high - metrics["accuracy"].low)

    assert min(covered[name] for name in truth) >= 74
    assert np.mean(widths) < max_width


def test_skipped_media_widen_interval_to_worst_case():
    outcomes = compare_predictions(np.zeros(100, int), np.tile([0.9, 0.1], (100, 1)))

    evaluation = evaluate_outcomes(
        outcomes, NAMES[:2], np.ones(100), np.arange(100), skipped_count=100
    )

    assert evaluation.figures["accuracy"].low < 0.5


def test_species_scores_and_confusions_match_scikit_learn():
    outcomes, burst = generate_population(300, frames=1)
    pair = outcomes.present.argmax(axis=1), outcomes.predicted.argmax(axis=1)
    weights = np.random.default_rng(0).uniform(1, 3, 300)

    evaluation = evaluate_outcomes(outcomes, NAMES, weights, burst)

    rows = sorted(evaluation.species, key=lambda row: NAMES.index(row.species))
    scores = [[row.precision.value, row.recall.value, row.f1.value] for row in rows]
    expected = precision_recall_fscore_support(*pair, average=None, sample_weight=weights)[:3]
    assert np.transpose(scores) == pytest.approx(np.array(expected))
    matrix = np.zeros((4, 4))
    for cell in evaluation.confusions:
        matrix[NAMES.index(cell.truth), NAMES.index(cell.predicted)] = cell.photos
    assert matrix == pytest.approx(confusion_matrix(*pair, sample_weight=weights / weights.mean()))
