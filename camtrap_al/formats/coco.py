"""Read and write COCO Camera Traps JSON."""

from datetime import date
from pathlib import Path
from typing import Any

from camtrap_al.domain.annotation import COUNT, EMPTY, LabelRow, Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.groups import get_detail_names
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.common.detail_columns import get_detail_names_by_key
from camtrap_al.formats.common.export_options import ExportOptions, ExportSummary
from camtrap_al.formats.common.json_stream import write_json_document
from camtrap_al.formats.common.label_file import (
    LabelFile,
    LabelFormat,
    ReadOptions,
    is_machine_source,
    is_marked_unseen,
    make_model_output_error,
    merge_rows_by_media,
    parse_json_attributes,
    parse_json_count,
    parse_json_string,
)
from camtrap_al.formats.common.survey import Survey, group_by_burst
from camtrap_al.formats.tables.table import make_column_key

BURST_COUNT_KEY = "sequence_count"
_SCORE_KEYS = ("score", "conf", "confidence")
_KNOWN_KEYS = {
    *("id", "image_id", "category_id", "sequence_level_annotation", "area", "iscrowd"),
    *("label_source", "labeller", "seen", "attributes", BURST_COUNT_KEY),
}
_DETECTOR_CLASSES = {"empty", "animal", "person", "human", "vehicle", "group"}


def read_coco(file: Path, document: dict[str, Any], options: ReadOptions) -> LabelFile:
    """Return the human labels in `document`, the parsed JSON of `file`.

    Raises `UserError` if it is invalid, or resembles detector output without `options.vouched`.
    """
    label_file = LabelFile(LabelFormat.COCO)
    detail_names: set[str] = set()
    filled_keys: set[str] = set()
    location = "the top level"
    try:
        images, categories, annotations = (
            document[key] for key in ("images", "categories", "annotations")
        )
        location = "images"
        paths = _index_by_id(images, "file_name")
        location = "categories"
        names = _index_by_id(categories, "name")
        for number, annotation in enumerate(annotations, 1):
            location = f"annotation {number}"
            has_score = any(annotation.get(key) is not None for key in _SCORE_KEYS)
            if is_machine_source(annotation.get("label_source", "model" if has_score else "human")):
                label_file.machine_row_count += 1
                continue
            observation = _parse_observation(
                annotation, names[str(annotation["category_id"])], options
            )
            filled_keys.update(
                key for key, value in annotation.items() if value not in (None, "", [])
            )
            detail_names.update(dict(observation.attributes), [COUNT] if observation.count else [])
            labeller = annotation.get("labeller")
            is_burst_scope = str(annotation.get("sequence_level_annotation")).lower() in (
                "true",
                "1",
            )
            label_file.rows.append(
                LabelRow(
                    location,
                    paths[str(annotation["image_id"])],
                    (observation,),
                    Scope.BURST if is_burst_scope else Scope.PHOTO,
                    parse_json_string(labeller) if labeller else None,
                    inherited=is_marked_unseen(annotation.get("seen")),
                    human_verified="label_source" in annotation,
                    stated_details=get_detail_names([observation]),
                )
            )
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise UserError(
            f"{file}, {location}: not valid COCO Camera Traps ({problem}). Check --format."
        ) from None
    if not options.vouched:
        _require_human_annotations(file, document, label_file)
    label_file.detail_names = frozenset(detail_names)
    detail_names_by_key = get_detail_names_by_key(options.attributes)
    if ignored_keys := sorted(
        key
        for key in filled_keys - _KNOWN_KEYS
        if detail_names_by_key.get(make_column_key(key)) not in detail_names
    ):
        label_file.notes.append(
            f"Filled keys that were not read: {', '.join(ignored_keys)}. To keep one that holds "
            "text as an attribute, pass the file again with --attribute and its name."
        )
    label_file.rows = merge_rows_by_media(label_file.rows)
    return label_file


def _parse_observation(
    annotation: dict[str, Any], species: str, options: ReadOptions
) -> Observation:
    attributes = parse_json_attributes(annotation.get("attributes"))
    if "label_source" not in annotation:  # from another tool: keep only known attributes
        candidates, names = (
            attributes | parse_json_attributes(annotation),
            get_detail_names_by_key(options.attributes),
        )
        attributes = {
            names[key]: candidates[name]
            for name in candidates
            if (key := make_column_key(name)) in names
        }
        attributes.pop(COUNT, None)
    count = parse_json_count(annotation.get("count", annotation.get(BURST_COUNT_KEY)))
    return Observation.from_attributes(species, count, attributes)


