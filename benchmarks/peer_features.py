"""Baseline embeddings: plain DINOv2 on whole frames or on published boxes."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets.folder import pil_loader

from camtrap_al.domain.detection import Box
from camtrap_al.domain.embedding import DINOV2_SMALL, LARGE_CROP_CONFIG
from camtrap_al.embedding.backbone import create_crop_runtime
from camtrap_al.embedding.downloads import fetch_published_weights
from camtrap_al.embedding.runtime import select_device
from camtrap_al.embedding.torch_runtime import get_dtype
from camtrap_al.media.cropping import compute_pixel_bounds, pad_to_square

INPUT_SIZE = 224
BATCH_SIZE = 32


class FrameDataset(torch.utils.data.Dataset):
    """Loads `files` as resized tensors, normalised with `mean` and `std`."""

    def __init__(self, files: Sequence[Path], mean: Sequence[float], std: Sequence[float]) -> None:
        self._files = files
        self._transform = transforms.Compose(
            [
                transforms.Resize((INPUT_SIZE, INPUT_SIZE), transforms.InterpolationMode.BICUBIC),
                transforms.ToTensor(),
                transforms.Normalize(mean, std),
            ]
        )

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self._transform(pil_loader(str(self._files[index])))


def iter_baseline_embeddings(files: Sequence[Path]) -> Iterator[np.ndarray]:
    """Yield batches of DINOv2-S class tokens for `files`, with one loader process per core."""
    device = select_device()
    weights = {"file": str(fetch_published_weights(DINOV2_SMALL))}
    network = timm.create_model(
        DINOV2_SMALL, True, pretrained_cfg_overlay=weights, num_classes=0, img_size=INPUT_SIZE
    )
    network = network.eval().to(device, get_dtype(device))
    frames = FrameDataset(files, network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    loader = DataLoader(
        frames, BATCH_SIZE, num_workers=torch.get_num_threads(), pin_memory=device.type == "cuda"
    )
    for batch in loader:
        with torch.inference_mode():
            tokens = network(batch.to(device, get_dtype(device)))
        yield tokens.cpu().numpy()


def compute_large_embeddings(
    files: Sequence[Path], boxes: Sequence[Box | None] | None
) -> np.ndarray:
    """Return the DINOv2-L class tokens [n, d] of `files`, computed with the product's runtime.

    Each image is cropped to its entry in `boxes`, unless that or `boxes` is None.
    """
    runtime = create_crop_runtime(LARGE_CROP_CONFIG, select_device())
    images = map(_load_image, files, boxes or [None] * len(files), strict=True)
    batches = (np.stack(batch) for batch in batched(images, BATCH_SIZE, strict=False))
    return np.concatenate([runtime(batch).cls_token.cpu().numpy() for batch in batches])


def _load_image(file: Path, box: Box | None) -> np.ndarray:
    image = pil_loader(str(file))
    if box:
        image = image.crop(compute_pixel_bounds(pad_to_square(box, *image.size), *image.size))
    return np.asarray(image.resize((INPUT_SIZE, INPUT_SIZE), Image.Resampling.BICUBIC))
