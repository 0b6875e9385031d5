"""Stream-based selection from newly added rows."""

import numpy as np
import pytest

from camtrap_al.learning.policies.base import QueryContext
from camtrap_al.learning.policies.reference import compute_gini_impurity
from camtrap_al.learning.policies.stream import query_stream
from tests.simulation.clusters import create_learner, get_inputs, make_clusters, train_classifier


@pytest.fixture(scope="module")
def dataset():
    return make_clusters(burst_count=300, width=48)


@pytest.fixture(scope="module")
def context(dataset):
    """Return a context whose classifier has labels of every species except lynx."""
    learner = create_learner(dataset)
    labelled_rows = np.flatnonzero(dataset.labels[:450] != "lynx")[::3]
    classifier = train_classifier(learner, {row: dataset.labels[row] for row in labelled_rows})
    return QueryContext(get_inputs(learner)[450:], learner.bursts[450:], classifier)


def test_stream_selects_few_rows_in_order_and_one_per_burst(context):
    new_rows = np.arange(450)[::-1].copy()
    result = query_stream(context, 450, new_rows)
    assert 0 < len(result.indices) < 40
    assert (np.diff(result.indices) < 0).all()
    assert len(set(context.bursts[result.indices])) == len(result.indices)


def test_stream_selects_unlabelled_species_more_often(dataset, context):
    is_selected = np.isin(
        context.bursts, context.bursts[query_stream(context, 450, np.arange(450)).indices]
    )
    is_new_species = dataset.labels[450:] == "lynx"
    assert is_selected[is_new_species].mean() > 4 * is_selected[~is_new_species].mean()


def test_stream_small_batch_is_prefix_of_large_batch(context):
    small_batch, large_batch = (
        query_stream(context, size, np.arange(450)).indices for size in (3, 450)
    )
    assert small_batch.tolist() == large_batch[:3].tolist()


def test_stream_selects_nothing_from_confident_or_empty_input(context):
    confident_rows = np.argsort(
        compute_gini_impurity(context.classifier.head.compute_logits(context.features))
    )[:100]
    assert len(query_stream(context, 20, confident_rows).indices) == 0
    assert len(query_stream(context, 20, confident_rows[:0]).indices) == 0
