"""Burst smoothing of probabilities, and pseudo-labels for unlabelled burst frames."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

from camtrap_al.learning.bursts import compute_pseudo_labels, smooth_burst_probabilities
from camtrap_al.learning.classifier import Classifier
from camtrap_al.learning.config import DEFAULT_CONFIG
from tests.simulation.clusters import add_auxiliary_features

DEER, EMPTY, FOX = range(3)
CONFIDENT_FOX = [0.02, 0.01, 0.97]
CONFIDENT_DEER = [0.97, 0.01, 0.02]
AMBIGUOUS = [0.5, 0.1, 0.4]
CONFIDENT_EMPTY = [0.06, 0.9, 0.04]
seeds = st.integers(0, 2**32 - 1)


def smooth_one_burst(*frames, labels=(), labelled_burst=7):
    given_labels = np.array(labels, int), np.full(len(labels), labelled_burst)
    return smooth_burst_probabilities(
        np.array(frames), np.full(len(frames), 7), EMPTY, *given_labels, DEFAULT_CONFIG
    )


def test_smoothing_propagates_species_but_keeps_empty_frames():
    smoothed = smooth_one_burst(AMBIGUOUS, CONFIDENT_FOX, AMBIGUOUS, AMBIGUOUS, CONFIDENT_EMPTY)
    assert smoothed.argmax(1).tolist() == [FOX, FOX, FOX, FOX, EMPTY]


def test_smoothing_is_not_dominated_by_empty_frames():
    assert smooth_one_burst([0.3, 0.1, 0.6], *[CONFIDENT_EMPTY] * 30)[0].argmax() == FOX


def test_smoothing_keeps_confident_second_species():
    assert smooth_one_burst(CONFIDENT_DEER, *[CONFIDENT_FOX] * 10, labels=[FOX])[0].argmax() == DEER


def test_label_affects_only_species_within_its_burst():
    assert smooth_one_burst(AMBIGUOUS, CONFIDENT_EMPTY, labels=[FOX]).argmax(1).tolist() == [
        FOX,
        EMPTY,
    ]
    assert smooth_one_burst(AMBIGUOUS, labels=[FOX], labelled_burst=8).argmax() == DEER
    np.testing.assert_allclose(smooth_one_burst(AMBIGUOUS, labels=[EMPTY]), [AMBIGUOUS])


@given(seeds, st.sampled_from([None, 0, 3]))
def test_smoothing_is_per_burst_and_preserves_empty_probability(seed, empty_class):
    rng = np.random.default_rng(seed)
    probabilities, bursts = rng.dirichlet([0.2] * 4, 30), rng.integers(-3, 9, 30)
    labels = rng.integers(4, size=5), rng.integers(-3, 20, 5)
    smoothed = smooth_burst_probabilities(
        probabilities, bursts, empty_class, *labels, DEFAULT_CONFIG
    )
    np.testing.assert_allclose(smoothed.sum(1), 1, atol=1e-6)
    if empty_class is not None:
        np.testing.assert_array_equal(smoothed[:, empty_class], probabilities[:, empty_class])
    in_first_burst = bursts == bursts[0]
    expected = smooth_burst_probabilities(
        probabilities[in_first_burst], bursts[in_first_burst], empty_class, *labels, DEFAULT_CONFIG
    )
    np.testing.assert_allclose(expected, smoothed[in_first_burst], atol=1e-9)


def test_smoothing_leaves_single_frame_bursts_unchanged():
    probabilities, no_labels = (
        np.array([AMBIGUOUS, CONFIDENT_FOX, CONFIDENT_EMPTY, [0, 1, 0]]),
        np.empty(0, int),
    )
    smoothed = smooth_burst_probabilities(
        probabilities, np.arange(4), EMPTY, no_labels, no_labels, DEFAULT_CONFIG
    )
    np.testing.assert_allclose(smoothed, probabilities, atol=1e-6)


def test_pseudo_labels_are_downweighted_and_limited_to_labelled_species_or_empty():
    frames = np.array([AMBIGUOUS, CONFIDENT_EMPTY, AMBIGUOUS, AMBIGUOUS])
    labels, labelled_bursts = np.array([FOX, EMPTY]), np.array([1, 2])
    pseudo_labels = compute_pseudo_labels(
        frames, np.array([1, 1, 2, 3]), EMPTY, labels, labelled_bursts
    )
    expected = [[0, 0.1 / 0.5, 0.4 / 0.5], [0, 0.9 / 0.94, 0.04 / 0.94], [0, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(pseudo_labels, np.array(expected) / 3, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_pseudo_labels_improve_accuracy(seed):
    rng = np.random.default_rng(seed)
    classes = np.arange(600) // 10 % 3
    poses = rng.normal(size=(3, 32))[classes] + 2 * rng.normal(size=(600, 32))
    features, bursts = normalize(poses).astype(np.float32), np.arange(600) // 10
    truth = np.array(["deer", "fox", "lynx"])[classes]

    def compute_accuracy(rows):
        names = [None if row % 10 else truth[row] for row in rows]
        classifier = Classifier.train(
            add_auxiliary_features(features[rows]), names, bursts[rows], 0, DEFAULT_CONFIG
        )
        assert len(classifier.labels) == 3
        return np.mean(classifier.head.predict_proba(features[30:]).argmax(1) == classes[30:])

    assert compute_accuracy(np.arange(30)) > compute_accuracy(np.arange(0, 30, 10)) + 0.05
