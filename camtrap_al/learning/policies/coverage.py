"""Policies that cover the pool: herding, uncertainty herding and density weighting."""

import numpy as np

from camtrap_al.learning.policies.base import (
    BatchBuilder,
    QueryContext,
    QueryResult,
    select_top_scoring,
)
from camtrap_al.learning.policies.uncertainty import (
    compute_entropy,
    compute_margin_uncertainty,
    predict_pool,
)

REFERENCE_SIZE = 1500  # rows sampled to represent a larger pool

DENSITY_EXPONENT = 1.0


class Coverage:
    """Tracks `gains` [n]: for each pool row x, sum_z weight(z) max(0, k(z, x) - covered(z)).

    z ranges over the `reference` rows, and covered(z) is its maximum k to a labelled or added row.
    """

    def __init__(self, context: QueryContext, reference: np.ndarray, weights: np.ndarray) -> None:
        features = context.features
        self._weights = weights = weights.astype(np.float32)
        self._excess = compute_rbf_kernel(features[reference], features)  # [r, n]
        if context.classifier is not None:
            covered = compute_rbf_kernel(features[reference], context.classifier.features)
            self._excess -= covered.max(1, keepdims=True)
            self._excess.clip(0, out=self._excess)
        self.gains = (weights @ self._excess).astype(float)

    def add(self, row: int) -> None:
        """Mark `row` as selected, updating only the reference rows whose coverage it increases."""
        nearest = np.flatnonzero(self._excess[:, row])
        excess = self._excess[nearest]
        covered = np.minimum(excess, excess[:, row, None])
        self.gains -= self._weights[nearest] @ covered
        self._excess[nearest] = excess - covered


def compute_rbf_kernel(rows: np.ndarray, others: np.ndarray, gamma: float = 1.0) -> np.ndarray:
    """Return exp(-gamma * distance^2) [n, m] for unit-length `rows` [n, d] and `others` [m, d]."""
    kernel = 2 * gamma * rows @ others.T
    kernel -= 2 * gamma
    return np.exp(kernel, out=kernel)


def query_herding(
    context: QueryContext, size: int, weights: np.ndarray | None = None
) -> QueryResult:
    """Return `size` rows that greedily maximise the pool's coverage under the RBF kernel.

    Coverage is the mean, weighted by `weights` [n], of each row's maximum kernel value to a
    labelled or selected row.
    """
    coverage, batch = build_pool_coverage(context, weights), BatchBuilder(context.bursts, size)
    while not batch.is_full:
        coverage.add(batch.add_best_row(coverage.gains))
    return batch.get_result()


def build_pool_coverage(context: QueryContext, weights: np.ndarray | None = None) -> Coverage:
    """Return the `Coverage` of a random sample of the pool, weighted by `weights` [n]."""
    reference = sample_reference_rows(context)
    weights = np.ones(len(context.features)) if weights is None else weights
    return Coverage(context, reference, weights[reference] / len(reference))


def sample_reference_rows(context: QueryContext) -> np.ndarray:
    """Return up to `REFERENCE_SIZE` random pool indices."""
    return np.random.default_rng(context.seed).permutation(len(context.features))[:REFERENCE_SIZE]


def query_density(context: QueryContext, size: int) -> QueryResult:
    """Return the top `size` rows by information density (Settles and Craven 2008).

    The score is entropy times mean similarity to the power `DENSITY_EXPONENT`.
    """
    features = context.features
    densities = compute_rbf_kernel(features, features[sample_reference_rows(context)]).mean(1)
    scores = compute_entropy(predict_pool(context)) * densities**DENSITY_EXPONENT
    return select_top_scoring(scores, context.bursts, size)


def query_uherding(context: QueryContext, size: int) -> QueryResult:
    """Return `size` rows selected by uncertainty herding (Bae, Oliveira and Sutherland 2025).

    It greedily maximises mean_z (1 - margin(z)) max_x k(z, x) over labelled or selected rows x.
    """
    if context.classifier is None or len(context.classifier.species) < 2:
        return query_herding(context, size)
    return query_herding(context, size, compute_margin_uncertainty(predict_pool(context)))
