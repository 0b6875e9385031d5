"""Render media as JPEG for the page: oriented, cropped and downscaled."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image

from camtrap_al.domain.errors import UserError
from camtrap_al.media.file_names import is_clip
from camtrap_al.media.image import MediaIOError, UnreadableMediaError
from camtrap_al.media.originals import OriginalFile
from camtrap_al.services.media_root import MediaRoot, get_original_files
from camtrap_al.storage.project import Project
from camtrap_al.web.permissions import MediaPermissions, MediaWithheldError, User
from camtrap_al.web.schemas import CropQuery, ExcerptQuery

JPEG_QUALITY = 90
CLIP_JPEG_QUALITY = 75
# Up to this ratio, sending an oversized image is faster than resizing it.
MAX_OVERSIZE_RATIO = 1.5
EXCERPT_FRAMES = 12


class ImageUnavailableError(UserError):
    """The media ID does not exist, or its file cannot be read."""


class FileUnavailableError(ImageUnavailableError):
    """The file is missing, corrupt or replaced, though the media root is readable.

    The page allows only the label `unknown` for such a file.
    """


@dataclass(frozen=True)
class MediaRequest:
    """A user's request for one media file."""

    project_directory: Path
    permissions: MediaPermissions
    user: User
    media_id: int


def render_image(request: MediaRequest, crop: CropQuery) -> bytes:
    """Return `crop` of the requested still, or of a clip's key frame, as JPEG."""
    with _open_original(request) as original:
        min_side = math.ceil(crop.side / max(crop.width, crop.height))
        return _encode_jpeg(_crop_image(original.read_image(min_side), crop), JPEG_QUALITY)


def render_clip_frames(request: MediaRequest, excerpt: ExcerptQuery) -> dict[str, Any]:
    """Return `excerpt` of the requested clip as JPEG frames, which need no video codec.

    The result has `frames`, a list of (second, JPEG) pairs, and `next`, the start of the following
    excerpt or None.
    """
    with _open_original(request) as original:
        if not is_clip(original.file.name):
            raise UnreadableMediaError("it is not a clip")
        frames = list(
            islice(original.iter_playback_frames(excerpt.start, excerpt.side), EXCERPT_FRAMES + 1)
        )
        if not frames and not excerpt.start:
            raise UnreadableMediaError("none of its frames can be decoded")
    return {
        "frames": [
            (second, _encode_jpeg(frame, CLIP_JPEG_QUALITY))
            for second, frame in frames[:EXCERPT_FRAMES]
        ],
        "next": frames[-1][0] if len(frames) > EXCERPT_FRAMES else None,
    }


@contextmanager
def _open_original(request: MediaRequest) -> Iterator[OriginalFile]:
    """Yield the requested file. It uses its own connection, so slow reads never block a save."""
    with Project(request.project_directory) as project:
        if not request.permissions.find_visible_ids(project, request.user, [request.media_id]):
            raise MediaWithheldError
        media_root = project.media_root
        original = get_original_files(project, [request.media_id]).get(request.media_id)
    if original is None:
        raise ImageUnavailableError(f"This project has no photo number {request.media_id}.")
    try:
        yield original
    except UnreadableMediaError as error:
        message = f"{original.file.relative_to(media_root).as_posix()}: {error}."
        if isinstance(error, MediaIOError):
            raise ImageUnavailableError(message) from None
        with Project(request.project_directory) as project:
            MediaRoot(project)  # raises if the media root is unmounted or has other media
        raise FileUnavailableError(message) from None


def _encode_jpeg(image: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def _crop_image(image: Image.Image, crop: CropQuery) -> Image.Image:
    left, right = _compute_pixel_range(crop.left, crop.width, image.width)
    top, bottom = _compute_pixel_range(crop.top, crop.height, image.height)
    image = image.crop((left, top, right, bottom))
    oversize_ratio = min(image.size) / crop.side
    if oversize_ratio > MAX_OVERSIZE_RATIO:
        size = round(image.width / oversize_ratio), round(image.height / oversize_ratio)
        return image.resize(size, Image.Resampling.HAMMING, reducing_gap=1.0)
    return image


def _compute_pixel_range(start: float, fraction: float, length: int) -> tuple[int, int]:
    """Return a non-empty range within `length` pixels, for `start` and `fraction` in [0, 1]."""
    pixel_count = max(1, round(fraction * length))
    first_pixel = min(round(start * length), length - pixel_count)
    return first_pixel, first_pixel + pixel_count
