"""Tests of crop selection and background suppression."""

from itertools import repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.domain.detection import Box, Detection
from camtrap_al.domain.embedding import EmbeddingConfig, Speed
from camtrap_al.embedding.crop_selection import (
    EMPTY_OBJECTNESS_THRESHOLD,
    MAX_SEGMENT_LENGTH,
    select_frames_to_crop,
    split_burst,
)
from camtrap_al.media.frame_difference import suppress_background

FOX, DEER = [5, 1, 0], [5, 0, 1]  # a shared scene block, then the animal block


def select_frames(objectness, animals=None, sides=None, speed=Speed.BALANCED):
    sides = sides or [0.2] * len(objectness)
    detections = [
        Detection(0, Box(0, 0, side, side), score)
        for score, side in zip(objectness, sides, strict=True)
    ]
    embeddings = np.float16(animals or [FOX] * len(detections))
    return select_frames_to_crop(detections, embeddings, EmbeddingConfig("any", speed, (1, 2)))


def compute_foreground_maps(animal_columns, animal=0.5, stump=0.6, exposures=None):
    """Return the suppressed maps of frames with a stump, and an animal in `animal_columns`."""
    frames = []
    for column, exposure in zip(animal_columns, exposures or repeat(1), strict=False):
        objectness_map, thumbnail = np.zeros((12, 12), np.float32), np.full((36, 36), 100.0)
        objectness_map[0, 0] = stump
        if column is not None:
            objectness_map[8, column], thumbnail[24:27, 3 * column : 3 * column + 3] = animal, 40
        frames.append((objectness_map, exposure * thumbnail))
    return suppress_background(*map(np.stack, zip(*frames, strict=True)))


def test_short_burst_selects_one_frame_and_long_burst_two():
    assert select_frames([0.6, 0.9, 0.1]) == [1]
    assert select_frames([0.8, 0.85], sides=[0.4, 0.05]) == [0]
    assert select_frames([0.3, 0.6, 0.9, 0.8, 0.7, 0.1]) == [2, 3]


def test_empty_burst_selects_no_frame_at_any_speed():
    assert select_frames([0.1, 0.15]) == select_frames([0.1, 0.15], speed=Speed.BEST) == []
    assert select_frames([0.6, 0.9, 0.1], speed=Speed.BEST) == [1, 0]


def test_dissimilar_animal_adds_a_frame():
    assert select_frames([0.9, 0.8, 0.6], [FOX, FOX, DEER]) == [0, 2]
    assert select_frames([0.9, 0.8, 0.3], [FOX, FOX, DEER]) == [0]


def test_static_object_is_suppressed_but_motionless_animal_is_kept():
    assert (
        compute_foreground_maps([None] * 3, exposures=[1, 1.5, 0.7]).max()
        < EMPTY_OBJECTNESS_THRESHOLD
    )
    assert (
        compute_foreground_maps([4] * 3, animal=0.85).max((1, 2)).min() > EMPTY_OBJECTNESS_THRESHOLD
    )
    assert compute_foreground_maps([None]).max() == pytest.approx(0.6)


@pytest.mark.parametrize("columns", [[2, 5], [2, 5, 8], [1, 3, 5, 7, 9, 11]])
def test_moving_animal_outranks_static_object_with_higher_objectness(columns):
    for column, objectness_map in zip(columns, compute_foreground_maps(columns), strict=True):
        assert objectness_map[8, column] == objectness_map.max() == pytest.approx(0.5)


@given(st.integers(0, 500))
def test_split_burst_returns_balanced_complete_segments(length):
    segments = list(split_burst(range(length)))
    assert [index for segment in segments for index in segment] == list(range(length))
    assert all(
        min(length, MAX_SEGMENT_LENGTH // 2) <= len(segment) <= MAX_SEGMENT_LENGTH
        for segment in segments
    )
