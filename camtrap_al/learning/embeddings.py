"""In-memory embeddings, and the features that are derived from the frames of a burst."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from camtrap_al.learning.config import ModelConfig

MOTION_EPSILON = 1e-3
FRAME_DIFFERENCE_EPSILON = 0.01


@dataclass(frozen=True)
class CropEmbeddings:
    """The large backbone's embeddings of animal crops, which only some rows have."""

    rows: np.ndarray  # [m], ascending
    values: np.ndarray  # [m, sum(blocks)]
    blocks: tuple[int, ...]


@dataclass(frozen=True)
class Embeddings:
    """The embeddings of n media. The rows of each burst are in capture order."""

    frame_embeddings: np.ndarray  # [n, sum(blocks)]
    blocks: tuple[int, ...]  # block widths: the whole frame, then any animal regions
    bursts: np.ndarray  # [n] integers
    objectness: np.ndarray | None = None  # [n], the best detection's score, 0 to 1
    crops: CropEmbeddings | None = None
    frame_differences: np.ndarray | None = None  # [n], within the burst; NaN where unknown

    def take_rows(self, rows: np.ndarray) -> Embeddings:
        """Return the subset at `rows`, which must be ascending."""
        crops = self.crops
        if crops:
            is_selected = np.isin(crops.rows, rows)
            positions = rows.searchsorted(crops.rows[is_selected])
            crops = replace(crops, rows=positions, values=crops.values[is_selected])
        objectness, frame_differences = (
            None if values is None else values[rows]
            for values in (self.objectness, self.frame_differences)
        )
        return Embeddings(
            self.frame_embeddings[rows],
            self.blocks,
            self.bursts[rows],
            objectness,
            crops,
            frame_differences,
        )


def compute_propagation_weights(
    bursts: np.ndarray, crop_rows: np.ndarray, frames: np.ndarray, config: ModelConfig
) -> csr_array:
    """Return the weights [n, m] with which each row averages the crops at `crop_rows` [m].

    Weights are non-zero only within a row's burst in `bursts` [n]. They increase with the cosine
    similarity of the unit-length `frames` [n, w], so a burst with two species keeps both. Each row
    sums to 1, or to 0 if its burst has no crop embedding.
    """
    if not len(crop_rows):
        return csr_array((len(bursts), 0), dtype=np.float32)
    positions = np.argsort(bursts, kind="stable").argsort()
    crop_order = positions[crop_rows].argsort()
    offsets = np.arange(config.propagation_neighbours) - config.propagation_neighbours // 2
    window = positions[crop_rows[crop_order]].searchsorted(positions)[:, None] + offsets
    neighbours = crop_order[window.clip(0, len(crop_rows) - 1)]
    is_valid = (
        (window >= 0)
        & (window < len(crop_rows))
        & (bursts[crop_rows[neighbours]] == bursts[:, None])
    )
    rows, columns = is_valid.nonzero()[0], neighbours[is_valid]
    cosines = np.vecdot(frames[rows], frames[crop_rows[columns]])
    weights = np.exp(config.propagation_sharpness * cosines)
    weights /= np.bincount(rows, weights)[rows]
    return csr_array((weights, (rows, columns)), shape=(len(bursts), len(crop_rows)))


def compute_auxiliary_features(
    embeddings: Embeddings, frames: np.ndarray, config: ModelConfig
) -> np.ndarray:
    """Return objectness and log motion [n, 2] for `embeddings` with unit-length `frames` [n, w].

    Motion comes from the pixel frame difference. Embedding distance is the fallback for an image
    that was embedded without the rest of its burst.
    """
    objectness = np.ones(len(frames)) if embeddings.objectness is None else embeddings.objectness
    log_motion = compute_log_motion(embeddings.bursts, frames)
    if embeddings.frame_differences is not None:
        differences = embeddings.frame_differences + FRAME_DIFFERENCE_EPSILON
        pixel_motion = np.log(config.frame_difference_scale * differences)
        log_motion = np.where(np.isnan(pixel_motion), log_motion, pixel_motion)
    return np.column_stack([objectness, log_motion]).astype(np.float32)


def compute_log_motion(bursts: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return the log cosine distance [n] from each frame to the nearer adjacent frame of its burst.

    `frames` [n, w] have unit length. An empty scene has little motion. Exact duplicates are
    uninformative and are skipped, and the result is NaN for a frame with no neighbour left.
    """
    order = np.argsort(bursts, kind="stable")
    distances = 1 - np.vecdot(frames[order[1:]], frames[order[:-1]])
    is_duplicate = (frames[order[1:]] == frames[order[:-1]]).all(1)
    distances[is_duplicate | (np.diff(bursts[order]) != 0)] = np.nan
    distances = np.pad(distances, 1, constant_values=np.nan)
    log_motion = np.empty(len(bursts), np.float32)
    log_motion[order] = np.log(np.fmin(distances[1:], distances[:-1]) + MOTION_EPSILON)
    return log_motion


def chunk_by_burst(bursts: np.ndarray, size: int) -> list[np.ndarray]:
    """Split the rows of `bursts` [n] into ascending arrays of about `size`, by whole bursts."""
    order = np.argsort(bursts, kind="stable")
    boundaries = np.unique(np.searchsorted(bursts[order], bursts[order[::size]]))
    return [np.sort(chunk) for chunk in np.split(order, boundaries[1:])]
