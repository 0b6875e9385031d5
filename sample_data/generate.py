"""Generate the synthetic sample survey: python -m sample_data.generate [OUTPUT_DIRECTORY]"""

import csv
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from sample_data.animals import draw_animal
from sample_data.scenery import (
    HEIGHT,
    WIDTH,
    Habitat,
    add_info_bar,
    apply_lighting,
    draw_scene,
    paste_animal,
)

SEED = 7
FILES_PER_DIRECTORY = 40

CAMERAS = {
    "beech-wood": Habitat("#bfe0d8", "#86b394", "#7fa650", "#3f7d3a", "#6c6154", "#c2ae7e", 13),
    "heath": Habitat("#a9cdee", "#a596bd", "#a3a765", "#6d8f45", "#ddd8cb", "#d8c79c", 4),
    "oak-ridge": Habitat("#cfdde6", "#c2a774", "#a9a052", "#c2762b", "#59412e", "#cdb287", 9),
    "pine-track": Habitat(
        "#b4d3e4", "#7d9fb0", "#6f975d", "#245743", "#5c4030", "#b9a98d", 15, has_conifers=True
    ),
    "water-meadow": Habitat("#9fd0f0", "#8dbb9f", "#8dbb58", "#5b9648", "#6b5840", "#a9c777", 5),
}
CARD_DIRECTORY_SUFFIXES = ("RECNX", "MEDIA", "_BTCF", "RECNX", "EK113")

# By species: the visit count, the fraction of visits at night, and the size in pixels.
VISITS = {
    "deer": (21, 0.3, 290),
    "fox": (16, 0.4, 240),
    "boar": (13, 0.3, 250),
    "hare": (12, 0.3, 190),
    "badger": (10, 0.7, 220),
    "pheasant": (9, 0.0, 210),
    "heron": (3, 0.0, 260),
    "empty": (22, 0.3, 0),
}


def draw_burst(
    scene: Image.Image, species: str, start: datetime, rng: np.random.Generator
) -> Iterator[tuple[Image.Image, datetime, str]]:
    """Yield (image, time, label) for two or three frames of `species` in `scene` from `start`.

    The third frame is empty with probability 0.25.
    """
    frame_count = int(rng.choice([2, 3], p=[0.6, 0.4]))
    exits_early = rng.random() < 0.25
    heading, proximity = int(rng.choice([-1, 1])), rng.random()
    x = WIDTH / 2 - heading * rng.uniform(-30, 150)
    stride, brightness = rng.uniform(0, 6), rng.uniform(0.92, 1.05)
    for frame in range(frame_count):
        image, time = scene.copy(), start + timedelta(seconds=2 * frame)
        label = "empty" if exits_early and frame == 2 else species
        if label != "empty":
            animal = draw_animal(species, stride + 1.9 * frame)
            paste_animal(
                image,
                animal if heading > 0 else ImageOps.mirror(animal),
                x + heading * 70 * frame,
                HEIGHT * (0.79 + 0.11 * proximity),
                round(VISITS[species][2] * (0.8 + 0.35 * proximity)),
            )
        yield apply_lighting(image, time, brightness), time, label


def save_jpeg(image: Image.Image, time: datetime, file: Path) -> None:
    """Write `image` to `file` as a JPEG with `time` as its EXIF capture time."""
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Synthetic"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file, "JPEG", quality=62, optimize=True, exif=exif)


def generate_survey(output_directory: Path) -> None:
    """Write the `photos` directory and `answers.csv` into `output_directory`."""
    rng = np.random.default_rng(SEED)
    visits = rng.permutation([name for name, (count, *_) in VISITS.items() for _ in range(count)])
    label_rows = []
    for index, (camera, habitat) in enumerate(CAMERAS.items()):
        scene, day, number = draw_scene(habitat, rng), datetime(2024, 9, 1), 0
        for species in visits[index :: len(CAMERAS)].tolist():
            day += timedelta(days=int(rng.integers(1, 4)))
            hour = (
                rng.uniform(-3, 5) % 24 if rng.random() < VISITS[species][1] else rng.uniform(7, 19)
            )
            start = day + timedelta(seconds=int(hour * 3600))
            for image, time, label in draw_burst(scene, species, start, rng):
                card_directory = (
                    f"{100 + number // FILES_PER_DIRECTORY}{CARD_DIRECTORY_SUFFIXES[index]}"
                )
                number += 1
                path = f"{camera}/DCIM/{card_directory}/IMG_{number:04}.JPG"
                add_info_bar(image, f"{time}", f"{camera.upper()}   SYNTHETIC")
                save_jpeg(image, time, output_directory / "photos" / path)
                label_rows.append((path, label))
    with (output_directory / "answers.csv").open("w", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([("path", "label"), *label_rows])


if __name__ == "__main__":
    generate_survey(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
