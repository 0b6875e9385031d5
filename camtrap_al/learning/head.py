"""The linear MC-dropout head: fitting and prediction."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from scipy.special import softmax

from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.learning.dropout import (
    INTERCEPT_INPUT,
    append_intercept,
    sample_mask_cycles,
    sample_masks,
)
from camtrap_al.learning.threads import limit_blas_threads

TYPICAL_CURVATURE = 0.03


@limit_blas_threads
def fit_weights(
    inputs: np.ndarray,
    targets: np.ndarray,
    seed: int,
    config: ModelConfig,
    initial_weights: np.ndarray | None = None,
    tolerance: float | None = None,
) -> np.ndarray:
    """Return the weights [d, K] that minimise cross-entropy under dropout plus an L2 penalty.

    Row i of `targets` [n, K] is the label distribution of row i of `inputs` [n, d] times that row's
    weight. `seed` fixes each row's masks, so the loss is convex and the result deterministic.
    L-BFGS starts from `initial_weights`, or zero, and stops at the relative `tolerance`, which
    defaults to `config.fit_tolerance`.
    """
    (row_count, width), dtype, penalty = inputs.shape, inputs.dtype, config.l2_penalty
    cycle_length = config.masks_per_cycle if row_count <= config.max_full_cycle_rows else 1
    masks = sample_mask_cycles(row_count, width, seed, cycle_length, config)
    masked_inputs = (masks * inputs[:, None]).reshape(-1, width)
    del masks  # as large as `masked_inputs`
    masked_targets = (targets.T / cycle_length).repeat(cycle_length, 1).astype(dtype, order="C")
    row_weights, target_gradient = masked_targets.sum(0), masked_targets @ masked_inputs
    # L-BFGS needs few steps in coordinates where a typical Hessian is the identity.
    identity = np.eye(width, dtype=dtype)
    hessian = TYPICAL_CURVATURE * (inputs.T * targets.sum(1)) @ inputs + penalty * identity
    cholesky = np.linalg.cholesky(hessian).astype(dtype)
    basis = solve_triangular(cholesky, identity, lower=True, check_finite=False)

    def compute_weight_matrix(point: np.ndarray) -> np.ndarray:
        return point.reshape(-1, width).astype(dtype) @ basis

    def compute_loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = compute_weight_matrix(point)
        logits = weights @ masked_inputs.T
        logits -= logits.max(0)
        loss = penalty / 2 * np.vdot(weights, weights) - np.vdot(masked_targets, logits)
        totals = np.exp(logits, out=logits).sum(0)
        logits *= row_weights / totals
        gradient = penalty * weights + logits @ masked_inputs - target_gradient
        return float(loss + row_weights @ np.log(totals)), (gradient @ basis.T).ravel()

    initial_point = (
        np.zeros(target_gradient.size)
        if initial_weights is None
        else (initial_weights.T @ cholesky).ravel()
    )
    options = {"ftol": tolerance or config.fit_tolerance, "gtol": 0, "maxcor": 6}
    result = minimize(
        compute_loss_and_gradient, initial_point, jac=True, method="L-BFGS-B", options=options
    )
    return compute_weight_matrix(result.x).T


@dataclass(frozen=True)
class Head:
    """A trained linear head. Its last column represents all classes that have no label yet."""

    weights: np.ndarray  # [d + 1, C + 1]
    temperature: float
    config: ModelConfig = DEFAULT_CONFIG

    @property
    def class_count(self) -> int:
        """The number C of labelled classes."""
        return self.weights.shape[1] - 1

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        """Return the uncalibrated logits [C + 1, n] of `features` [n, d].

        Classes come first because NumPy reduces over a leading axis much faster.
        """
        return self.weights[:-1].T @ features.T + INTERCEPT_INPUT * self.weights[-1][:, None]

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Return the calibrated probabilities [n, C] of `features` [n, d], without dropout."""
        return softmax(self.compute_logits(features)[:-1] / self.temperature, 0).T

    def sample_probabilities(
        self, features: np.ndarray, sample_count: int, seed: int
    ) -> np.ndarray:
        """Return probabilities [S, n, C] under S = `sample_count` masks shared by all rows."""
        logits = self.sample_logits(features, sample_count, seed)[:, :-1]
        return softmax(logits / self.temperature, 1).mT

    def sample_logits(self, features: np.ndarray, sample_count: int, seed: int) -> np.ndarray:
        """Return uncalibrated logits [S, C + 1, n] under S = `sample_count` dropout masks."""
        masks = sample_masks(sample_count, len(self.weights), seed, self.config)
        return (masks[:, None] * self.weights.T) @ append_intercept(features).T
