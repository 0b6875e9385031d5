"""Parse MegaDetector, AddaxAI and SpeciesNet JSON: boxes and species predictions."""

import mmap
import re
from array import array
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import msgspec

from camtrap_al.domain.annotation import EMPTY
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.prediction import ExternalClass

MAX_CLASSES_PER_IMAGE = 5

_EMPTY_CLASS_NAMES = ("blank", "empty", "false detection")
_UNKNOWN_CLASS_NAMES = ("no cv result", "unknown", "unidentified", "")

ANIMAL, PERSON, VEHICLE = range(3)
PEOPLE_THRESHOLD = 0.2  # upper bound for people and vehicles: a miss could be published

_KINDS_BY_NAME = {
    **dict.fromkeys(("person", "people", "human"), PERSON),
    **dict.fromkeys(("vehicle", "car"), VEHICLE),
    **dict.fromkeys(("empty", "blank"), None),
}
_DEFAULT_CATEGORIES = {"0": "empty", "1": "animal", "2": "person", "3": "vehicle"}
_CLASSES_BY_KIND: dict[int | None, ExternalClass] = {
    PERSON: ExternalClass("human"),
    VEHICLE: ExternalClass("vehicle"),
}
_OLD_DETECTOR = re.compile(r"(?<![a-z])(v|mdv?|megadetector)[ _]?[234](?!\d)", re.IGNORECASE)
_NEW_DETECTOR = re.compile(r"(v|md)1000|redwood", re.IGNORECASE)
_ERROR_HINT = "Give the JSON file that MegaDetector or SpeciesNet wrote."


@dataclass(frozen=True, slots=True)
class SpeciesScores:
    """The top-ranked species predictions of all images in a file."""

    classes: dict[ExternalClass, int] = field(default_factory=dict)  # class to index
    # Four values per row: image index, rank, class index and score.
    rows: array[float] = field(default_factory=lambda: array("d"))

    def add_image(
        self, image_index: int, ranked_classes: Iterable[tuple[ExternalClass | None, float]]
    ) -> None:
        """Append the (class, score) pairs of `image_index`, given best first in `ranked_classes`.

        A repeated class keeps its first rank. Raises ValueError for a score outside [0, 1].
        """
        scores: dict[ExternalClass, float] = {}
        for external_class, score in ranked_classes:
            if not 0 <= score <= 1.001:
                raise ValueError(f"the species score {score} is not between 0 and 1")
            if external_class and len(scores) < MAX_CLASSES_PER_IMAGE:
                scores.setdefault(external_class, min(score, 1))
        for rank, (external_class, score) in enumerate(scores.items()):
            self.rows.extend(
                (
                    image_index,
                    rank,
                    self.classes.setdefault(external_class, len(self.classes)),
                    score,
                )
            )


def parse_external_class(name: str, taxonomy: str = "") -> ExternalClass | None:
    """Return the class for `name` and `taxonomy`, or None if it denotes an unknown result.

    Either argument may be SpeciesNet's `id;class;order;family;genus;species;common name`.
    """
    ranks = (name if ";" in name else taxonomy).split(";")
    scientific_name = None
    if len(ranks) == 7:
        *higher_ranks, genus, species = ranks[1:6]
        lowest_rank = next(filter(None, [genus, *higher_ranks[::-1]]), "")
        scientific_name = f"{lowest_rank} {species}".strip().capitalize() or None
    name = " ".join(name.rpartition(";")[2].split()) or scientific_name or ""
    if name.lower() in _UNKNOWN_CLASS_NAMES:
        return None
    return (
        ExternalClass(EMPTY)
        if name.lower() in _EMPTY_CLASS_NAMES
        else ExternalClass(name, scientific_name)
    )


_parse_speciesnet_class = lru_cache(maxsize=4096)(parse_external_class)


class _DetectedBox(msgspec.Struct, gc=False):
    category: str | int
    conf: float
    bbox: tuple[float, float, float, float]
    frame_number: int | None = None  # in a clip
    classifications: list[tuple[str | int, float]] | None = None


