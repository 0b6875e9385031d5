"""Read the human labels that a MegaDetector export of camtrap-al stores with its detections."""

from pathlib import Path
from typing import Any

from camtrap_al.domain.annotation import LabelRow, Observation, Scope, Source
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.groups import get_detail_names
from camtrap_al.formats.common.label_file import (
    LabelFile,
    LabelFormat,
    is_marked_unseen,
    make_model_output_error,
    parse_json_attributes,
    parse_json_count,
    parse_json_string,
)

EXTENSION_KEY = "camtrap_al"
UNSEEN_KEY = "unseen_frames"  # in `info`: the labels of frames that have no entry in `images`


def read_megadetector(file: Path, document: dict[str, Any]) -> LabelFile:
    """Return the human labels in `document`, the parsed JSON of `file`.

    Raises `UserError` if it is invalid or was not exported by camtrap-al.
    """
    if "detection_categories" not in document:
        raise UserError(
            f"{file}: not MegaDetector output (no detection_categories). Check --format."
        )
    label_file = LabelFile(LabelFormat.MEGADETECTOR)
    location = "the top level"
    try:
        if EXTENSION_KEY not in document.get("info", {}):
            raise make_model_output_error(
                file, "a detector's output", "Give it to `add --detections`."
            )
        for number, image in enumerate(document["images"], 1):
            location = f"image {number}"
            if (label := image.get(EXTENSION_KEY)) is None:
                continue
            if label["source"] != Source.HUMAN:
                label_file.machine_row_count += 1
                continue
            label_file.rows.append(_parse_label(location, image["file"], label))
        for number, entry in enumerate(document["info"][EXTENSION_KEY].get(UNSEEN_KEY, ()), 1):
            location = f"{UNSEEN_KEY} entry {number}"
            label_file.rows += [
                _parse_label(location, path, entry["label"]) for path in entry["files"]
            ]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(f"{file}, {location}: damaged ({error!r}). Export it again.") from None
    return label_file


def _parse_label(location: str, path: object, label: dict[str, Any]) -> LabelRow:
    """Return the human `label` of the file at `path`. `location` is for error messages."""
    groups = label.get("observations") or [
        {"species": name, "count": count} for name, count in label["species"].items()
    ]
    observations = tuple(map(_parse_observation, groups))
    return LabelRow(
        location,
        parse_json_string(path),
        observations,
        Scope(label["scope"]),
        parse_json_string(label.get("labeller") or "") or None,
        inherited=is_marked_unseen(label.get("seen")),
        human_verified=True,
        stated_details=get_detail_names(observations),
    )


def _parse_observation(group: dict[str, Any]) -> Observation:
    attributes = parse_json_attributes(group.get("attributes"))
    return Observation.from_attributes(
        parse_json_string(group["species"]), parse_json_count(group.get("count")), attributes
    )
