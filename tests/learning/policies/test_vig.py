"""`vig` compared with converged refits, and `vig-exact` with the paper's definition."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from vendi_score import vendi

from benchmarks import vig_agreement
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.learning.learner import build_training_labels
from camtrap_al.learning.policies import local_gain, reference
from camtrap_al.learning.policies.base import QueryContext, select_top_scoring
from camtrap_al.learning.policies.registry import run_policy
from camtrap_al.learning.policies.vig import VendiGain, query_vig
from camtrap_al.learning.policies.vig_exact import compute_exact_gains, information_gain
from camtrap_al.learning.transformer import AUXILIARY_COUNT
from camtrap_al.simulation.dataset import load_simulation_dataset
from camtrap_al.storage.project import Project
from tests.conftest import SAMPLE_DIRECTORY
from tests.simulation.clusters import create_learner, get_inputs, make_clusters, train_classifier


def build_context(dataset, labelled, **options):
    """Return the context for the last 300 rows of `dataset`, trained on the `labelled` rows."""
    learner = create_learner(dataset)
    classifier = train_classifier(learner, {row: dataset.labels[row] for row in labelled})
    return QueryContext(get_inputs(learner)[-300:], learner.bursts[-300:], classifier, **options)


@pytest.fixture(scope="module")
def dataset():
    return make_clusters(burst_count=700, frames_per_burst=1, spread=2)


@pytest.fixture(scope="module")
def context(dataset):
    return build_context(dataset, range(40))


@pytest.mark.parametrize(
    ("label_count", "q"), [(40, 1), (150, 1), (400, 1), (40, 0.5), (40, np.inf)]
)
def test_vig_ranking_correlates_with_refits(dataset, label_count, q):
    correlation, _ = vig_agreement.compute_rank_agreement(
        build_context(dataset, range(label_count), q=q), np.arange(30)
    )
    assert correlation >= 0.8


@pytest.mark.slow
@pytest.mark.parametrize("label_count", [15, 30, 50])
def test_vig_ranking_correlates_with_refits_on_real_images(embedded_sample, label_count):
    with Project(embedded_sample) as project:
        dataset, _ = load_simulation_dataset(project, SAMPLE_DIRECTORY / "answers.csv", None)
    learner, order = (
        create_learner(dataset),
        np.random.default_rng(0).permutation(len(dataset.labels)),
    )
    learner = learner.fit(
        build_training_labels({row: dataset.labels[row] for row in order[:label_count]})
    )
    correlation, _ = vig_agreement.compute_rank_agreement(
        learner.build_query_context(order[label_count:]), np.arange(30)
    )
    assert correlation >= 0.8


@pytest.mark.parametrize("q", [0.5, 1, 2, np.inf])
def test_vig_first_selection_has_near_maximal_gain(context, q):
    gains = VendiGain(replace(context, q=q)).compute_gains(np.arange(300))
    result = query_vig(replace(context, q=q), 1)
    assert result.scores[0] == pytest.approx(gains[result.indices[0]], rel=1e-2)
    assert result.scores[0] > 0.9 * gains.max()
    assert gains.min() > -1e-3 * gains.max()


@pytest.mark.parametrize("field", ["shortlist_size", "finalist_count"])
def test_vig_gain_decreases_without_shortlist_or_finalists(dataset, field):
    contexts = [build_context(dataset, range(start, start + 30)) for start in range(0, 400, 40)]
    gains = [VendiGain(context).compute_gains(np.arange(300)) for context in contexts]

    def compute_relative_gain(config):
        first_picks = [
            query_vig(replace(context, config=config), 1).indices[0] for context in contexts
        ]
        return np.mean(
            [values[first] / values.max() for values, first in zip(gains, first_picks, strict=True)]
        )

    relative_gain = compute_relative_gain(DEFAULT_CONFIG)
    assert relative_gain > 0.9
    assert relative_gain > compute_relative_gain(ModelConfig(**{field: 1})) + 0.05


def test_local_gain_equals_gaussian_process_variance_reduction(context):
    features, labelled = context.features, context.classifier.features
    reference, weights = np.arange(100), np.linspace(0, 1, 100)
    process = GaussianProcessRegressor(
        RBF((2 * DEFAULT_CONFIG.local_kernel_gamma) ** -0.5),
        alpha=DEFAULT_CONFIG.local_noise_variance,
        optimizer=None,
    )

    def compute_variance(rows):
        training_features = np.vstack([labelled, features[rows]])
        _, deviations = process.fit(training_features, np.zeros(len(training_features))).predict(
            features[reference], True
        )
        return weights @ deviations**2

    gain = local_gain.LocalGain(features, labelled, reference, weights, 1, DEFAULT_CONFIG)
    gain.condition_on(7)
    expected = [compute_variance([7]) - compute_variance([7, row]) for row in range(5, 15)]
    np.testing.assert_allclose(gain.compute_gains(np.arange(5, 15)), expected, rtol=0.02)


def test_vig_selects_high_objectness_frame_of_burst(context):
    inputs = context.inputs[np.arange(300) // 5]
    inputs[:, -AUXILIARY_COUNT:] = np.where(np.arange(300) % 5 == 3, 1, -1)[:, None]
    for classifier in (context.classifier, None):
        result = query_vig(
            QueryContext(inputs, np.arange(300) // 5, classifier),
            DEFAULT_CONFIG.empty_pick_position - 1,
        )
        assert (result.indices % 5 == 3).all()


def test_vig_avoids_high_cost_rows(context):
    first = query_vig(context, 5).indices
    costs = np.where(np.isin(np.arange(300), first), 20.0, 1)
    assert not set(first) & set(query_vig(replace(context, costs=costs), 5).indices)


def test_vig_selects_rows_with_uncertain_attribute():
    dataset = make_clusters(burst_count=400, frames_per_burst=1, spread=0.7)
    untrained, labelled = create_learner(dataset), range(100)
    species_learner = untrained.fit(
        build_training_labels({row: dataset.labels[row] for row in labelled})
    )
    sexes = np.full(400, "female")
    sexes[dataset.labels == "fox"] = np.resize(["male", "female"], (dataset.labels == "fox").sum())
    sex_learner = untrained.fit(
        build_training_labels(
            {row: sexes[row] for row in labelled if dataset.labels[row] != "empty"}
        )
    )
    species_only, joint = (
        dataset.labels[
            species_learner.query(
                PolicyName.VIG, 10, np.arange(100, 400), attribute_learners=learners
            ).indices
        ]
        for learners in ([], [sex_learner])
    )
    assert np.mean(joint == "fox") >= max(0.6, np.mean(species_only == "fox") + 0.3)


def test_vig_joint_batch_avoids_duplicates(context):
    source = np.arange(300) // 5
    duplicates = replace(context, inputs=context.inputs[source])
    independent = select_top_scoring(
        VendiGain(duplicates).compute_gains(np.arange(300)), duplicates.bursts, 10
    )
    assert len(set(source[independent.indices])) == 2
    assert len(set(source[query_vig(duplicates, 10).indices])) >= 9


def test_vig_covers_all_species_from_zero_or_one_class():
    dataset = make_clusters(burst_count=300)
    one_class = build_context(dataset, np.flatnonzero(dataset.labels == "empty")[:10])
    for context in (one_class, replace(one_class, classifier=None)):
        assert {"deer", "fox", "lynx"} <= set(dataset.labels[-300:][query_vig(context, 8).indices])


def test_order_zero_is_rejected_by_vig_but_not_vig_exact(context):
    small_context = replace(context, inputs=context.inputs[:5], bursts=context.bursts[:5], q=0)
    with pytest.raises(UserError, match="always zero"):
        run_policy(PolicyName.VIG, small_context, 2)
    assert len(run_policy(PolicyName.VIG_EXACT, small_context, 2).indices) == 2


def test_reference_sample_estimates_weighted_pool_mean():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (3, 5000)) + np.c_[[5, 0, 0]]
    bursts = np.r_[np.arange(2500), 2500 + np.arange(2500) // 10]
    probabilities, config = softmax(logits, 0), DEFAULT_CONFIG
    weights = (
        probabilities / (probabilities.sum(1, keepdims=True) + 1) ** config.reference_class_exponent
    ).sum(0)
    weights[2500:] /= 10**config.reference_burst_exponent
    samples = [
        reference.sample_reference(logits, bursts, seed, config.reference_size, config)
        for seed in range(60)
    ]
    assert np.mean([len(rows) for rows, _ in samples]) == pytest.approx(
        config.reference_size, rel=0.05
    )
    estimate = np.mean(
        [probabilities[:, rows] @ sample_weights for rows, sample_weights in samples], axis=0
    )
    np.testing.assert_allclose(estimate, probabilities @ weights / weights.sum(), atol=0.02)


@pytest.mark.parametrize("q", [0.5, 1, 2])
def test_exact_gain_equals_decrease_in_log_vendi_score(q):
    rng = np.random.default_rng(0)
    before, after = rng.integers(3, size=(10, 25)), rng.integers(2, size=(2, 10, 25))
    before[:, 0] = [0] * 6 + [1] * 4

    def compute_log_score(labels):
        return np.log(vendi.score_K(1 - cdist(labels, labels, "hamming"), q=q))

    gain = information_gain(np.eye(3)[before], lambda _, label: np.eye(3)[after[label]], [0], q, 0)
    expected = (
        compute_log_score(before)
        - 0.6 * compute_log_score(after[0])
        - 0.4 * compute_log_score(after[1])
    )
    assert gain[0] == pytest.approx(expected, abs=1e-6)


def test_exact_gain_is_zero_when_predictions_are_unchanged():
    sample = np.random.default_rng(0).dirichlet([1, 1, 1], (16, 40))
    gains = information_gain(sample, lambda *_: sample, range(5), q=1, seed=0)
    np.testing.assert_allclose(gains, 0, atol=1e-12)


def test_exact_gain_is_higher_for_unlabelled_species():
    dataset = make_clusters(burst_count=300)
    context = build_context(dataset, np.flatnonzero(dataset.labels != "fox")[:90])
    foxes, empties = (
        np.flatnonzero(dataset.labels[-300:] == name)[:8] for name in ("fox", "empty")
    )
    assert compute_exact_gains(context, foxes).mean() > 3 * abs(
        compute_exact_gains(context, empties).mean()
    )


def test_vig_forces_empty_selection_until_empty_is_labelled():
    dataset = make_clusters(burst_count=60, frames_per_burst=3)
    inputs, emptiest_row = get_inputs(create_learner(dataset)), 100
    inputs[:, -AUXILIARY_COUNT:] = 1
    inputs[emptiest_row, -AUXILIARY_COUNT:] = -5

    def query_rows(names):
        classifier = (
            train_classifier(create_learner(dataset), dict(enumerate(names))) if names else None
        )
        return query_vig(QueryContext(inputs[99:], np.zeros(81, int), classifier), 10).indices + 99

    assert emptiest_row in query_rows([]) and emptiest_row in query_rows(["fox", "deer"])
    assert emptiest_row not in query_rows(["fox", "empty"])
    assert emptiest_row not in query_rows(["fox", "deer"] * 20)
