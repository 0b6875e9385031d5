"""Tests of region cropping and contrast stretching."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from camtrap_al.domain.detection import Box
from camtrap_al.media.cropping import DecodedStill, pad_to_square, stretch_contrast

fractions, sides = st.floats(0, 1), st.integers(1, 6000)


@given(fractions, fractions, fractions, fractions, sides, sides)
def test_padded_square_contains_box_and_is_within_image(
    left, top, width_fraction, height_fraction, width, height
):
    box = Box(left, top, width_fraction * (1 - left), height_fraction * (1 - top))
    crop = pad_to_square(box, width, height)
    for start, length in ((0, 2), (1, 3)):
        assert 0 <= crop[start] <= box[start] + 1e-9
        assert box[start] + box[length] - 1e-9 <= crop[start] + crop[length] <= 1 + 1e-9
    if max(crop.width, crop.height) < 1:
        assert crop.width * width == pytest.approx(crop.height * height)


def test_small_region_is_decoded_at_higher_resolution(tmp_path):
    stripes = np.tile(np.repeat(np.uint8([0, 255]), 2), (2400, 800))
    Image.fromarray(stripes).save(tmp_path / "large.jpg", quality=95)
    still = DecodedStill(tmp_path / "large.jpg")
    assert still.resize_region(Box(0.5, 0.5, 0.06, 0.08), 224).std() > 80
    assert still.resize_region(Box(0, 0, 1, 1), 224).std() < 10


def test_region_coordinates_follow_exif_orientation(tmp_path):
    stored, tags = Image.new("RGB", (400, 200)), Image.Exif()
    stored.paste("red", (0, 0, 200, 100))
    tags[ExifTags.Base.Orientation] = 6  # a clockwise rotation maps top left to top right
    stored.save(tmp_path / "rotated.jpg", exif=tags)
    image = DecodedStill(tmp_path / "rotated.jpg").resize_region(Box(0.55, 0.05, 0.4, 0.4), 32)
    assert image.mean((0, 1)) == pytest.approx([255, 0, 0], abs=5)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ((20, 120), (0, 255)),
        ((0, 255), (0, 255)),
        ((10, 14), (0, 16)),
        ((251, 255), (239, 255)),
        ((0, 0), (0, 0)),
    ],
)
def test_contrast_gain_is_at_most_four(levels, expected):
    image = Image.fromarray(np.uint8([levels] * 2)).convert("RGB")
    assert stretch_contrast(image).getextrema() == (expected,) * 3
