"""Read the metadata in a media file's header, without decoding it."""

import os
from pathlib import Path

from camtrap_al.domain.media import CameraTags, HeaderMetadata
from camtrap_al.media.digests import compute_quick_digest
from camtrap_al.media.exif import parse_exif_time, read_camera_tags
from camtrap_al.media.file_names import is_clip
from camtrap_al.media.image import open_header, open_media_file


def read_header(file: Path) -> HeaderMetadata:
    """Return the header metadata of `file`, or raise `UnreadableMediaError`."""
    with open_media_file(file) as stream:
        file_stat = os.fstat(stream.fileno())
        identity = file_stat.st_size, int(file_stat.st_mtime), compute_quick_digest(stream)
        if not is_clip(file.name):
            stream.seek(0)
            return HeaderMetadata(*identity, read_camera_tags(open_header(stream)))
    from camtrap_al.media.video import open_clip

    with open_clip(file) as clip:
        return HeaderMetadata(
            *identity, CameraTags(), clip.stated_duration, parse_exif_time(clip.creation_time)
        )
