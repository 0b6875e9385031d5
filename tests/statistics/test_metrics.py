"""Weighted classification metrics, compared with scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle

from camtrap_al.statistics.metrics import MAX_LOSS, compare_predictions, compute_metrics


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(2, 7))
def test_weighted_metrics_match_scikit_learn(seed, photo_count, class_count):
    rng = np.random.default_rng(seed)
    truth = rng.integers(class_count, size=photo_count)
    probabilities = rng.dirichlet(np.full(class_count, 2.0), photo_count)
    weights = rng.uniform(0.1, 5, photo_count)
    pair = (truth, probabilities.argmax(axis=1))

    metrics = compute_metrics(compare_predictions(truth, probabilities), weights)

    expected = {
        "accuracy": oracle.accuracy_score(*pair, sample_weight=weights),
        "balanced_accuracy": oracle.balanced_accuracy_score(*pair, sample_weight=weights),
        "cross_entropy": oracle.log_loss(
            truth, probabilities, sample_weight=weights, labels=range(class_count)
        ),
    }
    for average in ("macro", "weighted"):
        scores = oracle.precision_recall_fscore_support(
            *pair, average=average, sample_weight=weights, zero_division=0
        )
        names = [f"{average}_{name}" for name in ("precision", "recall", "f1")]
        expected |= dict(zip(names, scores[:3], strict=True))
    assert vars(metrics) == pytest.approx(expected)


def test_untrained_species_is_an_error_with_finite_loss():
    metrics = compute_metrics(compare_predictions(np.array([0, 1]), np.ones((2, 1))))

    assert (metrics.accuracy, metrics.balanced_accuracy) == (0.5, 0.5)
    assert metrics.cross_entropy == pytest.approx(MAX_LOSS / 2)


def test_second_species_lowers_recall_but_not_accuracy():
    metrics = compute_metrics(
        compare_predictions(np.array([[True, True, False]]), np.array([[0.5, 0.3, 0.2]]))
    )

    assert (metrics.accuracy, metrics.macro_recall) == (1, 0.5)
    assert metrics.cross_entropy == pytest.approx(-np.log(0.8))
