"""Query synthesis with a nearest-neighbour search (Wang, Hu, Yuan and Lu 2015).

A point in feature space cannot be labelled, so the pool row nearest to each query is selected.
"""

import numpy as np

from camtrap_al.learning.policies.base import BatchBuilder, QueryContext, QueryResult
from camtrap_al.learning.policies.coverage import build_pool_coverage, query_herding
from camtrap_al.learning.transformer import normalise_rows

MAX_PAIRED_LABELS = 2000
QUERIES_PER_PICK = 5
LABELLED_BURST_PENALTY = 2  # the whole range of a cosine


def query_synthesis(context: QueryContext, size: int) -> QueryResult:
    """Return `size` rows, alternating the nearest row to a synthetic query with a herding pick.

    Queries lie between labelled classes, so on their own they would never find a new class.
    """
    if context.classifier is None or len(context.classifier.species) < 2:
        return query_herding(context, size)
    queries = synthesise_queries(context, QUERIES_PER_PICK * size)
    cosines = queries @ context.features.T
    # The nearest row is often a near duplicate of one of the two labels that define the query.
    penalties = LABELLED_BURST_PENALTY * np.isin(context.bursts, context.classifier.bursts)
    label_cosines = (queries @ context.classifier.features.T).max(1)
    batch, coverage = BatchBuilder(context.bursts, size), build_pool_coverage(context)
    unused, nearest = np.ones(len(queries), bool), np.zeros(len(queries), int)
    searched = np.zeros_like(batch.allowed)  # the rows among which `nearest` was found
    while not batch.is_full:
        if len(batch) % 2:
            row = batch.add_best_row(coverage.gains)
        else:
            unused |= not unused.any()
            stale = ~batch.allowed[nearest] | (batch.allowed & ~searched).any()
            searched = batch.allowed.copy()
            for query in np.flatnonzero(stale):
                nearest[query] = np.where(searched, cosines[query] - penalties, -np.inf).argmax()
            improvements = (
                cosines[np.arange(len(queries)), nearest] - penalties[nearest] - label_cosines
            )
            query = np.where(unused, improvements, -np.inf).argmax()
            row, unused[query] = batch.add_best_row(cosines[query] - penalties), False
        coverage.add(row)
        label_cosines = np.maximum(label_cosines, cosines[:, row])
    return batch.get_result()


def synthesise_queries(context: QueryContext, count: int) -> np.ndarray:
    """Return up to `count` unit vectors [k, d] on the head's decision boundaries.

    Each label is paired with its nearest label of another class. Class pairs are taken round-robin,
    closest labels first, so that one confusable pair of species cannot take every query.
    """
    classifier = context.classifier
    assert classifier is not None
    sampled = np.random.default_rng(context.seed).permutation(len(classifier.labels))[
        :MAX_PAIRED_LABELS
    ]
    sampled = np.union1d(sampled, np.unique(classifier.labels, return_index=True)[1])
    features, labels = classifier.features[sampled], classifier.labels[sampled]
    cosines = np.where(labels[:, None] != labels, features @ features.T, -np.inf)
    pairs = np.unique(np.sort(np.c_[np.arange(len(labels)), cosines.argmax(1)]), axis=0)
    pairs = pairs[np.argsort(-cosines[*pairs.T], kind="stable")]
    _, class_pair_ids = np.unique(np.sort(labels[pairs]), axis=0, return_inverse=True)
    ranks_in_pair = np.tril(class_pair_ids.ravel() == class_pair_ids.reshape(-1, 1)).sum(1)
    first, second = pairs[ranks_in_pair.argsort(kind="stable")[:count]].T
    # The margin between the two classes is linear along the segment between the two rows.
    logits = classifier.head.compute_logits(features)
    first_margin, second_margin = (
        logits[labels[first], indices] - logits[labels[second], indices]
        for indices in (first, second)
    )
    fractions = np.where(
        first_margin > second_margin, first_margin / (first_margin - second_margin).clip(1e-9), 0.5
    ).clip(0, 1)[:, None]
    return normalise_rows((1 - fractions) * features[first] + fractions * features[second])
