"""Search queries: more examples of a species, similar images, and probable label errors."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax, softmax

from camtrap_al.learning.calibration import compute_out_of_fold_logits
from camtrap_al.learning.dropout import append_intercept
from camtrap_al.learning.learner import CHUNK_SIZE, Learner
from camtrap_al.learning.policies.base import BatchBuilder, QueryContext, QueryResult

SHRINKAGE = 3.0  # times the mean variance, added to the pool's covariance
NEAR_DUPLICATE_COSINE = 0.95


def query_species(context: QueryContext, size: int, species: str) -> QueryResult:
    """Return the `size` pool rows most likely to show `species`.

    Bursts that are already labelled as `species` rank last.
    """
    classifier = context.classifier
    if classifier is None or species not in classifier.species:  # only a prior has it
        return QueryResult(np.empty(0, int), np.empty(0))
    label = classifier.species.index(species)
    is_example = classifier.labels == label
    log_probabilities = log_softmax(classifier.head.compute_logits(context.features), 0)[label]
    scores = log_probabilities + compute_discriminant_scores(
        context.features, classifier.features[is_example].mean(0)
    )
    return _select_distinct(
        context, size, scores, np.isin(context.bursts, classifier.bursts[is_example])
    )


def query_similar(context: QueryContext, size: int, example: np.ndarray) -> QueryResult:
    """Return the `size` pool rows with the highest discriminant score for `example` [d]."""
    scores = compute_discriminant_scores(context.features, example)
    return _select_distinct(
        context, size, scores, context.features @ example > NEAR_DUPLICATE_COSINE
    )


def find_suspect_labels(learner: Learner, size: int) -> QueryResult:
    """Return up to `size` indices into `learner.list_examples()` that are probably mislabelled.

    A score is the top out-of-fold probability minus that of the given label, and is always
    positive.
    """
    if (classifier := learner.classifier) is None:
        return QueryResult(np.empty(0, int), np.empty(0))
    training_set = classifier.training_set
    targets = np.diag(training_set.class_weights)[classifier.labels]
    logits = compute_out_of_fold_logits(
        append_intercept(classifier.features),
        targets,
        classifier.bursts,
        training_set.seed,
        classifier.config,
    )
    probabilities = np.nan_to_num(softmax(logits[:, :-1] / classifier.head.temperature, -1))
    scores = probabilities.max(1) - probabilities[np.arange(len(targets)), classifier.labels]
    rows = np.argsort(-scores, kind="stable")[: min(size, np.count_nonzero(scores))]
    return QueryResult(rows, scores[rows])


def compute_discriminant_scores(features: np.ndarray, example: np.ndarray) -> np.ndarray:
    """Return z-scores [n] of `features` [n, d] on the `features`-`example` [d] discriminant.

    The linear discriminant discounts high-variance directions, such as background and illumination.
    """
    return _fit_discriminant(features, example)(features) if len(features) else np.empty(0)


def compute_species_similarity(learner: Learner, rows: np.ndarray, species: str) -> np.ndarray:
    """Return discriminant scores of `rows` for the mean example of `species`, or 0 without one.

    The discriminant is fitted on a sample of the whole collection, and applied in chunks.
    """
    classifier = learner.classifier
    if classifier is None or species not in classifier.species:
        return np.zeros(len(rows))
    example = classifier.features[classifier.labels == classifier.species.index(species)].mean(0)
    sample = learner.subsample_pool(np.arange(len(learner.bursts)), use_model=False)
    compute_scores = _fit_discriminant(learner.get_features(sample), example)
    chunks = np.array_split(rows, len(rows) // CHUNK_SIZE + 1)
    return np.concatenate([compute_scores(learner.get_features(chunk)) for chunk in chunks])


def _fit_discriminant(pool: np.ndarray, example: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from features [n, d] to scores [n] that are standardised over `pool`."""
    centre = pool.mean(0)
    centred = pool - centre
    scatter = centred.T @ centred
    scatter[np.diag_indices_from(scatter)] += SHRINKAGE * scatter.diagonal().mean() + 1e-6
    weights = np.linalg.solve(scatter, example - centre)
    scale = (centred @ weights).std() + 1e-12
    return lambda features: (features - centre) @ weights / scale


def _select_distinct(
    context: QueryContext, size: int, scores: np.ndarray, is_redundant: np.ndarray
) -> QueryResult:
    """Select by `scores`, ranking `is_redundant` rows and near duplicates of picks last."""
    batch = BatchBuilder(context.bursts, size)
    while not batch.is_full:
        is_novel = batch.allowed & ~is_redundant
        rows = np.flatnonzero(is_novel if is_novel.any() else batch.allowed)
        best = int(rows[scores[rows].argmax()])
        batch.add(best, scores[best])
        is_redundant = is_redundant | (
            context.features @ context.features[best] > NEAR_DUPLICATE_COSINE
        )
    return batch.get_result()
