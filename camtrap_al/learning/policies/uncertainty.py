"""Policies that score each row by its predictive uncertainty or by posterior disagreement."""

from collections.abc import Callable

import numpy as np

from camtrap_al.learning.policies.base import Policy, QueryContext, QueryResult, select_top_scoring

SAMPLE_COUNT = 32  # dropout masks, or committee members


def predict_pool(context: QueryContext) -> np.ndarray:
    """Return the calibrated probabilities [n, C] of the pool."""
    assert context.classifier is not None
    return context.classifier.head.predict_proba(context.features)


def sample_pool_predictions(context: QueryContext) -> np.ndarray:
    """Return the pool's probabilities [S, n, C] under S = `SAMPLE_COUNT` dropout masks."""
    assert context.classifier is not None
    return context.classifier.head.sample_probabilities(
        context.features, SAMPLE_COUNT, context.seed
    )


def build_ranking_policy(
    compute_scores: Callable[[np.ndarray], np.ndarray],
    predict: Callable[[QueryContext], np.ndarray],
) -> Policy:
    """Return the policy that ranks rows by `compute_scores(predict(context))`."""

    def query_ranked(context: QueryContext, size: int) -> QueryResult:
        scores = compute_scores(predict(context))
        # Ties would otherwise go to the first camera's rows.
        order = np.random.default_rng(context.seed).permutation(len(scores))
        result = select_top_scoring(scores[order], context.bursts[order], size)
        return QueryResult(order[result.indices], result.scores)

    return query_ranked


def compute_entropy(probabilities: np.ndarray) -> np.ndarray:
    """Return the Shannon entropy in nats of `probabilities` [..., C]."""
    return -np.einsum("...c,...c->...", probabilities, np.log(np.maximum(probabilities, 1e-30)))


def compute_error_probability(probabilities: np.ndarray) -> np.ndarray:
    """Return 1 minus the maximum of `probabilities` [..., C]."""
    return 1 - probabilities.max(-1)


def compute_margin_uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """Return 1 minus the margin between the two highest of `probabilities` [..., C]."""
    partitioned = np.partition(probabilities, -2, axis=-1)
    return 1 - (partitioned[..., -1] - partitioned[..., -2])


query_entropy = build_ranking_policy(compute_entropy, predict_pool)
query_least_confident = build_ranking_policy(compute_error_probability, predict_pool)
query_margin = build_ranking_policy(compute_margin_uncertainty, predict_pool)


def compute_mean_std(probabilities: np.ndarray) -> np.ndarray:
    """Return mean_c std_s [n] of `probabilities` [S, n, C] (Gal, Islam and Ghahramani 2017)."""
    return probabilities.std(0).mean(-1)


def compute_mutual_information(probabilities: np.ndarray) -> np.ndarray:
    """Return BALD [n] (Houlsby et al. 2011) for `probabilities` p [S, n, C].

    It is H(mean_s p_s) - mean_s H(p_s), which equals mean_s KL(p_s || mean p), the committee score
    of McCallum and Nigam (1998).
    """
    return compute_entropy(probabilities.mean(0)) - compute_entropy(probabilities).mean(0)


def compute_vote_entropy(probabilities: np.ndarray) -> np.ndarray:
    """Return the entropy [n] of the argmax votes of `probabilities` [S, n, C].

    This is the committee score of Dagan and Engelson (1995).
    """
    votes = probabilities.argmax(-1)[..., None] == np.arange(probabilities.shape[-1])
    return compute_entropy(votes.mean(0))


query_mean_std = build_ranking_policy(compute_mean_std, sample_pool_predictions)
query_bald = build_ranking_policy(compute_mutual_information, sample_pool_predictions)
query_vote_entropy = build_ranking_policy(compute_vote_entropy, sample_pool_predictions)
