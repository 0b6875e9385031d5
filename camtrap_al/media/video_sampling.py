"""Select the frames of a clip to embed, with priority for frames that contain motion."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camtrap_al.domain.media import ClipMetadata, ImageMetadata
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.media.metadata import compute_signature
from camtrap_al.media.video import Clip, frame_to_image, get_upright_size, open_clip

SAMPLED_FRAMES = 4
MAX_CANDIDATES = 20  # bounds memory, because all candidates are held decoded

_CANDIDATES_PER_SECOND = 1.2
_THUMBNAIL_SIZE = (64, 48)
_BAR_ROWS = 4  # rows excluded at the top and bottom, so that the info bar is not motion
_MOTION_PIXEL_FRACTION = 0.01  # motion is the mean over this fraction of most changed pixels
_NOISE_LEVEL = 3.0  # grey levels


class SampledFrame(NamedTuple):
    """A decoded frame with its frame number and motion score."""

    number: int
    image: Image.Image
    motion: float  # the difference from the clip's median frame, in grey levels


class SampledClip(NamedTuple):
    """The metadata of a clip and its sampled frames."""

    metadata: ImageMetadata
    frames: list[SampledFrame]  # in ascending frame number


def sample_clip(
    file: Path, include: Iterable[int] = (), min_side: int | None = None
) -> SampledClip:
    """Return the metadata and sampled frames of `file`, or raise `UnreadableMediaError`.

    The frame numbers in `include` are always sampled. `min_side` is as in `frame_to_image`.
    """
    with open_clip(file) as clip:
        included = {number for number in include if 0 <= number < clip.frame_count}
        decoded = dict(clip.iter_frames({*_select_candidate_frames(clip), *included}))
        if not decoded:
            raise UnreadableMediaError("damaged video data (no frame can be decoded)")
        numbers = list(decoded)
        thumbnail_width, thumbnail_height = _THUMBNAIL_SIZE
        thumbnails = np.stack([
            frame.to_ndarray(
                width=thumbnail_width, height=thumbnail_height, format="gray", interpolation="AREA"
            )
            for frame in decoded.values()
        ])[:, _BAR_ROWS:-_BAR_ROWS].reshape(len(numbers), -1).astype(np.float32)  # fmt: skip
        motion = _compute_frame_difference(thumbnails, np.median(thumbnails, axis=0))
        selected_indices = _select_informative_frames(thumbnails, motion)
        selected_indices |= {numbers.index(number) for number in included & {*numbers}}
        images = {
            index: frame_to_image(decoded[numbers[index]], min_side)
            for index in {0, *selected_indices}
        }
        clip_metadata = ClipMetadata(
            clip.frame_count / clip.frame_rate,
            clip.frame_rate,
            numbers[_find_motion_onset(thumbnails)],
        )
        digest, size = compute_file_digest(file) or b"", file.stat().st_size
    width, height = get_upright_size(decoded[numbers[0]])
    metadata = ImageMetadata(
        digest, width, height, None, compute_signature(images[0]), size, clip_metadata
    )
    frames = [
        SampledFrame(numbers[index], images[index], float(motion[index]))
        for index in sorted(selected_indices)
    ]
    return SampledClip(metadata, frames)


def _select_candidate_frames(clip: Clip) -> list[int]:
    """Return frame numbers across `clip`, denser at the start and snapped to nearby key frames."""
    if not clip.frame_count:
        return []
    target_count = round(_CANDIDATES_PER_SECOND * clip.frame_count / clip.frame_rate)
    count = min(max(target_count, 2 * SAMPLED_FRAMES), MAX_CANDIDATES)
    targets = np.linspace(0, 1, count) ** 1.2 * (clip.frame_count - 1)
    key_frames = np.array(clip.find_nearest_key_frames(targets.tolist()))
    is_near = np.abs(key_frames - targets) <= 1.3 * clip.frame_count / count
    return np.where(is_near, key_frames, targets.round()).astype(int).tolist()


def _compute_frame_difference(
    thumbnails: NDArray[np.float32], others: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return the difference [n] of `thumbnails` [n, p] from `others`, in grey levels.

    Exposure is equalised first, because a camera adjusts it during the first second.
    """
    gain = np.median((thumbnails + 8) / (others + 8), axis=1, keepdims=True)
    difference = np.sort(np.abs((thumbnails + 8) / gain - (others + 8)))
    return difference[:, -max(1, round(_MOTION_PIXEL_FRACTION * difference.shape[1])) :].mean(1)


def _select_informative_frames(
    thumbnails: NDArray[np.float32], motion: NDArray[np.float32]
) -> set[int]:
    """Return the indices of the lowest-motion frame and the most mutually different frames."""
    selected_indices = [int(motion.argmin())]
    novelty = np.full(len(motion), np.inf)
    while len(selected_indices) < min(SAMPLED_FRAMES, len(motion)):
        novelty = np.minimum(
            novelty, _compute_frame_difference(thumbnails, thumbnails[selected_indices[-1:]])
        )
        novelty[selected_indices] = -1
        if novelty.max() < _NOISE_LEVEL and len(selected_indices) > 1:
            break
        # A stationary animal is part of the median frame, so fall back to novelty alone.
        scores = np.minimum(novelty, motion)
        selected_indices.append(int((scores if scores.max() >= _NOISE_LEVEL else novelty).argmax()))
    return {*selected_indices}


def _find_motion_onset(thumbnails: NDArray[np.float32]) -> int:
    """Return the index of the last of `thumbnails` before the first significant change."""
    if len(thumbnails) < 2:
        return 0
    differences = _compute_frame_difference(thumbnails[1:], thumbnails[:-1])
    return int(np.argmax(differences >= max(2 * _NOISE_LEVEL, float(differences.max()) / 5)))
