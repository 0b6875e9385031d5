"""The interface that every source of animal boxes implements."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from camtrap_al.domain.detection import Box

if TYPE_CHECKING:
    from torch import Tensor


class Frame(NamedTuple):
    """A still, or one frame of a clip, with its upright size in pixels."""

    media_id: int
    file: Path
    number: int  # 0 for a still
    width: int
    height: int


class ScoredBox(NamedTuple):
    """A box with a confidence between 0 and 1."""

    box: Box
    confidence: float


class DetectorOutput(NamedTuple):
    """A detector's result for one frame."""

    boxes: tuple[ScoredBox, ...] = ()  # by descending confidence
    objectness_map: np.ndarray | None = None  # [rows, columns], if the detector scores patches


class Detector(Protocol):
    """A thread-safe source of animal boxes."""

    def detect_animals(
        self, frames: Sequence[Frame], patches: Tensor | None
    ) -> list[DetectorOutput]:
        """Return one output for each of `frames`.

        `patches` has their DINOv2-S patch tokens [n, rows, columns, d], or is None if the caller
        has not computed them. A detector that needs pixels reads each frame's file.
        """


def run_detectors(
    detectors: Sequence[Detector], frames: Sequence[Frame], patches: Tensor | None
) -> list[DetectorOutput]:
    """Return one merged output of `detectors` for each of `frames`, given their `patches`.

    A frame gets the boxes of the first detector that has any for it, and independently the first
    objectness map.
    """
    merged = [DetectorOutput()] * len(frames)
    for detector in detectors:
        outputs = detector.detect_animals(frames, patches)
        merged = [
            DetectorOutput(
                earlier.boxes or output.boxes,
                output.objectness_map if earlier.objectness_map is None else earlier.objectness_map,
            )
            for earlier, output in zip(merged, outputs, strict=True)
        ]
    return merged
