"""Published policies, compared with scikit-activeml or with their formulas."""

import itertools
import statistics
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import entropy, spearmanr
from skactiveml import pool as peer
from skactiveml.base import SkactivemlClassifier
from sklearn.preprocessing import normalize

from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.learning.policies import batchbald, synthesis, uncertainty
from camtrap_al.learning.policies.base import QueryContext
from camtrap_al.learning.policies.registry import run_policy
from tests.simulation.clusters import (
    add_auxiliary_features,
    create_learner,
    get_inputs,
    make_clusters,
    train_classifier,
)

seeds = st.integers(0, 2**32 - 1)


def sample_probabilities(seed, sample_count=8, row_count=30, class_count=4):
    return np.random.default_rng(seed).dirichlet([0.5] * class_count, (sample_count, row_count))


@pytest.fixture(scope="module")
def dataset():
    return make_clusters(burst_count=120, frames_per_burst=1, spread=2)


@pytest.fixture(scope="module")
def learner(dataset):
    float16_learner = create_learner(dataset)
    return replace(
        float16_learner, inputs=add_auxiliary_features(normalize(float16_learner.get_features()))
    )


@pytest.fixture(scope="module")
def context(dataset, learner):
    classifier = train_classifier(learner, {row: dataset.labels[row] for row in range(90, 120)})
    return QueryContext(get_inputs(learner)[:90], learner.bursts[:90], classifier, seed=1)


def build_peer_arrays(context):
    """Return scikit-activeml's X and y: the pool with NaN labels, then the labelled rows."""
    missing = np.full(len(context.features), np.nan)
    return np.vstack([context.features, context.classifier.features]), np.r_[
        missing, context.classifier.labels
    ]


class FittedClassifier(SkactivemlClassifier):
    """Adapts a trained head to scikit-activeml's classifier interface."""

    def __init__(self, head):
        super().__init__()
        self.head = head

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return self.head.predict_proba(X.astype(np.float32)).astype(float)


@pytest.mark.parametrize(
    ("name", "method"),
    [("entropy", "entropy"), ("margin", "margin_sampling"), ("least-confident", "least_confident")],
)
def test_uncertainty_sampling_matches_peer(context, name, method):
    expected = peer.uncertainty_scores(uncertainty.predict_pool(context), method=method)
    result = run_policy(PolicyName(name), context, 10)
    np.testing.assert_array_equal(result.indices, np.argsort(-expected)[:10])
    np.testing.assert_allclose(result.scores, expected[result.indices], atol=1e-5)


def test_bald_and_committee_kl_match_peer(context):
    probabilities = uncertainty.sample_pool_predictions(context).astype(float)
    for name, expected in [
        (PolicyName.BALD, peer.batch_bald(probabilities.copy(), 1, random_state=0)[0]),
        (PolicyName.COMMITTEE_KL, peer.average_kl_divergence(probabilities.copy())),
    ]:
        result = run_policy(name, context, 10)
        np.testing.assert_array_equal(result.indices, np.argsort(-expected)[:10])
        np.testing.assert_allclose(result.scores, expected[result.indices], atol=1e-4)


@given(seeds)
def test_vote_entropy_matches_peer(seed):
    probabilities = sample_probabilities(seed)
    expected = peer.vote_entropy(probabilities.argmax(-1).T, classes=np.arange(4))
    np.testing.assert_allclose(uncertainty.compute_vote_entropy(probabilities), expected, atol=1e-9)


def test_mean_std_matches_formula(context):
    probabilities = uncertainty.sample_pool_predictions(context)
    expected = [
        np.mean([statistics.pstdev(column) for column in rows.T.tolist()])
        for rows in probabilities.swapaxes(0, 1)
    ]
    result = run_policy(PolicyName.MEAN_STD, context, 5)
    np.testing.assert_allclose(result.scores, sorted(expected)[::-1][:5], atol=1e-5)


def test_uncertainty_scores_are_zero_for_one_hot_probabilities():
    one_hot = np.tile(np.eye(3), (4, 1, 1))
    for score in (
        uncertainty.compute_entropy,
        uncertainty.compute_margin_uncertainty,
        uncertainty.compute_error_probability,
    ):
        assert not score(one_hot).any()
    assert not uncertainty.compute_mutual_information(one_hot).any()


