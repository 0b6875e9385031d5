"""Select the frames of a burst that get a crop embedding, which costs seven frame embeddings."""

from collections.abc import Iterator, Sequence

import numpy as np

from camtrap_al.domain.detection import Detection, compute_frame_quality
from camtrap_al.domain.embedding import EmbeddingConfig, Speed

# A frame below the first threshold is treated as empty; one above the second, as an animal.
EMPTY_OBJECTNESS_THRESHOLD = 0.2
ANIMAL_OBJECTNESS_THRESHOLD = 0.5

OTHER_SPECIES_SIMILARITY = 0.45  # cosine similarity below which two animals may differ in species
LONG_BURST_LENGTH = 4  # a burst with at least this many frames gets two crop embeddings
MAX_SEGMENT_LENGTH = 40  # a longer burst is split, and crops are selected per segment


def split_burst[T](burst: Sequence[T]) -> Iterator[Sequence[T]]:
    """Return near-equal slices of `burst`, each with at most `MAX_SEGMENT_LENGTH` items."""
    segment_count = -(-len(burst) // MAX_SEGMENT_LENGTH)
    return (
        burst[len(burst) * index // segment_count : len(burst) * (index + 1) // segment_count]
        for index in range(segment_count)
    )


def select_frames_to_crop(
    detections: Sequence[Detection], frame_embeddings: np.ndarray, config: EmbeddingConfig
) -> list[int]:
    """Return the indices of the frames of one burst that need a crop embedding.

    `detections` has the best detection of each frame. `frame_embeddings` has shape [n, d], in the
    block layout of `config`.
    """
    ranking = [
        index
        for index, detection in enumerate(detections)
        if detection.objectness >= EMPTY_OBJECTNESS_THRESHOLD
    ]
    ranking.sort(key=lambda index: -compute_frame_quality(detections[index]))
    if config.speed is Speed.BEST or not ranking:
        return ranking
    selected = ranking[: 2 if len(detections) >= LONG_BURST_LENGTH else 1]
    # A confident detection that is dissimilar to all selected frames may be a second species.
    candidates = [
        index
        for index in ranking[len(selected) :]
        if detections[index].objectness >= ANIMAL_OBJECTNESS_THRESHOLD
    ]
    animal_embeddings = frame_embeddings[:, -config.blocks[-1] :].astype(np.float32)
    animal_embeddings /= np.linalg.norm(animal_embeddings, axis=1, keepdims=True) + 1e-12
    similarities = (animal_embeddings[candidates] @ animal_embeddings[selected].T).max(1)
    if candidates and similarities.min() < OTHER_SPECIES_SIMILARITY:
        selected.append(candidates[similarities.argmin()])
    return selected
