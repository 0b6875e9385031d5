"""Vendi entropy (Friedman and Dieng 2023; Pasarkar and Dieng 2024) and the Hamming kernel."""

import math

import numpy as np
from scipy.special import entr

MIN_EIGENVALUE = 1e-12


def compute_vendi_entropy(kernel: np.ndarray, q: float) -> np.ndarray:
    """Return the log Vendi score of order `q` for each `kernel` [..., S, S] with a unit diagonal.

    With l the eigenvalues of K / S it is log(sum l^q) / (1 - q): the Shannon entropy of l at q = 1,
    the log rank at q = 0 and -log(max l) at infinity.
    """
    spectrum = np.linalg.eigvalsh(kernel.astype(float) / kernel.shape[-1])
    spectrum *= spectrum > MIN_EIGENVALUE
    largest = spectrum[..., -1]
    if q == 0:
        return np.log(np.count_nonzero(spectrum, -1))
    if q == 1:
        return entr(spectrum).sum(-1)
    if math.isinf(q):
        return -np.log(largest)
    return (q * np.log(largest) + np.log(((spectrum / largest[..., None]) ** q).sum(-1))) / (1 - q)


def compute_hamming_kernel(labels: np.ndarray) -> np.ndarray:
    """Return the fraction of equal entries [S, S] for each pair of vectors in `labels` [S, n]."""
    return np.stack([(labels == row).mean(-1) for row in labels])


def compute_expected_hamming_kernel(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the expected Hamming kernel [..., S, S] of label vectors drawn from `probabilities`.

    `probabilities` has shape [..., S, C, n]. An off-diagonal entry is the mean of p_i . p_j over
    the n rows, with `weights` [n] that sum to 1.
    """
    flat_shape = (*probabilities.shape[:-2], -1)
    kernel = (probabilities * weights).reshape(flat_shape) @ probabilities.reshape(flat_shape).mT
    diagonal = np.arange(kernel.shape[-1])
    kernel[..., diagonal, diagonal] = 1
    return kernel
