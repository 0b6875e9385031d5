"""Tests that near-duplicate frames of a burst share one frame embedding."""

import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from camtrap_al.domain.detection import Box
from camtrap_al.domain.embedding import Speed
from camtrap_al.domain.embedding_tasks import EmbeddingTask
from camtrap_al.embedding.backbone import build_embedding_config
from camtrap_al.embedding.burst_embedder import BurstEmbedder
from camtrap_al.embedding.decoding import Decoder
from camtrap_al.embedding.runtime import CPU
from tests.media.clips import draw_animal_frames, write_clip

SIZE = (1024, 768)


@pytest.fixture
def create_task(tmp_path):
    """A factory of tasks for one scene, each with distinct sensor noise and info bar time."""
    rng, tasks = np.random.default_rng(0), []
    scene = Image.fromarray(rng.integers(60, 160, (24, 32), np.uint8)).resize(SIZE)

    def write_frame(animal=None, exposure=1, box=None, bar_height=24):
        image = scene.point(lambda level: exposure * level)
        draw = ImageDraw.Draw(image)
        if animal:
            draw.ellipse(animal, fill=30)
        draw.rectangle((0, 0, SIZE[0], bar_height), fill=0)
        draw.text(
            (10, bar_height - 24), f"2025-05-01 10:00:{11 * len(tasks):02}", fill=255, font_size=20
        )
        pixels = (np.asarray(image) + rng.normal(0, 4, SIZE[::-1])).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(file := tmp_path / f"{len(tasks)}.jpg")
        tasks.append(EmbeddingTask(len(tasks), file, box))
        return tasks[-1]

    return write_frame


def embed_and_compare(embedder, *bursts):
    """Return, per file, the first index with an identical embedding, and the frame difference."""
    results = sorted(
        embedder.embed_bursts(bursts, Decoder()), key=lambda result: result.task.media_id
    )
    embeddings = [result.frame_embedding.tobytes() for result in results]
    return list(map(embeddings.index, embeddings)), [
        result.detections[0].frame_difference for result in results
    ]


@pytest.fixture
def embedder(fast_config):
    return BurstEmbedder(fast_config, CPU)


@pytest.mark.parametrize(("speed", "batch_size"), [(Speed.FAST, 1), (Speed.BALANCED, 4)])
def test_only_distinct_frames_are_embedded(create_task, speed, batch_size, monkeypatch):
    monkeypatch.setattr(
        "camtrap_al.embedding.burst_embedder.get_batch_size", lambda device: batch_size
    )
    mouse, edge_animal = (500, 400, 524, 416), (300, 712, 360, 744)
    burst = [
        create_task(),
        create_task(),
        create_task(mouse),
        create_task(exposure=1.04),
        create_task(edge_animal),
        create_task(),
    ]
    sources, differences = embed_and_compare(
        BurstEmbedder(build_embedding_config(None, speed), CPU), burst
    )
    assert sources == [0, 0, 2, 0, 4, 0]
    assert min(differences[2], differences[4]) > 3 * max(
        differences[0], differences[1], differences[5]
    )


@pytest.mark.parametrize("frame_count", [1, 3])
def test_duplicate_files_do_not_change_detections_or_crop_count(
    sample_files, frame_count, tmp_path
):
    embedder = BurstEmbedder(build_embedding_config(None, Speed.BALANCED), CPU)
    files = sample_files[::40][:frame_count]
    copies = [Path(shutil.copy(file, tmp_path / f"{row}.jpg")) for row, file in enumerate(files)]
    once, twice = (
        embedder.embed_bursts([list(map(EmbeddingTask, count(), burst))], Decoder())
        for burst in (files, files + copies)
    )
    assert [result.detections for result in twice] == 2 * [result.detections for result in once]
    assert (
        len(
            {
                sum(result.crop_embedding is not None for result in results)
                for results in (once, twice)
            }
        )
        == 1
    )


def test_duplicate_clips_keep_imported_boxes_in_different_frames(embedder, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", draw_animal_frames(entry_frame=90, exit_frame=120))
    tasks = [EmbeddingTask(frame, clip, Box(0.1, 0.1, 0.2, 0.2), frame) for frame in (7, 101)]
    assert [
        result.detections[0].frame_number for result in embedder.embed_bursts([tasks], Decoder())
    ] == [7, 101]


def test_tall_info_bar_is_excluded_from_frame_difference(create_task, embedder):
    assert embed_and_compare(
        embedder,
        [create_task(bar_height=36), create_task(bar_height=36), create_task(bar_height=56)],
    )[0] == [0, 0, 2]


def test_embedding_is_shared_only_within_burst(create_task, embedder):
    assert embed_and_compare(embedder, [create_task()], [create_task()]) == ([0, 1], [None, None])


def test_frame_with_imported_box_shares_no_embedding(create_task, embedder):
    box = Box(0.1, 0.1, 0.2, 0.2)
    assert embed_and_compare(
        embedder, [create_task(box=box), create_task(), create_task(box=box), create_task()]
    )[0] == [0, 1, 2, 1]