def test_ranking_policy_breaks_ties_randomly(context):
    tied = replace(context, inputs=context.inputs[[0] * 90])
    assert run_policy(PolicyName.VOTE_ENTROPY, tied, 10).indices.max() > 45


@pytest.mark.parametrize("seed", range(5))
def test_batchbald_matches_peer_when_enumerating_configurations(seed):
    probabilities = sample_probabilities(seed, row_count=100)
    joint = peer.batch_bald(probabilities.copy(), 5, n_MC_samples=1000, random_state=0)
    result = batchbald.maximise_joint_information(probabilities, np.arange(100), 5, seed)
    np.testing.assert_array_equal(result.indices, np.nanargmax(joint, 1))
    np.testing.assert_allclose(result.scores.cumsum(), np.nanmax(joint, 1), atol=1e-4)


def test_batchbald_sampling_estimates_conditional_entropy():
    probabilities = sample_probabilities(0, row_count=16, class_count=3)
    selected, candidates = probabilities[:, :7], probabilities[:, 7:]
    assert batchbald.MAX_CONFIGURATIONS < 3**7
    configurations = np.array(list(itertools.product(range(3), repeat=7)))
    likelihood = selected[:, np.arange(7), configurations].prod(-1)
    with_candidate = np.einsum("sm,snc->nmc", likelihood, candidates).reshape(9, -1)
    expected = entropy(with_candidate, axis=1) - entropy(likelihood.mean(0))
    joint = batchbald.JointLabelDistribution(len(probabilities), np.random.default_rng(0))
    for row in range(7):
        joint.add_row(selected[:, row])
    np.testing.assert_allclose(joint.compute_conditional_entropy(candidates), expected, atol=0.03)
    assert np.abs(entropy(candidates.mean(0), axis=1) - expected).min() > 0.06


def test_coreset_matches_peer(context):
    expected, distances = peer.CoreSet(random_state=0).query(
        *build_peer_arrays(context), batch_size=10, return_utilities=True
    )
    result = run_policy(PolicyName.CORESET, context, 10)
    np.testing.assert_array_equal(result.indices, expected)
    np.testing.assert_allclose(result.scores, np.nanmax(distances, 1), atol=1e-4)


def test_badge_matches_peer_first_selection_and_draw_probabilities(context):
    expected, draw_probabilities = peer.Badge(random_state=0).query(
        *build_peer_arrays(context),
        FittedClassifier(context.classifier.head),
        fit_clf=False,
        batch_size=2,
        return_utilities=True,
    )
    batches = [run_policy(PolicyName.BADGE, replace(context, seed=seed), 2) for seed in range(300)]
    assert {result.indices[0] for result in batches} == {expected[0]}
    draw_probability = draw_probabilities[1, [result.indices[1] for result in batches]]
    distance = np.array([result.scores[1] for result in batches])
    np.testing.assert_allclose(
        distance / draw_probability, distance[0] / draw_probability[0], rtol=1e-3
    )
    assert draw_probability.mean() == pytest.approx(np.nansum(draw_probabilities[1] ** 2), rel=0.1)


@given(seeds)
def test_kmeans_selects_cluster_centres_in_descending_size(seed):
    cluster_ids = np.repeat([2, 0, 3, 1], [15, 40, 5, 20])
    noise = np.random.default_rng(seed).normal(0, 0.003, (80, 4))
    features = normalize(np.eye(4)[cluster_ids] + noise)
    result = run_policy(
        PolicyName.KMEANS,
        QueryContext(add_auxiliary_features(features), np.arange(80), None, seed),
        4,
    )
    centres = [features[cluster_ids == cluster_id].mean(0) for cluster_id in range(4)]
    np.testing.assert_array_equal(result.indices, cdist(centres, features).argmin(1))


def compute_kernel(left, right):
    return np.exp(-cdist(left, right, "sqeuclidean"))


def test_density_matches_formula(context):
    similarity = compute_kernel(context.features, context.features).mean(1)
    expected = entropy(uncertainty.predict_pool(context), axis=1) * similarity
    result = run_policy(PolicyName.DENSITY, context, 10)
    np.testing.assert_allclose(result.scores, np.sort(expected)[::-1][:10], atol=1e-5)


