"""An anytime-valid test of the error count of a finite population, sampled without replacement.

Suppose that N items contain K errors. After t samples with e errors, the next sample is an error
with probability mu = (K - e) / (N - t). The likelihood ratio ("wealth") of the alternative rho * mu
is multiplied by rho at an error and by (1 - rho * mu) / (1 - mu) otherwise. It is a martingale, so
by Ville's inequality it ever reaches 1 / alpha with probability at most alpha. The test uses a
mixture over several rho.

Wealth increases with K and decreases when any sample is changed into an error. Rejecting K
therefore rejects every larger count, and an unlabelled item can safely count as an error.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

ERROR_RATIOS = np.array([0.04, 0.18, 0.38, 0.6, 0.8])  # rho
MIXTURE_WEIGHTS = np.array([0.25, 0.3, 0.25, 0.15, 0.05])
SUFFICIENT_EVIDENCE = 25.0  # nats
_MAX_PROBABILITY = 1 - 1e-12
_MAX_LOG_WEALTH = 500.0


@dataclass(frozen=True)
class BettingTest:
    """A test at level `alpha` on a population of `size` items, fixed before any sample is seen."""

    size: int
    alpha: float
    weights: np.ndarray  # of the mixture, one per entry of `ERROR_RATIOS`; they sum to 1

    @classmethod
    def from_error_count(cls, error_count: float, size: int, alpha: float) -> BettingTest:
        """Return a test tuned to reject `error_count` errors among `size` items.

        An alternative gets little weight if it would exhaust the population before rejecting.
        """
        evidence = error_count * (1 - ERROR_RATIOS + ERROR_RATIOS * np.log(ERROR_RATIOS))
        weights = MIXTURE_WEIGHTS * np.minimum(evidence / SUFFICIENT_EVIDENCE, 1) ** 3
        return cls(size, alpha, weights / weights.sum())

    def rejects_error_count(self, error_count: int, is_error: np.ndarray) -> bool:
        """Return whether any prefix of the sample `is_error` [t] rejects `error_count` or more."""
        prior_errors = np.cumsum(is_error) - is_error
        probability = (error_count - prior_errors) / (self.size - np.arange(len(is_error)))
        log_payoffs = np.where(
            is_error[:, None], np.log(ERROR_RATIOS), _compute_log_payoff(probability)
        )
        return bool(self._reaches_threshold(np.cumsum(log_payoffs, axis=0)).any())

    def compute_error_bound(self, is_error: np.ndarray) -> int:
        """Return an anytime-valid upper bound on the error count, given the sample `is_error`."""
        return (
            bisect_left(
                range(self.size + 1),
                True,
                key=lambda count: self.rejects_error_count(count, is_error),
            )
            - 1
        )

    def predict_rejection(
        self, error_counts: np.ndarray, sample_counts: np.ndarray, sample_errors: np.ndarray
    ) -> np.ndarray:
        """Return an approximation of `rejects_error_count`, for planning only.

        It assumes that `sample_errors` are evenly spaced among `sample_counts` samples. The three
        arrays are broadcast together.
        """
        probability = (
            (error_counts - sample_errors / 2)
            * -np.log1p(-sample_counts / (self.size + 0.5))
            / sample_counts
        )
        correct_counts = (sample_counts - sample_errors)[..., None]
        return self._reaches_threshold(
            sample_errors[..., None] * np.log(ERROR_RATIOS)
            + correct_counts * _compute_log_payoff(probability)
        )

    def _reaches_threshold(self, log_wealth: np.ndarray) -> np.ndarray:
        wealth = np.exp(np.minimum(log_wealth, _MAX_LOG_WEALTH)) @ self.weights
        return np.asarray(wealth >= 1 / self.alpha)


def _compute_log_payoff(probability: np.ndarray) -> np.ndarray:
    """Return the log payoff of a correct sample per alternative: [..., len(ERROR_RATIOS)]."""
    mu = probability.clip(0, _MAX_PROBABILITY)[..., None]
    return np.asarray(np.log1p(-ERROR_RATIOS * mu) - np.log1p(-mu))
