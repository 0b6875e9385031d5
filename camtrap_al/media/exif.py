"""Parse EXIF tags and Reconyx maker notes. Capture times are naive camera-local times."""

import re
import struct
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from camtrap_al.domain.media import CameraTags

if TYPE_CHECKING:
    from PIL import Image

_MIN_YEAR = 1990  # 1970 and 1980 are the epochs of clocks that were never set
_MAX_YEAR = 2098  # 2099 and 2106 result from counters with every bit set

_EXIF_TIME = re.compile(r"\s*(\d{4})\D(\d\d?)\D(\d\d?)\D+(\d\d?)\D(\d\d?)(?:\D(\d\d?))?")
_PLACEHOLDER_SERIAL = re.compile(r"(.)\1*|0?123456\d*|none|unknown|n/?a|", re.IGNORECASE)


def build_plausible_time(
    year: int, month: int, day: int, hour: int, minute: int, second: int
) -> datetime | None:
    """Return the datetime with these fields, or None if it is invalid or `year` is implausible."""
    if not _MIN_YEAR <= year <= _MAX_YEAR:
        return None
    try:
        return datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None


class _ReconyxLayout(NamedTuple):
    """The field offsets in the maker note of one family of Reconyx cameras."""

    magic_bytes: bytes
    time_offset: int
    time_format: str
    time_order: tuple[int, ...]  # the indices of year, month, day, hour, minute and second
    trigger_offset: int  # two bytes, of which one is "T" for time-lapse
    serial_slice: slice


_RECONYX_LAYOUTS = (
    # HyperFire, in little-endian and big-endian firmware variants
    _ReconyxLayout(b"\x01\xf1", 22, "<6H", (5, 3, 4, 2, 1, 0), 12, slice(42, 72)),
    _ReconyxLayout(b"\x01\xf1", 22, ">6H", (5, 3, 4, 2, 1, 0), 12, slice(42, 72)),
    _ReconyxLayout(b"RECONYXH2", 62, "<6H", (5, 3, 4, 2, 1, 0), 52, slice(126, 156)),
    _ReconyxLayout(b"RECONYXUF", 59, "<5BH", (5, 4, 3, 2, 1, 0), 52, slice(75, 90)),
)


def read_camera_tags(image: Image.Image) -> CameraTags:
    """Return the first plausible capture time, serial number and time-lapse flag of `image`."""
    from PIL import ExifTags  # lazy: every command imports this module

    try:
        tags = image.getexif()
        exif_ifd = tags.get_ifd(ExifTags.IFD.Exif)
        reconyx_tags = parse_reconyx_tags(exif_ifd.get(ExifTags.Base.MakerNote))
        time = (
            parse_exif_time(exif_ifd.get(ExifTags.Base.DateTimeOriginal))
            or parse_exif_time(exif_ifd.get(ExifTags.Base.DateTimeDigitized))
            or reconyx_tags.taken_at
            # Last, because editing software overwrites it; some cameras write nothing else.
            or parse_exif_time(tags.get(ExifTags.Base.DateTime))
        )
        serial = (
            _parse_serial(exif_ifd.get(ExifTags.Base.BodySerialNumber, "")) or reconyx_tags.serial
        )
    except Exception:  # corrupt tags must not make the image unreadable
        return CameraTags()
    return CameraTags(time, serial, reconyx_tags.time_lapse)


def parse_reconyx_tags(maker_note: object) -> CameraTags:
    """Return the tags in the Reconyx `maker_note`, or empty tags for any other value.

    Older models store the capture time only in the maker note.
    """
    if not isinstance(maker_note, bytes):
        return CameraTags()
    for layout in _RECONYX_LAYOUTS:
        end = layout.time_offset + struct.calcsize(layout.time_format)
        if maker_note.startswith(layout.magic_bytes) and len(maker_note) >= end:
            fields = struct.unpack_from(layout.time_format, maker_note, layout.time_offset)
            if time := build_plausible_time(*(fields[index] for index in layout.time_order)):
                trigger = maker_note[layout.trigger_offset : layout.trigger_offset + 2]
                time_lapse = trigger.lstrip(b"\0").startswith(b"T")
                return CameraTags(time, _parse_serial(maker_note[layout.serial_slice]), time_lapse)
    return CameraTags()


def parse_exif_time(value: object) -> datetime | None:
    """Return the datetime in the EXIF tag `value`, or None if it is malformed or implausible."""
    match = _EXIF_TIME.match(_convert_to_text(value))
    return build_plausible_time(*map(int, match.groups("0"))) if match else None


def _parse_serial(value: object) -> str | None:
    serial = re.sub(r"[^A-Za-z0-9-]", "", _convert_to_text(value))[:40]
    return None if _PLACEHOLDER_SERIAL.fullmatch(serial) else serial


def _convert_to_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
