"""The sampling design of the holdout: its selection, annotation order and sample weights.

Every photo has a fixed uniform key in [0, 1), its `random_key`, so photos in key order are a simple
random sample. A group (a burst or a camera) of m photos has a key below t with probability
1 - (1 - t)^m. Arrays have one entry per photo.
"""

import numpy as np

HOLDOUT_SHARE = 0.2
MAX_HOLDOUT_GROUPS = 1000
MIN_GROUP_SHARE = 0.05  # one huge burst must not be the whole holdout


def choose_holdout(
    random_keys: np.ndarray,
    groups: np.ndarray,
    share: float = HOLDOUT_SHARE,
    max_group_count: int = MAX_HOLDOUT_GROUPS,
) -> np.ndarray:
    """Return the mask of the `groups` with the smallest `random_keys`, up to `share` of photos.

    At most `max_group_count` groups are held out, and at least one remains for training.
    """
    group_indices, sizes, keys = _summarise_groups(random_keys, groups)
    order = np.argsort(keys)
    # The group that would exceed `share` is size-biased, so it is not included.
    fitting_count = int(
        np.searchsorted(np.cumsum(sizes[order]), share * len(random_keys), side="right")
    )
    group_count = min(
        max(fitting_count, 1, int(MIN_GROUP_SHARE * len(sizes))), max_group_count, len(sizes) - 1
    )
    return np.isin(group_indices, order[:group_count])


def compute_annotation_order(
    random_keys: np.ndarray, bursts: np.ndarray, is_pending: np.ndarray
) -> np.ndarray:
    """Return the indices of the mask `is_pending` in the order in which to annotate them.

    This is the order of `random_keys`, except that every burst occurs once before any occurs twice.
    """
    indices = np.flatnonzero(is_pending)
    indices = indices[np.lexsort((random_keys[indices], bursts[indices]))]
    rank_in_burst = np.arange(len(indices)) - np.searchsorted(bursts[indices], bursts[indices])
    return indices[np.lexsort((random_keys[indices], rank_in_burst))]


def get_random_sample_mask(
    random_keys: np.ndarray, bursts: np.ndarray, is_requested: np.ndarray, is_labelled: np.ndarray
) -> np.ndarray:
    """Return the mask of the held-out photos whose labels count as a random sample.

    They were requested at random, or would have been by now if they had been unlabelled. Otherwise,
    a search for one species would remove its photos from the sample.
    """
    first_unlabelled_key = random_keys[~is_labelled].min(initial=1.0)
    burst_indices, _, burst_keys = _summarise_groups(random_keys, bursts)
    is_first_in_burst = random_keys == burst_keys[burst_indices]
    max_sampled_key = random_keys[is_requested & is_labelled & is_first_in_burst].max(initial=0.0)
    return is_labelled & (
        is_requested
        | (random_keys < first_unlabelled_key)
        | (is_first_in_burst & (random_keys < max_sampled_key))
    )


def compute_sample_weights(
    random_keys: np.ndarray,
    bursts: np.ndarray,
    clusters: np.ndarray,
    ingestions: np.ndarray,
    sampled: np.ndarray,
    ingestion_sizes: np.ndarray,
) -> np.ndarray:
    """Return the number of photos that each held-out photo represents: zero outside `sampled`.

    `clusters` are the units that were held out, either `bursts` or cameras. Each ingestion has its
    own sampling fraction, and its weights sum to its entry of `ingestion_sizes`.
    """
    weights = np.zeros(len(random_keys))
    for ingestion in np.unique(ingestions[sampled]):
        indices = np.flatnonzero(ingestions == ingestion)
        keys, is_sampled = random_keys[indices], sampled[indices]
        shares = _weight_by_inclusion(keys, bursts[indices], is_sampled.astype(float))
        shares = _weight_by_inclusion(keys, clusters[indices], shares)
        weights[indices] = shares * ingestion_sizes[ingestion] / shares.sum()
    return weights


def _weight_by_inclusion(
    random_keys: np.ndarray, groups: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Return `shares` scaled so that each group sums to its size / inclusion probability."""
    group_indices, sizes, keys = _summarise_groups(random_keys, groups)
    group_shares = np.bincount(group_indices, shares)
    max_sampled_key = max(keys[group_shares > 0].max(), 1e-12)
    inclusion_probabilities = -np.expm1(sizes * np.log1p(-max_sampled_key))
    return (
        shares
        * (sizes / inclusion_probabilities / np.where(group_shares > 0, group_shares, 1))[
            group_indices
        ]
    )


def _summarise_groups(
    random_keys: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each photo's group index [n], and each group's size [G] and smallest key [G]."""
    _, group_indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    keys = np.ones(len(sizes))
    np.minimum.at(keys, group_indices, random_keys)
    return group_indices, sizes, keys
