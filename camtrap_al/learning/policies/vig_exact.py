"""Vendi Information Gain as Nguyen and Dieng (2025) define it, with a refit per fantasy label."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import softmax

from camtrap_al.learning.head import Head
from camtrap_al.learning.policies.base import QueryContext, QueryResult, select_top_scoring
from camtrap_al.learning.policies.coverage import query_herding
from camtrap_al.learning.policies.vendi import compute_hamming_kernel, compute_vendi_entropy

SAMPLE_COUNT = 32
FANTASY_COUNT = 5


def query_vig_exact(context: QueryContext, size: int) -> QueryResult:
    """Return the `size` rows with the highest exact gain, each scored independently."""
    if context.classifier is None:
        return query_herding(context, size)
    return select_top_scoring(
        compute_exact_gains(context, range(len(context.features))), context.bursts, size
    )


def information_gain(
    sample: np.ndarray,
    sample_after: Callable[[int, int], np.ndarray],
    candidates: Iterable[int],
    q: float,
    seed: int,
) -> np.ndarray:
    """Return the VIG of order `q` of each of `candidates`, for any model that can be refitted.

    `sample` [S, n, C] holds the pool's probabilities under S draws of the model, and
    `sample_after(row, label)` returns the same after training on `label` for `row`. All label
    vectors use common random numbers from `seed`, so they differ only through the model update.
    """
    rng = np.random.default_rng(seed)
    uniforms = rng.random((*sample.shape[:2], 1))
    quantiles = (np.arange(FANTASY_COUNT) + rng.random()) / FANTASY_COUNT

    def compute_entropy(probabilities: np.ndarray) -> float:
        labels = (probabilities[..., :-1].cumsum(-1) <= uniforms).sum(-1)
        return float(compute_vendi_entropy(compute_hamming_kernel(labels), q))

    def compute_expected_entropy(row: int) -> float:
        drawn = sample[:, row, :-1].mean(0).cumsum().searchsorted(quantiles, side="right")
        labels, counts = np.unique(drawn, return_counts=True)
        entropies = [compute_entropy(sample_after(row, int(label))) for label in labels]
        return float(np.average(entropies, weights=counts))

    return compute_entropy(sample) - np.array([compute_expected_entropy(row) for row in candidates])


def compute_exact_gains(context: QueryContext, candidates: Iterable[int]) -> np.ndarray:
    """Return the `information_gain` of `candidates`, warm-starting each refit of the head."""
    assert context.classifier is not None
    features, training_set = context.features, context.classifier.training_set
    head = training_set.fit_to_convergence(context.classifier.head)

    def sample_pool(head: Head) -> np.ndarray:
        return softmax(head.sample_logits(features, SAMPLE_COUNT, context.seed), 1).mT

    def sample_after(row: int, label: int) -> np.ndarray:
        return sample_pool(training_set.with_label(features[row], label).fit_to_convergence(head))

    return information_gain(sample_pool(head), sample_after, candidates, context.q, context.seed)
