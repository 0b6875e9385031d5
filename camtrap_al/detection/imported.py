"""Import an external detector's results: match them to media, and select a box for each file."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from camtrap_al.detection.detector import DetectorOutput, Frame, ScoredBox
from camtrap_al.domain.detection import Box
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.prediction import ExternalClass
from camtrap_al.formats.megadetector.results import ANIMAL, PERSON, VEHICLE, read_detector_json
from camtrap_al.media.cameras import infer_cameras_from_paths
from camtrap_al.media.image import read_orientation
from camtrap_al.media.paths import UNMATCHED, match_paths

if TYPE_CHECKING:
    from torch import Tensor

_MIRRORED_ORIENTATIONS = (2, 4, 5, 7)
_ORIENTATION_SAMPLE_SIZE = 16

_SAME_OBJECT_IOU = 0.8
_SAME_LOCATION_IOU = 0.5
_MIN_DETECTION_COUNT = 20
_MIN_VISIT_COUNT = 10
_VISIT_GAP_FRAMES = 3
_MAX_RESTING_FRAMES = 200  # frames for which an animal may remain motionless
_MAX_REPEAT_AREA = 0.3  # animals that fill the frame all get the same box
_SEED_CELL_SIZE = 0.02
_MIN_BOXES_PER_SEED = 3
_MAX_SEED_COUNT = 200


def find_mirrored_media(
    root: Path, paths: Sequence[str], media_indices: Iterable[int]
) -> dict[int, int]:
    """Return the EXIF orientation, by index, of each mirrored file among `media_indices`.

    `paths` are relative to `root`. Opening every file would be a second pass over a slow drive, so
    a directory is read in full only if an evenly spaced sample has a file that is not upright.
    """
    indices_by_directory = defaultdict(list)
    for media_index in media_indices:
        indices_by_directory[paths[media_index].rpartition("/")[0]].append(media_index)
    orientations = {}
    for indices in indices_by_directory.values():
        sample = indices[:: max(1, len(indices) // _ORIENTATION_SAMPLE_SIZE)]
        if any(read_orientation(root / paths[media_index]) != 1 for media_index in sample):
            for media_index in indices:
                if (
                    orientation := read_orientation(root / paths[media_index])
                ) in _MIRRORED_ORIENTATIONS:
                    orientations[media_index] = orientation
    return orientations


def unmirror_box(box: Box, orientation: int) -> Box:
    """Return `box` mapped from the stored to the upright image, for a mirrored `orientation`."""
    left, top, width, height = box
    from_right, from_bottom = max(0.0, 1 - left - width), max(0.0, 1 - top - height)
    return {
        2: Box(from_right, top, width, height),
        4: Box(left, from_bottom, width, height),
        5: Box(top, left, height, width),
        7: Box(from_bottom, from_right, height, width),
    }[orientation]


def find_repeat_detections(
    frame_indices: NDArray[np.intp], boxes: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Return a mask [n] of the `boxes` [n, 4] of one camera that show a static object.

    Each box is (left, top, width, height). `frame_indices` [n] index the camera's media in file
    order. A static object has the same box on many separate visits, or for longer than an animal
    rests. Animals on a trail also recur at one location, but vary in size and posture, so no single
    box matches the majority there.
    """
    is_repeat = np.zeros(len(boxes), bool)
    if len(boxes) < _MIN_DETECTION_COUNT:
        return is_repeat
    corners = np.vstack([boxes[:, :2].T, (boxes[:, :2] + boxes[:, 2:]).T]).astype(np.float32)
    cells = np.ravel_multi_index(tuple((corners / _SEED_CELL_SIZE).round().astype(int)), (64,) * 4)
    _, cell_of_box, counts = np.unique(cells, return_inverse=True, return_counts=True)
    for cell in np.argsort(-counts, kind="stable")[:_MAX_SEED_COUNT]:
        if counts[cell] < _MIN_BOXES_PER_SEED:
            break
        members = (cell_of_box == cell) & ~is_repeat
        if not members.any():
            continue
        reference_box = np.median(corners[:, members], axis=1)
        # A cell boundary may split an object's boxes, so recentre on all nearby boxes.
        is_nearby = _compute_iou(corners, reference_box) >= _SAME_OBJECT_IOU
        if is_nearby.sum() < _MIN_DETECTION_COUNT / 2:
            continue
        reference_box = np.median(corners[:, is_nearby], axis=1)
        iou = _compute_iou(corners, reference_box)
        is_same_object = iou >= _SAME_OBJECT_IOU
        if (
            _compute_area(reference_box) <= _MAX_REPEAT_AREA
            and is_same_object.sum() >= (iou >= _SAME_LOCATION_IOU).sum() / 2
            and _is_persistent(np.unique(frame_indices[is_same_object]))
        ):
            is_repeat |= is_same_object
    return is_repeat


