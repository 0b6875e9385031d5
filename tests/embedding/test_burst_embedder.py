"""Tests of the burst embedder and the local embedding pipeline."""

import json
import multiprocessing
import os
from itertools import count, cycle, islice

import numpy as np
import pytest
import torch
from PIL import Image

from camtrap_al.domain.detection import Box
from camtrap_al.domain.embedding import Speed
from camtrap_al.domain.embedding_tasks import EmbeddingFailure, EmbeddingTask
from camtrap_al.domain.errors import UserError
from camtrap_al.embedding.backbone import build_embedding_config
from camtrap_al.embedding.burst_embedder import BurstEmbedder
from camtrap_al.embedding.crop_selection import ANIMAL_OBJECTNESS_THRESHOLD
from camtrap_al.embedding.decoding import Decoder, ProcessDecoder
from camtrap_al.embedding.pipeline import EmbeddingPipeline, embed_file
from tests.conftest import SAMPLE_DIRECTORY
from tests.embedding.conftest import embed_individually
from tests.media.clips import draw_animal_frames, write_clip
from tests.projects import read_rows

CPU = torch.device("cpu")


def get_child_processes():
    return set(multiprocessing.active_children())


def summarise_by_id(results):
    return {
        result.task.media_id: (result.error,)
        if isinstance(result, EmbeddingFailure)
        else (
            result.frame_embedding.tobytes(),
            result.metadata,
            [detection[:3] for detection in result.detections],
        )
        for result in results
    }


@pytest.fixture
def mixed_tasks(sample_files, tmp_path):
    """Tasks for four unreadable files, alternating with readable ones."""
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("not a photo")
    (tmp_path / "cut.jpg").write_bytes(sample_files[0].read_bytes()[:3000])
    unreadable_files = [tmp_path / f"{name}.jpg" for name in ("empty", "text", "cut", "missing")]
    files = [
        file for pair in zip(unreadable_files, sample_files[::40], strict=False) for file in pair
    ]
    return list(map(EmbeddingTask, count(), files))


def test_unreadable_files_fail_without_affecting_others(mixed_tasks, embed_fast):
    results = summarise_by_id(embed_fast(mixed_tasks))
    for task, message in zip(
        mixed_tasks[::2], ("0 bytes", "not an", "trunc", "missing"), strict=True
    ):
        assert message in results.pop(task.media_id)[0]
    assert results == summarise_by_id(embed_fast([task])[0] for task in mixed_tasks[1::2])


@pytest.mark.slow
def test_threads_and_process_decoders_yield_identical_results(
    mixed_tasks, embed_fast, fast_config, monkeypatch
):
    expected, initial_processes = summarise_by_id(embed_fast(mixed_tasks)), get_child_processes()
    assert (
        summarise_by_id(
            embed_individually(EmbeddingPipeline(fast_config, device="cpu"), mixed_tasks)
        )
        == expected
    )
    monkeypatch.setattr("camtrap_al.embedding.pipeline.Decoder", ProcessDecoder)
    assert (
        summarise_by_id(
            embed_individually(EmbeddingPipeline(fast_config, device="cpu"), mixed_tasks)
        )
        == expected
    )
    assert get_child_processes() <= initial_processes


def test_killed_decoder_process_raises_user_error():
    class ExitOnUnpickle:
        def __reduce__(self):
            return os._exit, (1,)

    decoder = ProcessDecoder()
    with pytest.raises(UserError, match="Run the same command again"):
        decoder.open_media([ExitOnUnpickle()], 224)
    decoder.close()


def test_pipeline_consumes_tasks_lazily(small_backbone, sample_files):
    media_ids, thread_count = count(), torch.get_num_threads()
    config = build_embedding_config(str(small_backbone), Speed.FAST)
    results = EmbeddingPipeline(config).embed_bursts(
        [task] for task in map(EmbeddingTask, media_ids, cycle(sample_files))
    )
    assert len(list(islice(results, 10))) == 10
    results.close()
    assert next(media_ids) < 3000
    assert torch.get_num_threads() == thread_count


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 900)])
@pytest.mark.parametrize("box", [None, Box(1, 1, 0, 0)])
def test_extreme_image_sizes_yield_finite_embeddings(size, box, embed_fast, tmp_path):
    Image.new("L", size).save(tmp_path / "odd.jpg")
    (result,) = embed_fast([EmbeddingTask(1, tmp_path / "odd.jpg", box)])
    assert np.isfinite(result.frame_embedding).all()


