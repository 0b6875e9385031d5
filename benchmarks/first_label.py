"""Measure the seconds from `init --review` to the first image on screen, in real Chromium.

The survey repeats a few hundred real full-size frames with different EXIF times. They are
compressed to about 80 kB each, so that 100,000 fit on a disk.

python -m benchmarks.first_label DIRECTORY [IMAGE_COUNT]    # DIRECTORY caches the survey
"""

import io
import os
import signal
import subprocess
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import ExifTags, Image
from playwright.sync_api import sync_playwright

from benchmarks import datasets
from benchmarks.cards import EMPTY_FRACTION, IMAGE_SIZE
from benchmarks.program import EXECUTABLE
from camtrap_al.domain.annotation import EMPTY
from tests.web.browser_actions import create_context, launch_browser

CAMERA_COUNT = 50
FRAMES_PER_CLASS = 100  # of each kind, with and without an animal
PLACEHOLDER_TIMESTAMP = "2000:01:01 00:00:00"
DISPLAYED_MEDIA_SCRIPT = "document.getElementById('media')?.dataset.mediaId"


def encode_full_size(file: Path) -> bytes:
    """Return `file` as a full-size JPEG with a placeholder EXIF timestamp."""
    tags, stream = Image.Exif(), io.BytesIO()
    tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = PLACEHOLDER_TIMESTAMP
    Image.open(file).resize(IMAGE_SIZE, Image.BILINEAR).save(stream, "JPEG", quality=12, exif=tags)
    return stream.getvalue()


def write_survey(directory: Path, image_count: int) -> None:
    """Write `image_count` images to `directory`, in bursts of three."""
    rng, files = np.random.default_rng(0), np.array(datasets.list_image_files("missouri"))
    is_empty = datasets.read_column("missouri", "truth", "label") == EMPTY
    jpegs_by_class = [
        [*map(encode_full_size, rng.choice(files[mask], FRAMES_PER_CLASS))]
        for mask in (is_empty, ~is_empty)
    ]
    for number in range(image_count):
        burst, frame = divmod(number, 3)
        if not frame:
            jpeg = jpegs_by_class[int(rng.random() >= EMPTY_FRACTION)][
                rng.integers(FRAMES_PER_CLASS)
            ]
        taken_at = datetime(2025, 3, 1, 7, 5) + timedelta(minutes=5 * burst, seconds=frame)
        file = directory / f"cam{burst % CAMERA_COUNT}/IMG_{number:06}.JPG"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(
            jpeg.replace(PLACEHOLDER_TIMESTAMP.encode(), f"{taken_at:%Y:%m:%d %T}".encode())
        )


def evict_page_cache(directory: Path) -> None:
    """Evict the images in `directory` from the page cache, so that they are read from disk."""
    for file in directory.rglob("*.JPG"):
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    """Print the seconds until the page opens and until it displays an image."""
    directory = Path(sys.argv[1])
    if not directory.exists():
        write_survey(directory, int(sys.argv[2]) if sys.argv[2:] else 100_000)
    evict_page_cache(directory)
    with TemporaryDirectory() as temporary_directory, sync_playwright() as playwright:
        page = create_context(launch_browser(playwright)).new_page()
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [
                EXECUTABLE,
                "--project",
                f"{temporary_directory}/project",
                "init",
                directory,
                "--review",
            ],
            env=os.environ | {"BROWSER": "true", "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            page.goto(next(line for line in process.stdout if line.startswith("http")).strip())
            print(f"Page open after {time.perf_counter() - start_time:.0f} s")
            page.wait_for_function(f"() => {DISPLAYED_MEDIA_SCRIPT}", polling=200, timeout=180_000)
            print(f"First photo after {time.perf_counter() - start_time:.0f} s")
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


if __name__ == "__main__":
    main()