def _is_persistent(frame_indices: NDArray[np.intp]) -> bool:
    visit_count = 1 + np.count_nonzero(np.diff(frame_indices) > _VISIT_GAP_FRAMES)
    is_recurrent = len(frame_indices) >= _MIN_DETECTION_COUNT and visit_count >= _MIN_VISIT_COUNT
    return bool(is_recurrent or len(frame_indices) > _MAX_RESTING_FRAMES)


def _compute_area(corners: NDArray[np.floating]) -> NDArray[np.floating]:
    return (corners[2] - corners[0]) * (corners[3] - corners[1])


def _compute_iou(
    corners: NDArray[np.floating], reference_box: NDArray[np.floating]
) -> NDArray[np.floating]:
    """Return the intersection over union [n] of `corners` [4, n] with `reference_box` [4]."""
    sides = np.minimum(corners[2:], reference_box[2:, None]) - np.maximum(
        corners[:2], reference_box[:2, None]
    )
    intersection = sides.clip(0).prod(0)
    return intersection / (
        _compute_area(corners) + _compute_area(reference_box) - intersection + 1e-12
    )


class DetectionState(StrEnum):
    """The outcome of an external detector for one media file."""

    NOT_IN_FILE = "not in file"
    FAILED = "failed"
    EMPTY = "empty"
    DETECTED = "detected"


class ImportedDetection(NamedTuple):
    """An external detector's result for one file. Without a box, the patch detector is used."""

    state: DetectionState
    box: Box | None = None  # None although DETECTED if every box was a repeat
    confidence: float | None = None
    person: bool = False
    vehicle: bool = False
    frame: int = 0  # number of the clip frame that contains `box`


@dataclass(frozen=True, slots=True)
class ImportedDetections:
    """The contents of a results file, matched to a list of media paths."""

    tool: str
    threshold: float
    per_media: list[ImportedDetection]  # parallel to the media paths
    entry_count: int  # images in the file
    matched_count: int  # entries that match a media path
    repeat_count: int  # boxes discarded as static objects
    classes: list[ExternalClass]
    predictions: NDArray[np.float64]  # rows of (media index, rank, class index, score)

    def format_summary(self) -> str:
        """Return a message for the user with the coverage and the count of each state."""
        states = Counter(detection.state for detection in self.per_media)
        media_count = len(self.per_media)
        covered_count = media_count - states[DetectionState.NOT_IN_FILE]
        counts = ", ".join(f"{states[state]:,} {state}" for state in reversed(DetectionState))
        text = (
            f"{self.tool} results cover {covered_count:,} of {media_count:,} photos "
            f"({1000 * covered_count // media_count / 10:g}%) "
            f"at threshold {self.threshold:g}: {counts}."
        )
        predicted_count = int(np.count_nonzero(self.predictions[:, 1] == 0))
        if predicted_count and not covered_count:
            text = f"{self.tool} results hold no boxes."
        if predicted_count:
            text += f" Species are predicted for {predicted_count:,} photos."
        if self.matched_count < self.entry_count:
            text += f" Entries that match no photo: {self.entry_count - self.matched_count:,}."
        if self.repeat_count:
            text += f" Boxes set aside as fixed objects: {self.repeat_count:,}."
        return text


class ImportedBoxDetector:
    """A `Detector` that looks up `boxes`, keyed by (media id, frame number), best first."""

    def __init__(self, boxes: Mapping[tuple[int, int], Sequence[Box]]) -> None:
        self._boxes = boxes

    def detect_animals(
        self, frames: Sequence[Frame], patches: Tensor | None
    ) -> list[DetectorOutput]:
        """Return the imported boxes of each of `frames`. `patches` is ignored.

        Each has confidence 1, because the import has already applied the detector's threshold.
        """
        boxes_by_frame = (self._boxes.get((frame.media_id, frame.number), ()) for frame in frames)
        return [
            DetectorOutput(tuple(ScoredBox(box, 1.0) for box in boxes)) for boxes in boxes_by_frame
        ]


