"""Read the human observations of a Camtrap DP package."""

import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from urllib.parse import unquote

from camtrap_al.domain.annotation import COUNT, EMPTY, UNKNOWN, LabelRow, Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.groups import get_detail_names
from camtrap_al.formats.common.detail_columns import DetailColumns
from camtrap_al.formats.common.label_file import (
    LabelFile,
    LabelFormat,
    ReadOptions,
    is_marked_unseen,
    merge_rows_by_media,
    read_json,
)
from camtrap_al.formats.common.text import split_tags
from camtrap_al.formats.tables.dates import parse_timestamps
from camtrap_al.formats.tables.limits import check_row_count
from camtrap_al.formats.tables.observations import parse_count
from camtrap_al.formats.tables.table import Row, Table, read_table

DESCRIPTOR_FILE_NAME = "datapackage.json"
LABEL_TAG = "projectLabel"
# Tags of a frame whose label is inherited from its burst.
BURST_COUNT_TAG = "burstCount"
LABELLER_TAG = "labeller"
UNCLASSIFIED = "unclassified"
OBSERVATION_COLUMNS = ["observationID", "observationType"]
LABELS_BY_OBSERVATION_TYPE = {
    "blank": EMPTY,
    "unknown": UNKNOWN,
    "animal": UNKNOWN,  # seen, but not identified
    "human": "human",
    "vehicle": "vehicle",
}
_KNOWN_COLUMNS = (
    *(*OBSERVATION_COLUMNS, "deploymentID", "mediaID", "eventID", "eventStart", "eventEnd"),
    *("observationLevel", "scientificName", "observationTags", "classificationMethod"),
    *("classifiedBy", "classificationTimestamp", "classificationProbability"),
)
_RESERVED_TAGS = (LABEL_TAG, "source", "scope", "seen", BURST_COUNT_TAG, LABELLER_TAG)


def read_camtrap_dp(source: Path, options: ReadOptions) -> LabelFile:
    """Return the human labels of the package at `source`.

    `source` is the package's directory, its descriptor or its observations table. If
    `options.vouched` is set, an observation without a classificationMethod counts as human.
    """
    media_file, observations_file = _locate_tables(source)
    observations = read_table(observations_file, OBSERVATION_COLUMNS)
    media_table = read_table(media_file, ["mediaID", "deploymentID", "timestamp", "filePath"])
    timestamps = _read_time_column(media_file, media_table, "timestamp")
    rows_by_media_id = {
        row["mediaid"]: LabelRow(
            f"{media_file.name}, line {row.line}",
            _get_media_path(row),
            (),
            human_verified=True,
            taken_at=timestamp and timestamp.replace(tzinfo=None),
            camera=sys.intern(row["deploymentid"]),
        )
        for row, timestamp in zip(media_table, timestamps, strict=True)
    }
    details = DetailColumns(observations, options.attributes)
    label_file = LabelFile(
        LabelFormat.CAMTRAP_DP, camera_aliases=_read_deployment_aliases(media_file)
    )
    events: list[Row] = []
    labelled_media_ids, media_level_events = set(), set()
    unattributed_count = 0
    for row in observations:
        method = row["classificationmethod"].lower() or ("human" if options.vouched else "")
        if row["observationtype"].lower() == UNCLASSIFIED:
            if not _has_burst_label(row):
                continue
            method = "human"
        if method != "human":
            label_file.machine_row_count += method == "machine"
            unattributed_count += method != "machine"
        elif row["observationlevel"].lower() == "event" or not row.get_value("mediaid"):
            events.append(row)
        elif row["mediaid"] in rows_by_media_id:
            label_file.rows.append(
                _parse_label_row(row, rows_by_media_id[row["mediaid"]], details, options)
            )
            labelled_media_ids.add(row["mediaid"])
            media_level_events.add((row["deploymentid"], row.get_value("eventid") or None))
        else:
            raise row.make_error(
                f"mediaID '{row['mediaid']}' is not in {media_file.name}. Correct it."
            )
    events = [
        event
        for event in events
        if (event["deploymentid"], event["eventid"]) not in media_level_events
    ]
    unmatched_count = 0
    for event, media_ids in _iter_event_media(events, media_table, timestamps):
        unmatched_count += not media_ids
        check_row_count(
            observations_file, len(label_file.rows)
        )  # an event gives a row for each frame
        for media_id in (media_id for media_id in media_ids if media_id not in labelled_media_ids):
            label_row = _parse_label_row(event, rows_by_media_id[media_id], details, options)
            label_file.rows.append(replace(label_row, scope=Scope.BURST))
    if unmatched_count:
        label_file.notes.append(
            f"Observations passed over, as {media_file.name} has no photo of their deployment "
            f"between eventStart and eventEnd: {unmatched_count:,}."
        )
    if unattributed_count:
        label_file.notes.append(
            f"Observations passed over for lack of a classificationMethod: {unattributed_count:,}. "
            "Set it to human for those that a person made, or pass --vouch if all are."
        )
    details.report_ignored_columns(label_file, _KNOWN_COLUMNS)
    groups = [group for row in label_file.rows for group in row.observations]
    label_file.detail_names = frozenset(
        {COUNT, *(name for group in groups for name, _ in group.attributes)}
    )
    # Unlabelled media are kept because they help to match deployments to cameras.
    label_file.rows = merge_rows_by_media([*label_file.rows, *rows_by_media_id.values()])
    return label_file


