"""Expected error reduction (Roy and McCallum 2001), with VIG's look-ahead in place of refits."""

import numpy as np

from camtrap_al.learning.policies.base import QueryContext, QueryResult, select_top_scoring
from camtrap_al.learning.policies.lookahead import LookAhead
from camtrap_al.learning.policies.uncertainty import compute_margin_uncertainty, predict_pool

CANDIDATE_COUNT = 400  # the most uncertain rows; a confident row's label changes no prediction
REFERENCE_SIZE = 400
CHUNK_SIZE = 50


def query_expected_error(context: QueryContext, size: int) -> QueryResult:
    """Return the `size` rows whose labels minimise the expected error on the pool.

    The score of x is sum_y p(y | x) mean_z max_c p(c | z, x labelled y), or 1 - the expected error.
    """
    assert context.classifier is not None
    uncertainty = compute_margin_uncertainty(predict_pool(context))
    shortlist = select_top_scoring(
        uncertainty, context.bursts, max(CANDIDATE_COUNT, 2 * size)
    ).indices
    reference = np.random.default_rng(context.seed).permutation(len(uncertainty))[:REFERENCE_SIZE]
    lookahead = LookAhead(context, reference)
    scores = np.zeros(len(uncertainty))
    for start in range(0, len(shortlist), CHUNK_SIZE):
        rows = shortlist[start : start + CHUNK_SIZE]
        label_probabilities, updated = lookahead.predict_outcomes(rows)
        scores[rows] = (label_probabilities * updated.max(-2).mean(-1)).sum(-1)
    return select_top_scoring(scores, context.bursts, size)
