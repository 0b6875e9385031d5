"""Read and validate the user's deployments table."""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import batched, pairwise
from pathlib import Path
from statistics import median

from camtrap_al.domain.deployment import Deployment
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.text import format_truncated_list
from camtrap_al.formats.deployments.locations import (
    SWAPPED_COORDINATES_MESSAGE,
    Position,
    compute_distance_km,
    load_timezone_positions,
    read_position,
    read_timezone,
)
from camtrap_al.formats.deployments.outages import (
    OutageColumns,
    find_outage_columns,
    is_date_only,
    parse_outages,
)
from camtrap_al.formats.tables.dates import parse_timestamps
from camtrap_al.formats.tables.table import MISSING_VALUES, Row, make_column_key, read_table

REQUIRED_COLUMNS = ("camera", "start", "end")
COLUMNS = ("camera", "latitude", "longitude", "start", "end", "timezone", "site")
MEDIA_DATE_COLUMNS = ("firstPhoto", "lastPhoto")  # informational, in the template
COLUMN_ALIASES = {
    "site": ("station", "location"),
    "latitude": ("lat",),
    "longitude": ("lon", "long", "lng"),
    "timezone": ("tz",),
}
SAME_SITE_KM = 1
SAME_SURVEY_KM = 100
SAME_ZONE_KM = 1500


@dataclass
class _Entry:
    row: Row
    deployment: Deployment
    position: Position | None
    dates_only: bool


class CameraNameResolver:
    """A callable that maps a typed or spreadsheet-altered name to its spelling in `cameras`."""

    def __init__(self, cameras: Iterable[str]) -> None:
        self._exact_names = set(cameras)
        self._names_by_key = {_normalise_name(camera): camera for camera in self._exact_names}

    def __call__(self, name: str) -> str:
        return (
            name
            if name in self._exact_names
            else self._names_by_key.setdefault(_normalise_name(name), name)
        )


def is_unfilled(file: Path) -> bool:
    """Return whether `file` is still a template, with no start or end date."""
    return not any(row["start"] or row["end"] for row in read_table(file, REQUIRED_COLUMNS))


def read_deployments(file: Path, cameras: Collection[str]) -> list[Deployment]:
    """Return the deployments in `file`, with their outages. `cameras` are the project's."""
    table = read_table(file, REQUIRED_COLUMNS)
    rows = list(table)
    if not rows:
        raise UserError(f"{file}: the table has no rows. Add one for each deployment.")
    outage_columns = find_outage_columns(table)
    time_columns = _list_time_columns(outage_columns)
    # Parse all columns together, so that any of them can determine the order of day and month.
    cells = [(row.line, row[column]) for row in rows for column in time_columns]
    timestamps_by_row = batched(
        parse_timestamps(file, cells, keep_timezone=True), len(time_columns), strict=True
    )
    resolve_camera, resolve_site = CameraNameResolver(cameras), CameraNameResolver(())
    entries_by_camera: dict[str, list[_Entry]] = {}
    for row, row_timestamps in zip(rows, timestamps_by_row, strict=True):
        timestamps = dict(zip(time_columns, row_timestamps, strict=True))
        start, end = timestamps["start"], timestamps["end"]
        if not row["camera"]:
            raise row.make_error("the camera is empty. Fill it in or delete the row.")
        camera = resolve_camera(row["camera"])
        if not start or not end:
            missing = " and no ".join(
                name for name, timestamp in (("start", start), ("end", end)) if not timestamp
            )
            raise row.make_error(f"camera '{camera}' has no {missing}. Fill that in.")
        previous_entries = entries_by_camera.setdefault(camera, [])
        site = _get_aliased_cell(row, "site") and resolve_site(_get_aliased_cell(row, "site"))
        entry = _parse_entry(
            row, camera, site, start, end, previous_entries[-1] if previous_entries else None
        )
        outages = parse_outages(row, outage_columns, timestamps, entry.deployment)
        entry.deployment = entry.deployment._replace(outages=outages)
        previous_entries.append(entry)
    entries = [entry for camera_entries in entries_by_camera.values() for entry in camera_entries]
    _reject_swapped_coordinates([entry for entry in entries if entry.position])
    for camera_entries in entries_by_camera.values():
        camera_entries.sort(key=lambda entry: entry.deployment.start)
        for first, second in pairwise(camera_entries):
            _reconcile_consecutive_entries(first, second)
    _require_known_cameras(entries_by_camera, cameras)
    return [entry.deployment for entry in entries]


def find_ignored_columns(file: Path) -> list[str]:
    """Return the headers of the columns in `file` with a value that `read_deployments` ignores.

    A column without a header is named by its number.
    """
    table = read_table(file, REQUIRED_COLUMNS)
    synonyms = [header for headers in COLUMN_ALIASES.values() for header in headers]
    time_columns = _list_time_columns(find_outage_columns(table))
    ignored = table.find_other_filled_columns(
        [*COLUMNS, *synonyms, *time_columns, *MEDIA_DATE_COLUMNS]
    )
    unnamed_indices = [
        index for index, name in enumerate(table.columns) if not make_column_key(name)
    ]
    for row in table:
        ignored += [
            header
            for column, headers in COLUMN_ALIASES.items()
            for header in headers
            if row.get_value(header) not in ("", _get_aliased_cell(row, column))
        ]
        ignored += [
            f"column {index + 1}"
            for index in unnamed_indices
            if index < len(row.cells) and row.cells[index].strip() not in MISSING_VALUES
        ]
    return list(dict.fromkeys(ignored))


