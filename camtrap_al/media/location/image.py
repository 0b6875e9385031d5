"""Remove the metadata that can hold a location from a still, without re-encoding it.

A location can be in any maker note, comment, preview or trailer, so this keeps an allowlist.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from PIL import ExifTags, Image

from camtrap_al.media.exif import read_camera_tags
from camtrap_al.media.image import UnreadableMediaError, get_orientation, open_header
from camtrap_al.media.location.tiff import filter_tiff

_Tag = ExifTags.Base
_ALLOWED_TAGS = frozenset(
    ExifTags.Base[name]
    for name in """Make Model Orientation XResolution YResolution ResolutionUnit YCbCrPositioning
    Software Copyright DateTime DateTimeOriginal DateTimeDigitized SubsecTime SubsecTimeOriginal
    SubsecTimeDigitized OffsetTime OffsetTimeOriginal OffsetTimeDigitized ExifVersion ColorSpace
    ExifImageWidth ExifImageHeight ExposureTime FNumber ISOSpeedRatings Flash FocalLength
    AmbientTemperature""".split()  # noqa: SIM905
)
_EXIF_PREFIX = b"Exif\0\0"

_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # not stuffing, padding or a restart
_APP0, _APP1, _APP2, _APP14, _SOS, _EOI = 0xE0, 0xE1, 0xE2, 0xEE, 0xDA, 0xD9
_ALLOWED_JPEG_APP_PREFIXES = {_APP0: b"JFIF\0", _APP2: b"ICC_PROFILE\0", _APP14: b"Adobe"}
_JPEG_METADATA_PREFIXES = (_EXIF_PREFIX, b"http://ns.adobe.com/", b"Photoshop")
_ALLOWED_PNG_CHUNKS = frozenset(
    b"IHDR PLTE IDAT IEND tRNS gAMA cHRM sRGB iCCP cICP sBIT bKGD pHYs tIME acTL fcTL fdAT".split()
)
_ALLOWED_WEBP_CHUNKS = frozenset((b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF", b"ICCP"))
_WEBP_EXIF_FLAG, _WEBP_XMP_FLAG = 0x08, 0x04

LOCATION_KEYWORDS = re.compile(r"gps|latitude|location|:city|raw profile", re.IGNORECASE)


def strip_still_metadata(data: bytes) -> bytes:
    """Return the still `data` with only its pixels, colour profile and allowed EXIF tags.

    Raises `UnreadableMediaError` if `data` cannot be parsed.
    """
    image = open_header(data)
    try:
        match image.format:
            case "BMP":  # the format has no metadata
                return data
            case "TIFF":
                return filter_tiff(data, _ALLOWED_TAGS)
            case "PNG":
                return _filter_png(data, _build_exif(image))
            case "WEBP":
                return _filter_webp(data, _build_exif(image))
            case _:
                return _filter_jpeg(data, _build_exif(image))
    except (ValueError, OverflowError, struct.error) as error:
        raise UnreadableMediaError(f"malformed {image.format} structure ({error})") from None


def has_location_tags(image: Image.Image) -> bool:
    """Return whether `image` has GPS or IPTC tags, or other metadata that names a location."""
    try:
        exif = image.getexif()
        gps_tags = exif.get_ifd(ExifTags.IFD.GPSInfo)
        metadata = (image.info, dict(exif), exif.get_ifd(ExifTags.IFD.Exif))
    except Exception:  # Pillow raises many types on malformed tags, which may hold anything
        return True
    return (
        ExifTags.GPS.GPSLatitude in gps_tags
        or "photoshop" in image.info
        or _Tag.IPTCNAA in exif
        or bool(LOCATION_KEYWORDS.search(repr(metadata)))
    )


def overwrite_jpeg_metadata(frame: bytes) -> bytes:
    """Return the Motion JPEG `frame`, at the same length, with only its allowed EXIF tags."""
    output = bytearray(frame)
    for _, start, end in _iter_jpeg_segments(frame):
        if not frame.startswith(_JPEG_METADATA_PREFIXES, start + 4):
            continue
        size, payload = len(frame[start + 4 : end]), b""
        with suppress(UnreadableMediaError):
            if frame.startswith(_EXIF_PREFIX, start + 4):
                payload = _EXIF_PREFIX + _build_exif(open_header(frame))
        fits = len(_EXIF_PREFIX) < len(payload) <= size
        output[start + 4 : end] = payload.ljust(size, b"\0") if fits else bytes(size)
    return bytes(output)


def _build_exif(image: Image.Image) -> bytes:
    """Return an EXIF block with the allowed tags of `image`, or b"" if it has none.

    The capture time and orientation are set explicitly, as their source may be a maker note or XMP.
    """
    main_tags: dict[int, object] = {}
    exif_tags: dict[int, object] = {}
    if (orientation := get_orientation(image)) != 1:
        main_tags[_Tag.Orientation] = orientation
    if capture_time := read_camera_tags(image).taken_at:
        exif_tags[_Tag.DateTimeOriginal] = f"{capture_time:%Y:%m:%d %H:%M:%S}"
    with suppress(Exception):  # Pillow raises many types on malformed tags
        source = image.getexif()
        source_main, source_exif = (
            {tag: directory[tag] for tag in _ALLOWED_TAGS.intersection(directory)}
            for directory in (source, source.get_ifd(ExifTags.IFD.Exif))
        )
        return _serialise_exif(source_main | main_tags, source_exif | exif_tags)
    return _serialise_exif(main_tags, exif_tags)


def _serialise_exif(main_tags: dict[int, object], exif_tags: dict[int, object]) -> bytes:
    exif = Image.Exif()
    exif.update(main_tags)
    if exif_tags:
        exif[ExifTags.IFD.Exif] = exif_tags
    return exif.tobytes().removeprefix(_EXIF_PREFIX) if exif else b""


def _iter_jpeg_segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and end of each segment of the first image in `data`, after SOI.

    A scan's segment includes its entropy-coded data.
    """
    match = _JPEG_MARKER.search(data)
    while match:
        start, marker = match.start(), match[0][1]
        if marker == _EOI:
            yield marker, start, match.end()
            return
        end = match.end() + int.from_bytes(data[start + 2 : start + 4])
        match = _JPEG_MARKER.search(data, end)
        if marker == _SOS:
            end = match.start() if match else len(data)
        yield marker, start, end


