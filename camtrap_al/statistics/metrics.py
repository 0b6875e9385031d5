"""Weighted classification metrics, for photos that may contain several species.

A prediction is correct if the photo contains that species. With one species per photo every metric
equals scikit-learn's with `zero_division=0`.
"""

from dataclasses import dataclass

import numpy as np

PROBABILITY_FLOOR = 1e-6
MAX_LOSS = float(-np.log(PROBABILITY_FLOOR))


@dataclass(frozen=True)
class Outcomes:
    """The ground truth and predictions of n photos over C classes."""

    present: np.ndarray  # [n, C] bool
    predicted: np.ndarray  # [n, C] bool, one per row
    loss: np.ndarray  # [n], cross-entropy in nats
    confidence: np.ndarray  # [n], of the prediction

    @property
    def true_positives(self) -> np.ndarray:
        """The mask [n, C] of the classes that are both present and predicted."""
        return self.present & self.predicted

    @property
    def is_correct(self) -> np.ndarray:
        """The mask [n] of the photos that contain their predicted class."""
        return np.asarray(self.true_positives.any(axis=1))

    def select_rows(self, rows: np.ndarray) -> Outcomes:
        """Return the outcomes of `rows`, which are indices or a mask."""
        return Outcomes(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Metrics:
    """Classification metrics. Macro averages cover the classes that are present or predicted."""

    accuracy: float
    balanced_accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    weighted_precision: float
    weighted_recall: float
    weighted_f1: float
    cross_entropy: float


def compare_predictions(truth: np.ndarray, probabilities: np.ndarray) -> Outcomes:
    """Return the outcomes of `probabilities` [n, K] against `truth`.

    `truth` has class indices [n] or is a presence mask [n, C >= K]. Classes from K on are unknown
    to the model, and count as errors with loss `MAX_LOSS`.
    """
    class_count = probabilities.shape[1]
    if truth.ndim == 1:
        truth = truth[:, None] == np.arange(max(class_count, truth.max(initial=0) + 1))
    predicted = probabilities.argmax(axis=1)[:, None] == np.arange(truth.shape[1])
    likelihood = (probabilities * truth[:, :class_count]).sum(axis=1, dtype=float)
    loss = -np.log(likelihood.clip(PROBABILITY_FLOOR, 1))
    return Outcomes(truth, predicted, loss, probabilities.max(axis=1))


def compute_metrics(outcomes: Outcomes, weights: np.ndarray | None = None) -> Metrics:
    """Return the metrics of `outcomes`, with optional per-row `weights` [n]."""
    weights = np.ones(len(outcomes.loss)) if weights is None else weights
    true_positives = weights @ outcomes.true_positives
    present, predicted = weights @ outcomes.present, weights @ outcomes.predicted
    precision, recall = (
        divide_or_zero(true_positives, predicted),
        divide_or_zero(true_positives, present),
    )
    f1 = divide_or_zero(2 * true_positives, present + predicted)
    is_observed = present + predicted > 0
    return Metrics(
        accuracy=float(np.average(outcomes.is_correct, weights=weights)),
        balanced_accuracy=float(recall[present > 0].mean()),
        macro_precision=float(precision[is_observed].mean()),
        macro_recall=float(recall[is_observed].mean()),
        macro_f1=float(f1[is_observed].mean()),
        weighted_precision=float(np.average(precision, weights=present)),
        weighted_recall=float(np.average(recall, weights=present)),
        weighted_f1=float(np.average(f1, weights=present)),
        cross_entropy=float(np.average(outcomes.loss, weights=weights)),
    )


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, where a zero denominator implies a zero numerator."""
    return numerator / np.where(denominator > 0, denominator, 1)
