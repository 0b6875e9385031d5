"""Synthesise a memory card from the datasets: full-size frames, 70% empty, bursts of three."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from benchmarks import datasets
from camtrap_al.domain.annotation import EMPTY

IMAGE_SIZE = (2048, 1536)
EMPTY_FRACTION = 0.7
CAMERA_COUNT = 10
SENSOR_NOISE_STD = 5  # grey levels; gives a typical camera file size of 700 kB


def list_frame_triples(name: str) -> tuple[list[list[Path]], list[list[Path]]]:
    """Return the three-frame runs of dataset `name` as (empty, starting with an animal)."""
    dataset, files = datasets.load_dataset(name), np.array(datasets.list_image_files(name))
    empty, with_animal = [], []
    for burst in np.unique(dataset.bursts):
        rows = np.flatnonzero(dataset.bursts == burst)
        for run in (rows[start : start + 3] for start in range(0, len(rows) - 2, 3)):
            if (dataset.labels[run] == EMPTY).all():
                empty.append(files[run].tolist())
            elif dataset.labels[run[0]] != EMPTY:
                with_animal.append(files[run].tolist())
    return empty, with_animal


def write_card(directory: Path, names: Sequence[str], burst_count: int, seed: int = 0) -> None:
    """Write `burst_count` bursts, sampled from the datasets `names`, to `directory`."""
    rng, triples_by_dataset = (
        np.random.default_rng(seed),
        [list_frame_triples(name) for name in names],
    )
    noise = rng.normal(0, SENSOR_NOISE_STD, (*IMAGE_SIZE[::-1], 1)).astype(np.int16)
    for burst, rank in enumerate(rng.permutation(burst_count)):
        runs = triples_by_dataset[rank % len(triples_by_dataset)][
            int(rank >= EMPTY_FRACTION * burst_count)
        ]
        for frame, file in enumerate(runs[rng.integers(len(runs))]):
            pixels = np.asarray(Image.open(file).convert("RGB").resize(IMAGE_SIZE, Image.BILINEAR))
            pixels = (pixels + np.roll(noise, 3 * burst + frame, 0)).clip(0, 255).astype(np.uint8)
            tags, time = Image.Exif(), datetime(2025, 5, 1) + timedelta(hours=burst, seconds=frame)
            exif_ifd = tags.get_ifd(ExifTags.IFD.Exif)
            exif_ifd[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
            output_file = (
                directory / f"cam{burst % CAMERA_COUNT}" / f"IMG_{3 * burst + frame:04}.JPG"
            )
            output_file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(output_file, quality=85, exif=tags)
