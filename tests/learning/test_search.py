"""Species search, similarity search and label-error detection."""

import numpy as np
import pytest
from sklearn.covariance import empirical_covariance

from camtrap_al.learning import search
from camtrap_al.learning.learner import build_training_labels
from camtrap_al.learning.policies.base import QueryContext
from tests.simulation.clusters import create_learner, get_inputs, make_clusters, train_classifier


@pytest.fixture(scope="module")
def dataset():
    return make_clusters(burst_count=300, width=48)


@pytest.fixture(scope="module")
def learner(dataset):
    return create_learner(dataset)


@pytest.fixture(scope="module")
def lynx_row(dataset):
    return int(np.flatnonzero(dataset.labels == "lynx")[0])


@pytest.mark.parametrize("other_label_count", [0, 20])
def test_query_species_finds_other_bursts_from_one_label(
    dataset, learner, lynx_row, other_label_count
):
    rows = [lynx_row, *np.flatnonzero(dataset.labels != "lynx")[: 3 * other_label_count : 3]]
    classifier = train_classifier(learner, {row: dataset.labels[row] for row in rows})
    result = search.query_species(
        QueryContext(get_inputs(learner), learner.bursts, classifier), 10, "lynx"
    )
    assert np.mean(dataset.labels[result.indices] == "lynx") >= 0.9
    assert len({dataset.bursts[lynx_row], *dataset.bursts[result.indices]}) == 11


def test_query_similar_needs_no_labels_and_skips_near_duplicates(dataset, learner, lynx_row):
    result = search.query_similar(
        QueryContext(get_inputs(learner), learner.bursts, None),
        10,
        learner.get_features()[lynx_row],
    )
    assert np.mean(dataset.labels[result.indices] == "lynx") >= 0.9
    assert dataset.bursts[lynx_row] not in dataset.bursts[result.indices]


def test_query_similar_falls_back_to_near_duplicates(learner):
    context = QueryContext(get_inputs(learner)[:3], learner.bursts[:3], None)
    assert sorted(search.query_similar(context, 10, learner.get_features()[0]).indices) == [0, 1, 2]


def test_discriminant_scores_match_shrinkage_formula(learner, lynx_row):
    features = learner.get_features().astype(float)
    covariance = empirical_covariance(features)
    covariance += search.SHRINKAGE * covariance.diagonal().mean() * np.eye(len(covariance))
    scores = features @ np.linalg.inv(covariance) @ (features[lynx_row] - features.mean(0))
    expected = (scores - scores.mean()) / scores.std()
    actual = search.compute_discriminant_scores(
        learner.get_features(), learner.get_features()[lynx_row]
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_find_suspect_labels_detects_errors_repeated_within_burst(dataset, learner):
    labels = dataset.labels[:300].copy()
    is_mislabelled = np.isin(
        dataset.bursts[:300], np.unique(dataset.bursts[:300][labels == "fox"])[:2]
    )
    labels[is_mislabelled] = "deer"
    result = search.find_suspect_labels(
        learner.fit(build_training_labels(dict(enumerate(labels)))), 6
    )
    assert set(result.indices) == set(np.flatnonzero(is_mislabelled))


def test_find_suspect_labels_ignores_correct_and_singleton_labels():
    dataset = make_clusters(spread=0.3)
    learner = create_learner(dataset)
    rows = [np.flatnonzero(dataset.labels == "lynx")[0], *np.flatnonzero(dataset.labels != "lynx")]
    result = search.find_suspect_labels(
        learner.fit(build_training_labels({row: dataset.labels[row] for row in rows})), 20
    )
    assert len(result.indices) == 0
