"""Burst predictions, the cost model, the order of grid pages, and `Grouping`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.domain.row_grouping import Grouping
from camtrap_al.statistics.acceptance.strata import TOTAL_ALPHA, compute_audit_alpha
from camtrap_al.statistics.finishing.burst_predictions import (
    get_manual_review_mask,
    get_rare_class_mask,
    predict_bursts,
    recalibrate_uncertainties,
)
from camtrap_al.statistics.finishing.costs import (
    DEFAULT_COSTS,
    AnnotationCosts,
    Workload,
    compute_confirmation_priorities,
    compute_single_task_count,
    fit_annotation_costs,
    select_grid_pages,
)

EMPTY, FOX, DEER = np.eye(3) * 0.97 + 0.01


def predict_from_frames(*bursts, objectness=1):
    numbers = np.repeat(np.arange(len(bursts)), [len(burst) for burst in bursts])
    chunk = np.arange(len(numbers)), np.concatenate(bursts), np.ones(len(numbers)) * objectness
    return predict_bursts([chunk], numbers, empty_index=0)


def test_one_animal_frame_determines_burst_class():
    predictions = predict_from_frames([EMPTY, EMPTY, FOX, EMPTY], [EMPTY, EMPTY])

    assert predictions.classes.tolist() == [1, 0]
    assert predictions.frames.first_members[0] == 2
    assert predictions.second_rows.tolist() == [-1, -1]


def test_low_objectness_frame_neither_votes_nor_adds_species():
    predictions = predict_from_frames([DEER, DEER, [0.1, 0.6, 0.3]], objectness=[0.1, 0.1, 0.9])

    assert (
        predictions.classes[0],
        predictions.frames.first_members[0],
        predictions.second_rows[0],
    ) == (
        1,
        2,
        -1,
    )


def test_second_species_or_visit_adds_context_frame():
    predictions = predict_from_frames(
        [FOX, FOX, DEER], [FOX, EMPTY, EMPTY, EMPTY, FOX], [FOX, EMPTY, FOX]
    )

    assert predictions.second_classes.tolist() == [2, -1, -1]
    assert predictions.second_rows.tolist() == [2, 7, -1]
    assert get_manual_review_mask(predictions, np.zeros(3, bool)).tolist() == [True, False, False]


def test_rare_species_as_second_class_requires_manual_review():
    predictions = predict_from_frames([DEER], [[0, 0.8, 0.2]], *[[FOX]] * 300)

    rare = get_rare_class_mask(np.bincount(predictions.classes), empty_index=0)
    assert np.flatnonzero(get_manual_review_mask(predictions, rare)).tolist() == [0, 1]


def test_costs_are_fitted_without_outliers():
    rng = np.random.default_rng(0)
    pages = [
        (1.5 * 24 + 6 * corrected_count, 24, corrected_count, None)
        for corrected_count in rng.integers(0, 9, 100)
    ]
    singles = [(2, 0, 0, "empty"), (10, 0, 0, "mouse")] * 100

    costs = fit_annotation_costs([*pages, *singles, (3600, 0, 0, "empty"), (3600, 24, 0, None)])

    assert (costs.single, costs.tile, costs.correction) == pytest.approx((6, 1.5, 6), rel=0.05)
    assert costs.single_by_prediction["mouse"] > 3 * costs.single_by_prediction["empty"]
    assert fit_annotation_costs([]) == DEFAULT_COSTS


def test_single_task_count_depends_on_cost_effectiveness():
    assert compute_single_task_count(10, 4, 1000, 0.2, DEFAULT_COSTS) == 0
    assert compute_single_task_count(10, 4, 100_000, 0.05, DEFAULT_COSTS) > 100
    assert compute_single_task_count(10, 1, 1000, 0, DEFAULT_COSTS) > 0
    assert compute_single_task_count(10, 4, 1000, 0.2, AnnotationCosts(single=1, tile=1)) > 0


def test_pages_are_full_and_ordered_by_priority():
    rng = np.random.default_rng(0)
    classes, uncertainties = rng.integers(0, 4, 500), rng.random(500)

    selected = select_grid_pages(classes, uncertainties, np.full(4, 25))

    ranked = np.argsort(-uncertainties)
    first_two = sorted([*dict.fromkeys(classes[ranked])][:2])
    expected = [ranked[classes[ranked] == class_index][:24].tolist() for class_index in first_two]
    assert selected.reshape(2, 24).tolist() == expected
    assert not len(select_grid_pages(classes[:0], uncertainties[:0], np.full(4, 25)))


def test_only_large_class_is_ordered_by_uncertainty():
    classes, uncertainties = np.repeat([0, 1], [900, 100]), np.linspace(0, 1, 1000)

    is_increasing = np.diff(compute_confirmation_priorities(classes, uncertainties, seed=0)) > 0

    assert is_increasing[:899].all()
    assert is_increasing[900:].mean() == pytest.approx(0.5, abs=0.15)


def test_class_with_few_labels_has_one_page():
    classes = np.arange(2000) % 2

    selected = select_grid_pages(classes, 1.0 * classes, np.array([900, 3]))

    assert np.bincount(classes[selected]).tolist() == [432, 24]


def test_workload_is_subtracted_in_plan_order():
    assert Workload(10, 20, 100, 8).subtract_annotations(80) == Workload(0, 0, 50, 4)


def test_recalibration_affects_only_sampled_class():
    rng = np.random.default_rng(0)
    classes, uncertainties = np.arange(2000) % 2, rng.random(2000) / 100

    calibrated = recalibrate_uncertainties(
        classes, uncertainties, np.ones(90, int), uncertainties[:90], np.arange(90) % 3 == 0
    )

    assert calibrated[classes == 1].mean() == pytest.approx(0.28, abs=0.05)
    assert (calibrated[classes == 0] == uncertainties[classes == 0]).all()


def test_audit_alphas_sum_to_at_most_total_alpha():
    assert 0.99 * TOTAL_ALPHA < sum(map(compute_audit_alpha, range(1000))) <= TOTAL_ALPHA


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-9, 9))))
def test_grouping_matches_reference_implementation(pairs):
    keys, values = np.array(pairs, int).reshape(-1, 2).T
    groups = Grouping.from_keys(keys, values)

    expected = [sorted(values[keys == key]) for key in sorted({*keys})]
    assert [
        [*values[indices]] for indices in groups.list_members(np.arange(len(groups)))
    ] == expected
    assert groups.reduce(np.add, values[groups.members]).tolist() == [*map(sum, expected)]
