"""Train-test splits by group, and learning-curve statistics."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import sem

from camtrap_al.domain.errors import UserError
from camtrap_al.simulation.dataset import merge_groups_by_burst
from camtrap_al.simulation.results import LearningCurves
from camtrap_al.simulation.settings import StudyDesign
from tests.simulation.clusters import make_clusters

DATASET = make_clusters()


@given(st.floats(0.001, 0.999), st.integers(0, 10**6))
def test_split_keeps_groups_whole_and_approximates_test_share(test_share, seed):
    pool, test_rows = DATASET.split_rows(test_share, seed)
    assert sorted([*pool, *test_rows]) == list(range(240))
    assert len(pool) and len(test_rows)
    assert not set(DATASET.groups[pool]) & set(DATASET.groups[test_rows])
    assert len(test_rows) / 240 == pytest.approx(test_share, abs=1 / 80)


def test_split_differs_between_seeds():
    assert len({tuple(DATASET.split_rows(0.3, seed)[1]) for seed in range(10)}) == 10


def test_split_rejects_too_few_groups():
    with pytest.raises(UserError, match="Too few groups to split: 2"):
        replace(DATASET, groups=DATASET.groups % 2).split_rows(0.3, 0)


@pytest.mark.parametrize("test_share", [0, 1, 30, float("nan")])
def test_study_design_rejects_invalid_test_share(test_share):
    with pytest.raises(UserError, match="between 0 and 1"):
        StudyDesign(test_share=test_share)


def test_groups_sharing_a_burst_are_merged():
    days = np.array(["mon", "mon", "tue", "tue", "wed", "fri"])
    groups = merge_groups_by_burst(days, np.array([70, 5, 5, 9, 9, 11]))
    assert len(set(groups[:5])) == 1 and groups[5] != groups[0]


def test_learning_curves_compute_standard_error_and_crossings():
    values = np.array([[0.1, 0.5, 0.3, 0.9], [0.3, 0.7, 0.5, 0.7], [0.2, 0.6, 0.4, 0.8]])
    curves = LearningCurves(np.array([20, 40, 60, 80]), values)
    assert (curves.final.mean, curves.final.error) == pytest.approx((0.8, sem(values[:, -1])))
    assert f"{curves.final:+.2f}" == "+0.80 ± 0.06"
    crossings = [
        curves.find_labels_to_reach(target) for target in (0.1, 0.5, 0.7, curves.final.mean)
    ]
    assert crossings == pytest.approx([20, 65, 75, 80])  # the crossing of 0.5 at 35 is temporary
    assert curves.find_labels_to_reach(0.81) is None
