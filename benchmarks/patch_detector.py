"""Measure the hit rate of the patch detector and the bursts that crop selection skips.

Each detector is trained without the evaluated dataset.

python -m benchmarks.patch_detector
"""

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.train_patch_detector import DATASETS_WITH_BOXES
from camtrap_al.domain.annotation import EMPTY
from camtrap_al.domain.detection import Box
from camtrap_al.media.cropping import pad_to_square

MIN_COVERAGE = 0.7  # fraction of a published box that a crop must contain to count as a hit


def compute_coverage(box: Box, region: Box) -> float:
    """Return the fraction of the area of `box` that lies inside `region`."""
    width = min(box.left + box.width, region.left + region.width) - max(box.left, region.left)
    height = min(box.top + box.height, region.top + region.height) - max(box.top, region.top)
    return max(width, 0) * max(height, 0) / (box.width * box.height)


def compute_hit_rate(name: str, dataset: datasets.Dataset) -> float:
    """Return the fraction of crops that cover a published box, among images that have one."""
    true_boxes, files, hits = datasets.read_boxes(name), datasets.list_image_files(name), []
    for row in (row for row in dataset.crop_rows if true_boxes[row]):
        with Image.open(files[row]) as image:
            region = pad_to_square(Box(*dataset.boxes[row]), *image.size)
        hits.append(max(compute_coverage(box, region) for box in true_boxes[row]) > MIN_COVERAGE)
    return float(np.mean(hits))


def main() -> None:
    """Print one table row per dataset."""
    print("| Set | Close-ups | Hold the animal | Animal bursts passed over | Empty bursts too |")
    print("| --- " * 5 + "|")
    for name in datasets.DATASET_NAMES:
        dataset = datasets.load_dataset(name)
        animal_bursts = set(dataset.bursts[dataset.labels != EMPTY])
        empty_bursts, cropped_bursts = (
            set(dataset.bursts) - animal_bursts,
            set(dataset.bursts[dataset.crop_rows]),
        )
        cells = [
            f"{len(dataset.crop_rows) / len(dataset.labels):.0%}",
            f"{compute_hit_rate(name, dataset):.0%}" if name in DATASETS_WITH_BOXES else "",
            *(
                f"{len(bursts - cropped_bursts)} of {len(bursts)}"
                for bursts in (animal_bursts, empty_bursts)
            ),
        ]
        print(f"| `{name}` |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
