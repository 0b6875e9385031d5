"""The options and the result of an export."""

from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from pathlib import Path


class ExportFormat(StrEnum):
    """The values of `export --format`."""

    CSV = "csv"
    OBSERVATIONS = "observations"
    EVENTS = "events"
    CAMTRAPR = "camtrapr"
    CAMERA_OPERATION = "camera-operation"
    DETECTION_HISTORY = "detection-history"
    CAMTRAP_DP = "camtrap-dp"
    MEGADETECTOR = "megadetector"
    TIMELAPSE = "timelapse"
    COCO = "coco"
    FOLDERS = "folders"
    XMP = "xmp"


class IntervalFrom(StrEnum):
    """The reference point of the independence interval: camtrapR's `deltaTimeComparedTo`."""

    LAST_INDEPENDENT_RECORD = "last-independent-record"
    LAST_RECORD = "last-record"


class PartialOccasions(StrEnum):
    """The outcomes that are kept for an occasion in which the site was inactive on some day."""

    DETECTIONS = "detections"
    NOTHING = "nothing"
    ALL = "all"


@dataclass(frozen=True)
class Selection:
    """A filter on the media of a survey. An empty field does not restrict the selection."""

    cameras: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    species: tuple[str, ...] = ()
    first_day: date | None = None
    last_day: date | None = None


@dataclass(frozen=True)
class ExportOptions:
    """The settings of an export. Each format reads only the fields that apply to it."""

    species: tuple[str, ...] = ()  # empty selects all species
    with_people: bool = False
    with_predictions: bool = False
    with_notes: bool = False  # Camtrap DP
    with_labellers: bool = False  # Camtrap DP
    interval_minutes: int = 30
    interval_from: IntervalFrom = IntervalFrom.LAST_INDEPENDENT_RECORD
    occasion_days: int | None = None
    partial_occasions: PartialOccasions = PartialOccasions.DETECTIONS
    by_camera: bool = False
    sheet_directory: Path = Path("survey")  # Camtrap DP
    species_column: str = "Species"  # Timelapse
    use_symlinks: bool = False  # folders
    short_names: bool = False  # xmp


@dataclass
class ExportSummary:
    """The number of rows that an export wrote, and its notes for the user."""

    rows: int
    notes: list[str] = field(default_factory=list)
