"""A closed-form approximation of the head's predictions after one more label.

Around the fitted weights the loss of class c has the Hessian H_c = penalty I + sum_i w_ic f_i f_i'.
With k_c(z, x) = f(z)' inv(H_c) f(x), the label y for x shifts logit c at z by k_c(z, x) a_c, where
a = class_weight_y (onehot(y) - softmax(logits(x) + k(x, x) a)): one implicit Newton step.
"""

import numpy as np
from scipy.special import softmax

from camtrap_al.learning.config import ModelConfig
from camtrap_al.learning.dropout import append_intercept
from camtrap_al.learning.policies.base import QueryContext

MAX_HESSIAN_ROWS = 1000
NEWTON_STEPS = 7
MAX_STEP_SIZE = 2.0
# A Hessian for each class leaves out the terms between classes, which double the curvature of
# the difference between two competing logits.
CURVATURE_SCALE = 2.0


class LookAhead:
    """Predicts the effect of fantasy labels for pool rows on the pool's `reference` rows.

    A fantasy label is a hypothetical label, weighted by its predicted probability.
    """

    def __init__(self, context: QueryContext, reference: np.ndarray) -> None:
        assert context.classifier is not None
        head, training_set = context.classifier.head, context.classifier.training_set
        self._fantasy_count = context.config.fantasy_count
        self.inputs = append_intercept(context.features)
        self.reference = self.inputs[reference]
        self.weights = head.weights.copy()
        self._class_weights = training_set.class_weights
        self._temperature = head.temperature
        fitted = softmax(head.weights.T @ training_set.inputs.T, 0)
        curvatures = CURVATURE_SCALE * training_set.targets.sum(1) * fitted * (1 - fitted)
        self._covariances = np.stack(
            [compute_inverse_hessian(training_set.inputs, row, head.config) for row in curvatures]
        )

    def compute_logit_shifts(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits [m, Y] of the top Y labels of `candidates` [m], and their effects.

        The effects [m, Y, K, r] are the shifts of the K logits of each of the r reference rows.
        """
        inputs = self.inputs[candidates]
        logits = inputs @ self.weights
        labels = np.argsort(-logits)[:, : self._fantasy_count]
        directions = inputs @ self._covariances
        steps = self._solve_newton_steps(logits, np.vecdot(directions, inputs).T, labels)
        cross_covariances = (directions @ self.reference.T).swapaxes(0, 1)
        return np.take_along_axis(logits, labels, 1), steps[..., None] * cross_covariances[:, None]

    def predict_outcomes(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities [m, Y] of the top Y labels of `candidates` [m], and outcomes.

        The outcomes [m, Y, K, r] are the reference rows' probabilities after each such label.
        """
        label_logits, shifts = self.compute_logit_shifts(candidates)
        updated = shifts + self.weights.T @ self.reference.T
        label_probabilities = softmax(label_logits / self._temperature, -1)
        return label_probabilities, softmax(updated / self._temperature, -2)

    def condition_on(self, row: int) -> None:
        """Update the weights and covariances as if `row` had its most probable label."""
        row_inputs = self.inputs[row]
        logits = row_inputs @ self.weights
        label = logits.argmax()
        directions = row_inputs @ self._covariances
        variances = directions @ row_inputs
        step = self._solve_newton_steps(logits[None], variances[None], np.array([[label]]))[0, 0]
        self.weights += directions.T * step
        fitted = softmax(logits + variances * step)
        curvature = CURVATURE_SCALE * self._class_weights[label] * fitted * (1 - fitted)
        shrunk = directions * (curvature / (1 + curvature * variances))[:, None]
        self._covariances -= shrunk[:, :, None] * directions[:, None]

    def _solve_newton_steps(
        self, logits: np.ndarray, variances: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """Solve for a [m, Y, K] by Newton's method, whose matrix is diagonal plus rank one."""
        logits, variances = logits[:, None], variances[:, None]
        targets = np.eye(logits.shape[-1], dtype=np.float32)[labels]
        precision = 1 / (variances * self._class_weights[labels][..., None])
        logit_shifts = np.zeros_like(targets)
        for _ in range(NEWTON_STEPS):
            probabilities = softmax(logits + logit_shifts, -1)
            diagonal = precision + probabilities
            diagonal_step = (targets - probabilities - precision * logit_shifts) / diagonal
            correction = probabilities / diagonal
            scale = np.vecdot(probabilities, diagonal_step) / np.vecdot(precision, correction)
            step = diagonal_step + correction * scale[..., None]
            step_size = np.abs(step).max(-1, keepdims=True)
            logit_shifts += step / np.maximum(step_size / MAX_STEP_SIZE, 1)
        return logit_shifts / variances


def compute_inverse_hessian(
    inputs: np.ndarray, curvature: np.ndarray, config: ModelConfig
) -> np.ndarray:
    """Return inv(H) [d, d] for `inputs` [m, d] with `curvature` [m], including dropout's term."""
    rows = np.argsort(curvature)[-MAX_HESSIAN_ROWS:]
    hessian = (inputs[rows].T * curvature[rows]) @ inputs[rows]
    np.fill_diagonal(hessian, hessian.diagonal() / (1 - config.dropout_rate) + config.l2_penalty)
    return np.linalg.inv(hessian)
