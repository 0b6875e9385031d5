"""Measure how much two frames differ, apart from a change of exposure.

There are two measures, for two representations of a frame:

- The background difference compares signatures, the tiny grids stored for each media file. It
  discards the cells that differ most, so it is low for one scene with or without an animal. Burst
  grouping uses it.
- The frame difference compares thumbnails, which exist only during embedding. It keeps the cells
  that differ most, so it is low only if nothing has moved. Near-duplicate detection and background
  suppression use it.
"""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from camtrap_al.media.metadata import SIGNATURE_SIZE

# Signatures.
_SIGNATURE_BLACK_LEVEL = 8.0  # grey levels added to stabilise ratios in the darkest cells
_BACKGROUND_FRACTION = 0.75  # of the cells
_MAX_EXPOSURE_RATIO = 1.5  # a larger exposure change counts as a difference
_CHUNK_SIZE = 8192  # rows processed at a time, which bounds memory
_SEARCH_DIMENSIONS = 6  # principal components in the nearest-neighbour search
_NEIGHBOUR_COUNT = 5

# Thumbnails. Differences are in log brightness.
THUMBNAIL_SIDE = 36
NEAR_DUPLICATE_THRESHOLD = 0.05
_FULL_MOTION_DIFFERENCE = 0.15
_THUMBNAIL_BLACK_LEVEL = 16  # grey levels added to suppress sensor noise in dark cells

# Info bars, at the top and bottom of a thumbnail.
_MAX_BAR_ROWS = 3
_BAR_BLANK_CELLS = 9  # a row of a bar has at least this many cells without text
_BAR_BLANK_RANGE = 0.5  # grey levels by which those cells may differ
_BAR_CLOCK_CELLS = 6  # cells that the clock and the frame counter may change

# Background suppression. A motionless animal must keep enough objectness for a crop embedding.
_STATIC_WEIGHT = 0.4  # multiplies the objectness of patches without motion
_BACKGROUND_QUANTILE = 0.25  # over a burst's frames; estimates a patch's background objectness
_BACKGROUND_DISCOUNT = 0.35  # fraction of the background objectness that is subtracted


def stack_signatures(signatures: Sequence[bytes | None]) -> NDArray[np.uint8]:
    """Return `signatures` as a uint8 array [n, cells]. A missing signature becomes all zeros."""
    black_signature = bytes(math.prod(SIGNATURE_SIZE))
    buffer = b"".join(signature or black_signature for signature in signatures)
    return np.frombuffer(buffer, np.uint8).reshape(len(signatures), -1)


