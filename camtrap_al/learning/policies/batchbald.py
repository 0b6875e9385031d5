"""BatchBALD (Kirsch, van Amersfoort and Gal 2019): joint mutual information of a batch."""

import numpy as np

from camtrap_al.learning.policies.base import BatchBuilder, QueryContext, QueryResult
from camtrap_al.learning.policies.uncertainty import (
    compute_entropy,
    compute_mutual_information,
    sample_pool_predictions,
)

MAX_CONFIGURATIONS = 512  # label configurations are enumerated up to this count, then sampled
CHUNK_SIZE = 32
MAX_RESCORED = 1024  # candidates per pick


class JointLabelDistribution:
    """The joint distribution over the label configurations of the rows selected so far."""

    def __init__(self, sample_count: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._selected: list[np.ndarray] = []
        self._probabilities = np.ones(1, dtype=np.float32)  # [M], per configuration
        # [M, S], p(dropout sample | configuration)
        self._posterior = np.full((1, sample_count), 1 / sample_count, dtype=np.float32)

    def add_row(self, probabilities: np.ndarray) -> None:
        """Extend the distribution by one row with sampled `probabilities` [S, C]."""
        self._selected.append(probabilities)
        if probabilities.shape[1] ** len(self._selected) <= MAX_CONFIGURATIONS:
            joint = self._probabilities[:, None, None] * self._posterior[:, None] * probabilities.T
            joint = joint.reshape(-1, len(probabilities)) + 1e-30
            self._probabilities = joint.sum(1)
        else:
            joint = self._sample_likelihoods()
            self._probabilities = np.full(len(joint), 1 / len(joint), dtype=np.float32)
        self._posterior = joint / joint.sum(1, keepdims=True)

    def compute_conditional_entropy(self, probabilities: np.ndarray) -> np.ndarray:
        """Return H(y | batch labels) [m] for candidates with `probabilities` [S, m, C]."""
        predictive = (self._posterior @ probabilities.reshape(len(probabilities), -1)).reshape(
            -1, *probabilities.shape[1:]
        )
        return self._probabilities @ compute_entropy(predictive)

    def _sample_likelihoods(self) -> np.ndarray:
        """Draw configurations from each sample and return their relative likelihoods [M, S]."""
        sample_count = len(self._selected[0])
        log_likelihood = np.zeros(
            (MAX_CONFIGURATIONS // sample_count * sample_count, sample_count), dtype=np.float32
        )
        for probabilities in self._selected:
            draws = self._rng.random(
                (MAX_CONFIGURATIONS // sample_count, sample_count, 1), dtype=np.float32
            )
            labels = (draws > probabilities.cumsum(1)[:, :-1]).sum(-1).ravel()
            log_likelihood += np.log(np.maximum(probabilities, 1e-30)).T[labels]
        return np.exp(np.maximum(log_likelihood - log_likelihood.max(1, keepdims=True), -30))


def query_batchbald(context: QueryContext, size: int) -> QueryResult:
    """Return `size` pool rows selected by BatchBALD over dropout samples."""
    return maximise_joint_information(
        sample_pool_predictions(context), context.bursts, size, context.seed
    )


def maximise_joint_information(
    probabilities: np.ndarray, bursts: np.ndarray, size: int, seed: int
) -> QueryResult:
    """Return `size` rows that greedily maximise H(y_1..y_b) - sum_i mean_s H(p_si).

    `probabilities` has shape [S, n, C]. A row's gain cannot increase as the batch grows, so its
    last score is an upper bound and only the top rows are rescored.
    """
    expected_entropy = compute_entropy(probabilities).mean(0)
    bounds = compute_mutual_information(probabilities)
    joint = JointLabelDistribution(len(probabilities), np.random.default_rng(seed))
    batch = BatchBuilder(bursts, size)
    while not batch.is_full:
        allowed = np.flatnonzero(batch.allowed)
        top_rows = allowed[np.argsort(-bounds[allowed])[:MAX_RESCORED]]
        gains = np.full(len(bursts), -np.inf)
        for start in range(0, len(top_rows), CHUNK_SIZE):
            rows = top_rows[start : start + CHUNK_SIZE]
            if gains.max() >= bounds[rows[0]]:
                break
            gains[rows] = bounds[rows] = (
                joint.compute_conditional_entropy(probabilities[:, rows]) - expected_entropy[rows]
            )
        joint.add_row(probabilities[:, batch.add_best_row(gains)])
    return batch.get_result()
