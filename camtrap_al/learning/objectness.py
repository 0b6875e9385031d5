"""The objectness head: logistic regression for whether a frame is non-empty.

The species head is unsuitable for this. Its features are shared across a burst and it upweights
rare classes, so each label of a barely visible animal would bias it towards animals on empty
frames.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from camtrap_al.learning.config import ModelConfig
from camtrap_al.learning.transformer import AUXILIARY_COUNT


@dataclass(frozen=True)
class ObjectnessHead:
    """A binary logistic regression on the features and the auxiliary features."""

    weights: np.ndarray  # [d + AUXILIARY_COUNT + 1], the intercept last

    @classmethod
    def from_prior(cls, width: int, config: ModelConfig) -> ObjectnessHead:
        """Return the head whose weights are the prior mean, for inputs of `width` columns."""
        weights = np.zeros(width + 1, np.float32)
        weights[width - AUXILIARY_COUNT : width] = config.objectness_prior_weight
        return cls(weights)

    @classmethod
    def fit(cls, inputs: np.ndarray, is_present: np.ndarray, config: ModelConfig) -> ObjectnessHead:
        """Return the maximum a posteriori head for `inputs` [m, width] and `is_present` [m]."""
        row_count, width = inputs.shape
        design = np.hstack([inputs, np.ones((row_count, 1), np.float32)])
        prior = cls.from_prior(width, config).weights.astype(float)
        penalty = np.r_[
            [config.objectness_feature_penalty] * (width - AUXILIARY_COUNT),
            [config.objectness_auxiliary_penalty] * AUXILIARY_COUNT,
            config.objectness_intercept_penalty,
        ]
        signs = np.where(is_present, 1, -1).astype(np.float32)

        def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            margins, offsets = signs * (design @ weights.astype(np.float32)), weights - prior
            loss = penalty @ offsets**2 / 2 - log_expit(margins).sum(dtype=float)
            return loss, penalty * offsets - (signs * expit(-margins)) @ design

        result = minimize(
            compute_loss_and_gradient, prior, jac=True, method="L-BFGS-B", options={"ftol": 1e-5}
        )
        return cls(result.x.astype(np.float32))

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        """Return the positive-class probabilities [n] of `inputs` [n, d + AUXILIARY_COUNT]."""
        return expit(inputs @ self.weights[:-1] + self.weights[-1])


def apply_objectness(
    probabilities: np.ndarray, empty_class: int, objectness: np.ndarray
) -> np.ndarray:
    """Return `probabilities` [n, C] rescaled so that non-empty classes sum to `objectness` [n]."""
    probabilities = probabilities + 1e-20
    probabilities[:, empty_class] = 0
    probabilities *= (objectness / probabilities.sum(1))[:, None]
    probabilities[:, empty_class] = 1 - objectness
    return probabilities