def read_detections(
    file: Path,
    paths: Sequence[str],
    root: Path,
    cameras: Sequence[str] | None = None,
    threshold: float | None = None,
) -> ImportedDetections:
    """Return the results in the MegaDetector or SpeciesNet `file`, matched to `paths`.

    `paths` are relative to `root` and should be in file order. Each file gets its most confident
    animal box, or else person or vehicle box, that is not a static object of its camera. `cameras`
    is parallel to `paths` and is inferred from them by default. `threshold` is the minimum
    confidence, and None selects the detector's default.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise UserError(f"The detection threshold must be between 0 and 1, not {threshold:g}.")
    output = read_detector_json(file, threshold)
    media_index_by_entry = np.array(match_paths(file, output.paths, paths, root))
    output.paths.clear()
    is_failed = np.frombuffer(output.failed, np.bool_)
    is_matched = media_index_by_entry != UNMATCHED

    # A merged file lists a path twice if a failed run was repeated; the success takes precedence.
    per_media = [ImportedDetection(DetectionState.NOT_IN_FILE)] * len(paths)
    for state, entry_mask in (
        (DetectionState.FAILED, is_failed),
        (DetectionState.EMPTY, ~is_failed),
    ):
        entry_mask = entry_mask & output.detector_ran
        detection = ImportedDetection(state)
        for media_index in media_index_by_entry[is_matched & entry_mask].tolist():
            per_media[media_index] = detection

    table = np.frombuffer(output.boxes).reshape(-1, 8)
    media_indices, boxes = (
        media_index_by_entry[table[:, 0].astype(int)],
        _clip_to_frame(table[:, 4:]),
    )
    # People and vehicles are flagged even for low-confidence or repeated boxes.
    people, vehicles = (
        set(media_indices[table[:, 1] == category].tolist()) for category in (PERSON, VEHICLE)
    )
    is_usable = (
        (media_indices != UNMATCHED) & (boxes[:, 2:] > 0).all(1) & (table[:, 2] >= output.threshold)
    )
    media_indices, boxes = media_indices[is_usable], boxes[is_usable]
    category, confidence, frame = table[is_usable, 1:4].T
    is_repeat = _find_repeats_by_camera(
        media_indices, boxes, cameras or infer_cameras_from_paths(paths)
    )

    ranking = np.lexsort((-confidence, category != ANIMAL, is_repeat, media_indices))
    detected, first_rows = np.unique(media_indices[ranking], return_index=True)
    mirrored = (
        {} if output.undoes_mirroring else find_mirrored_media(root, paths, detected.tolist())
    )
    for media_index, best_row in zip(detected.tolist(), ranking[first_rows].tolist(), strict=True):
        box = None if is_repeat[best_row] else Box(*boxes[best_row].tolist())
        per_media[media_index] = ImportedDetection(
            DetectionState.DETECTED,
            unmirror_box(box, mirrored[media_index]) if box and media_index in mirrored else box,
            float(confidence[best_row]) if box else None,
            frame=int(frame[best_row]) if box else 0,
        )
    for media_index in (people | vehicles) - {UNMATCHED}:
        per_media[media_index] = per_media[media_index]._replace(
            person=media_index in people, vehicle=media_index in vehicles
        )
    return ImportedDetections(
        output.tool,
        output.threshold,
        per_media,
        entry_count=len(is_matched),
        matched_count=int(is_matched.sum()),
        repeat_count=int(is_repeat.sum()),
        classes=list(output.species.classes),
        predictions=_index_predictions_by_media(
            np.frombuffer(output.species.rows).reshape(-1, 4), media_index_by_entry
        ),
    )


def _index_predictions_by_media(
    rows: NDArray[np.float64], media_index_by_entry: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return `rows` with media indices for entry indices, keeping each file's last entry."""
    entries = rows[:, 0].astype(int)
    media_indices = media_index_by_entry[entries]
    latest_entries = np.zeros(media_index_by_entry.max() + 2, int)
    np.maximum.at(latest_entries, media_indices, entries)
    is_latest = (media_indices != UNMATCHED) & (entries == latest_entries[media_indices])
    return np.column_stack([media_indices, rows[:, 1:]])[is_latest]


def _clip_to_frame(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    corner = boxes[:, :2].clip(0, 1)
    return np.hstack([corner, (boxes[:, :2] + boxes[:, 2:]).clip(0, 1) - corner]).round(6)


def _find_repeats_by_camera(
    media_indices: NDArray[np.intp], boxes: NDArray[np.float64], cameras: Sequence[str]
) -> NDArray[np.bool_]:
    frame_indices = np.empty(len(cameras), np.intp)
    frame_counts: Counter[str] = Counter()
    for media_index, camera in enumerate(cameras):
        frame_indices[media_index] = frame_counts[camera]
        frame_counts[camera] += 1
    rows_by_camera = defaultdict(list)
    for row, media_index in enumerate(media_indices.tolist()):
        rows_by_camera[cameras[media_index]].append(row)
    is_repeat = np.zeros(len(media_indices), bool)
    for rows in rows_by_camera.values():
        is_repeat[rows] = find_repeat_detections(frame_indices[media_indices[rows]], boxes[rows])
    return is_repeat
