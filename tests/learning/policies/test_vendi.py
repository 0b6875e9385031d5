"""The Vendi entropy and the Hamming kernel, compared with reference implementations."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import entropy
from vendi_score import vendi

from camtrap_al.learning.policies.vendi import (
    compute_expected_hamming_kernel,
    compute_hamming_kernel,
    compute_vendi_entropy,
)

ORDERS = [0, 0.1, 0.5, 1, 2, 5, math.inf]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:vendi_score")
seeds = st.integers(0, 2**32 - 1)


def sample_label_vectors(seed, sample_count=12, row_count=40):
    return np.random.default_rng(seed).integers(0, 4, (sample_count, row_count))


@given(seeds)
def test_hamming_kernel_is_one_minus_the_hamming_distance(seed):
    labels = sample_label_vectors(seed)
    np.testing.assert_allclose(compute_hamming_kernel(labels), 1 - cdist(labels, labels, "hamming"))


@pytest.mark.parametrize("q", ORDERS)
@given(seeds)
def test_entropy_agrees_with_the_vendi_score_package(q, seed):
    kernel = compute_hamming_kernel(sample_label_vectors(seed))
    expected = math.log(vendi.score_K(kernel, q="inf" if q == math.inf else q))
    assert float(compute_vendi_entropy(kernel, q)) == pytest.approx(expected, abs=1e-6)


def test_entropy_of_single_row_pool_converges_to_shannon_entropy():
    probabilities = [0.6, 0.25, 0.1, 0.05]
    labels = np.random.default_rng(0).choice(4, (1200, 1), p=probabilities)
    actual = float(compute_vendi_entropy(compute_hamming_kernel(labels), 1))
    assert actual == pytest.approx(entropy(np.bincount(labels[:, 0])), abs=1e-9)
    assert actual == pytest.approx(entropy(probabilities), abs=0.05)


@pytest.mark.parametrize("q", [*ORDERS, 5000])
def test_entropy_is_invariant_to_duplicates(q):
    three_classes = np.arange(3).repeat(5)[:, None]
    assert float(compute_vendi_entropy(compute_hamming_kernel(three_classes), q)) == pytest.approx(
        math.log(3)
    )


@given(seeds)
def test_entropy_is_non_increasing_in_order(seed):
    kernel = compute_hamming_kernel(sample_label_vectors(seed, row_count=3))
    assert np.all(np.diff([float(compute_vendi_entropy(kernel, q)) for q in ORDERS]) <= 1e-12)


def test_expected_kernel_equals_mean_of_sampled_kernels():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([0.3] * 3, (4, 10))
    drawn = rng.multinomial(1, np.tile(probabilities, (1, 5000, 1))).argmax(-1)
    weights = np.full((10,), 0.1)
    expected = compute_expected_hamming_kernel(probabilities.mT, weights)
    np.testing.assert_allclose(expected, compute_hamming_kernel(drawn), atol=0.01)
