"""The selection, annotation order and sample weights of the holdout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.statistics.sampling import (
    choose_holdout,
    compute_annotation_order,
    compute_sample_weights,
    get_random_sample_mask,
)


def generate_keys_and_groups(sizes, seed=0):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).random(len(groups)), groups


@given(st.lists(st.integers(1, 30), min_size=2, max_size=80), st.integers(0, 1000))
def test_holdout_is_whole_groups_with_smallest_keys(sizes, seed):
    random_keys, groups = generate_keys_and_groups(sizes, seed)

    held_out = choose_holdout(random_keys, groups)

    assert 0 < held_out.sum() < len(random_keys)
    assert not set(groups[held_out]) & set(groups[~held_out])
    assert all(
        random_keys[groups == group].min() < random_keys[~held_out].min()
        for group in groups[held_out]
    )


def test_holdout_is_20_percent_up_to_1000_bursts():
    assert choose_holdout(*generate_keys_and_groups([3] * 500)).mean() == pytest.approx(
        0.2, abs=0.003
    )
    assert choose_holdout(*generate_keys_and_groups([3] * 20_000)).sum() == 3000


def test_holdout_is_not_a_single_large_burst():
    random_keys, groups = generate_keys_and_groups([5000] + [3] * 400)
    assert len(set(groups[choose_holdout(random_keys, groups)])) == 20


def test_annotation_order_visits_each_burst_before_repeating():
    random_keys = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.05])
    bursts = np.array([7, 7, 2, 2, 9, 9])
    is_pending = np.array([True] * 5 + [False])

    assert compute_annotation_order(random_keys, bursts, is_pending).tolist() == [0, 2, 4, 1, 3]


def test_random_sample_is_requested_labels_and_complete_prefix():
    random_keys = np.array([0.1, 0.2, 0.3, 0.4, 0.5])
    is_requested = np.array([0, 1, 1, 0, 1], bool)
    is_labelled = np.array([1, 1, 0, 1, 1], bool)

    is_sampled = get_random_sample_mask(
        random_keys, np.array([0, 1, 2, 0, 4]), is_requested, is_labelled
    )
    assert is_sampled.tolist() == [True, True, False, False, True]


def test_unrequested_label_counts_once_random_order_passes_it():
    random_keys = np.array([0.1, 0.2, 0.3, 0.4, 0.5])
    is_requested, is_labelled = np.array([[1, 0, 0, 1, 0], [1, 0, 1, 1, 1]], bool)

    is_sampled = get_random_sample_mask(
        random_keys, np.array([0, 0, 1, 2, 3]), is_requested, is_labelled
    )
    assert is_sampled.tolist() == [True, False, True, True, False]


@pytest.mark.parametrize("sample_size", [40, 150, 10_000])
@pytest.mark.parametrize("by_camera", [False, True])
def test_weights_yield_unbiased_mean_at_any_sample_size(sample_size, by_camera):
    """Half the photos, but a tenth of the bursts, are in long bursts."""
    sizes = np.array([18] * 60 + [2] * 540)
    estimates = []
    for seed in range(150):
        random_keys, bursts = generate_keys_and_groups(sizes, seed)
        clusters = bursts // 3 if by_camera else bursts
        sampled = np.zeros(len(random_keys), bool)
        sampled[
            compute_annotation_order(random_keys, bursts, choose_holdout(random_keys, clusters))[
                :sample_size
            ]
        ] = True
        ingestions = np.zeros(len(random_keys), int)
        weights = compute_sample_weights(
            random_keys, bursts, clusters, ingestions, sampled, np.bincount(ingestions)
        )
        estimates.append(np.average(sizes[bursts] == 18, weights=weights))

    assert np.mean(estimates) == pytest.approx(0.5, abs=0.03)


def test_sparsely_sampled_ingestion_keeps_its_weight():
    random_keys, bursts = generate_keys_and_groups([1] * 400)
    ingestions = (bursts >= 100).astype(int)
    sampled = random_keys < np.where(ingestions, 0.03, 0.5)

    weights = compute_sample_weights(
        random_keys, bursts, bursts, ingestions, sampled, np.array([100, 300])
    )

    assert np.bincount(ingestions, weights) == pytest.approx([100, 300])
    assert not weights[~sampled].any()
