"""A high-recall binary head, for a class that must not be missed, such as people."""

import numpy as np
from scipy.special import logit

from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.learning.objectness import ObjectnessHead
from camtrap_al.learning.threads import limit_blas_threads

FOLD_COUNT = 4
TARGET_RECALL = 0.95
THRESHOLD_MARGIN = 1.5  # in log odds: a new positive may score lower than all known ones
MAX_FALSE_POSITIVE_RATE = 0.2
FALLBACK_FALSE_POSITIVE_RATE = 0.05  # used when there is only one positive burst


@limit_blas_threads
def fit_for_recall(
    inputs: np.ndarray,
    is_present: np.ndarray,
    bursts: np.ndarray,
    config: ModelConfig = DEFAULT_CONFIG,
) -> ObjectnessHead:
    """Return a head that scores nearly every positive row at 0.5 or more.

    It is fitted to `inputs` [m, width] and `is_present` [m]. The threshold comes from
    cross-validation over `bursts` [m], which must include positive and negative bursts.
    """
    _, groups = np.unique(bursts, return_inverse=True)
    is_positive = np.bincount(groups, is_present) > 0
    folds = is_positive.argsort(kind="stable").argsort()[groups] % FOLD_COUNT
    scores = np.full(len(is_positive), -np.inf)
    for fold in np.unique(folds):
        is_train = folds != fold
        head = ObjectnessHead.fit(inputs[is_train], is_present[is_train], config)
        probabilities = head.predict_proba(inputs[~is_train])
        np.maximum.at(scores, groups[~is_train], logit(probabilities.clip(1e-6, 1 - 1e-6)))
    if is_positive.sum() < 2:
        threshold = np.quantile(scores[~is_positive], 1 - FALLBACK_FALSE_POSITIVE_RATE)
    else:
        threshold = max(
            np.quantile(scores[is_positive], 1 - TARGET_RECALL) - THRESHOLD_MARGIN,
            np.quantile(scores[~is_positive], 1 - MAX_FALSE_POSITIVE_RATE),
        )
    weights = ObjectnessHead.fit(inputs, is_present, config).weights
    weights[-1] -= min(threshold, 0)
    return ObjectnessHead(weights)
