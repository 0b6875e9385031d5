"""Dropout masks for the head's inputs."""

import math

import numpy as np

from camtrap_al.learning.config import ModelConfig

INTERCEPT_INPUT = 0.1


def append_intercept(features: np.ndarray) -> np.ndarray:
    """Return `features` [n, d] with a constant intercept column appended, as [n, d + 1]."""
    return np.hstack([features, np.full((len(features), 1), INTERCEPT_INPUT, features.dtype)])


def sample_mask_cycles(
    count: int, width: int, seed: int, length: int, config: ModelConfig
) -> np.ndarray:
    """Return inverted-dropout masks [count, length, width] that always keep the intercept.

    Each mask alone is ordinary dropout. The masks of a full cycle drop each input exactly once, so
    they average to 1 and have much lower variance than independent masks.
    """
    rng = np.random.default_rng(seed)
    dropped_in = rng.integers(config.masks_per_cycle, size=(count, 1, width), dtype=np.int8)
    is_kept = dropped_in != np.arange(length, dtype=np.int8)[:, None]
    masks = is_kept * np.float32(1 / (1 - config.dropout_rate))
    masks[..., -1] = 1
    return masks


def sample_masks(count: int, width: int, seed: int, config: ModelConfig) -> np.ndarray:
    """Return dropout masks [count, width], taken from consecutive cycles."""
    length = config.masks_per_cycle
    cycles = sample_mask_cycles(math.ceil(count / length), width, seed, length, config)
    return cycles.reshape(-1, width)[:count]
