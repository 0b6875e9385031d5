"""Tests of the patch detector, its boxes and objectness pooling."""

from datetime import datetime

import numpy as np
import pytest
import torch

from camtrap_al.detection.patch_detector import find_peak_box, pool_patches
from camtrap_al.domain.embedding_tasks import EmbeddingTask
from sample_data.animals import draw_animal
from sample_data.generate import CAMERAS
from sample_data.scenery import HEIGHT, WIDTH, apply_lighting, draw_scene, paste_animal
from tests.projects import read_rows


def test_peak_box_bounds_only_peak_region():
    objectness = np.zeros((10, 20))
    objectness[2:5, 12:16], objectness[6:, :8] = 0.9, 0.8
    assert find_peak_box(objectness) == pytest.approx((0.6, 0.2, 0.2, 0.3), abs=0.02)


def test_zero_objectness_yields_whole_frame_and_mean_pooling():
    objectness, patches = np.zeros((1, 4, 4), np.float32), torch.arange(48.0).reshape(1, 4, 4, 3)
    assert find_peak_box(objectness[0]) == (0, 0, 1, 1)
    torch.testing.assert_close(pool_patches(patches, objectness), patches.mean((1, 2)))


def test_pooling_weights_are_per_image():
    objectness, patches = (
        np.full((2, 4, 4), 0.01, np.float32),
        torch.arange(96.0).reshape(2, 4, 4, 3),
    )
    objectness[0, 1, 2], objectness[1, 3, 0] = 0.9, 0.1
    expected = torch.stack([patches[0, 1, 2], patches[1, 3, 0]])
    torch.testing.assert_close(pool_patches(patches, objectness), expected, atol=1e-3, rtol=0)


def test_packaged_detector_locates_animals_in_unseen_images(embed_fast, tmp_path):
    """The day and night images are synthesised, so each animal's position is known."""
    rng, tasks, centres = np.random.default_rng(0), [], []
    for habitat in CAMERAS.values():
        scene = draw_scene(habitat, rng)
        for species, hour in (("fox", 12), ("boar", 1), ("hare", 12)):
            image, x, side = scene.copy(), rng.uniform(0.2, 0.8) * WIDTH, 170
            paste_animal(image, draw_animal(species, 0), x, 0.85 * HEIGHT, side)
            tasks.append(EmbeddingTask(len(tasks), tmp_path / f"{len(tasks)}.jpg"))
            apply_lighting(image, datetime(2024, 9, 1, hour), 1).save(tasks[-1].file)
            centres.append((x / WIDTH, 0.85 - 0.3 * side / HEIGHT))
    boxes = np.array([result.detections[0].box for result in embed_fast(tasks)])
    contains_centre = ((boxes[:, :2] < centres) & (centres < boxes[:, :2] + boxes[:, 2:])).all(1)
    assert np.mean(contains_centre & (boxes[:, 2:].prod(1) < 0.15)) >= 0.85


@pytest.mark.slow
def test_packaged_detector_separates_empty_frames_at_unseen_site(embed_fast, shared_directory):
    """The training data include no image of `california`."""
    directory = shared_directory / "data" / "california"
    rows = read_rows(directory / "truth.csv")[::28]
    tasks = [
        EmbeddingTask(media_id, directory / "images" / row["path"])
        for media_id, row in enumerate(rows)
    ]
    objectness = np.array([result.objectness for result in embed_fast(tasks)])
    is_empty = np.array([row["label"] == "empty" for row in rows])
    assert np.mean(objectness[~is_empty, None] > objectness[is_empty]) > 0.9