def _require_human_annotations(file: Path, document: dict[str, Any], label_file: LabelFile) -> None:
    """Raise `UserError` if the rows of `label_file` without a source resemble detector output.

    Detector output often loses its scores when it is converted to COCO.
    """
    unattributed_rows = [row for row in label_file.rows if not row.human_verified]
    names = {row.observations[0].species.lower() for row in unattributed_rows}
    category_names = {str(category["name"]).lower() for category in document["categories"]}
    has_only_detector_classes = "animal" in category_names and category_names <= _DETECTOR_CLASSES
    has_only_detector_classes |= "animal" in names and names <= _DETECTOR_CLASSES
    info = document.get("info")
    names_detector = isinstance(info, dict) and bool(info.keys() & {"detector", "classifier"})
    if unattributed_rows and (has_only_detector_classes or names_detector):
        raise make_model_output_error(
            file,
            "what looks like a detector's output",
            "Give the detector's own results to `add --detections`, or pass --vouch if a person "
            "looked at every photo.",
        )


def _index_by_id(entries: list[dict[str, Any]], key: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for entry in entries:
        if values.setdefault(str(entry["id"]), parse_json_string(entry[key])) != entry[key]:
            raise ValueError(f"the id {entry['id']} is used twice")
    return values


def write_coco(survey: Survey, output_path: Path, options: ExportOptions) -> ExportSummary:
    """Write the media and labels of `survey` to `output_path`, and return a summary."""
    categories = {EMPTY: 0}
    unlabelled_count = 0
    with write_json_document(output_path, "images", "annotations") as document:
        images, annotations = document["images"], document["annotations"]
        for burst in group_by_burst(survey.iter_media()):
            for frame_index, record in enumerate(burst):
                images.append(_build_image_entry(record, frame_index, len(burst)))
                unlabelled_count += not record.observations
                for observation in record.observations:
                    category = categories.setdefault(observation.species, len(categories))
                    annotations.append(
                        _build_annotation_entry(annotations.length, record, observation, category)
                    )
        document["info"] = {
            "version": "1",
            "description": "Exported by camtrap-al. Each annotation has a label_source.",
            "date_created": date.today().isoformat(),
        }
        document["categories"] = [
            {"id": category_id, "name": name} for name, category_id in categories.items()
        ]
    note = f"Images without an annotation, which are unlabelled, not empty: {unlabelled_count:,}."
    return ExportSummary(images.length, [note] if unlabelled_count else [])


def _build_image_entry(record: MediaRecord, frame_index: int, frame_count: int) -> dict[str, Any]:
    image: dict[str, Any] = {"id": record.path, "file_name": record.path, "location": record.camera}
    if record.width:
        image.update(width=record.width, height=record.height)
    if record.taken_at:
        image["datetime"] = record.taken_at.isoformat(" ", "seconds")
    if record.burst is not None:
        image.update(seq_id=str(record.burst), seq_num_frames=frame_count, frame_num=frame_index)
    if record.frame_rate:
        image["frame_rate"] = record.frame_rate
    if record.copy_of:
        image["copy_of"] = record.copy_of
    if record.problem:
        image["corrupt"] = True
    return image


def _build_annotation_entry(
    annotation_id: int, record: MediaRecord, observation: Observation, category_id: int
) -> dict[str, Any]:
    annotation = {
        "id": str(annotation_id),
        "image_id": record.path,
        "category_id": category_id,
        "sequence_level_annotation": record.scope is Scope.BURST,
        "label_source": record.source,
    }
    if observation.count:
        # A burst's count does not apply to an unseen frame.
        annotation[BURST_COUNT_KEY if record.seen is False else "count"] = observation.count
    if record.confidence is not None:
        annotation["score"] = record.confidence
    if record.seen is not None:
        annotation["seen"] = record.seen
    if observation.attributes:
        annotation["attributes"] = dict(observation.attributes)
    if record.predicted_attributes:
        annotation["model_attributes"] = dict(record.predicted_attributes)
    if record.labeller:
        annotation["labeller"] = record.labeller
    return annotation
