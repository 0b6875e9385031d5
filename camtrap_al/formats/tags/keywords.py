"""Read a media file's keywords, and the fields that identify their author, from XMP and EXIF."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from camtrap_al.media.image import UnreadableMediaError, open_header, open_media_file

MAX_XMP_BYTES = 10_000_000
CLIP_END_BYTES = 1_000_000

# The XMP tag of each keyword list, with the pattern that separates its hierarchy levels.
_KEYWORD_LIST_SEPARATORS = {
    "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject": r"\|",
    "{http://www.digikam.org/ns/1.0/}TagsList": "/",
    "{http://ns.microsoft.com/photo/1.0/}LastKeywordXMP": "/",
    "{http://purl.org/dc/elements/1.1/}subject": r"\|",
}
_LIST_ITEM_TAG = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_IPTC_KEYWORDS = (2, 25)
_WINDOWS_KEYWORDS = 0x9C9E

_SOFTWARE_PROPERTIES = (
    "{http://ns.adobe.com/xap/1.0/}CreatorTool",
    "{http://ns.adobe.com/tiff/1.0/}Software",
)
_COMMENT_PROPERTY = "{http://ns.adobe.com/exif/1.0/}UserComment"
_CAPTION_PROPERTY = "{http://purl.org/dc/elements/1.1/}description"

Keyword = tuple[str, ...]  # its levels, the top first


@dataclass
class TagMetadata:
    """A file's keywords, and the fields in which a classifier identifies itself."""

    keywords: list[Keyword] = field(default_factory=list)
    software: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)

    def merge(self, fallback: TagMetadata) -> TagMetadata:
        """Return the fields of both, with the keywords of `fallback` only if this has none."""
        return TagMetadata(
            self.keywords or fallback.keywords,
            self.software + fallback.software,
            self.comments + fallback.comments,
            self.captions + fallback.captions,
        )


def parse_xmp(xmp: bytes) -> TagMetadata:
    """Return the metadata in `xmp`, or raise ValueError. Keyword lists are deduplicated."""
    if len(xmp) > MAX_XMP_BYTES:
        raise ValueError(f"its XMP is over {MAX_XMP_BYTES // 10**6} MB")
    try:
        root = ElementTree.fromstring(xmp.strip(b"\0 \r\n\t"))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"its XMP is damaged ({error})") from None
    keywords: list[Keyword] = []
    for tag, separator in _KEYWORD_LIST_SEPARATORS.items():
        texts = [
            item.text or "" for element in root.iter(tag) for item in element.iter(_LIST_ITEM_TAG)
        ]
        known_levels = {level for keyword in keywords for level in keyword}
        known_levels |= {level.replace("/", " ") for level in known_levels}  # digiKam's separator
        candidates = (_split_levels(text, separator) for text in texts)
        keywords += [
            levels
            for levels in candidates
            if levels and not (levels[-1] in known_levels and set(levels) <= known_levels)
        ]
    return TagMetadata(
        list(dict.fromkeys(keywords)),
        _get_property_values(root, *_SOFTWARE_PROPERTIES),
        _get_property_values(root, _COMMENT_PROPERTY),
        _get_property_values(root, _CAPTION_PROPERTY),
    )


def _get_property_values(root: ElementTree.Element, *names: str) -> list[str]:
    """Return the texts of the properties `names`, which may be elements or XML attributes."""
    texts = [text for name in names for node in root.iter(name) for text in node.itertext()]
    texts += [node.get(name, "") for node in root.iter() for name in names]
    return [*filter(None, map(str.strip, texts))]


def read_embedded_metadata(file: Path, *, with_keywords: bool = True) -> TagMetadata:
    """Return the metadata in the header of `file`, which is empty if it cannot be opened.

    Raises ValueError for corrupt keywords. Without `with_keywords`, they are ignored instead.
    """
    with suppress(UnreadableMediaError, OSError, SyntaxError):
        if file.suffix.lower() in (".mp4", ".mov", ".m4v"):
            return _parse_packet(_read_clip_xmp(file), with_keywords)
        with open_media_file(file) as stream, open_header(stream) as image:
            # For a PNG without EXIF in its header, `getexif` would decode the pixels.
            has_exif = "exif" in image.info or image.format == "TIFF"
            exif = image.getexif() if has_exif else Image.Exif()
            metadata = _parse_packet(image.info.get("xmp"), with_keywords)
            if with_keywords and not metadata.keywords:
                metadata.keywords = _read_legacy_keywords(image, exif)
            return metadata.merge(_parse_exif(exif))
    return TagMetadata()


def _parse_packet(xmp: bytes | None, is_required: bool) -> TagMetadata:
    try:
        return parse_xmp(xmp) if xmp else TagMetadata()
    except ValueError:
        if is_required:
            raise
        return TagMetadata()


def _parse_exif(exif: Image.Exif) -> TagMetadata:
    comment = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment, "")
    if isinstance(comment, bytes):
        # Eight bytes name the encoding. JSON is ASCII, so UTF-16 differs only by its zero bytes.
        comment = comment[8:].replace(b"\0", b"").decode(errors="ignore")
    return TagMetadata(
        software=[str(exif.get(ExifTags.Base.Software, ""))],
        comments=[str(comment)],
        captions=[str(exif.get(ExifTags.Base.ImageDescription, ""))],
    )


def _read_legacy_keywords(image: ImageFile.ImageFile, exif: Image.Exif) -> list[Keyword]:
    """Return the IPTC keywords of `image`, or else the Windows keywords in its `exif`."""
    iptc = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS, [])
    words = [_decode_iptc_keyword(word) for word in ([iptc] if isinstance(iptc, bytes) else iptc)]
    if not words and isinstance(windows_keywords := exif.get(_WINDOWS_KEYWORDS), bytes):
        words = windows_keywords.decode("utf-16-le", "replace").strip("\0").split(";")
    return [levels for word in words if (levels := _split_levels(word, r"\|"))]


def _decode_iptc_keyword(keyword: bytes) -> str:
    try:
        return keyword.decode()
    except UnicodeDecodeError:
        raise ValueError("its IPTC keywords are not in UTF-8") from None


def _read_clip_xmp(file: Path) -> bytes | None:
    """Return the XMP packet of the clip `file`, which precedes or follows the video data."""
    with file.open("rb") as stream:
        head_and_tail = stream.read(CLIP_END_BYTES)
        stream.seek(max(stream.tell(), file.stat().st_size - CLIP_END_BYTES))
        head_and_tail += stream.read()
    start = head_and_tail.rfind(b"<x:xmpmeta")
    packet, end, _ = head_and_tail[start:].partition(b"</x:xmpmeta>")
    return packet + end if start >= 0 and end else None


def _split_levels(text: str, separator: str) -> Keyword:
    return tuple(filter(None, map(str.strip, re.split(separator, text))))
