"""The level, monotonicity and power of the betting test."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from camtrap_al.statistics.acceptance.betting import BettingTest


@pytest.mark.parametrize("error_count", [2, 3, 4])
@pytest.mark.parametrize("alpha", [0.05, 0.3])
def test_type_1_error_is_at_most_alpha_over_all_orders(error_count, alpha):
    size = 22 if error_count < 4 else 15
    betting_test = BettingTest.from_error_count(0.2 * size, size, alpha)
    orders = [
        np.isin(np.arange(size), positions) for positions in combinations(range(size), error_count)
    ]

    rejected = np.mean(
        [betting_test.rejects_error_count(error_count, is_error) for is_error in orders]
    )

    assert alpha / 4 < rejected <= alpha


def test_level_holds_for_large_population():
    betting_test, rng = BettingTest.from_error_count(5000, 100_000, 0.1), np.random.default_rng(0)
    samples = (rng.choice(100_000, 600, replace=False) < 5000 for _ in range(1200))

    assert (
        0.02
        < np.mean([betting_test.rejects_error_count(5000, is_error) for is_error in samples])
        <= 0.1
    )


@given(st.integers(0, 2**32), st.integers(1, 120))
def test_error_bound_is_monotonic_in_sample_errors(seed, sample_count):
    rng = np.random.default_rng(seed)
    is_error = rng.random(sample_count) < 0.05
    with_more_errors = is_error | (rng.random(sample_count) < 0.05)
    betting_test = BettingTest.from_error_count(20, 200, 0.05)

    bound = betting_test.compute_error_bound(is_error)

    assert bound <= betting_test.compute_error_bound(with_more_errors)
    assert [
        betting_test.rejects_error_count(error_count, is_error) for error_count in range(201)
    ] == [k > bound for k in range(201)]


def test_error_free_sample_size_is_close_to_exact_test():
    betting_test = BettingTest.from_error_count(30, 300, 0.01)
    exact = next(n for n in range(300) if hypergeom.pmf(0, 300, 30, n) <= 0.01)
    needed = next(n for n in range(300) if betting_test.rejects_error_count(30, np.zeros(n, bool)))

    assert exact <= needed <= 1.2 * exact
