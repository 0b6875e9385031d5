"""Write small synthetic memory cards to disk."""

import zlib
from datetime import datetime, timedelta

import numpy as np
from PIL import ExifTags, Image

START_TIME = datetime(2025, 5, 1, 6, 7)


def write_image(file, time, scene=None, tags=None):
    """Write a JPEG to `file` with the EXIF `time` and `tags`. `scene` seeds its pixels."""
    file.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(zlib.crc32(str(scene or file.parts[-4:]).encode()))
    image = Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8)).resize((96, 72))
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
    exif.get_ifd(ExifTags.IFD.Exif).update(tags or {})
    image.save(file, exif=exif)


def write_card(directory, burst_count, start_time=START_TIME, first_number=1):
    """Write `burst_count` bursts of two images, an hour apart, to `directory`."""
    for index in range(2 * burst_count):
        time = start_time + timedelta(hours=index // 2, seconds=index % 2)
        write_image(directory / f"IMG_{first_number + index:04}.JPG", time)
