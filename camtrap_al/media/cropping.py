"""Crop square network inputs from an image, decoding at the lowest sufficient resolution."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from camtrap_al.domain.detection import Box
from camtrap_al.media.image import decode_image, read_bytes
from camtrap_al.media.metadata import extract_image_metadata

WHOLE_FRAME = Box(0.0, 0.0, 1.0, 1.0)

PADDING_FACTOR = 1.2
MIN_CROP_FRACTION = 0.2  # of the image's shorter side
DEFAULT_DECODE_SIDE = 448  # pixels; nearly as fast as the smallest size, and enough for most crops
MIN_RESOLUTION_RATIO = 0.6  # source pixels per output pixel, below which a still is decoded again
CLIPPED_FRACTION = 0.005  # of the pixels at each end of the histogram, in contrast stretching
MAX_CONTRAST_GAIN = 4


class DecodedFrame:
    """An upright decoded image from which regions are cropped."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image
        self._full_size = image.size

    def resize_region(self, region: Box, size: int) -> np.ndarray:
        """Return `region` resized to uint8 [size, size, 3]."""
        return np.asarray(self._resample_region(region, size))

    def create_thumbnail(self, side: int) -> np.ndarray:
        """Return a greyscale float32 thumbnail [side, side].

        It is not quantised, because in a dark image rounding error resembles a frame difference.
        """
        return np.asarray(self._image.convert("F").resize((side, side), Image.Resampling.BOX))

    def crop_region(self, region: Box, size: int) -> np.ndarray:
        """Return `region` as uint8 [size, size, 3], with contrast stretched for dim animals."""
        return np.asarray(stretch_contrast(self._resample_region(region, size)))

    def crop_detection(self, box: Box | None, size: int) -> np.ndarray:
        """Return `crop_region` of the padded `box`, or of the whole frame if `box` is None."""
        if box is None:
            return self.crop_region(WHOLE_FRAME, size)
        # Round as the database does, so that a crop computed later is identical.
        rounded_box = Box(*(round(value, 4) for value in box))
        return self.crop_region(pad_to_square(rounded_box, *self._full_size), size)

    def _resample_region(self, region: Box, size: int) -> Image.Image:
        image = self._get_source_image(region, size)
        bounds = compute_pixel_bounds(region, *image.size)
        return image.resize((size, size), Image.Resampling.BICUBIC, bounds, reducing_gap=1)

    def _get_source_image(self, region: Box, size: int) -> Image.Image:
        return self._image


class DecodedStill(DecodedFrame):
    """A still that is read once and decoded at reduced size. Raises `UnreadableMediaError`."""

    def __init__(self, file: Path, min_side: int = DEFAULT_DECODE_SIDE) -> None:
        self._data = read_bytes(file)
        super().__init__(decode_image(self._data, min_side))
        self.metadata = extract_image_metadata(self._data, self._image)
        self._full_size = self.metadata.width, self.metadata.height

    def _get_source_image(self, region: Box, size: int) -> Image.Image:
        image = self._image
        resolution_ratio = min(region.width * image.width, region.height * image.height) / size
        if resolution_ratio < MIN_RESOLUTION_RATIO and image.width < self.metadata.width:
            return decode_image(
                self._data, math.ceil(min(image.size) * MIN_RESOLUTION_RATIO / resolution_ratio)
            )
        return image


def stretch_contrast(image: Image.Image) -> Image.Image:
    """Return `image` with its brightness stretched to the full range.

    The gain is limited to `MAX_CONTRAST_GAIN`, so that sensor noise is not amplified into texture.
    """
    cumulative_histogram = np.cumsum(image.convert("L").histogram()) / (image.width * image.height)
    black_level, white_level = np.searchsorted(
        cumulative_histogram, [CLIPPED_FRACTION, 1 - CLIPPED_FRACTION]
    ).tolist()
    span = max(white_level - black_level, 255 / MAX_CONTRAST_GAIN)
    levels = (np.arange(256) - min(black_level, 255 - span)) * 255 / span
    return image.point(levels.clip(0, 255).round().astype(int).tolist() * 3)


def pad_to_square(box: Box, width: int, height: int) -> Box:
    """Return a padded square around `box`, shifted and clipped to a `width` by `height` image."""
    side = PADDING_FACTOR * max(box.width * width, box.height * height)
    side = max(side, MIN_CROP_FRACTION * min(width, height))
    crop_width, crop_height = min(side / width, 1.0), min(side / height, 1.0)
    left = min(max(box.left + (box.width - crop_width) / 2, 0.0), 1 - crop_width)
    top = min(max(box.top + (box.height - crop_height) / 2, 0.0), 1 - crop_height)
    return Box(left, top, crop_width, crop_height)


def compute_pixel_bounds(region: Box, width: int, height: int) -> tuple[float, float, float, float]:
    """Return the pixel (left, top, right, bottom) of `region` in a `width` by `height` image."""
    right, bottom = min(region.left + region.width, 1), min(region.top + region.height, 1)
    return region.left * width, region.top * height, right * width, bottom * height
