"""Train the patch detector that ships with the package.

python -m benchmarks.train_patch_detector

The training data are two public datasets, both from LILA BC under CDLA-Permissive 1.0:
Missouri Camera Traps (Zhang, He, Cao and Cao 2016) and Caltech Camera Traps (Beery, Van Horn and
Perona 2018). Some of the Caltech boxes were drawn by MegaDetector or YOLOv8.
It needs about 7 GB of memory.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks import datasets
from camtrap_al.atomic import write_atomically
from camtrap_al.detection.patch_detector import DEFAULT_WEIGHTS_FILE, TOKEN_WIDTH, PatchDetector
from camtrap_al.domain.annotation import EMPTY
from camtrap_al.domain.detection import Box
from camtrap_al.domain.embedding import DINOV2_SMALL
from camtrap_al.embedding.backbone import create_runtime
from camtrap_al.embedding.runtime import select_device
from camtrap_al.embedding.weights import load_network
from camtrap_al.media.cropping import WHOLE_FRAME, DecodedStill, pad_to_square

DATASETS_WITH_BOXES = ("caltech_night", "missouri")
INPUT_SIZE, GRID_SIDE = 224, 16
VIEW_COUNT = 4
STEP_COUNT, WARM_UP_STEPS, BATCH_SIZE = 1000, 20, 48
LEARNING_RATE, WEIGHT_DECAY = 2e-3, 1.0
PEAK_LOSS_WEIGHT = 0.1


def get_detector_excluding(name: str) -> Path:
    """Return the weights file of a detector trained, on first use, without dataset `name`."""
    if name not in DATASETS_WITH_BOXES:
        return DEFAULT_WEIGHTS_FILE
    file = datasets.CACHE_DIRECTORY / f"locator-without-{name}.npz"
    if not file.exists():
        train_detector([other for other in DATASETS_WITH_BOXES if other != name], file)
    return file


def train_detector(names: Sequence[str], file: Path) -> None:
    """Train a detector on the datasets `names`, and save its weights to `file`."""
    patches, coverage = build_training_set(names)
    torch.manual_seed(0)
    device = select_device()
    detector = PatchDetector().to(device)
    optimiser = torch.optim.AdamW(detector.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / STEP_COUNT)
    )
    for rows in torch.randint(len(coverage), (STEP_COUNT, BATCH_SIZE)):
        logits, targets = detector(patches[rows].float()).flatten(1), coverage[rows].flatten(1)
        # Crops follow the peak patch, so the animal must also outrank the rest of its image.
        target_distribution = targets / (targets.sum(1, keepdim=True) + 1e-3)
        peak_loss = -(target_distribution * logits.log_softmax(1)).sum(1).mean()
        optimiser.zero_grad()
        (
            binary_cross_entropy_with_logits(logits, targets) + PEAK_LOSS_WEIGHT * peak_loss
        ).backward()
        optimiser.step()
        schedule.step()
    with write_atomically(file) as temporary_path:
        detector.save(temporary_path)


def build_training_set(names: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Return the patch tokens [n, rows, columns, d] and animal coverage [n, rows, columns].

    There are `VIEW_COUNT` views of each image of the datasets `names` that has a box or is empty.
    """
    samples = [
        (file, boxes)
        for name in names
        for file, boxes, label in zip(
            datasets.list_image_files(name),
            datasets.read_boxes(name),
            datasets.read_column(name, "truth", "label"),
            strict=True,
        )
        if boxes or label == EMPTY
    ]
    device, rng = select_device(), np.random.default_rng(0)
    runtime = create_runtime(load_network(DINOV2_SMALL), INPUT_SIZE, device)
    shape = (len(samples), VIEW_COUNT, GRID_SIDE, GRID_SIDE)
    patches = torch.empty(*shape, TOKEN_WIDTH, dtype=torch.float16, device=device)
    coverage = torch.empty(shape, device=device)
    for row, (file, boxes) in enumerate(samples):
        images, view_coverage = map(
            np.stack, zip(*generate_views(DecodedStill(file), boxes, rng), strict=True)
        )
        patches[row], coverage[row] = runtime(images).patches, torch.from_numpy(view_coverage)
    return patches.flatten(0, 1), coverage.flatten(0, 1)


def generate_views(
    still: DecodedStill, boxes: list[Box], rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return (image, patch coverage) for the frame, a crop, and two mirrored, degraded views."""
    anchor_box = boxes[0] if boxes else Box(*rng.uniform(0, 0.75, 2), *rng.uniform(0.05, 0.25, 2))
    sides = np.array([anchor_box.width, anchor_box.height])
    jittered_sides = sides * rng.uniform(0.85, 2.1)
    corner = (
        [anchor_box.left, anchor_box.top]
        + (sides - jittered_sides) / 2
        + sides * rng.uniform(-0.25, 0.25, 2)
    )
    crop_region = pad_to_square(
        Box(*corner, *jittered_sides), still.metadata.width, still.metadata.height
    )
    region_sides = rng.uniform(0.55, 1, 2)
    return [
        (still.resize_region(WHOLE_FRAME, INPUT_SIZE), compute_patch_coverage(boxes, WHOLE_FRAME)),
        (still.crop_region(crop_region, INPUT_SIZE), compute_patch_coverage(boxes, crop_region)),
        *(
            (
                degrade_image(still.resize_region(region, INPUT_SIZE), rng)[:, ::-1],
                compute_patch_coverage(boxes, region)[:, ::-1],
            )
            for region in (WHOLE_FRAME, Box(*rng.uniform(0, 1 - region_sides), *region_sides))
        ),
    ]


def degrade_image(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `pixels` randomly desaturated, blurred and darkened, to simulate night images."""
    image = Image.fromarray(pixels)
    if rng.random() < 0.5:
        image = image.convert("L").convert("RGB")
    if rng.random() < 0.3:
        image = image.reduce(2).resize(image.size, Image.Resampling.BILINEAR)
    levels = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.5, 0.7)) * rng.uniform(0.4, 1)
    return (255 * levels).round().astype(np.uint8)[np.asarray(image)]


def compute_patch_coverage(boxes: list[Box], region: Box, subdivisions: int = 4) -> np.ndarray:
    """Return the fraction of each patch of `region` inside the ellipses inscribed in `boxes`.

    Ellipses are used because the corners of a box are usually background.
    """
    steps = (np.arange(GRID_SIDE * subdivisions) + 0.5) / (GRID_SIDE * subdivisions)
    x, y = region.left + region.width * steps, region.top + region.height * steps[:, None]
    inside = np.zeros((len(steps), len(steps)), bool)
    for box in boxes:
        offset_x, offset_y = (x - box.left) / box.width - 0.5, (y - box.top) / box.height - 0.5
        inside |= np.hypot(offset_x, offset_y) < 0.5
    return inside.reshape(GRID_SIDE, subdivisions, GRID_SIDE, subdivisions).mean((1, 3))


if __name__ == "__main__":
    train_detector(DATASETS_WITH_BOXES, DEFAULT_WEIGHTS_FILE)
