"""Bounding boxes and per-frame detections."""

import math
from typing import NamedTuple

MAX_OBJECTNESS = 0.95  # bounds the logit, as an imported box has objectness 1


class Box(NamedTuple):
    """A rectangle in fractions of the upright image, with the origin at the top left."""

    left: float
    top: float
    width: float
    height: float


class Detection(NamedTuple):
    """The best animal candidate in one frame."""

    frame_number: int  # 0 for a still
    box: Box | None  # without padding
    objectness: float  # probability that the frame contains an animal
    # Pixel difference from the most similar frame of the burst; None in a single-frame burst.
    frame_difference: float | None = None


def compute_frame_quality(detection: Detection) -> float:
    """Return a score of `detection` that increases with its objectness and box area.

    The frame with the highest score is the key frame of its burst or clip.
    """
    objectness = min(max(detection.objectness, 1e-6), MAX_OBJECTNESS)
    area = detection.box.width * detection.box.height if detection.box else 1
    return math.log(objectness / (1 - objectness)) + math.log(area + 1e-6) / 2