def _list_time_columns(outage_columns: Iterable[OutageColumns]) -> list[str]:
    pairs = [("start", "end"), *((pair.from_column, pair.to_column) for pair in outage_columns)]
    return [column for pair in pairs for column in pair]


def _require_known_cameras(
    entries_by_camera: dict[str, list[_Entry]], cameras: Collection[str]
) -> None:
    """Raise `UserError` for an unknown camera name while one of `cameras` has no row.

    An unknown name alone is valid, because a camera may have captured no media.
    """
    unlisted_cameras = [camera for camera in cameras if camera not in entries_by_camera]
    for camera, (entry, *_) in entries_by_camera.items():
        if unlisted_cameras and camera not in cameras:
            raise entry.row.make_error(
                f"the project has no camera '{camera}', and the table has no row for "
                f"{format_truncated_list(unlisted_cameras)}. Correct the name, or give every "
                "camera a row."
            )


def _parse_entry(
    row: Row, camera: str, site: str, start: datetime, end: datetime, previous: _Entry | None
) -> _Entry:
    """Return the entry for `row`. An empty site, position or time zone is taken from `previous`."""
    dates_only = is_date_only(row["end"], end)
    if dates_only:
        end = end.replace(hour=23, minute=59, second=59)
    position = read_position(
        row, _get_aliased_cell(row, "latitude"), _get_aliased_cell(row, "longitude")
    )
    timezone = _get_aliased_cell(row, "timezone") or f"{start:%z}"
    timezone = timezone and read_timezone(row, timezone)
    if previous:
        site, timezone = (
            site or previous.deployment.site,
            timezone or previous.deployment.timezone or "",
        )
        position = position or (previous.position if site == previous.deployment.site else None)
    latitude, longitude = position or (None, None)
    deployment = Deployment(
        camera, site or camera, start, end, latitude, longitude, timezone or None
    )
    start, end = deployment.to_clock_time(start), deployment.to_clock_time(end)
    if end < start:
        raise row.make_error(f"camera '{camera}' has its end before its start. Correct the dates.")
    return _Entry(row, deployment._replace(start=start, end=end), position, dates_only)


def _reconcile_consecutive_entries(first: _Entry, second: _Entry) -> None:
    """End `first` before `second` if they share the day or the instant of a service visit.

    Raises `UserError` for any other overlap, or if the camera moved without a new site name.
    """
    first_deployment, second_deployment = first.deployment, second.deployment
    is_same_visit = second_deployment.start == first_deployment.end or (
        first.dates_only
        and first_deployment.site == second_deployment.site
        and second_deployment.start.date() == first_deployment.end.date()
    )
    if is_same_visit and first_deployment.start < second_deployment.start:
        first.deployment = first_deployment._replace(
            end=second_deployment.start - timedelta(seconds=1)
        )
    elif second_deployment.start <= first_deployment.end:
        later, earlier = sorted((first.row, second.row), key=lambda row: -row.line)
        raise later.make_error(
            f"this deployment of camera '{first_deployment.camera}' overlaps the one on line "
            f"{earlier.line}. Correct the dates, or give times of day."
        )
    if (
        first_deployment.site == second_deployment.site == first_deployment.camera
        and first.position
        and second.position
        and compute_distance_km(first.position, second.position) > SAME_SITE_KM
    ):
        raise second.row.make_error(
            f"camera '{first_deployment.camera}' has other coordinates on line {first.row.line}. "
            "If it was moved, give each place its own name in a column `site`."
        )


def _reject_swapped_coordinates(entries: list[_Entry]) -> None:
    """Raise `UserError` if a position is near the other `entries` or its zone only when swapped."""
    positions = [entry.position for entry in entries if entry.position]
    if not positions:
        return
    latitudes, longitudes = zip(*positions, strict=True)
    centre = positions[0] if len(positions) < 3 else (median(latitudes), median(longitudes))
    for entry, position in zip(entries, positions, strict=True):
        timezone = entry.deployment.timezone or ""
        references = [
            (load_timezone_positions().get(timezone), SAME_ZONE_KM, f"the time zone {timezone}"),
            (centre, SAME_SURVEY_KM, "the other cameras"),
        ]
        for reference, radius_km, name in references:
            if not reference or abs(position[1]) > 90:
                continue
            distance_km, swapped_distance_km = (
                compute_distance_km(position, reference),
                compute_distance_km(position[::-1], reference),
            )
            if (
                swapped_distance_km < radius_km < distance_km
                and 3 * swapped_distance_km < distance_km
            ):
                raise entry.row.make_error(
                    f"{SWAPPED_COORDINATES_MESSAGE}, since they lie {distance_km:,.0f} km from "
                    f"{name}. Exchange them."
                )


def _get_aliased_cell(row: Row, column: str) -> str:
    return next(filter(None, map(row.get_value, (column, *COLUMN_ALIASES[column]))), "")


def _normalise_name(name: str) -> str:
    """Return a comparison key for `name`, without the leading zeros that spreadsheets drop."""
    key = (
        unicodedata.normalize("NFKC", " ".join(name.replace("\\", "/").split()))
        .casefold()
        .rstrip(".")
    )
    return key.lstrip("0") if key.isdecimal() else key