class _Classifications(msgspec.Struct, gc=False):
    classes: list[str] = []
    scores: list[float] = []


class _Image(msgspec.Struct, gc=False):
    file: str | None = None  # MegaDetector
    filepath: str | None = None  # SpeciesNet
    detections: list[_DetectedBox] | None = None
    failure: str | None = None
    failures: list[str] | None = None
    classifications: _Classifications | None = None  # this and the next two are SpeciesNet's
    prediction: str | None = None
    prediction_score: float | None = None


class _DetectorMetadata(msgspec.Struct):
    megadetector_version: str | float | None = None
    typical_detection_threshold: float | None = None


class _AddaxInfo(msgspec.Struct):
    detection_model: str | None = None


class _Info(msgspec.Struct):
    format_version: str | float | None = None
    addaxai: _AddaxInfo | None = None
    detector: str | None = None
    detector_metadata: _DetectorMetadata | None = None


class _Document(msgspec.Struct):
    info: _Info | None = None
    detection_categories: dict[str, str] | None = None
    classification_categories: dict[str, str] | None = None
    classification_category_descriptions: dict[str, str] | None = None
    images: list[msgspec.Raw] | None = None
    predictions: list[msgspec.Raw] | None = None


@dataclass(slots=True)
class DetectorOutput:
    """The images of a results file, with the boxes that reach the confidence threshold.

    The threshold for people and vehicles is at most `PEOPLE_THRESHOLD`.
    """

    tool: str
    threshold: float
    undoes_mirroring: bool  # whether boxes of mirrored images refer to the upright image
    paths: list[str] = field(default_factory=list)
    failed: bytearray = field(default_factory=bytearray)
    # Eight values per box: index in `paths`, kind, confidence, frame, left, top, width, height.
    boxes: array[float] = field(default_factory=lambda: array("d"))
    species: SpeciesScores = field(default_factory=SpeciesScores)
    detector_ran: bool = False  # False for a classifier's file without boxes


def read_detector_json(file: Path, threshold: float | None = None) -> DetectorOutput:
    """Return the boxes and species predictions in `file`.

    `threshold` is the minimum box confidence. It defaults to the value in the file, or to the
    typical value for its detector. Raises `UserError` for an invalid file.
    """
    document = _parse_document(file)
    if document.predictions is not None:
        entries = document.predictions
        output = DetectorOutput("SpeciesNet", 0.2 if threshold is None else threshold, True)
    elif document.images is not None:
        entries = document.images
        threshold = _get_default_threshold(document.info) if threshold is None else threshold
        output = DetectorOutput("MegaDetector", threshold, False)
    else:
        raise UserError(f"{file}: it has no list of 'images' or 'predictions'. {_ERROR_HINT}")
    # A box of an unlisted category counts as an animal, so its image is never treated as empty.
    categories = _DEFAULT_CATEGORIES | (document.detection_categories or {})
    kinds = {
        key: _KINDS_BY_NAME.get(name.strip().lower(), ANIMAL) for key, name in categories.items()
    }
    decode = msgspec.json.Decoder(_Image, strict=False).decode
    taxonomies = document.classification_category_descriptions or {}
    classes = {
        key: parse_external_class(name, taxonomies.get(key, ""))
        for key, name in (document.classification_categories or {}).items()
    }
    for number, entry in enumerate(entries, 1):
        try:
            image = decode(entry)
            if classes:
                ranked_classes = _rank_box_classes(image, output.threshold, kinds, classes)
            else:
                ranked_classes = _rank_image_classes(image)
            output.species.add_image(len(output.paths), ranked_classes)
            _append_detections(output, image, kinds)
        except ValueError as error:
            raise UserError(f"{file}, image {number}: {error}. {_ERROR_HINT}") from None
        has_failed = image.failure or "DETECTOR" in (image.failures or ())
        output.detector_ran |= image.detections is not None or bool(has_failed)
    if not output.detector_ran and not output.species.rows:
        raise UserError(f"{file}: it holds neither boxes nor species. {_ERROR_HINT}")
    return output


