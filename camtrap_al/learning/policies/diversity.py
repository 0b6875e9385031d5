"""Policies that maximise a batch's diversity in feature space or in gradient space."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.cluster.vq import kmeans2

from camtrap_al.learning.policies.base import BatchBuilder, QueryContext, QueryResult
from camtrap_al.learning.policies.uncertainty import predict_pool

CHUNK_SIZE = 4096


def query_coreset(context: QueryContext, size: int) -> QueryResult:
    """Return `size` rows selected by greedy k-centre (Sener and Savarese 2018).

    Each pick is the row farthest from all labelled and selected rows.
    """
    features = context.features
    batch = BatchBuilder(context.bursts, size)
    if context.classifier is None:
        first_row = int(np.random.default_rng(context.seed).integers(len(features)))
        batch.add(first_row, 0)
        distances = compute_nearest_distances(features, features[[first_row]])
    else:
        distances = compute_nearest_distances(features, context.classifier.features)
    while not batch.is_full:
        best = batch.add_best_row(distances)
        distances = np.minimum(distances, compute_nearest_distances(features, features[[best]]))
    return batch.get_result()


def query_kmeans(context: QueryContext, size: int) -> QueryResult:
    """Return the row nearest to each of `size` k-means centres, largest cluster first."""
    features = context.features
    seeds = _sample_kmeans_plus_plus(
        context,
        size,
        np.random.default_rng(context.seed).random(len(features)),
        lambda row: compute_nearest_distances(features, features[[row]]) ** 2,
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # empty-cluster warning
        centres, clusters = kmeans2(features, features[seeds.indices], minit="matrix")
    cluster_sizes = np.bincount(clusters, minlength=len(centres))
    batch = BatchBuilder(context.bursts, size)
    for centre in centres[np.argsort(-cluster_sizes, kind="stable")]:
        batch.add_best_row(features @ centre)
    return batch.get_result()


def query_badge(context: QueryContext, size: int) -> QueryResult:
    """Return `size` rows selected by BADGE (Ash et al. 2020).

    BADGE is k-means++ seeding on the loss gradients at the predicted labels. A gradient is the
    outer product of r = p - onehot(argmax p) and the unit features f, so g_i . g_j = (r_i .
    r_j)(f_i . f_j) and gradients are never materialised. As in scikit-activeml, the zero gradient
    counts as selected, so confident rows are not drawn.
    """
    residuals = predict_pool(context).astype(np.float64)
    residuals[np.arange(len(residuals)), residuals.argmax(1)] -= 1
    squared_norms = np.square(residuals).sum(1)

    def compute_squared_distances(row: int) -> np.ndarray:
        products = (residuals @ residuals[row]) * (context.features @ context.features[row])
        return (squared_norms + squared_norms[row] - 2 * products).clip(0, squared_norms)

    return _sample_kmeans_plus_plus(context, size, squared_norms, compute_squared_distances)


def compute_nearest_distances(features: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the distance [n] from unit-length `features` [n, d] to the nearest of `others`."""
    starts = range(0, len(features), CHUNK_SIZE)
    cosines = np.concatenate(
        [(features[start : start + CHUNK_SIZE] @ others.T).max(1) for start in starts]
    )
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))


def _sample_kmeans_plus_plus(
    context: QueryContext,
    size: int,
    initial_scores: np.ndarray,
    compute_squared_distances: Callable[[int], np.ndarray],
) -> QueryResult:
    """Select the argmax of `initial_scores`, then sample in proportion to squared distance."""
    rng = np.random.default_rng(context.seed)
    batch = BatchBuilder(context.bursts, size)
    distances = compute_squared_distances(batch.add_best_row(initial_scores))
    while not batch.is_full:
        weights = (distances.astype(np.float64) + 1e-30) * batch.allowed
        row = rng.choice(len(weights), p=weights / weights.sum())
        batch.add(row, distances[row])
        distances = np.minimum(distances, compute_squared_distances(row))
    return batch.get_result()