def test_uherding_without_labels_matches_max_herding(context):
    expected = peer.MaxHerding(metric_dict={"gamma": 1}, random_state=0).query(
        context.features, np.full(90, np.nan), batch_size=8
    )
    result = run_policy(PolicyName.UHERDING, replace(context, classifier=None), 8)
    np.testing.assert_array_equal(result.indices, expected)


def test_uherding_greedily_maximises_weighted_coverage(context):
    uncertainties = peer.uncertainty_scores(
        uncertainty.predict_pool(context), method="margin_sampling"
    )
    result = run_policy(PolicyName.UHERDING, context, 5)

    def compute_coverage(rows):
        covering = np.vstack([context.classifier.features, context.features[rows]])
        return np.mean(uncertainties * compute_kernel(context.features, covering).max(1))

    for step in range(5):
        before = list(result.indices[:step])
        gains = [compute_coverage([*before, row]) - compute_coverage(before) for row in range(90)]
        assert result.indices[step] == np.argmax(gains)
        assert result.scores[step] == pytest.approx(max(gains), abs=1e-5)


def test_expected_error_ranking_correlates_with_refits(context):
    head, training_set, features = (
        context.classifier.head,
        context.classifier.training_set,
        context.features,
    )

    def predict_calibrated(head):
        return softmax(head.compute_logits(features).T / head.temperature, 1)

    def compute_refit_confidence(row, label):
        return (
            predict_calibrated(
                training_set.with_label(features[row], label).fit_to_convergence(head)
            )
            .max(1)
            .mean()
        )

    result = run_policy(PolicyName.EXPECTED_ERROR, context, 90)
    rows, scores = result.indices[::3], result.scores[::3]
    refitted = [
        predict_calibrated(head)[row]
        @ [compute_refit_confidence(row, label) for label in range(head.class_count + 1)]
        for row in rows
    ]
    assert spearmanr(scores, refitted).statistic > 0.6


def test_synthesis_selects_row_on_decision_boundary():
    angles = np.radians([0, 90, *range(3, 90, 7), 135, 200])
    circle = add_auxiliary_features(np.c_[np.cos(angles), np.sin(angles)])
    learner = Learner(circle, np.arange(len(angles))).fit(
        build_training_labels({0: "deer", 1: "fox"})
    )
    result = learner.query(PolicyName.SYNTHESIS, 1, np.arange(2, len(angles)))
    assert np.degrees(angles[result.indices]) == pytest.approx([45])


def test_synthetic_queries_have_small_margin_and_select_uncertain_rows(context):
    logits = np.sort(
        context.classifier.head.compute_logits(synthesis.synthesise_queries(context, 10)), axis=0
    )
    assert np.median(logits[-1] - logits[-2]) < 0.3
    uncertainties = uncertainty.compute_margin_uncertainty(uncertainty.predict_pool(context))
    assert (
        uncertainties[run_policy(PolicyName.SYNTHESIS, context, 10).indices[::2]].mean()
        > uncertainties.mean()
    )


def test_synthesis_finds_cluster_away_from_decision_boundaries():
    angles = np.radians([0, 90, *range(3, 90, 7), *range(220, 230)])
    circle = add_auxiliary_features(np.c_[np.cos(angles), np.sin(angles)])
    learner = Learner(circle, np.arange(len(angles))).fit(
        build_training_labels({0: "deer", 1: "fox"})
    )
    result = learner.query(PolicyName.SYNTHESIS, 2, np.arange(2, len(angles)))
    assert np.degrees(angles[result.indices]) == pytest.approx([45, 225], abs=5)


def test_synthesis_skips_labelled_bursts():
    angles = np.radians([0, 90, 45, 30, 200])
    circle = add_auxiliary_features(np.c_[np.cos(angles), np.sin(angles)])
    learner = Learner(circle, np.array([0, 1, 0, 2, 3])).fit(
        build_training_labels({0: "deer", 1: "fox"})
    )
    assert learner.query(PolicyName.SYNTHESIS, 1, np.arange(2, 5)).indices.tolist() == [3]