def _parse_document(file: Path) -> _Document:
    """Return the top level of `file`, with each image as an unparsed slice of a memory map."""
    try:
        with file.open("rb") as stream:
            text = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
        start = len(BOM_UTF8) if text[: len(BOM_UTF8)] == BOM_UTF8 else 0
        return msgspec.json.decode(text[start:], type=_Document, strict=False)
    except OSError as error:
        raise UserError(f"{file}: cannot be read ({error.strerror}). Check the path.") from None
    except (msgspec.ValidationError, RecursionError) as error:
        raise UserError(f"{file}: not a detector's results ({error}). {_ERROR_HINT}") from None
    except ValueError as error:
        raise UserError(
            f"{file}: half-written, or not UTF-8 JSON ({error}). "
            "Let the detector finish, or copy its file again."
        ) from None


def _get_default_threshold(info: _Info | None) -> float:
    info = info or _Info()
    metadata = info.detector_metadata or _DetectorMetadata()
    if metadata.typical_detection_threshold is not None:
        return metadata.typical_detection_threshold
    model = info.addaxai and info.addaxai.detection_model
    name = " ".join(map(str, filter(None, (info.detector, metadata.megadetector_version, model))))
    # Files have named their detector since format 1.1, but AddaxAI and others leave it out.
    is_first_format = not info.addaxai and str(info.format_version) in ("None", "1", "1.0")
    if _OLD_DETECTOR.search(name) or (not name and is_first_format):
        return 0.8
    return 0.3 if _NEW_DETECTOR.search(name) else 0.2


def _rank_image_classes(image: _Image) -> list[tuple[ExternalClass | None, float]]:
    """Return SpeciesNet's final geofenced prediction for `image`, then its classifier's scores."""
    classifications = image.classifications
    ranked_classes = (
        [*zip(classifications.classes, classifications.scores, strict=False)]
        if classifications
        else []
    )
    if image.prediction:
        ranked_classes.insert(0, (image.prediction, image.prediction_score or 0))
    return [(_parse_speciesnet_class(name), score) for name, score in ranked_classes]


def _rank_box_classes(
    image: _Image,
    threshold: float,
    kinds: dict[str, int | None],
    classes: dict[str, ExternalClass | None],
) -> list[tuple[ExternalClass | None, float]]:
    if image.detections is None or image.failure:
        return []
    boxes = [box for box in image.detections if kinds.get(str(box.category), ANIMAL) is not None]
    if not (confident_boxes := [box for box in boxes if box.conf >= threshold]):
        return [(ExternalClass(EMPTY), 1 - max([0.0, *(box.conf for box in boxes)]))]
    ranked_classes: list[tuple[ExternalClass | None, float]] = []
    for box in confident_boxes:
        if box.classifications:
            ranked_classes += [(classes.get(str(key)), score) for key, score in box.classifications]
        elif external_class := _CLASSES_BY_KIND.get(kinds.get(str(box.category))):
            ranked_classes.append((external_class, box.conf))
    return sorted(ranked_classes, key=lambda pair: -pair[1])


def _append_detections(output: DetectorOutput, image: _Image, kinds: dict[str, int | None]) -> None:
    if not (path := image.file or image.filepath):
        raise ValueError("it has no 'file' or 'filepath'")
    has_failed = (
        image.detections is None or bool(image.failure) or "DETECTOR" in (image.failures or ())
    )
    for box in () if has_failed else image.detections or ():
        kind = kinds.get(str(box.category), ANIMAL)
        min_confidence = (
            output.threshold if kind == ANIMAL else min(output.threshold, PEOPLE_THRESHOLD)
        )
        if box.conf >= min_confidence and kind is not None:
            if not (box.conf <= 1.001 and all(-1 <= value <= 2 for value in box.bbox)):
                raise ValueError(
                    f"conf {box.conf} and bbox {box.bbox} must be fractions between 0 and 1"
                )
            frame = min(max(box.frame_number or 0, 0), 2**31)
            output.boxes.extend((len(output.paths), kind, box.conf, frame, *box.bbox))
    output.paths.append(path)
    output.failed.append(has_failed)
