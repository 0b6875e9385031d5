"""Conservative 95% intervals for rates in a weighted cluster sample of any size.

A plain bootstrap of five correct predictions gives the interval [1, 1]. Here each cluster gets a
random exponential weight (the Bayesian bootstrap), and one pseudo-cluster is added: all incorrect
for the lower limit, all correct for the upper. For independent photos of equal weight, this is
exactly the Clopper-Pearson interval.
"""

from dataclasses import dataclass

import numpy as np

from camtrap_al.statistics.metrics import divide_or_zero

TAIL_PROBABILITY = 0.025
REPLICATE_COUNT = 4000
MIN_SAMPLE_SIZE = 30  # photos
MAX_INTERVAL_WIDTH = 0.5


@dataclass(frozen=True)
class Estimate:
    """A point estimate and the limits of its interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_replicates(cls, value: float, lows: np.ndarray, highs: np.ndarray) -> Estimate:
        """Return `value` with the tail quantiles of the replicates `lows` and `highs` as limits."""
        low, high = np.quantile(lows, TAIL_PROBABILITY), np.quantile(highs, 1 - TAIL_PROBABILITY)
        return cls(float(value), float(min(low, value)), float(max(high, value)))

    def widen_interval(self, missing_share: float, maximum: float = 1.0) -> Estimate:
        """Return this mean with limits that hold whatever the missing part of the sample is.

        `missing_share` is that part's share of the sample. Its values run from 0 to `maximum`.
        """
        low, high = (limit * (1 - missing_share) for limit in (self.low, self.high))
        return Estimate(self.value, low, max(high + missing_share * maximum, self.value))


def is_sample_sufficient(sample_size: int, accuracy: Estimate) -> bool:
    """Return whether `sample_size` photos, which gave `accuracy`, support point estimates.

    The interval is wide, whatever `sample_size`, if the photos come from few bursts or cameras.
    """
    return sample_size >= MIN_SAMPLE_SIZE and accuracy.high - accuracy.low <= MAX_INTERVAL_WIDTH


class Resampler:
    """Bootstrap replicates of a sample with `weights` [n] and `clusters` [n].

    The seeds are fixed, so the same sample always gives the same intervals.
    """

    def __init__(self, weights: np.ndarray, clusters: np.ndarray) -> None:
        self.weights = weights
        distinct, self._cluster_indices = np.unique(clusters, return_inverse=True)
        self.cluster_count = len(distinct)
        rng = np.random.default_rng(0)
        self._multipliers = rng.standard_exponential((REPLICATE_COUNT, self.cluster_count))

    def resample_totals(self, values: np.ndarray) -> np.ndarray:
        """Return replicates [R, C] of the weighted column sums of `values` [n, C]."""
        return np.asarray(self._multipliers @ self._sum_by_cluster(values))

    def resample_rates(
        self,
        numerator: np.ndarray,
        denominator: np.ndarray,
        pseudo_clusters: np.ndarray | float = 1.0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return low and high replicates [R, C] of sum(`numerator`) / sum(`denominator`).

        Both have shape [n, C], with 0 <= numerator <= denominator. `pseudo_clusters` is the number
        of clusters added to each column; see `allocate_pseudo_clusters`.
        """
        sizes = self._sum_by_cluster(np.ceil(denominator))  # a pseudo-photo has full weight
        typical_size = divide_or_zero((sizes**2).sum(axis=0), sizes.sum(axis=0))
        rng = np.random.default_rng(1)  # a metric has the same interval in every table
        pseudo_weight = typical_size * rng.standard_gamma(
            pseudo_clusters, (REPLICATE_COUNT, denominator.shape[1])
        )
        numerators, denominators = (
            self.resample_totals(numerator),
            self.resample_totals(denominator) + pseudo_weight,
        )
        return divide_or_zero(numerators, denominators), 1 - divide_or_zero(
            denominators - numerators - pseudo_weight, denominators
        )

    def estimate_rate(
        self, numerator: np.ndarray, denominator: np.ndarray | None = None
    ) -> Estimate:
        """Return the estimate of sum(`numerator`) / sum(`denominator`), both of shape [n].

        Without `denominator`, it is the weighted mean of `numerator`.
        """
        denominator = np.ones(len(numerator)) if denominator is None else denominator
        value = divide_or_zero(self.weights @ numerator, self.weights @ denominator)
        return Estimate.from_replicates(
            float(value), *self.resample_rates(numerator[:, None], denominator[:, None])
        )

    def _sum_by_cluster(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((self.cluster_count, values.shape[1]))
        np.add.at(sums, self._cluster_indices, self.weights[:, None] * values)
        return sums


def allocate_pseudo_clusters(influence: np.ndarray) -> np.ndarray:
    """Return the number of pseudo-clusters for each term of a sum of rates.

    `influence` [C] is each term's coefficient. Independent errors add in quadrature, so one whole
    cluster per term would be too conservative.
    """
    return divide_or_zero(influence, np.sqrt(influence @ influence))
