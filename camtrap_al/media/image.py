"""Decode still images to upright RGB pixels, with limits on file and image size."""

import io
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from camtrap_al.media.file_names import is_clip
from camtrap_al.media.read_limits import CallLimitedStream

MAX_PIXELS = 150_000_000
MAX_FILE_BYTES = 256 * 2**20
MAX_CLIP_BYTES = 4096 * 2**20
MAX_MISSING_FRACTION = 0.05  # of the pixels, in a truncated JPEG

# Pillow reads a tag or segment in a few calls, but the padding between them one byte at a time.
_MAX_HEADER_READS = 2**18
_EMPTY_MESSAGE = "empty file (0 bytes)"
_TRUNCATED_MESSAGE = "truncated: the file ends before the picture does"
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_PIXEL_LIMIT_MESSAGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Cameras often write malformed EXIF, and Pillow's warning does not name the file.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)$")


class UnreadableMediaError(Exception):
    """A media file cannot be decoded. The message gives the reason."""


class MediaIOError(UnreadableMediaError):
    """The operating system failed to read a file that exists. A retry may succeed."""

    @classmethod
    def from_os_error(cls, error: OSError) -> MediaIOError:
        """Return a `MediaIOError` with the message of `error`."""
        return cls(f"cannot be read: {error.strerror}")


@contextmanager
def open_media_file(file: Path) -> Iterator[BinaryIO]:
    """Yield a binary stream of `file`.

    Raise `UnreadableMediaError` if it is missing, empty or over the size limit, and `MediaIOError`
    if reading fails.
    """
    limit = MAX_CLIP_BYTES if is_clip(file.name) else MAX_FILE_BYTES
    try:
        with file.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if not size:
                raise UnreadableMediaError(_EMPTY_MESSAGE)
            if size > limit:
                raise UnreadableMediaError(f"larger than the limit of {limit // 2**20:,} MB")
            yield stream
    except FileNotFoundError:
        raise UnreadableMediaError("file is missing") from None
    except OSError as error:
        raise MediaIOError.from_os_error(error) from None


def read_bytes(file: Path | str) -> bytes:
    """Return the content of `file`, so that one read serves the digest, EXIF tags and pixels."""
    with open_media_file(Path(file)) as stream:
        return stream.read()


def decode_image(data: bytes, min_side: int | None = None) -> Image.Image:
    """Return the upright RGB image encoded in `data`, or raise `UnreadableMediaError`.

    With `min_side`, a JPEG is decoded at the smallest scale of 1/8, 1/4, 1/2 and 1 at which both
    sides have at least `min_side` pixels, which is several times faster.
    """
    try:
        image = _load_image(data, min_side)
    except UnreadableMediaError as error:
        if str(error) != _TRUNCATED_MESSAGE or not data.startswith(b"\xff\xd8"):
            raise
        # With an end-of-image marker appended, the decoder fills the missing pixels with 128.
        image = _load_image(data + b"\xff\xd9", min_side)
        missing_mask = (np.atleast_3d(np.asarray(image)) == 128).all(2)
        if missing_mask.mean() > MAX_MISSING_FRACTION:
            raise
    with _translate_decoder_errors():
        # Must follow load(), in which Pillow transposes a TIFF and removes its orientation tag.
        transpose_method = _TRANSPOSE_BY_ORIENTATION.get(get_orientation(image))
        image = _convert_to_rgb(image)
        return image if transpose_method is None else image.transpose(transpose_method)


def _load_image(data: bytes, min_side: int | None) -> Image.Image:
    image = open_header(data)
    with _translate_decoder_errors():
        if min_side is not None:
            image.draft(None, (min_side, min_side))
        image.load()
    return image


def open_header(still: bytes | BinaryIO) -> ImageFile.ImageFile:
    """Return the image in `still` with its size and tags parsed and no pixels decoded."""
    if not still:
        raise UnreadableMediaError(_EMPTY_MESSAGE)
    source = io.BytesIO(still) if isinstance(still, bytes) else still
    stream = CallLimitedStream(source, _MAX_HEADER_READS)
    with _translate_decoder_errors():
        image = Image.open(cast(BinaryIO, stream), "r", _FORMATS)
    stream.remaining_calls = math.inf  # the limit does not apply to the pixel data
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableMediaError(_PIXEL_LIMIT_MESSAGE)
    return image


def get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation of `image`, from 1 to 8, or 1 if it is absent or invalid."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # corrupt tags must not make the image unreadable
        return 1
    return value if isinstance(value, int) and value in _TRANSPOSE_BY_ORIENTATION else 1


def read_orientation(file: Path) -> int:
    """Return the EXIF orientation in the header of `file`, or 1 if it is unreadable."""
    try:
        with open_media_file(file) as stream:
            return get_orientation(open_header(stream))
    except UnreadableMediaError:
        return 1


@contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise UnreadableMediaError("not an image, or its header is damaged") from None
    except Image.DecompressionBombError:
        raise UnreadableMediaError(_PIXEL_LIMIT_MESSAGE) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow raises many unrelated types on corrupt data
        if "truncated" in str(error).lower():
            raise UnreadableMediaError(_TRUNCATED_MESSAGE) from None
        raise UnreadableMediaError(f"damaged image data ({error})") from None


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # convert() would clip at 255. Thermal and 12-bit sensors fill only part of the range.
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
        levels -= levels.min()
        levels *= 255 / (float(levels.max()) or 1)
        image = Image.fromarray(levels.round().astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")
