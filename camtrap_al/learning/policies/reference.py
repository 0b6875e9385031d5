"""The weighted sample of the pool on which VIG measures entropy."""

import numpy as np
from scipy.special import softmax

from camtrap_al.learning.config import ModelConfig

IMPURITY_OFFSET = 0.01


def sample_reference(
    logits: np.ndarray,
    bursts: np.ndarray,
    seed: int,
    size: int,
    config: ModelConfig,
    relevance: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return about `size` row indices and their weights, which sum to 1, for pool `logits` [K, n].

    A row's weight decreases with the frequency of its predicted class and the length of its burst
    in `bursts` [n], because species are equally important and a burst is one visit. `relevance` [n]
    multiplies it. Uncertain rows are oversampled, and weights are divided by the inclusion
    probability to remove that bias.
    """
    probabilities = softmax(logits, 0)
    _, groups, lengths = np.unique(bursts, return_inverse=True, return_counts=True)
    rarity = (probabilities.sum(1) + 1) ** -config.reference_class_exponent @ probabilities
    burst_weights = lengths[groups] ** -config.reference_burst_exponent
    weights = rarity * burst_weights * (1 if relevance is None else relevance)
    priorities = weights * (compute_gini_impurity(logits) + IMPURITY_OFFSET)
    inclusion_probabilities = np.minimum(1, size * priorities / priorities.sum())
    rows = np.flatnonzero(
        np.random.default_rng(seed).random(len(inclusion_probabilities)) < inclusion_probabilities
    )
    sample_weights = weights[rows] / inclusion_probabilities[rows]
    return rows, sample_weights / sample_weights.sum()


def compute_gini_impurity(logits: np.ndarray) -> np.ndarray:
    """Return the probability [n] that two labels drawn from softmax(`logits` [K, n]) differ."""
    return 1 - np.square(softmax(logits, 0)).sum(0)
