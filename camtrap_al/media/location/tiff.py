"""Filter a TIFF file down to its image data and an allowlist of tags."""

import struct
from collections.abc import Collection

from PIL import ExifTags, TiffImagePlugin

_Tag = ExifTags.Base
# Width and height to the predictor, the tile layout, the sample format and the colour definition.
_IMAGE_STRUCTURE_TAGS = frozenset(
    {
        *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 280, 281, 284, 292, 293),
        *(301, 317, 318, 319, 320, 322, 323, 324, 325, 332, 338, 339, 340, 341, 347),
        *(529, 530, 531, 532, 34675),
    }
)
_DATA_RANGE_TAGS = (
    (_Tag.StripOffsets, _Tag.StripByteCounts),
    (_Tag.TileOffsets, _Tag.TileByteCounts),
)
_TYPE_SIZES = dict(enumerate((1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8), 1))
_INTEGER_FORMATS = {3: "H", 4: "I", 13: "I", 16: "Q", 18: "Q"}
_BIG_TIFF_VERSION = 43


def filter_tiff(data: bytes, allowed_tags: Collection[int]) -> bytes:
    """Return the TIFF file `data` with only its image data and `allowed_tags`.

    All other bytes are zeroed, so no offset changes. Raises `ValueError` or `struct.error` if
    `data` is malformed.
    """
    return _TiffFilter(data, allowed_tags).copy_pages()


class _TiffFilter:
    def __init__(self, data: bytes, allowed_tags: Collection[int]) -> None:
        self._data, self._output = data, bytearray(len(data))
        self._allowed_tags = {*allowed_tags, *_IMAGE_STRUCTURE_TAGS, ExifTags.IFD.Exif}
        self._byte_order = "<" if data.startswith(TiffImagePlugin.II) else ">"
        is_big_tiff = _BIG_TIFF_VERSION in data[2:4]
        self._offset = struct.Struct(self._byte_order + ("Q" if is_big_tiff else "I"))
        self._entry_count = struct.Struct(self._byte_order + ("Q" if is_big_tiff else "H"))
        self._entry = struct.Struct(self._byte_order + ("HHQ8s" if is_big_tiff else "HHI4s"))
        self._visited_offsets: set[int] = set()

    def copy_pages(self) -> bytes:
        """Copy the header and each page's IFD, and return the filtered file."""
        self._copy_range(0, 2 * self._offset.size)
        link_offset = self._offset.size
        while (page_offset := self._offset.unpack_from(self._output, link_offset)[0]) and (
            page_offset not in self._visited_offsets
        ):
            link_offset = self._copy_directory(page_offset, is_page=True)
        return bytes(self._output)

    def _copy_directory(self, offset: int, is_page: bool) -> int:
        """Copy the IFD at `offset`, and return the output offset of its link to the next IFD."""
        self._visited_offsets.add(offset)
        start = offset + self._entry_count.size
        end = start + self._entry_count.unpack_from(self._data, offset)[0] * self._entry.size
        next_offset = self._offset.unpack_from(self._data, end)[0] if is_page else 0
        entries, integers = [], {}
        for entry in self._entry.iter_unpack(self._data[start:end]):
            tag, value_type, count, value = entry
            if tag == _Tag.JPEGProc:
                raise ValueError("old-style JPEG compression is not supported")
            if tag not in self._allowed_tags:
                continue
            entries.append(self._entry.pack(*entry))
            if (size := count * _TYPE_SIZES.get(value_type, 0)) > len(value):
                value = self._copy_range(self._offset.unpack(value)[0], size)
            if code := _INTEGER_FORMATS.get(value_type):
                integers[tag] = struct.unpack_from(f"{self._byte_order}{count}{code}", value)
        for offsets_tag, sizes_tag in _DATA_RANGE_TAGS:
            offsets, sizes = integers.get(offsets_tag, ()), integers.get(sizes_tag, ())
            for data_offset, size in zip(offsets, sizes, strict=True):
                self._copy_range(data_offset, size)
        if is_page:
            for exif_offset in integers.get(ExifTags.IFD.Exif, ()):
                self._copy_directory(exif_offset, is_page=False)
        directory = self._entry_count.pack(len(entries)) + b"".join(entries)
        link_offset = offset + len(directory)
        self._output[offset:link_offset] = directory
        self._offset.pack_into(self._output, link_offset, next_offset)
        return link_offset

    def _copy_range(self, offset: int, size: int) -> bytes:
        content = self._data[offset : offset + size]
        self._output[offset : offset + len(content)] = content
        return content