def test_imported_box_changes_only_crop_blocks(embed_fast, sample_files):
    boxes = [Box(0, 0, 0.2, 0.2), Box(0.4, 0.5, 0.3, 0.3)]
    first, second = embed_fast(
        [EmbeddingTask(row, sample_files[0], box) for row, box in enumerate(boxes)]
    )
    assert [first.detections[0].box, second.detections[0].box] == boxes
    assert np.array_equal(first.frame_embedding[:384], second.frame_embedding[:384])
    assert np.corrcoef(first.frame_embedding[384:], second.frame_embedding[384:])[0, 1] < 0.9


def test_empty_frame_has_inline_crop_only_with_imported_box(embed_fast, tmp_path, monkeypatch):
    monkeypatch.setattr("camtrap_al.embedding.frame_embedder.MIN_INLINE_CROP_OBJECTNESS", 0.9)

    class SpyDecoder(Decoder):
        def crop_regions(self, regions, size):
            cropped_indices.extend(regions)
            return super().crop_regions(regions, size)

    cropped_indices, file = [], tmp_path / "black.jpg"
    Image.new("RGB", (640, 480)).save(file)
    embed_fast([EmbeddingTask(1, file)], SpyDecoder())
    assert cropped_indices == []
    embed_fast([EmbeddingTask(1, file, Box(0.1, 0.1, 0.2, 0.2))], SpyDecoder())
    assert cropped_indices == [0]


@pytest.mark.slow
def test_detected_boxes_overlap_published_boxes(shared_directory):
    """The packaged detector was trained on these boxes, so this tests integration, not accuracy."""
    directory = shared_directory / "data" / "missouri"
    images = json.loads((directory / "detections.json").read_bytes())["images"]
    images = [image for image in images if len(image["detections"]) == 1][::45]
    tasks = [
        EmbeddingTask(row, directory / "images" / image["file"]) for row, image in enumerate(images)
    ]
    results = BurstEmbedder(build_embedding_config(None, Speed.BALANCED), CPU).embed_bursts(
        [tasks], Decoder()
    )
    predicted = np.array([result.detections[0].box for result in results])
    expected = np.array([image["detections"][0]["bbox"] for image in images])
    ends = np.minimum(predicted[:, :2] + predicted[:, 2:], expected[:, :2] + expected[:, 2:])
    intersection = (ends - np.maximum(predicted[:, :2], expected[:, :2])).clip(0).prod(1)
    assert (
        np.median(
            intersection / (predicted[:, 2:].prod(1) + expected[:, 2:].prod(1) - intersection)
        )
        > 0.5
    )


def test_clip_key_frame_contains_animal(tmp_path):
    truth = read_rows(SAMPLE_DIRECTORY / "answers.csv")[:24]
    empty, deer = (
        Image.open(
            SAMPLE_DIRECTORY
            / "photos"
            / next(row["path"] for row in truth if row["label"] == label)
        )
        for label in ("empty", "deer")
    )
    clip = write_clip(tmp_path / "clip.mp4", [empty] * 12 + [deer] * 4 + [empty] * 4, rate=2)
    result = embed_file(clip, build_embedding_config(None, Speed.BALANCED))
    assert 12 <= result.detections[0].frame_number < 16
    assert result.objectness > ANIMAL_OBJECTNESS_THRESHOLD
    assert result.crop_embedding.shape == (768,)


def test_clip_key_frame_follows_motion_without_detector(small_backbone, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", draw_animal_frames(entry_frame=90, exit_frame=120))
    result = embed_file(clip, build_embedding_config(str(small_backbone), Speed.FAST))
    assert 90 <= result.detections[0].frame_number < 120
