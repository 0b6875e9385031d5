"""Invariants that hold for every policy."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.policies.base import QueryContext
from camtrap_al.learning.policies.registry import run_policy
from tests.simulation.clusters import create_learner, get_inputs, make_clusters, train_classifier

parametrize_policies = pytest.mark.parametrize("name", list(PolicyName))


@pytest.fixture(scope="module", params=[0, 1, 2, 4], ids="{} classes".format)
def context(request):
    """Return a pool of 8 bursts of 3 frames, with `request.param` labelled classes."""
    dataset = make_clusters()
    learner = create_learner(dataset)
    labelled_species = np.unique(dataset.labels)[: request.param]
    labels = {
        row: dataset.labels[row]
        for row in range(24, 240, 6)
        if dataset.labels[row] in labelled_species
    }
    classifier = train_classifier(learner, labels) if labels else None
    assert (len(classifier.species) if classifier else 0) == request.param
    return QueryContext(get_inputs(learner)[:24], learner.bursts[:24], classifier, seed=3)


def slice_pool(context, rows):
    return replace(context, inputs=context.inputs[rows], bursts=context.bursts[rows])


@parametrize_policies
def test_policy_is_deterministic_and_covers_all_bursts_first(name, context):
    features = context.features.copy()
    result = run_policy(name, context, 10)
    assert len(set(result.indices)) == len(result.scores) == 10
    assert set(result.indices) <= set(range(24))
    assert len(set(context.bursts[result.indices[:8]])) == 8
    assert np.isfinite(result.scores).all()
    np.testing.assert_array_equal(run_policy(name, context, 10).indices, result.indices)
    np.testing.assert_array_equal(context.features, features)


@parametrize_policies
@pytest.mark.parametrize("row_count", [0, 1, 4])
def test_policy_selects_whole_pool_smaller_than_batch(name, context, row_count):
    result = run_policy(name, slice_pool(context, slice(row_count)), 20)
    assert sorted(result.indices) == list(range(row_count))
    assert np.isfinite(result.scores).all()


@parametrize_policies
def test_policy_fills_batch_from_duplicate_rows(name, context):
    duplicates = replace(slice_pool(context, [0] * 6), bursts=np.arange(1000, 1006))
    result = run_policy(name, duplicates, 4)
    assert len(set(result.indices)) == 4
    assert np.isfinite(result.scores).all()


@pytest.mark.parametrize("q", [-1, float("nan")])
def test_run_policy_rejects_invalid_order(context, q):
    with pytest.raises(UserError, match="order q"):
        run_policy(PolicyName.VIG, replace(context, q=q), 5)


def test_policy_names_import_without_numeric_libraries():
    script = (
        "import sys; from camtrap_al import PolicyName; import camtrap_al.simulation.settings;"
        "assert not {'torch', 'scipy', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
