"""Share species evidence between the frames of a burst. Objectness stays per frame."""

import numpy as np

from camtrap_al.learning.config import ModelConfig

EPSILON = 1e-9


def smooth_burst_probabilities(
    probabilities: np.ndarray,
    bursts: np.ndarray,
    empty_class: int | None,
    labels: np.ndarray,
    labelled_bursts: np.ndarray,
    config: ModelConfig,
) -> np.ndarray:
    """Return `probabilities` [n, C] with each row moved towards the consensus of its burst.

    `bursts` [n] has each row's burst ID. The consensus is a weighted mean over the burst's frames
    and over those `labels` [m] whose `labelled_bursts` [m] entry is that burst. Column
    `empty_class` is unchanged.
    """
    is_animal = np.arange(probabilities.shape[1]) != empty_class
    if is_animal.sum() < 2:
        return probabilities
    conditional = probabilities[:, is_animal].astype(float) + EPSILON
    objectness = conditional.sum(1, keepdims=True)
    vote_weights = conditional.max(1, keepdims=True) ** config.vote_exponent
    conditional /= objectness
    burst_ids, groups = np.unique(bursts, return_inverse=True)
    frame_votes = vote_weights * conditional
    votes = np.stack([np.bincount(groups, column) for column in frame_votes.T], axis=1)
    is_voting = is_animal[labels] & np.isin(labelled_bursts, burst_ids)
    label_rows = burst_ids.searchsorted(labelled_bursts[is_voting])
    label_columns = (is_animal.cumsum() - 1)[labels[is_voting]]
    np.add.at(votes, (label_rows, label_columns), config.label_vote_weight)
    self_votes = config.self_vote_weight * vote_weights**2 * conditional
    consensus = (votes / votes.sum(1, keepdims=True))[groups] + self_votes
    smoothed = conditional ** (1 - config.burst_weight) * consensus**config.burst_weight
    result = probabilities.copy()
    result[:, is_animal] = objectness * smoothed / smoothed.sum(1, keepdims=True)
    return result


def compute_pseudo_labels(
    probabilities: np.ndarray,
    bursts: np.ndarray,
    empty_class: int | None,
    labels: np.ndarray,
    labelled_bursts: np.ndarray,
) -> np.ndarray:
    """Return soft labels [n, C] for the unlabelled frames of labelled `bursts` [n].

    A frame's `probabilities` [n, C] are restricted to `empty_class` and the species among the
    `labels` [m] of its burst, as given by `labelled_bursts` [m]. The rows of one burst sum to less
    than 1 in total, and to 0 if the burst has no animal label.
    """
    burst_ids, groups = np.unique(np.concatenate([bursts, labelled_bursts]), return_inverse=True)
    groups, labelled_groups = np.split(groups, [len(bursts)])
    is_empty = np.arange(probabilities.shape[1]) == empty_class
    is_labelled = np.zeros((len(burst_ids), len(is_empty)), bool)
    is_labelled[labelled_groups, labels] = ~is_empty[labels]
    pseudo_labels = (probabilities + EPSILON) * (is_labelled[groups] | is_empty)
    weights = is_labelled[groups].any(1) / (np.bincount(groups)[groups] + 1)
    scales = weights / pseudo_labels.sum(1).clip(EPSILON)
    return (pseudo_labels * scales[:, None]).astype(np.float32)


def expand_to_bursts(bursts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the ascending indices of all rows that share a burst in `bursts` [n] with `rows`."""
    return np.flatnonzero(np.isin(bursts, bursts[rows]))
