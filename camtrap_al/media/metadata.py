"""The metadata of a decoded still. Importing this module does not import Pillow."""

from typing import TYPE_CHECKING

from camtrap_al.domain.media import ImageMetadata
from camtrap_al.media.digests import compute_content_digest

if TYPE_CHECKING:
    from PIL.Image import Image

SIGNATURE_SIZE = (16, 12)


def compute_signature(image: Image) -> bytes:
    """Return the greyscale thumbnail of `image` at `SIGNATURE_SIZE`, as raw bytes."""
    # Imported lazily, so that commands that only store metadata start without Pillow.
    from PIL.Image import Resampling

    return image.resize(SIGNATURE_SIZE, Resampling.BOX).convert("L").tobytes()


def extract_image_metadata(data: bytes, image: Image) -> ImageMetadata:
    """Return the metadata of the still encoded in `data`.

    `image` is the result of `decode_image(data)` at any scale.
    """
    from camtrap_al.media.exif import read_camera_tags
    from camtrap_al.media.image import get_orientation, open_header

    header = open_header(data)
    width, height = header.size
    # Pillow reports a TIFF's size as upright already.
    if header.format != "TIFF" and get_orientation(header) >= 5:
        width, height = height, width
    time = read_camera_tags(header).taken_at
    return ImageMetadata(
        compute_content_digest(data), width, height, time, compute_signature(image), len(data)
    )