def compute_background_differences(
    signatures: NDArray[np.uint8], pairs: NDArray[np.intp]
) -> NDArray[np.float32]:
    """Return the background difference [m] of each of `pairs` [m, 2] of `signatures` [n, cells].

    Exposures are equalised, the quarter of the cells that differ most (the animal) is excluded, and
    the mean difference of the rest is divided by sqrt(brightness), which models sensor noise.
    """
    differences = np.empty(len(pairs), np.float32)
    background_cell_count = max(1, int(signatures.shape[1] * _BACKGROUND_FRACTION))
    for chunk in _iter_chunks(len(pairs)):
        first, second = signatures[pairs[chunk].T].astype(np.float32) + _SIGNATURE_BLACK_LEVEL
        gain = np.sqrt(np.sort(first / second)[:, signatures.shape[1] // 2, None])
        background = np.sort(np.abs(first / gain - second * gain))[:, :background_cell_count]
        # Equalisation alone would match a uniform night frame with a uniform day frame.
        exposure_penalty = np.maximum(
            0, 2 * np.abs(np.log(gain[:, 0])) - np.log(_MAX_EXPOSURE_RATIO)
        )
        differences[chunk] = (
            background.mean(1) / np.sqrt((first + second).mean(1) / 2) + exposure_penalty
        )
    return differences


def find_nearest_pairs(signatures: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Return index pairs [m, 2] of each of `signatures` [n, cells] and its nearest neighbours.

    The search is approximate. It supplies candidate pairs when the shooting order is unknown.
    """
    from scipy.spatial import KDTree  # slow to import, and seldom needed

    sample = signatures[:: len(signatures) // _CHUNK_SIZE + 1].astype(np.float32)
    axes = np.linalg.svd(sample - sample.mean(0), full_matrices=False)[2][:_SEARCH_DIMENSIONS]
    points = np.vstack([signatures[chunk] @ axes.T for chunk in _iter_chunks(len(signatures))])
    # An extra coordinate separates identical images, for which the tree takes quadratic time.
    points = np.column_stack([points, np.linspace(0, 0.01, len(signatures))])
    neighbour_count = min(_NEIGHBOUR_COUNT, len(signatures) - 1)
    nearest = KDTree(points).query(points, k=range(2, neighbour_count + 2), eps=1)[1]
    return np.column_stack(
        [np.repeat(np.arange(len(signatures)), neighbour_count), nearest.ravel()]
    )


def compute_min_differences(thumbnails: np.ndarray) -> list[float | None]:
    """Return the difference of each of `thumbnails` [n, side, side] from the most similar other.

    It is near zero for an empty scene. The result is `[None]` if n is 1.
    """
    if len(thumbnails) == 1:
        return [None]
    return [
        float(_compute_max_differences(thumbnail, np.delete(thumbnails, row, 0)).min())
        for row, thumbnail in enumerate(thumbnails)
    ]


class NearDuplicateIndex[Frame]:
    """The distinct frames of each scene. A near duplicate reuses the embedding of one of them."""

    def __init__(self) -> None:
        self._thumbnails_by_scene: dict[Hashable, dict[Frame, np.ndarray]] = {}

    def find_or_add_frame(self, frame: Frame, thumbnail: np.ndarray, scene: Hashable) -> Frame:
        """Return the frame of `scene` that `thumbnail` matches, or else add and return `frame`."""
        if indexed := self._thumbnails_by_scene.setdefault(scene, {}):
            differences = _compute_max_differences(thumbnail, np.stack([*indexed.values()]))
            if differences.min() < NEAR_DUPLICATE_THRESHOLD:
                return [*indexed][differences.argmin()]
        indexed[frame] = thumbnail
        return frame


def suppress_background(objectness_maps: np.ndarray, thumbnails: np.ndarray) -> np.ndarray:
    """Return one burst's `objectness_maps` [n, rows, columns] with static objects attenuated.

    `thumbnails` has shape [n, side, side], where side is a multiple of rows.
    """
    if len(objectness_maps) == 1:
        return objectness_maps
    background = np.quantile(objectness_maps, _BACKGROUND_QUANTILE, axis=0, method="lower")
    foreground = (objectness_maps - _BACKGROUND_DISCOUNT * background).clip(0)
    motion_maps = _compute_motion_maps(thumbnails, objectness_maps.shape[1])
    motion = (motion_maps / _FULL_MOTION_DIFFERENCE).clip(max=1)
    return foreground * (_STATIC_WEIGHT + (1 - _STATIC_WEIGHT) * motion)


def _compute_max_differences(thumbnail: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the maximum cell difference [n] of `thumbnail` from each of `others`.

    Exposure changes and the clock digits in the info bars are excluded.
    """
    differences = _compute_log_brightness(others) - _compute_log_brightness(thumbnail)
    differences = np.abs(differences - _estimate_exposure_offsets(differences))
    top, scene, bottom = np.split(
        differences, [_count_bar_rows(thumbnail), -_count_bar_rows(thumbnail[::-1])], 1
    )
    bars = np.sort(np.hstack([top, bottom]).reshape(len(others), -1))
    return np.maximum(scene.max((1, 2)), bars[:, -_BAR_CLOCK_CELLS - 1])


def _compute_motion_maps(thumbnails: np.ndarray, side: int) -> np.ndarray:
    """Return the exposure-compensated motion around each patch of a `side` by `side` grid."""
    levels = _compute_log_brightness(thumbnails)
    levels -= _estimate_exposure_offsets(levels - np.median(levels, 0))
    if len(levels) > 3:
        differences = np.abs(levels - np.median(levels, 0))
    else:  # the median of so few frames includes a slow animal, so use the range for all frames
        differences = np.ptp(levels, axis=0, keepdims=True)
    cells = differences.shape[1] // side
    patches = differences.reshape(-1, side, cells, side, cells).max((2, 4))
    from scipy import ndimage  # slow to import, and `status` needs only the signatures

    return ndimage.uniform_filter(ndimage.maximum_filter(patches, (1, 3, 3)), (1, 3, 3))


def _compute_log_brightness(thumbnails: np.ndarray) -> np.ndarray:
    """Return the log brightness, in which an exposure change is a constant offset."""
    return np.log(thumbnails + _THUMBNAIL_BLACK_LEVEL)


def _estimate_exposure_offsets(log_differences: np.ndarray) -> np.ndarray:
    """Return each frame's exposure change [n, 1, 1] from `log_differences` [n, side, side]."""
    return np.median(log_differences, (1, 2), keepdims=True)


def _count_bar_rows(thumbnail: np.ndarray) -> int:
    """Return the number of leading rows that an info bar fills, plus one for a partial row."""
    levels = np.sort(thumbnail[: _MAX_BAR_ROWS - 1])
    ranges = levels[:, _BAR_BLANK_CELLS - 1 :] - levels[:, : 1 - _BAR_BLANK_CELLS]
    return 1 + int((ranges.min(1) < _BAR_BLANK_RANGE).cumprod().sum())


def _iter_chunks(row_count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK_SIZE) for start in range(0, row_count, _CHUNK_SIZE))
