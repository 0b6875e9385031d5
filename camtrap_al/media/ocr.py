"""Detect and recognise lines of text with RapidOCR and its bundled models."""

from functools import cache
from math import ceil
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from camtrap_al.domain.errors import UserError

if TYPE_CHECKING:
    from rapidocr import RapidOCR

LINE_HEIGHT = 48  # pixels; the recogniser's input height
_SEARCH_WIDTH = 1024
_MAX_SCALE = 1.5
_PADDING = 16
_engine_lock = Lock()

PixelBox = tuple[int, int, int, int]  # left, top, right, bottom


class Character(NamedTuple):
    """A recognised character with its confidence and horizontal position."""

    text: str
    confidence: float
    x: float  # of its centre, in image pixels


def find_lines(image: Image.Image) -> list[PixelBox]:
    """Return the bounding box of each line of text in `image`."""
    with _engine_lock:
        engine = _load_engine(for_detection=True)
    scale = min(_SEARCH_WIDTH / max(image.size), _MAX_SCALE)
    strip = image.resize((ceil(image.width * scale), ceil(image.height * scale)))
    # The detector often misses text that touches the edge.
    padded = np.pad(np.asarray(strip), ((_PADDING, _PADDING), (0, 0), (0, 0)), mode="edge")
    corners = getattr(engine(padded), "boxes", None)
    if corners is None:
        return []
    corners = (corners - (0, _PADDING)) * (
        image.width / strip.width,
        image.height / strip.height,
    )
    corners = corners.clip(0, image.size)
    boxes = np.hstack([np.floor(corners.min(1)), np.ceil(corners.max(1))]).astype(int)
    return [(left, top, right, bottom) for left, top, right, bottom in boxes.tolist()]


def read_line(image: Image.Image, box: PixelBox, width: int) -> list[Character]:
    """Return the characters inside `box` of `image`, without spaces.

    The crop is resized to `width` pixels, and the run time grows with `width`.
    """
    with _engine_lock:
        engine = _load_engine(for_detection=False)
    line = image.crop(box).resize((max(width, LINE_HEIGHT), LINE_HEIGHT), Image.Resampling.BICUBIC)
    results = getattr(engine(line), "word_results", None)
    if not results or not (word_info := results[0]):
        return []
    column_width = (box[2] - box[0]) / word_info.line_txt_len
    return [
        Character(text, confidence, box[0] + (column + 0.5) * column_width)
        for word in zip(word_info.words, word_info.char_confs, word_info.word_cols, strict=True)
        for text, confidence, column in zip(*word, strict=True)
    ]


@cache
def _load_engine(*, for_detection: bool) -> RapidOCR:
    import rapidocr

    # Without explicit paths, RapidOCR would download a missing or modified model.
    model_directory = Path(rapidocr.__file__).parent / "models"
    models = {
        kind: max(model_directory.glob(f"*_{kind}_*.onnx"), default=None) for kind in ("det", "rec")
    }
    if not all(models.values()):
        raise UserError(
            f"The models that read info bars are not in {model_directory}. Reinstall rapidocr."
        )
    return rapidocr.RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_det": for_detection,
            "Global.use_rec": not for_detection,
            "Global.use_cls": False,
            "Global.use_vertical_padding": False,
            "Global.return_word_box": True,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
            "Det.model_path": str(models["det"]),
            "Det.limit_type": "max",
            "Det.limit_side_len": _SEARCH_WIDTH,
            "Rec.model_path": str(models["rec"]),
            "Rec.rec_img_shape": [3, LINE_HEIGHT, LINE_HEIGHT],  # no padding to 320 pixels
        }
    )
