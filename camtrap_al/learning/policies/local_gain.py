"""The second-order Vendi gain under a posterior in which a label informs only similar rows.

The head is linear, so under its own posterior an outlier would be the most informative row. Here
its errors are instead a Gaussian process with kernel k = exp(-gamma * distance^2), and c is the
posterior covariance given the labels. A label for x shifts the prediction at z in proportion to
c(z, x) / sqrt(c(x, x) + noise), and the Vendi entropy decreases with the mean squared shift.
"""

import numpy as np
from scipy.linalg import solve_triangular

from camtrap_al.learning.config import ModelConfig
from camtrap_al.learning.policies.coverage import compute_rbf_kernel

MAX_CONDITIONING_LABELS = 500  # those nearest to the uncertain reference rows


class LocalGain:
    """Scores pool rows x by sum_z weight(z) c(z, x)^2 / (c(x, x) + noise) over reference rows z."""

    def __init__(
        self,
        features: np.ndarray,
        labelled: np.ndarray,
        reference: np.ndarray,
        weights: np.ndarray,
        batch_size: int,
        config: ModelConfig,
    ) -> None:
        """Condition the process on `labelled` [m, d], for a pool with `features` [n, d].

        `reference` [r] are pool indices with `weights` [r]. `condition_on` may be called at most
        `batch_size` times.
        """
        self._features, self._reference = features, reference
        self._gamma, self._noise_variance = config.local_kernel_gamma, config.local_noise_variance
        self._weights = weights.astype(np.float32)
        relevance = self._weights @ self._compute_kernel(features[reference], labelled) ** 4
        labelled = labelled[np.argsort(-relevance)[:MAX_CONDITIONING_LABELS]]
        self._label_count = len(labelled)
        # c(z, x) = k(z, x) - factors(z) . factors(x)
        self._factors = np.zeros((len(features), self._label_count + batch_size), np.float32)
        if self._label_count:
            noise = self._noise_variance * np.eye(self._label_count, dtype=np.float32)
            cholesky = np.linalg.cholesky(self._compute_kernel(labelled, labelled) + noise)
            self._factors[:, : self._label_count] = solve_triangular(
                cholesky, self._compute_kernel(labelled, features), lower=True, check_finite=False
            ).T

    def compute_gains(self, rows: np.ndarray) -> np.ndarray:
        """Return the gain of each of the pool indices `rows`."""
        factors = self._factors[:, : self._label_count]
        covariances = self._compute_kernel(self._features[self._reference], self._features[rows])
        covariances -= factors[self._reference] @ factors[rows].T
        variances = 1 + self._noise_variance - np.vecdot(factors[rows], factors[rows])
        return self._weights @ covariances**2 / variances

    def condition_on(self, row: int) -> None:
        """Update the posterior covariance as if `row` were labelled."""
        factors = self._factors[:, : self._label_count]
        covariances = (
            self._compute_kernel(self._features[[row]], self._features)[0] - factors @ factors[row]
        )
        variance = covariances[row] + self._noise_variance
        self._factors[:, self._label_count] = covariances / np.sqrt(variance)
        self._label_count += 1

    def _compute_kernel(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return compute_rbf_kernel(rows, others, self._gamma)
