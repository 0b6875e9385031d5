"""The patch detector: a small network that locates animals from DINOv2-S patch tokens.

`benchmarks/train_patch_detector.py` trains the packaged weights and credits the training data.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor

from camtrap_al.detection.detector import DetectorOutput, Frame, ScoredBox
from camtrap_al.domain.detection import Box
from camtrap_al.media.cropping import WHOLE_FRAME, compute_pixel_bounds

DEFAULT_WEIGHTS_FILE = Path(__file__).with_name("patch_detector.npz")
INPUT_LAYERS = (8, 10, 12)  # 1-based indices of the transformer blocks that supply the tokens
TOKEN_WIDTH = 384 * len(INPUT_LAYERS)
HIDDEN_WIDTH = 32
DROPOUT = 0.2

UPSAMPLING_FACTOR = 4  # gives box edges sub-patch resolution
PEAK_FRACTION = 0.6
POOLING_EXPONENT = 8


class PatchDetector(torch.nn.Module):
    """A `Detector` that scores each patch token with a two-layer perceptron."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = torch.nn.Linear(TOKEN_WIDTH, HIDDEN_WIDTH)
        self.output = torch.nn.Linear(HIDDEN_WIDTH, 1)

    @classmethod
    def load(cls, file: Path = DEFAULT_WEIGHTS_FILE) -> Self:
        """Return a frozen detector with the weights in the .npz `file`."""
        detector = cls()
        with np.load(file) as arrays:
            detector.load_state_dict({name: torch.from_numpy(arrays[name]) for name in arrays})
        return detector.eval().requires_grad_(False)

    def save(self, file: Path) -> None:
        """Write the weights to the .npz `file`."""
        np.savez(file, **{name: value.cpu().numpy() for name, value in self.state_dict().items()})

    def forward(self, patches: Tensor) -> Tensor:
        """Return the logits [n, rows, columns] of `patches` [n, rows, columns, TOKEN_WIDTH]."""
        # Tokens centred on their image's mean generalise to unseen habitats.
        centred = patches - patches.mean((1, 2), keepdim=True)
        centred = torch.nn.functional.dropout(centred, DROPOUT, self.training)
        return self.output(self.hidden(centred).relu())[..., 0]

    def predict_objectness(self, patches: Tensor) -> np.ndarray:
        """Return the objectness maps [n, rows, columns] of `patches`, as probabilities."""
        return self(patches).sigmoid().cpu().numpy()

    def detect_animals(
        self, frames: Sequence[Frame], patches: Tensor | None
    ) -> list[DetectorOutput]:
        """Return the objectness map and the peak box of each of `frames`, from its `patches`."""
        if patches is None:
            raise ValueError("PatchDetector requires DINOv2-S tokens, but `patches` is None.")
        outputs = []
        for objectness_map in np.nan_to_num(self.predict_objectness(patches)):
            peak = ScoredBox(find_peak_box(objectness_map), float(objectness_map.max()))
            outputs.append(DetectorOutput((peak,), objectness_map))
        return outputs


def find_peak_box(objectness_map: np.ndarray) -> Box:
    """Return the box of the connected region at the peak of `objectness_map` [rows, columns]."""
    rows, columns = (UPSAMPLING_FACTOR * side for side in objectness_map.shape)
    upsampled = resample_objectness(objectness_map, WHOLE_FRAME, rows, columns)
    peak = np.unravel_index(upsampled.argmax(), upsampled.shape)
    regions, _ = ndimage.label(upsampled >= PEAK_FRACTION * upsampled[peak])
    row_slice, column_slice = ndimage.find_objects(regions)[regions[peak] - 1]
    return Box(
        left=column_slice.start / columns,
        top=row_slice.start / rows,
        width=(column_slice.stop - column_slice.start) / columns,
        height=(row_slice.stop - row_slice.start) / rows,
    )


def resample_objectness(
    objectness_map: np.ndarray, region: Box, rows: int, columns: int
) -> np.ndarray:
    """Return `region` of `objectness_map`, resampled to shape [rows, columns]."""
    image = Image.fromarray(objectness_map.astype(np.float32))
    bounds = compute_pixel_bounds(region, *image.size)
    return np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR, bounds))


def pool_patches(patches: Tensor, objectness_maps: np.ndarray) -> Tensor:
    """Return the weighted means [n, d] of `patches` [n, rows, columns, d].

    The weights are `objectness_maps` [n, rows, columns] raised to `POOLING_EXPONENT`.
    """
    weights = (
        objectness_maps / (objectness_maps.max((1, 2), keepdims=True) + 1e-30)
    ) ** POOLING_EXPONENT + 1e-12
    weights /= weights.sum((1, 2), keepdims=True)
    return torch.einsum("nrc,nrcd->nd", torch.from_numpy(weights).to(patches), patches)
