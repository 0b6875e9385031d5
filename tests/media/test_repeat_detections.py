"""Identification of repeated false detections of a static object."""

import numpy as np
import pytest

from camtrap_al.detection.imported import find_repeat_detections

STATIC_BOX = np.array([0.41, 0.55, 0.08, 0.12])


def make_jittered_boxes(count, rng):
    """Return `count` copies of `STATIC_BOX` with Gaussian noise, with shape [count, 4]."""
    return STATIC_BOX + rng.normal(0, 0.002, (count, 4))


def make_trail_boxes(count, rng):
    """Return animal boxes [count, 4] of varied sizes, concentrated in one small region."""
    sizes = rng.lognormal(np.log([0.16, 0.14]), 0.2, (count, 2))
    base_points = rng.normal([0.5, 0.7], [0.05, 0.015], (count, 2))
    return np.hstack([base_points - sizes * [0.5, 1], sizes])


@pytest.mark.parametrize("positions", [np.arange(2000), np.arange(25) * 17], ids=["all", "some"])
def test_static_object_is_flagged_among_animals(positions):
    rng = np.random.default_rng(0)
    boxes = np.vstack([make_jittered_boxes(len(positions), rng), make_trail_boxes(100, rng)])
    repeats = find_repeat_detections(np.append(positions, np.arange(100) * 5), boxes)
    assert repeats[: len(positions)].mean() > 0.95
    assert repeats[len(positions) :].sum() <= 1


@pytest.mark.parametrize("count", [100, 1000, 20_000])
def test_frequent_animals_on_one_trail_are_not_flagged(count):
    assert not find_repeat_detections(
        np.arange(count) * 5, make_trail_boxes(count, np.random.default_rng(1))
    ).any()


def test_resting_animal_is_not_flagged():
    assert not find_repeat_detections(
        np.arange(150), make_jittered_boxes(150, np.random.default_rng(2))
    ).any()


def test_full_frame_boxes_are_not_flagged():
    assert not find_repeat_detections(np.arange(50) * 9, np.tile([0.0, 0, 1, 1], (50, 1))).any()
