"""Tests of the `Detector` interface, its implementations and their precedence."""

from pathlib import Path

import numpy as np
import torch

from camtrap_al.detection.detector import DetectorOutput, Frame, ScoredBox, run_detectors
from camtrap_al.detection.imported import ImportedBoxDetector
from camtrap_al.detection.patch_detector import TOKEN_WIDTH, PatchDetector, find_peak_box
from camtrap_al.domain.detection import Box
from camtrap_al.domain.embedding_tasks import EmbeddingTask
from camtrap_al.embedding.decoding import Decoder
from camtrap_al.embedding.frame_embedder import FrameEmbedder
from camtrap_al.embedding.runtime import CPU

FRAMES = [Frame(1, Path("clip.mp4"), number, 640, 480) for number in (0, 7)]
BOXES = [Box(0.1, 0.1, 0.2, 0.2), Box(0.5, 0.5, 0.3, 0.3)]


def test_imported_detector_returns_all_boxes_of_matching_frame():
    outputs = ImportedBoxDetector({(1, 7): BOXES, (2, 0): BOXES}).detect_animals(FRAMES, None)
    assert outputs == [DetectorOutput(), DetectorOutput(((BOXES[0], 1), (BOXES[1], 1)))]


def test_imported_boxes_take_precedence_and_keep_objectness_map():
    patches = torch.randn(2, 6, 6, TOKEN_WIDTH, generator=torch.Generator().manual_seed(0))
    patch_detector = PatchDetector.load()
    maps = patch_detector.predict_objectness(patches)
    detectors = [ImportedBoxDetector({(1, 7): BOXES}), patch_detector]
    detected, imported = run_detectors(detectors, FRAMES, patches)
    assert detected.boxes == ((find_peak_box(maps[0]), maps[0].max()),)
    assert [scored.box for scored in imported.boxes] == BOXES
    np.testing.assert_array_equal([detected.objectness_map, imported.objectness_map], maps)


def test_frame_embedder_crops_best_box_of_custom_detector(fast_config, sample_files):
    class FixedDetector:
        def detect_animals(self, frames, patches):
            boxes = ScoredBox(BOXES[1], 1.0), ScoredBox(BOXES[0], 0.4)
            return [DetectorOutput(boxes) for _ in frames]

    embedder, decoder, file = FrameEmbedder(fast_config, CPU), Decoder(), sample_files[0]
    ((metadata, _),) = decoder.open_media([EmbeddingTask(1, file)], embedder.decode_side)
    frames = [Frame(1, file, 0, metadata.width, metadata.height)]
    (custom,), (imported,), (default,) = (
        embedder.embed_frames(frames, decoder, detectors)
        for detectors in ([FixedDetector()], [ImportedBoxDetector({(1, 0): BOXES[1:]})], [])
    )
    assert custom.box == BOXES[1] != default.box
    assert np.array_equal(custom.embedding, imported.embedding)
    assert not np.array_equal(custom.embedding, default.embedding)
