"""Locate and read the timestamp that a camera prints in its info bar."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.media.metadata import compute_signature
from camtrap_al.media.ocr import LINE_HEIGHT, Character, PixelBox, find_lines, read_line
from camtrap_al.media.originals import read_first_frame
from camtrap_al.media.timestamp_text import BarTimestamp, parse_bar_timestamp

_STRIP_FRACTION = 0.12  # of the image height, at the top and at the bottom
_MIN_LINE_HEIGHT = 9  # pixels; in smaller text the recogniser confuses 0, 8 and 9
_MIN_PITCH = 7.0  # pixels between consecutive characters, for the same reason
_SOLID_TOLERANCE = 12  # maximum grey level difference between the rows of a bar
_MARGIN_CHARACTERS = 3  # the timestamp shifts when the hour or day gains a digit
_WORD_GAPS = (1.7, 2.6)  # character distances of a possible space and of a certain space
_SPACE = Character(" ", 1, 0)
_SIGNIFICANT_CHARACTERS = frozenset("0123456789ABCDEFGJLNOPRSTUVY")  # excludes the M of AM and PM

_DECODE_SIDE = 700  # pixels; keeps the smallest text legible
_NARROW_PITCH = 13  # pixels per character in the recogniser's input; narrower is faster
_WIDE_PITCH = 20
_MIN_SINGLE_CONFIDENCE = 0.9  # for every character of a single reading
_MIN_CONFIRMED_CONFIDENCE = 0.8  # for every character, in either of two matching readings


class BarLayout(NamedTuple):
    """The location and format of one camera's timestamp, for one image size."""

    boxes: list[PixelBox]
    pitch: float
    time_format: tuple[bool, bool] | None = None  # see `BarTimestamp.time_format`


class BarReading(NamedTuple):
    """A parsed timestamp and the recognised characters that form it."""

    timestamp: BarTimestamp
    characters: list[Character]

    @property
    def confidences(self) -> list[float]:
        """The confidence of each character that affects the timestamp's value."""
        return [
            character.confidence
            for character in self.characters
            if character.text.upper() in _SIGNIFICANT_CHARACTERS
        ]


