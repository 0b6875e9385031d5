"""Read a project's original media files, and verify that they have not been replaced."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from camtrap_al.domain.media import ImageMetadata
from camtrap_al.media.digests import compute_content_digest, compute_file_digest
from camtrap_al.media.file_names import is_clip
from camtrap_al.media.metadata import compute_signature, extract_image_metadata

if TYPE_CHECKING:
    from PIL.Image import Image

OVERWRITTEN_PROBLEM = "another photo has taken its place on the drive"

# Tolerances in grey levels between the signatures of one image decoded at two scales.
_MAX_MEAN_DIFFERENCE, _MAX_PIXEL_DIFFERENCE = 1.0, 2
_SIGNATURE_DECODE_SIDE = 448


@dataclass(frozen=True, slots=True)
class OriginalFile:
    """A media file's path and stored identity. Reading it may raise `UnreadableMediaError`."""

    file: Path
    size: int | None  # None if the file was never read
    digest: bytes | None
    signature: bytes | None
    exif_time: datetime | None
    key_frame: int = 0

    def read_image(self, min_side: int | None = None) -> Image:
        """Return the upright still or the clip's key frame. `min_side` is as in `decode_image`."""
        # Imported lazily, so that commands that decode no image start without Pillow.
        from camtrap_al.media.image import decode_image, read_bytes

        if is_clip(self.file.name):
            from camtrap_al.media.video import read_frames

            self.require_unchanged_image()
            return read_frames(self.file, [self.key_frame], min_side)[0]
        data = read_bytes(self.file)
        if self.size and self.digest and compute_content_digest(data) != self.digest:
            self.require_unchanged_image()
        return decode_image(data, min_side)

    def iter_playback_frames(
        self, start_second: float, max_side: int, rate: float = 10
    ) -> Iterator[tuple[float, Image]]:
        """Return an iterator of (time in seconds, image) for the clip, from `start_second`.

        It yields about `rate` images per second, each at most `max_side` pixels on a side.
        """
        from camtrap_al.media.video import iter_playback_frames

        self.require_unchanged_image()
        return iter_playback_frames(self.file, start_second, max_side, rate)

    def require_unchanged_image(self) -> None:
        """Raise `UnreadableMediaError` if the file's image has changed. Edited tags are allowed."""
        if self.has_same_bytes():
            return
        from camtrap_al.media.image import UnreadableMediaError

        if not self.is_same_image(read_current_metadata(self.file)):
            raise UnreadableMediaError(OVERWRITTEN_PROBLEM)

    def is_overwritten(self) -> bool:
        """Return whether the path has a different image. A missing or corrupt file gives False."""
        if self.has_same_bytes():
            return False
        from camtrap_al.media.image import UnreadableMediaError

        try:
            return not self.is_same_image(read_current_metadata(self.file))
        except UnreadableMediaError:
            return False

    def has_same_bytes(self) -> bool:
        """Return whether the file matches the stored digest, or no digest is stored."""
        return not (self.size and self.digest) or compute_file_digest(self.file) == self.digest

    def is_same_image(self, metadata: ImageMetadata) -> bool:
        """Return whether the signature in `metadata` matches the stored one within tolerance."""
        if not self.signature:
            return False
        differences = [abs(a - b) for a, b in zip(self.signature, metadata.signature, strict=True)]
        # One camera's images are all similar, so large pixel differences require an equal time.
        has_same_time = self.exif_time is not None and self.exif_time == metadata.taken_at
        return sum(differences) / len(differences) < _MAX_MEAN_DIFFERENCE and (
            has_same_time or max(differences) <= _MAX_PIXEL_DIFFERENCE
        )


def read_first_frame(file: Path, min_side: int | None = None) -> Image:
    """Return the still or first clip frame in `file`, or raise `UnreadableMediaError`.

    `min_side` is as in `decode_image`. The file is not compared with a stored identity.
    """
    from camtrap_al.media.image import decode_image, read_bytes

    if is_clip(file.name):
        from camtrap_al.media.video import read_frames

        return read_frames(file, [0], min_side)[0]
    return decode_image(read_bytes(file), min_side)


def read_current_metadata(file: Path) -> ImageMetadata:
    """Return the metadata of the current content of `file`, or raise `UnreadableMediaError`."""
    from camtrap_al.media.image import decode_image, read_bytes

    if is_clip(file.name):
        image, digest = read_first_frame(file), compute_file_digest(file) or b""
        return ImageMetadata(
            digest, *image.size, None, compute_signature(image), file.stat().st_size
        )
    data = read_bytes(file)
    return extract_image_metadata(data, decode_image(data, _SIGNATURE_DECODE_SIDE))
