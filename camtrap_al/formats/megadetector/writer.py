"""Write MegaDetector's batch format 1.6, which Timelapse imports as recognitions."""

import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Any

from camtrap_al.domain.annotation import LabelType, Source
from camtrap_al.domain.groups import get_exact_count
from camtrap_al.domain.media import MediaRecord
from camtrap_al.domain.taxon import SpeciesList
from camtrap_al.formats.common.export_options import ExportOptions, ExportSummary
from camtrap_al.formats.common.json_stream import write_json_document
from camtrap_al.formats.common.survey import Survey, is_burst_level, iter_with_frame_counts
from camtrap_al.formats.megadetector.reader import EXTENSION_KEY, UNSEEN_KEY

DETECTION_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
CATEGORY_IDS_BY_TYPE = {
    LabelType.ANIMAL: "1",
    LabelType.UNKNOWN: "1",
    LabelType.PERSON: "2",
    LabelType.VEHICLE: "3",
}
WHOLE_FRAME = [0.0, 0.0, 1.0, 1.0]


def write_megadetector(survey: Survey, output_path: Path, options: ExportOptions) -> ExportSummary:
    """Write the labels of `survey` to `output_path` as detections, and return a summary."""
    class_ids: dict[str, str] = {}
    unlabelled_count = 0
    unseen_paths: dict[str, list[str]] = defaultdict(list)  # by label, serialised as JSON
    with write_json_document(output_path, "images") as document:
        images = document["images"]
        for record, frame_count in iter_with_frame_counts(survey.iter_media()):
            if is_burst_level(record, frame_count) and _get_detected_names(record, survey.species):
                # A detection would assert an animal in this frame, and none would assert "empty".
                unseen_paths[json.dumps(_serialise_label(record))].append(record.path)
            elif record.observations:
                images.append(_build_image_entry(record, survey.species, class_ids))
            elif record.problem:
                images.append({"file": record.path, "failure": record.problem, "detections": None})
            else:
                unlabelled_count += 1  # an entry without detections would mean "empty"
        document["info"] = {
            "format_version": "1.6",
            "detector": "camtrap-al",
            "classifier": "camtrap-al",
            "classification_completion_time": datetime.now().isoformat(" ", "seconds"),
            # Every entry is a final label, which a viewer's default threshold could hide.
            "detector_metadata": {
                "typical_detection_threshold": 0.01,
                "conservative_detection_threshold": 0.01,
            },
            EXTENSION_KEY: {
                "version": 1,
                UNSEEN_KEY: [
                    {"label": json.loads(label), "files": paths}
                    for label, paths in unseen_paths.items()
                ],
            },
        }
        document["detection_categories"] = DETECTION_CATEGORIES
        document["classification_categories"] = {
            class_id: name for name, class_id in class_ids.items()
        }
    notes = [f"Photos without a label, left out: {unlabelled_count:,}."] if unlabelled_count else []
    if unseen_count := sum(map(len, unseen_paths.values())):
        notes.append(
            f"Frames that nobody saw, left without an entry: {unseen_count:,}. The frame that was "
            "labelled for each burst has the detection, unless the answer names several species."
        )
    return ExportSummary(images.length, notes)


def _build_image_entry(
    record: MediaRecord, species: SpeciesList, class_ids: dict[str, str]
) -> dict[str, Any]:
    """Return the entry of `record`, with one detection per species. A human label scores 1."""
    confidence = 1.0 if record.confidence is None else record.confidence
    names = _get_detected_names(record, species)
    # With several species, the box cannot be attributed to one of them.
    box = record.box if record.box and len(names) == 1 else WHOLE_FRAME
    detections = []
    for name in names:
        detection: dict[str, Any] = {
            "category": CATEGORY_IDS_BY_TYPE[species.get_type(name)],
            "conf": confidence,
            "bbox": [round(coordinate, 4) for coordinate in box],
        }
        if name not in DETECTION_CATEGORIES.values():  # Timelapse rejects a name in both maps
            class_id = class_ids.setdefault(name, str(len(class_ids)))
            detection["classifications"] = [[class_id, confidence]]
        if record.frame_rate:
            detection["frame_number"] = record.frame
        detections.append(detection)
    image = {"file": record.path, "detections": detections, EXTENSION_KEY: _serialise_label(record)}
    if record.frame_rate:
        return image | {"frame_rate": record.frame_rate, "frames_processed": [record.frame]}
    return image


def _get_detected_names(record: MediaRecord, species: SpeciesList) -> list[str]:
    """Return the distinct names in the label of `record` that have a detection category."""
    names = dict.fromkeys(group.species for group in record.observations)
    return [name for name in names if species.get_type(name) in CATEGORY_IDS_BY_TYPE]


def _serialise_label(record: MediaRecord) -> dict[str, Any]:
    """Return the label of `record` as the JSON object that `label` reads."""
    counts = {
        name: get_exact_count(group for group in record.observations if group.species == name)
        for name in dict.fromkeys(group.species for group in record.observations)
    }
    label: dict[str, Any] = {"source": record.source, "scope": record.scope, "species": counts}
    if record.source is Source.HUMAN:
        label["seen"] = record.seen
        label["observations"] = [
            {"species": group.species, "count": group.count, "attributes": dict(group.attributes)}
            for group in record.observations
        ]
    if record.labeller:
        label["labeller"] = record.labeller
    if record.predicted_attributes:
        label["model_attributes"] = dict(record.predicted_attributes)
    return label
