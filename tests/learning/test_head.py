"""The dropout head: fitting, sampling and calibration."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.preprocessing import normalize

from camtrap_al.learning import calibration
from camtrap_al.learning.classifier import Classifier, TrainingSet
from camtrap_al.learning.config import DEFAULT_CONFIG
from camtrap_al.learning.dropout import append_intercept, sample_mask_cycles, sample_masks
from camtrap_al.learning.head import fit_weights
from tests.simulation.clusters import add_auxiliary_features

MASKS_PER_CYCLE = DEFAULT_CONFIG.masks_per_cycle


def make_clusters(count, class_count=3, spread=1.0, width=16, seed=0):
    """Return unit-length features and their labels. Cluster centres do not depend on `seed`."""
    labels = np.arange(count) % class_count
    centres = np.random.default_rng(0).normal(size=(8, width))
    noise = np.random.default_rng([1, seed]).normal(size=(count, width))
    return normalize(centres[labels] + spread * noise).astype(np.float32), labels


def fit_head(features, labels):
    return TrainingSet.from_labels(features, labels, 0, DEFAULT_CONFIG).fit(np.arange(len(labels)))


def test_masks_match_dropout_rate_keep_intercept_and_average_to_one():
    masks = sample_masks(2 * MASKS_PER_CYCLE, 2001, 0, DEFAULT_CONFIG)
    np.testing.assert_allclose(
        (masks == 0).astype(np.float32).mean(1), DEFAULT_CONFIG.dropout_rate, atol=0.04
    )
    assert (masks[:, -1] == 1).all()
    np.testing.assert_allclose(masks[:MASKS_PER_CYCLE].mean(0), 1, atol=1e-6)
    assert (masks[:MASKS_PER_CYCLE] != masks[MASKS_PER_CYCLE:]).any()


def test_masks_of_existing_rows_are_stable_when_rows_are_added():
    assert (
        sample_mask_cycles(31, 17, 5, MASKS_PER_CYCLE, DEFAULT_CONFIG)[:30]
        == sample_mask_cycles(30, 17, 5, MASKS_PER_CYCLE, DEFAULT_CONFIG)
    ).all()


def test_fit_weights_minimises_dropout_loss():
    features, labels = make_clusters(30, width=6)
    inputs = append_intercept(features)
    targets = np.eye(3)[labels] * np.linspace(0.5, 2, 30)[:, None]
    masked_inputs = sample_mask_cycles(30, 7, 0, MASKS_PER_CYCLE, DEFAULT_CONFIG) * inputs[:, None]

    def compute_loss(flat):
        log_probabilities = log_softmax(masked_inputs @ flat.reshape(7, 3), axis=-1).mean(1)
        return DEFAULT_CONFIG.l2_penalty / 2 * flat @ flat - (targets * log_probabilities).sum()

    optimum = minimize(compute_loss, np.zeros(21), tol=1e-8)
    converged = fit_weights(inputs.astype(float), targets, 0, DEFAULT_CONFIG, tolerance=1e-12)
    np.testing.assert_allclose(converged.flatten(), optimum.x, atol=1e-3)
    default_weights = fit_weights(inputs, targets.astype(np.float32), 0, DEFAULT_CONFIG)
    assert compute_loss(default_weights.flatten()) < 1.005 * optimum.fun


def test_samples_vary_are_seeded_and_centre_on_prediction():
    features, labels = make_clusters(60)
    head = fit_head(features, labels)
    sample = head.sample_probabilities(features, 32, seed=1)
    assert sample.shape == (32, 60, 3) and sample.std(0).mean() > 0.01
    np.testing.assert_array_equal(head.sample_probabilities(features, 32, seed=1), sample)
    centre = softmax(np.log(sample).mean(0), axis=1)
    np.testing.assert_allclose(centre, head.predict_proba(features), atol=1e-4)


@pytest.mark.parametrize("spread", [2.5, 4.0, 8.0])
def test_confidence_matches_test_accuracy(spread):
    head = fit_head(*make_clusters(300, spread=spread, width=64))
    features, truth = make_clusters(6000, spread=spread, width=64, seed=1)
    probabilities = head.predict_proba(features)
    assert probabilities.max(1).mean() == pytest.approx(
        np.mean(probabilities.argmax(1) == truth), abs=0.05
    )


def test_calibration_does_not_leak_within_bursts():
    features, _ = make_clusters(40, class_count=1, width=64)
    bursts = np.arange(40).repeat(5)
    arbitrary_labels = bursts % 2
    head = TrainingSet.from_labels(features[bursts], arbitrary_labels, 0, DEFAULT_CONFIG).fit(
        bursts
    )
    assert head.temperature > 2 * fit_head(features[bursts], arbitrary_labels).temperature


def test_fit_temperature_recovers_true_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (4000, 4))
    labels = (logits / 1.6 + rng.gumbel(size=logits.shape)).argmax(1)
    actual = calibration.fit_temperature(logits.astype(np.float32), labels, DEFAULT_CONFIG)
    assert actual == pytest.approx(1.6, rel=0.1)


def test_temperature_equals_prior_with_one_label_per_class():
    assert fit_head(*make_clusters(3)).temperature == pytest.approx(
        DEFAULT_CONFIG.prior_temperature
    )


def test_class_weights_preserve_recall_of_rare_class():
    features, labels = make_clusters(900)
    is_train = (labels < 2) | (np.arange(900) < 6)
    test_features, truth = make_clusters(900, seed=1)
    predicted = (
        fit_head(features[is_train], labels[is_train]).predict_proba(test_features).argmax(1)
    )
    assert np.mean(predicted[truth == 2] == 2) > 0.6
    assert np.mean(predicted[truth < 2] == 2) < 0.05


def test_classifier_trains_with_one_to_four_classes():
    features, labels = make_clusters(80, class_count=4, spread=0.4)
    order = np.array(["fox", "deer", "lynx", "empty"])
    names, bursts = order[labels], np.arange(80)
    for class_count in range(1, 5):
        rows = np.flatnonzero(labels[:40] < class_count)
        classifier = Classifier.train(
            add_auxiliary_features(features[rows]),
            names[rows].tolist(),
            bursts[rows],
            0,
            DEFAULT_CONFIG,
        )
        probabilities = classifier.predict_burst_proba(
            add_auxiliary_features(features[40:]), bursts[40:]
        )
        assert classifier.species == tuple(sorted(order[:class_count]))
        np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
        is_correct = np.array(classifier.species)[probabilities.argmax(1)] == names[40:]
        np.testing.assert_array_equal(is_correct, labels[40:] < class_count)


def test_unlabelled_cluster_has_higher_novel_class_probability():
    features, labels = make_clusters(90, spread=0.4)
    head = fit_head(features[labels < 2], labels[labels < 2])
    novel_probability = softmax(head.compute_logits(features), 0)[-1]
    assert np.median(novel_probability[labels == 2]) > 3 * np.median(novel_probability[labels < 2])