def _filter_jpeg(data: bytes, exif: bytes) -> bytes:
    segments = [
        data[start:end]
        for marker, start, end in _iter_jpeg_segments(data)
        if marker < _APP0 or data.startswith(_ALLOWED_JPEG_APP_PREFIXES.get(marker, ()), start + 4)
    ]
    if exif:
        payload = _EXIF_PREFIX + exif
        index = 1 if segments[0][1] == _APP0 else 0
        segments.insert(index, struct.pack(">BBH", 0xFF, _APP1, len(payload) + 2) + payload)
    return b"".join([data[:2], *segments])


def _filter_png(data: bytes, exif: bytes) -> bytes:
    chunks, offset, chunk_type = [], 8, b""
    while chunk_type != b"IEND" and offset + 8 <= len(data):
        size, chunk_type = struct.unpack_from(">I4s", data, offset)
        if chunk_type in _ALLOWED_PNG_CHUNKS:
            chunks.append(data[offset : offset + size + 12])
        offset += size + 12
    if exif:
        body = b"eXIf" + exif
        chunks.insert(1, len(exif).to_bytes(4) + body + zlib.crc32(body).to_bytes(4))
    return b"".join([data[:8], *chunks])


def _filter_webp(data: bytes, exif: bytes) -> bytes:
    body, offset = bytearray(), 12
    while offset + 8 <= len(data):
        chunk_id, size = struct.unpack_from("<4sI", data, offset)
        end = offset + 8 + size + size % 2
        if chunk_id in _ALLOWED_WEBP_CHUNKS:
            body += data[offset:end]
        offset = end
    if body.startswith(b"VP8X"):  # only the extended format has metadata
        body[8] &= ~(_WEBP_EXIF_FLAG | _WEBP_XMP_FLAG)
        if exif:
            body[8] |= _WEBP_EXIF_FLAG
            body += struct.pack("<4sI", b"EXIF", len(exif)) + exif + bytes(len(exif) % 2)
    return struct.pack("<4sI4s", b"RIFF", len(body) + 4, b"WEBP") + body
