"""Metadata of a media file, and the record that exports read."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from camtrap_al.domain.annotation import Observation, Scope, Source
from camtrap_al.domain.detection import Box


class CameraTags(NamedTuple):
    """The values parsed from a file's EXIF tags and maker note."""

    taken_at: datetime | None = None
    serial: str | None = None
    time_lapse: bool = False  # triggered by the timer, not by the motion sensor


class HeaderMetadata(NamedTuple):
    """The metadata that can be read from a media file without decoding its pixels."""

    size: int  # of the file, in bytes
    modified: int  # mtime in seconds, used only to detect changes
    quick_digest: bytes
    tags: CameraTags
    duration: float | None = None  # of a clip, in seconds
    container_time: datetime | None = None  # a clip's creation time, which is often wrong


class ClipMetadata(NamedTuple):
    """The timing of a decoded clip."""

    duration: float  # seconds
    frame_rate: float
    first_frame: int  # the frame number of the motion onset


@dataclass(frozen=True, slots=True)
class ImageMetadata:
    """The metadata of a decoded still or clip."""

    digest: bytes  # 16 bytes, equal for byte-identical files
    width: int  # at full resolution, after applying the orientation
    height: int
    taken_at: datetime | None
    signature: bytes  # a greyscale thumbnail of the first frame, for near-duplicate detection
    size: int  # of the file, in bytes
    clip: ClipMetadata | None = None


class MediaRecord(NamedTuple):
    """One media file with its label, as exported. A tuple, so a million are cheap to create."""

    path: str
    camera: str
    burst: int | None  # None for an unreadable file
    taken_at: datetime | None  # naive, by the camera's clock
    width: int | None
    height: int | None
    observations: tuple[Observation, ...]  # empty if the file is unreadable or unlabelled
    source: Source | None
    confidence: float | None = None  # of a model's label
    scope: Scope = Scope.PHOTO
    seen: bool | None = None  # of a human label: False if it was propagated from the burst
    labeller: str | None = None
    labelled_at: datetime | None = None  # UTC
    edit_id: int | None = None  # the edit that set the human label
    box: Box | None = None  # the imported detection, or else the built-in detector's
    frame: int = 0  # the number of the clip frame that contains `box`
    frame_rate: float | None = None  # None for a still
    problem: str | None = None  # the error message, if the file is unreadable
    copy_of: str | None = None  # for a duplicate, the path of the first identical file
    id: int = 0
    predicted_attributes: tuple[tuple[str, str], ...] = ()

    @property
    def is_trusted(self) -> bool:
        """Whether the label is human or accepted, as opposed to an unaudited prediction."""
        return self.source is Source.HUMAN or self.source is Source.ACCEPTED
