"""Content digests, which identify a media file after it is moved or copied."""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO

from camtrap_al.media.file_names import is_clip

_DIGEST_BYTES = 16
_MAX_FULL_READ_BYTES = 256 * 2**10
_HEADER_BYTES = 64 * 2**10  # contains the EXIF tags
_SAMPLE_BYTES = 8 * 2**10


def compute_content_digest(data: bytes) -> bytes:
    """Return the SHA-256 digest of `data`, truncated to 16 bytes."""
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def compute_quick_digest(stream: BinaryIO) -> bytes:
    """Return a digest of the size, start, middle and end of `stream`.

    For a stream of at most 256 KiB, it equals `compute_content_digest` of the whole content.
    """
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if size <= _MAX_FULL_READ_BYTES:
        return compute_content_digest(stream.read())
    parts = [b"%d:" % size, stream.read(_HEADER_BYTES)]
    for start in (size // 2, size - _SAMPLE_BYTES):
        stream.seek(start)
        parts.append(stream.read(_SAMPLE_BYTES))
    return compute_content_digest(b"".join(parts))


def compute_file_digest(file: Path) -> bytes | None:
    """Return the content digest of a still `file` or the quick digest of a clip.

    Return None if `file` cannot be read.
    """
    try:
        with file.open("rb") as stream:
            if is_clip(file.name):
                return compute_quick_digest(stream)
            return hashlib.file_digest(stream, "sha256").digest()[:_DIGEST_BYTES]
    except OSError:
        return None
