"""Temperature scaling of the head, fitted by cross-validation on the training labels."""

import numpy as np
from scipy.special import log_softmax

from camtrap_al.learning.config import ModelConfig
from camtrap_al.learning.head import fit_weights

MAX_CALIBRATION_ROWS = 5000
FOLD_TOLERANCE = 3e-3


def compute_out_of_fold_logits(
    inputs: np.ndarray, targets: np.ndarray, bursts: np.ndarray, seed: int, config: ModelConfig
) -> np.ndarray:
    """Return each row's logits [n, K] from a head fitted without any frame of its burst.

    `inputs` [n, d] and `targets` [n, K] are as for `fit_weights`, and `bursts` [n] has the burst
    IDs. A row is NaN if its class does not occur in the other folds.
    """
    _, groups = np.unique(bursts, return_inverse=True)
    labels = targets.argmax(1)
    # Assigning bursts round-robin in class order stratifies the folds, even for a rare class.
    group_labels = np.zeros(groups.max() + 1)
    group_labels[groups] = labels + np.random.default_rng(seed).random(len(groups))
    folds = group_labels.argsort().argsort()[groups] % config.calibration_folds
    logits = np.full_like(targets, np.nan)
    for fold in np.unique(folds):
        is_train = folds != fold
        if (is_test := ~is_train & np.isin(labels, labels[is_train])).any():
            weights = fit_weights(
                inputs[is_train], targets[is_train], seed, config, tolerance=FOLD_TOLERANCE
            )
            logits[is_test] = inputs[is_test] @ weights
    return logits


def fit_temperature(logits: np.ndarray, labels: np.ndarray, config: ModelConfig) -> float:
    """Return the maximum a posteriori temperature for out-of-fold `logits` [n, C] and `labels` [n].

    NaN rows are ignored. With few labels the result stays near the prior temperature.
    """
    rows = np.flatnonzero(~np.isnan(logits[:, 0]))[:MAX_CALIBRATION_ROWS]
    logits, labels = logits[rows], labels[rows]
    log_ratios = np.linspace(-1.5, 1.5, 31)
    temperatures = config.prior_temperature * np.exp(log_ratios)
    scaled = logits.T.copy() / temperatures.astype(np.float32)[:, None, None]
    log_likelihood = log_softmax(scaled, 1)[:, labels, np.arange(len(labels))].sum(1)
    log_prior = -((log_ratios / config.log_temperature_std) ** 2) / 2
    return float(temperatures[(log_likelihood + log_prior).argmax()])