def _read_deployment_aliases(media_file: Path) -> dict[str, list[str]]:
    """Return the location name, location ID and camera ID of each deploymentID."""
    file = media_file.with_name("deployments.csv")
    rows = read_table(file, ["deploymentID"]) if file.is_file() else ()
    columns = ("locationName", "locationID", "cameraID")
    return {row["deploymentid"]: [row.get_value(column) for column in columns] for row in rows}


def _locate_tables(source: Path) -> tuple[Path, Path]:
    """Return the paths of the media and observations tables of the package at `source`."""
    descriptor = source / DESCRIPTOR_FILE_NAME if source.is_dir() else source
    if not descriptor.exists() and (source / "observations.csv").is_file():
        return source / "media.csv", source / "observations.csv"
    if descriptor.suffix.lower() != ".json":
        return source.with_name("media.csv"), source
    try:
        resources = {
            entry["name"]: entry.get("path") for entry in read_json(descriptor)["resources"]
        }
        return descriptor.parent / resources["media"], descriptor.parent / resources["observations"]
    except KeyError, TypeError:
        raise UserError(
            f"{descriptor}: not Camtrap DP, as it names no files of media and observations. "
            "Check the file and --format."
        ) from None


def _get_media_path(row: Row) -> str:
    path = row["filepath"]
    if "://" in path:
        return row.get_value("filename") or unquote(path)
    # The export percent-encodes forbidden characters and keeps the original path as the ID.
    return row["mediaid"] if unquote(path) == row["mediaid"] else path


def _has_burst_label(row: Row) -> bool:
    """Return whether the tags of `row` hold the human label of its frame's burst."""
    tags = split_tags(row["observationtags"])
    return LABEL_TAG in tags and "seen" in tags


def _parse_label_row(
    row: Row, media_row: LabelRow, details: DetailColumns, options: ReadOptions
) -> LabelRow:
    """Return `media_row` with the label of the observation in `row`."""
    observation_type = row["observationtype"].lower()
    if observation_type not in (*LABELS_BY_OBSERVATION_TYPE, UNCLASSIFIED):
        raise row.make_error(
            f"observationType '{observation_type}' is not known. Use "
            f"{', '.join(LABELS_BY_OBSERVATION_TYPE)}."
        )
    tags = split_tags(row["observationtags"])
    scientific_name = row.get_value("scientificname") if observation_type == "animal" else ""
    name = tags.get(LABEL_TAG) or scientific_name or LABELS_BY_OBSERVATION_TYPE[observation_type]
    cells = details.read_cells(row)
    count = parse_count(row, cells.pop(COUNT, tags.get(BURST_COUNT_TAG, "")))
    # The export stores in tags any value for which the standard has no column or term.
    attribute_tags = (
        tags.keys() - {*_RESERVED_TAGS}
        if LABEL_TAG in tags
        else tags.keys() & {*options.attributes}
    )
    tag_attributes = {tag: tags[tag] for tag in attribute_tags if not tag.startswith("model_")}
    observation = Observation.from_attributes(name, count, cells | tag_attributes)
    return replace(
        media_row,
        row_reference=f"line {row.line}",
        observations=(observation,),
        # The export omits free text, so an absent attribute must not clear the stored one.
        stated_details=get_detail_names([observation]) if LABEL_TAG in tags else None,
        scope=Scope.BURST if tags.get("scope") == Scope.BURST else Scope.PHOTO,
        labeller=row.get_value("classifiedby") or tags.get(LABELLER_TAG),
        inherited=is_marked_unseen(tags.get("seen")),
    )


def _iter_event_media(
    events: list[Row], media_table: Table, timestamps: list[datetime | None]
) -> Iterator[tuple[Row, list[str]]]:
    """Yield each of `events` with its media IDs, matched by deployment and time."""
    if not events:
        return
    timelines = defaultdict(list)
    for row, timestamp in zip(media_table, timestamps, strict=True):
        timelines[row["deploymentid"]].append(
            (_get_posix_timestamp(row, "timestamp", timestamp), row["mediaid"])
        )
    for timeline in timelines.values():
        timeline.sort()
    file = events[0].table.file
    starts, ends = (_read_time_column(file, events, name) for name in ("eventstart", "eventend"))
    for event, start, end in zip(events, starts, ends, strict=True):
        timeline = timelines[event["deploymentid"]]
        start_index = bisect_left(
            timeline, _get_posix_timestamp(event, "eventStart", start), key=itemgetter(0)
        )
        end_index = bisect_right(
            timeline, _get_posix_timestamp(event, "eventEnd", end), key=itemgetter(0)
        )
        yield event, [media_id for _, media_id in timeline[start_index:end_index]]


def _read_time_column(file: Path, rows: Iterable[Row], column: str) -> list[datetime | None]:
    """Return the times under `column` in `rows` of `file`, with their UTC offsets."""
    return parse_timestamps(file, ((row.line, row[column]) for row in rows), keep_timezone=True)


def _get_posix_timestamp(row: Row, column: str, timestamp: datetime | None) -> float:
    if timestamp is None or timestamp.tzinfo is None:
        raise row.make_error(
            f"{column} needs a time and its offset, like 2024-03-31T18:05:00+02:00."
        )
    return timestamp.timestamp()
