"""Subsample a pool of bounded size in one pass over a collection of any size."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import softmax

from camtrap_al.learning.classifier import Classifier
from camtrap_al.learning.dropout import append_intercept
from camtrap_al.learning.policies.lookahead import compute_inverse_hessian
from camtrap_al.learning.policies.reference import compute_gini_impurity

CELL_BITS = 8


def subsample_pool(
    chunks: Iterable[tuple[np.ndarray, np.ndarray]],
    classifier: Classifier | None,
    seed: int,
    size: int,
    *,
    species: str | None = None,
    example: np.ndarray | None = None,
) -> np.ndarray:
    """Return at most `size` sorted IDs from `chunks` of IDs [k] and features [k, d].

    Half are the rows of highest priority: those most similar to `example` [d] or most likely to be
    `species`, if given, or else those with the highest uncertainty times posterior variance. The
    latter are taken round-robin from hash cells of the feature space, so that no scene dominates.
    The other half is random, as is the whole sample without a `classifier` or an `example`.
    """
    rng = np.random.default_rng(seed)
    compute_priority = _build_priority_function(classifier, species, example)
    if compute_priority is None:
        return np.sort(rng.permutation(np.concatenate([ids for ids, _ in chunks]))[:size])
    parts = []
    for ids, features in chunks:
        parts.append(
            (ids, compute_priority(features), np.packbits(features[:, :CELL_BITS] > 0, 1)[:, 0])
        )
    ids, scores, cells = map(np.concatenate, zip(*parts, strict=True))
    if species is not None or example is not None:
        cells[:] = 0  # all search matches may be in one cell
    by_cell = np.lexsort((-scores, cells))
    ranks_in_cell = np.arange(len(ids)) - np.searchsorted(cells[by_cell], cells[by_cell])
    top_rows, remaining = np.split(by_cell[ranks_in_cell.argsort(kind="stable")], [size // 2])
    return np.sort(ids[np.concatenate([top_rows, rng.permutation(remaining)])[:size]])


def _build_priority_function(
    classifier: Classifier | None, species: str | None, example: np.ndarray | None
) -> Callable[[np.ndarray], np.ndarray] | None:
    if example is not None:
        return lambda features: features @ example
    if classifier is None:
        return None
    head, training_set = classifier.head, classifier.training_set
    if species in classifier.species:
        label = classifier.species.index(species)
        return lambda features: softmax(head.compute_logits(features), 0)[label]
    # One inverse Hessian for all classes.
    impurity = compute_gini_impurity(head.weights.T @ training_set.inputs.T)
    inverse_hessian = compute_inverse_hessian(
        training_set.inputs, training_set.targets.sum(1) * impurity / 2, head.config
    )

    def compute_uncertainty_times_variance(features: np.ndarray) -> np.ndarray:
        inputs = append_intercept(features)
        variances = np.vecdot(inputs @ inverse_hessian, inputs)
        return compute_gini_impurity(head.compute_logits(features)) * variances

    return compute_uncertainty_times_variance