def detect_bar_layout(image: Image.Image) -> BarLayout | None:
    """Return the layout of the timestamp in `image`, or None if no legible one is found."""
    width = image.width
    for top, bottom in _iter_search_strips(image):
        lines: dict[PixelBox, list[Character]] = {}
        line_boxes = find_lines(image.crop((0, top, width, bottom)))
        for left, upper, right, lower in sorted(line_boxes):
            if lower - upper >= _MIN_LINE_HEIGHT:
                box = left, top + upper, right, top + lower
                natural_width = (right - left) * LINE_HEIGHT // (lower - upper)
                lines[box] = read_line(image, box, natural_width * 2 // 3)
                # AM or PM may be detected as a separate line, which the margin then includes.
                if reading := parse_lines([*lines.values()]):
                    return _compute_layout(reading, lines, width)
    return None


def _iter_search_strips(image: Image.Image) -> Iterator[tuple[int, int]]:
    """Yield the (top, bottom) row ranges to search at the top and bottom edges of `image`.

    A solid bar is searched separately first, because the adjacent scene degrades detection.
    """
    height, strip_height = image.height, max(round(_STRIP_FRACTION * image.height), 1)
    row_medians = np.median(np.asarray(image.convert("L"))[:, :: image.width // 64 + 1], axis=1)
    for rows, at_top in (
        (row_medians[:strip_height], True),
        (row_medians[::-1][:strip_height], False),
    ):
        bar_height = int(np.argmax(np.abs(rows - rows[0]) > _SOLID_TOLERANCE))
        for row_count in (
            (bar_height, strip_height) if bar_height >= _MIN_LINE_HEIGHT else (strip_height,)
        ):
            yield (0, row_count) if at_top else (height - row_count, height)


def _compute_layout(
    reading: BarReading, lines: dict[PixelBox, list[Character]], width: int
) -> BarLayout | None:
    pitch = _estimate_pitch(reading.characters)
    if pitch < _MIN_PITCH:
        return None
    boxes: list[PixelBox] = []
    for (_, top, _, bottom), characters in lines.items():
        if xs := [character.x for character in characters if character in reading.characters]:
            left = max(0, round(min(xs) - _MARGIN_CHARACTERS * pitch))
            right = min(width, round(max(xs) + (_MARGIN_CHARACTERS + 1) * pitch))
            if boxes and left < boxes[-1][2] and boxes[-1][1] < (top + bottom) / 2 < boxes[-1][3]:
                left, previous_top, _, previous_bottom = boxes.pop()
                top, bottom = min(top, previous_top), max(bottom, previous_bottom)
            boxes.append((left, top, right, bottom))
    return BarLayout(boxes, pitch)


def parse_lines(lines: list[list[Character]]) -> BarReading | None:
    """Return the timestamp reading in `lines`, or None if there is none or it is ambiguous.

    It is ambiguous if treating a narrow gap as a space changes the time.
    """
    readings = {}
    for gap in _WORD_GAPS:
        spaced_characters = [
            character
            for line in lines
            if line
            for character in _insert_spaces(line, gap * _estimate_pitch(line))
        ]
        if timestamp := parse_bar_timestamp(
            "".join(character.text for character in spaced_characters)
        ):
            characters = [
                spaced_characters[index]
                for index in timestamp.character_indices
                if spaced_characters[index] != _SPACE
            ]
            readings[timestamp.text] = BarReading(timestamp, characters)
    return readings.popitem()[1] if len(readings) == 1 else None


def _insert_spaces(line: list[Character], gap: float) -> Iterator[Character]:
    """Yield the characters of `line` with a space at each distance above `gap` pixels.

    The recogniser omits most spaces.
    """
    for previous, character in pairwise([line[0], *line]):
        if character.x - previous.x > gap:
            yield _SPACE
        yield character
    yield _SPACE


def _estimate_pitch(characters: list[Character]) -> float:
    """Return the median distance in pixels between consecutive `characters`.

    It is measured over three characters, because each position is approximate.
    """
    steps = [abs(b.x - a.x) / 3 for a, b in zip(characters, characters[3:], strict=False)]
    return median(steps) if steps else float("inf")


class _Reference(NamedTuple):
    """The most recent fully read timestamp, for comparison with later images."""

    layout: BarLayout
    reading: BarReading
    pixels: NDArray[np.int16]  # the greyscale crop of the timestamp


def read_bar_timestamps(files: Sequence[Path]) -> dict[int, tuple[str | None, bytes]]:
    """Return (timestamp text, signature) by index for each readable one of `files`.

    All `files` must be from one camera. The text is None where no timestamp is legible.
    """
    reader, results = InfoBarReader(), {}

    def read_file(index: int) -> None:
        with suppress(UnreadableMediaError):
            image = read_first_frame(files[index], _DECODE_SIDE)
            results[index] = reader.read_timestamp(image), compute_signature(image)

    retry_indices: list[int] = []  # files read before the bar was found
    for index in range(len(files)):
        read_file(index)
        if not reader.has_found_bar:
            retry_indices.append(index)
    for index in retry_indices if reader.has_found_bar else ():
        read_file(index)
    return results


class InfoBarReader:
    """A timestamp reader for one camera, which caches the bar's layout for each image size."""

    def __init__(self) -> None:
        self._references: dict[tuple[int, int], _Reference] = {}
        self._failures: Counter[tuple[int, int]] = Counter()

    @property
    def has_found_bar(self) -> bool:
        """Whether a timestamp has been read from any image."""
        return bool(self._references)

    def read_timestamp(self, image: Image.Image) -> str | None:
        """Return the timestamp text in `image`, or None unless every character is legible."""
        reference = self._references.get(image.size)
        if reference and (text := _read_minutes_and_seconds(image, reference)):
            return text
        layout = reference.layout if reference else None
        if not layout or not (reading := _read_with_layout(image, layout)):
            # A search costs several readings, so repeated failures back off exponentially.
            self._failures[image.size] += 1
            if self._failures[image.size].bit_count() > 1:
                return None
            if not (layout := detect_bar_layout(image)) or not (
                reading := _read_with_layout(image, layout)
            ):
                return None
            if reference and _has_lost_meridiem(reference, layout, reading.timestamp):
                return None
            del self._failures[image.size]
        layout = layout._replace(time_format=reading.timestamp.time_format)
        self._references[image.size] = _Reference(
            layout, reading, _crop_timestamp_pixels(image, layout)
        )
        return reading.timestamp.text


def _has_lost_meridiem(reference: _Reference, layout: BarLayout, timestamp: BarTimestamp) -> bool:
    """Return whether `timestamp` lacks the AM or PM that `reference` had in the same rows."""
    (_, top, _, bottom), (_, reference_top, _, reference_bottom) = (
        layout.boxes[0],
        reference.layout.boxes[0],
    )
    is_overlapping = top < reference_bottom and reference_top < bottom
    return (
        is_overlapping and reference.reading.timestamp.has_meridiem and timestamp.may_lack_meridiem
    )


def _read_with_layout(image: Image.Image, layout: BarLayout) -> BarReading | None:
    def read_at_pitch(pitch: int) -> BarReading | None:
        reading = parse_lines([_read_box(image, box, pitch / layout.pitch) for box in layout.boxes])
        return (
            reading
            if reading and layout.time_format in (None, reading.timestamp.time_format)
            else None
        )

    first = read_at_pitch(_NARROW_PITCH)
    if (
        first and min(first.confidences) >= _MIN_SINGLE_CONFIDENCE and layout.time_format
    ):  # a new layout is always read twice
        return first
    second = read_at_pitch(_WIDE_PITCH)
    if not second or (first and first.timestamp.text != second.timestamp.text):
        return None
    is_confirmed = first and all(
        max(pair) >= _MIN_CONFIRMED_CONFIDENCE
        for pair in zip(first.confidences, second.confidences, strict=False)
    )
    return second if is_confirmed or min(second.confidences) >= _MIN_SINGLE_CONFIDENCE else None


def _read_minutes_and_seconds(image: Image.Image, reference: _Reference) -> str | None:
    """Return the timestamp text if only its minutes and seconds differ from `reference`.

    Otherwise return None. Reading only those digits is much faster than a full reading.
    """
    layout, (timestamp, characters), reference_pixels = reference
    colon_indices = [index for index, character in enumerate(characters) if character.text == ":"]
    if len(layout.boxes) > 1 or len(colon_indices) != 2:
        return None
    left, top, _, bottom = layout.boxes[0]
    changed_columns = left + np.flatnonzero(
        np.abs(_crop_timestamp_pixels(image, layout) - reference_pixels).max(0)
        > np.ptp(reference_pixels) / 4
    )
    changed_columns = changed_columns[
        (changed_columns > characters[0].x - 2 * layout.pitch)
        & (changed_columns < characters[-1].x + layout.pitch)
    ]
    if not len(changed_columns):
        return timestamp.text
    start, end = (
        characters[colon_indices[0]].x,
        characters[colon_indices[1] + 2].x + 0.8 * layout.pitch,
    )
    if changed_columns[0] < start or changed_columns[-1] > end:
        return None
    box = round(start), top, min(round(end), image.width), bottom
    recognised = _read_box(image, box, _WIDE_PITCH / layout.pitch)
    match = re.fullmatch(
        r"\W?([0-5]\d:[0-5]\d)", "".join(character.text for character in recognised), re.ASCII
    )
    if match and all(
        character.confidence >= _MIN_SINGLE_CONFIDENCE
        for character in recognised
        if character.text.isdigit()
    ):
        return timestamp.text[: -len(match[1])] + match[1]
    return None


def _read_box(image: Image.Image, box: PixelBox, scale: float) -> list[Character]:
    return read_line(image, box, round((box[2] - box[0]) * scale))


def _crop_timestamp_pixels(image: Image.Image, layout: BarLayout) -> NDArray[np.int16]:
    """Return the middle rows of the first box of `layout`, as outer rows may contain the scene."""
    left, top, right, bottom = layout.boxes[0]
    edge = (bottom - top) // 5
    return np.asarray(image.crop((left, top + edge, right, bottom - edge)).convert("L"), np.int16)
