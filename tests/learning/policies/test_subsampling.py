"""Subsampling of a collection that exceeds the maximum pool size."""

import numpy as np
import pytest
from scipy.stats import kstest

from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.config import ModelConfig
from camtrap_al.learning.embeddings import Embeddings
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.learning.policies.subsampling import subsample_pool
from tests.simulation.clusters import train_classifier

ROW_COUNT = 50_000
POOL_SIZE = 1000  # one row in 50, as the default keeps of a million rows
RARE_ROWS = np.arange(2500, ROW_COUNT, 5000)


@pytest.fixture(scope="module")
def truth():
    names = np.random.default_rng(0).choice(["empty", "deer", "fox"], ROW_COUNT, p=[0.7, 0.2, 0.1])
    names[RARE_ROWS] = "lynx"
    return names


@pytest.fixture(scope="module")
def learner(truth):
    rng = np.random.default_rng(1)
    centres = rng.normal(size=(4, 32))[np.unique(truth, return_inverse=True)[1]]
    return Learner.from_embeddings(
        Embeddings(centres + 0.7 * rng.normal(size=centres.shape), (32,), np.arange(ROW_COUNT)),
        0,
        ModelConfig(max_pool_size=POOL_SIZE),
    )


def subsample_in_chunks(learner, classifier, chunk_count=7, seed=0, **search_options):
    chunks = np.array_split(np.arange(ROW_COUNT), chunk_count)
    return subsample_pool(
        ((rows, learner.get_features(rows)) for rows in chunks),
        classifier,
        seed,
        POOL_SIZE,
        **search_options,
    )


def test_subsample_is_uniform_without_classifier(learner):
    rows = subsample_in_chunks(learner, None)
    assert len(set(rows)) == POOL_SIZE
    assert kstest(rows / ROW_COUNT, "uniform").pvalue > 0.01


def test_subsample_is_sorted_and_depends_on_seed_but_not_chunking(learner, truth):
    classifier = train_classifier(learner, dict(enumerate(truth[:100])))
    rows = subsample_in_chunks(learner, classifier)
    assert len(rows) == POOL_SIZE and (np.diff(rows) > 0).all()
    np.testing.assert_array_equal(subsample_in_chunks(learner, classifier, chunk_count=2), rows)
    assert 0.4 < np.isin(subsample_in_chunks(learner, classifier, seed=1), rows).mean() < 0.7


def test_subsample_retains_rare_unlabelled_species_for_vig(learner, truth):
    labels = dict(enumerate(truth[:100]))
    classifier = train_classifier(learner, labels)
    assert "lynx" not in classifier.species
    assert (
        np.isin(RARE_ROWS, subsample_in_chunks(learner, classifier)).mean() >= 0.5
    )  # a uniform sample keeps 0.02
    result = learner.fit(build_training_labels(labels)).query(
        PolicyName.VIG, 20, np.arange(100, ROW_COUNT)
    )
    assert "lynx" in truth[result.indices]


def test_subsample_retains_search_matches(learner, truth):
    classifier = train_classifier(learner, {row: truth[row] for row in [*range(100), RARE_ROWS[0]]})
    assert np.isin(RARE_ROWS, subsample_in_chunks(learner, classifier, species="lynx")).all()
    assert np.isin(
        RARE_ROWS, subsample_in_chunks(learner, None, example=learner.get_features()[RARE_ROWS[0]])
    ).all()
