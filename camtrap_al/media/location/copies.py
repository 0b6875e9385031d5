"""Copies of stills and clips that carry no location."""

from pathlib import Path

from camtrap_al.media.file_names import is_clip
from camtrap_al.media.image import open_header, open_media_file, read_bytes
from camtrap_al.media.location.image import has_location_tags, strip_still_metadata


def copy_without_location(source: Path, target: Path) -> None:
    """Write a lossless copy of `source` to `target` with no metadata that can hold a location.

    Raises `UnreadableMediaError` if `source` cannot be read or parsed.
    """
    if is_clip(source.name):
        from camtrap_al.media.location.video import strip_clip_metadata

        strip_clip_metadata(source, target)
    else:
        target.write_bytes(strip_still_metadata(read_bytes(source)))


def has_location(source: Path) -> bool:
    """Return whether the header of `source` has a location tag. Raises `UnreadableMediaError`."""
    if is_clip(source.name):
        from camtrap_al.media.location.video import has_clip_location

        return has_clip_location(source)
    with open_media_file(source) as stream:
        return has_location_tags(open_header(stream))
