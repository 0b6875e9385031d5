"""Render contact sheets: pages of numbered images that accompany a labelling sheet."""

import glob
import math
import os
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont, ImageOps

from camtrap_al.atomic import write_atomically
from camtrap_al.domain.detection import Box
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.media.originals import OriginalFile

TILES_PER_PAGE = 30

_COLUMN_COUNT = 3
_IMAGE_HEIGHT = 330  # the height of a frame, and the side of its square crop
_FRAME_WIDTH = 440
_CAPTION_HEIGHT = 38
_GAP = 18
_TILE_WIDTH = _FRAME_WIDTH + 4 + _IMAGE_HEIGHT
_TILE_HEIGHT = _IMAGE_HEIGHT + _CAPTION_HEIGHT
_CROP_MARGIN = 1.4
_PAGE_COLOUR, _PANEL_COLOUR, _TEXT_COLOUR, _ACCENT_COLOUR = (
    "#14171a",
    "#262b30",
    "#d8dde2",
    "#ffd23f",
)


class Tile(NamedTuple):
    """One numbered, captioned image on a contact sheet."""

    number: int
    original: OriginalFile
    box: Box | None
    caption: str
    short_side: int = 4000  # of the original image, in pixels


def paginate_tiles(tiles: Sequence[Tile], target: Path) -> dict[Path, Sequence[Tile]]:
    """Return `tiles` grouped by page file: `target`, then `<stem>-page2.jpg`, and so on."""
    return {
        target.with_stem(f"{target.stem}-page{number}") if start else target: (
            tiles[start : start + TILES_PER_PAGE]
        )
        for number, start in enumerate(range(0, len(tiles), TILES_PER_PAGE), 1)
    }


def find_continuation_pages(target: Path) -> list[Path]:
    """Return the existing page files that follow the first page, `target`."""
    return list(target.parent.glob(f"{glob.escape(target.stem)}-page*{target.suffix}"))


def draw_page(tiles: Sequence[Tile], file: Path) -> None:
    """Render `tiles` as one page and write it atomically to `file` as a JPEG."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        page = _compose_page(tiles, list(pool.map(_render_tile_images, tiles)))
    with write_atomically(file) as temporary_path:
        page.save(temporary_path, "JPEG", quality=88)


def _render_tile_images(tile: Tile) -> list[Image.Image] | str:
    """Return the frame of `tile` and, if it has a box, its crop; or an error message."""
    try:
        image = tile.original.read_image(_compute_decode_size(tile.box, tile.short_side))
    except UnreadableMediaError as reason:
        return f"No picture: {reason}"
    max_width = _FRAME_WIDTH if tile.box else _TILE_WIDTH
    scale = min(max_width / image.width, _IMAGE_HEIGHT / image.height)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    frame = image.resize(size, Image.Resampling.HAMMING, reducing_gap=1.0)
    if tile.box is None:
        return [frame]
    square = compute_square_crop(tile.box, image.size)
    crop = image.resize(
        (_IMAGE_HEIGHT, _IMAGE_HEIGHT), Image.Resampling.BICUBIC, square, reducing_gap=1.5
    )
    ImageDraw.Draw(frame).rectangle(
        [edge * scale for edge in square], outline=_ACCENT_COLOUR, width=2
    )
    # Night images have low contrast.
    stretched = ImageOps.autocontrast(crop, cutoff=0.2, preserve_tone=True)
    return [frame, Image.blend(crop, stretched, 0.6)]


def _compute_decode_size(box: Box | None, full_side: int) -> int:
    """Return the short side in pixels to decode at, allowing the crop to be upscaled by 1.5."""
    if box is None:
        return _IMAGE_HEIGHT
    crop_fraction = min(1.0, max(box.width, box.height, 0.01) * _CROP_MARGIN)
    return min(full_side, max(_IMAGE_HEIGHT, round(_IMAGE_HEIGHT / crop_fraction / 1.5)))


def compute_square_crop(box: Box, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return the pixel bounds of a square around `box` in an image of `size` (width, height)."""
    width, height = size
    padded_side = max(box.width * width, box.height * height) * _CROP_MARGIN
    side = math.ceil(min(max(padded_side, min(size) / 12), *size))
    left = round(min(max((box.left + box.width / 2) * width - side / 2, 0), width - side))
    top = round(min(max((box.top + box.height / 2) * height - side / 2, 0), height - side))
    return left, top, left + side, top + side


def _compose_page(tiles: Sequence[Tile], tile_images: list[list[Image.Image] | str]) -> Image.Image:
    column_count = min(_COLUMN_COUNT, len(tiles))
    column_stride, row_stride = _TILE_WIDTH + _GAP, _TILE_HEIGHT + _GAP
    size = (
        column_count * column_stride + _GAP,
        math.ceil(len(tiles) / column_count) * row_stride + _GAP,
    )
    page = Image.new("RGB", size, _PAGE_COLOUR)
    draw = ImageDraw.Draw(page)
    for index, (tile, images) in enumerate(zip(tiles, tile_images, strict=True)):
        left, top = (
            _GAP + index % column_count * column_stride,
            _GAP + index // column_count * row_stride,
        )
        draw.rectangle((left, top, left + _TILE_WIDTH - 1, top + _TILE_HEIGHT - 1), _PANEL_COLOUR)
        middle = top + _CAPTION_HEIGHT // 2
        draw.rectangle((left, top, left + 64, top + _CAPTION_HEIGHT - 1), _ACCENT_COLOUR)
        draw.text((left + 32, middle), str(tile.number), _PAGE_COLOUR, _load_font(28), "mm")
        draw.text(
            (left + 76, middle), _truncate_caption(tile.caption), _TEXT_COLOUR, _load_font(19), "lm"
        )
        top += _CAPTION_HEIGHT
        if isinstance(images, str):
            centre = left + _TILE_WIDTH // 2, top + _IMAGE_HEIGHT // 2
            draw.text(centre, _truncate_caption(images), _TEXT_COLOUR, _load_font(19), "mm")
            continue
        left += (_TILE_WIDTH + 4 - sum(image.width + 4 for image in images)) // 2
        for image in images:
            page.paste(image, (left, top + (_IMAGE_HEIGHT - image.height) // 2))
            left += image.width + 4
    return page


def _truncate_caption(caption: str) -> str:
    """Return `caption` as one line, truncated on the left to fit a tile.

    Accents are removed, because Pillow's default font has no accented letters.
    """
    letters = unicodedata.normalize("NFKD", " ".join(caption.split()))
    text = "".join(letter for letter in letters if not unicodedata.combining(letter))[-90:]
    while _load_font(19).getlength(text) > _TILE_WIDTH - 84:
        text = "..." + text[7:]
    return text


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
