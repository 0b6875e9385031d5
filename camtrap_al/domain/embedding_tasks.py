"""The inputs and outputs of the embedding pipeline."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camtrap_al.domain.detection import Box, Detection
from camtrap_al.domain.media import ImageMetadata

INVALID_EMBEDDING_ERROR = "the network made no usable features of it"
# Far above the output of any network, and below the maximum of most rows of random bytes.
MAX_FEATURE_MAGNITUDE = 10_000


@dataclass(frozen=True, slots=True)
class EmbeddingTask:
    """A request for the frame embedding of one media file."""

    media_id: int
    file: Path
    box: Box | None = None  # imported from an external detector; None selects the patch detector
    frame: int = 0  # number of the frame that contains `box`


@dataclass(frozen=True, slots=True)
class CropTask:
    """A request for the crop embedding of one media file's detections."""

    media_id: int
    file: Path
    detections: tuple[Detection, ...]  # by descending frame quality


@dataclass(frozen=True, slots=True)
class EmbeddingResult:
    """The embeddings, detections and metadata of one media file."""

    task: EmbeddingTask
    metadata: ImageMetadata
    frame_embedding: np.ndarray  # float16 [sum(config.blocks)], of the key frame
    detections: tuple[Detection, ...]  # by descending frame quality
    crop_embedding: np.ndarray | None = None  # float16 [sum(config.close_up.blocks)]

    @property
    def objectness(self) -> float:
        """The objectness of the key frame."""
        return self.detections[0].objectness


@dataclass(frozen=True, slots=True)
class CropResult:
    """The float16 crop embedding that a `CropTask` produced."""

    task: CropTask
    crop_embedding: np.ndarray


@dataclass(frozen=True, slots=True)
class EmbeddingFailure:
    """A task that failed, with an error message for the user."""

    task: EmbeddingTask | CropTask
    error: str


def is_valid_embedding(embeddings: np.ndarray) -> np.ndarray:
    """Return whether each row of `embeddings` [..., d] is finite, bounded and not all zero."""
    # Unsigned float16 bit patterns sort by magnitude, NaN last; comparing them is 20 times faster.
    with np.errstate(over="ignore"):
        magnitude_bits = np.ascontiguousarray(embeddings, np.float16).view(np.uint16) & 0x7FFF
    max_magnitude = magnitude_bits.max(-1).view(np.float16)
    return (max_magnitude > 0) & (max_magnitude < MAX_FEATURE_MAGNITUDE)
