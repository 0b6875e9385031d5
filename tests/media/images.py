"""Synthetic images, signatures and shots for tests."""

import io
from datetime import datetime, timedelta

import numpy as np
from PIL import Image, ImageDraw

from camtrap_al.media.shots import Shot

NOON = datetime(2024, 5, 17, 12, 7, 30)


def encode_image(image, format="JPEG", orientation=None, exif_tags=None, **options):
    """Return `image` encoded in `format`, with optional EXIF `orientation` and `exif_tags`."""
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    if exif_tags:
        exif.get_ifd(0x8769).update(exif_tags)
    stream = io.BytesIO()
    image.save(stream, format, exif=exif.tobytes(), **options)
    return stream.getvalue()


def make_noise_image(width=64, height=48, seed=0):
    """Return an RGB image of `width` by `height` random pixels, determined by `seed`."""
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), "u1"))


def make_info_bar_image(timestamp, seed=0):
    """Return a random 640x480 image with the text `timestamp` in its info bar."""
    image = make_noise_image(8, 6, seed).resize((640, 480))
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 450, 640, 480), "black")
    draw.text((10, 455), "CAM 07", "white", font_size=18)
    draw.text((330, 455), timestamp, "white", font_size=18)
    return image


def make_signature(seed, animal_offset=None):
    """Return a random signature for `seed`, with 20 bright pixels from `animal_offset`."""
    cells = np.random.default_rng(seed).integers(40, 200, 192, np.uint8)
    if animal_offset is not None:
        cells[animal_offset : animal_offset + 20] = 250
    return cells.tobytes()


def make_shots(seconds, directory="A", start=NOON, first_number=1, signatures=None):
    """Return consecutively numbered shots in `directory`, captured `seconds` after `start`.

    None in `seconds` gives a shot without a capture time.
    """
    return [
        Shot(
            f"{directory}/IMG_{first_number + index:04}.JPG",
            None,
            None if second is None else start + timedelta(seconds=second),
            signatures[index] if signatures else make_signature(0),
        )
        for index, second in enumerate(seconds)
    ]
