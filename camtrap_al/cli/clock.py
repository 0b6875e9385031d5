"""The `clock` command."""

import re
from collections import defaultdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from camtrap_al.cli.terminal import (
    AsJson,
    Labeller,
    format_count,
    open_project,
    print_json,
    print_result,
    print_table,
)
from camtrap_al.domain.errors import UserError
from camtrap_al.media.timestamp_text import DateOrder

if TYPE_CHECKING:
    from dateutil.relativedelta import relativedelta

    from camtrap_al.storage.project import Project

CORRECTION_PANEL = "Correction (choose one)"

_UNIT_PATTERNS = (
    "y(?:ears?)?",
    "mo(?:nths?)?",
    "d(?:ays?)?",
    "h(?:ours?)?",
    "m(?:in(?:ute)?s?)?",
    "s",
)
_OFFSET_PATTERN = re.compile(
    "([+-]?)" + "".join(rf"(?:(\d{{1,10}}){unit})?" for unit in _UNIT_PATTERNS)
)


def clock(
    context: typer.Context,
    camera: Annotated[
        str | None,
        typer.Argument(help="The camera to correct. Without it, the cameras are listed."),
    ] = None,
    offset: Annotated[
        str | None,
        typer.Option(
            metavar="SPAN",
            rich_help_panel=CORRECTION_PANEL,
            help="Add this to the times, as in +1h, -2d3h30m or +1y2mo. The units are y, mo, d, "
            "h, m and s.",
        ),
    ] = None,
    true_time: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M"],
            metavar="TIME",
            rich_help_panel=CORRECTION_PANEL,
            help="When the first of the photos was really taken, as in '2026-05-31 14:00'. The "
            "others move with it.",
        ),
    ] = None,
    first_path: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="PHOTO", help="Shift only from this photo on, in shooting order."
        ),
    ] = None,
    last_path: Annotated[
        str | None,
        typer.Option(
            "--to", metavar="PHOTO", help="Shift only up to this photo, in shooting order."
        ),
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option(
            rich_help_panel=CORRECTION_PANEL,
            help="How the camera's info bars or file names write dates.",
        ),
    ] = None,
    labeller: Labeller = None,
    as_json: AsJson = False,
) -> None:
    """List the cameras and their clock problems, or shift a camera's times."""
    from camtrap_al.services.annotation.recording import get_current_user
    from camtrap_al.services.ingestion.clocks import set_date_order, shift_clock

    project = open_project(context)
    correction = true_time if offset is None else _parse_offset(offset)
    option_count = sum(option is not None for option in (offset, true_time, date_order))
    if camera is None and not option_count:
        _print_cameras(project, as_json)
    elif camera is not None and option_count == 1 and correction is not None:
        shift = shift_clock(
            project,
            camera,
            correction,
            first_path,
            last_path,
            author=labeller or get_current_user(),
        )
        print_result(
            f"Shifted {format_count(shift.media_count, 'photo')}: "
            f"{shift.first_path} to {shift.first_time}."
        )
        print_result(f"`camtrap-al undo {shift.edit_id}` reverses that.")
    elif camera is not None and option_count == 1 and date_order and not (first_path or last_path):
        dated_count = set_date_order(project, camera, date_order)
        print_result(f"Camera {camera} now has a time for {format_count(dated_count, 'photo')}.")
    else:
        raise UserError(
            "Name a camera with either --offset, --true-time or (for all its photos) --date-order, "
            "or give none of them."
        )


def _print_cameras(project: Project, as_json: bool) -> None:
    """Print the media count, date range, timestamp sources and clock faults of each camera."""
    from camtrap_al.services.ingestion.grouping import get_clock_warnings

    problems, sources = defaultdict(list), project.capture_times.count_media_by_source()
    for warning in get_clock_warnings(project):
        problems[warning.camera].append(warning.text)
    cameras: list[dict[str, Any]] = [
        {"camera": name, "photos": media_count, "first": start, "last": end,
         "time_sources": sources.get(name, {}), "problems": problems[name]}
        for name, media_count, start, end in project.inventory.list_camera_spans()
    ]  # fmt: skip
    if as_json:
        print_json(cameras)
        return
    for camera in cameras:
        camera["time_sources"] = ", ".join(
            f"{name} {count:,}" for name, count in camera["time_sources"].items()
        )
        camera["problems"] = " ".join(camera["problems"])
    columns = ["camera", ">photos", "first", "last", "times from", "problems"]
    print_table(columns, ([*camera.values()] for camera in cameras))


def _parse_offset(text: str) -> relativedelta:
    """Return the signed offset that `text` specifies, such as `-2d3h`, or raise `UserError`."""
    from dateutil.relativedelta import relativedelta

    match = _OFFSET_PATTERN.fullmatch(text.replace(" ", "").lower())
    if not match or not any(match.groups()[1:]):
        raise UserError(f"--offset {text} is not a time span. Write it like +1h, -2d3h or +1y2mo.")
    years, months, days, hours, minutes, seconds = (int(part or 0) for part in match.groups()[1:])
    offset = relativedelta(
        years=years, months=months, days=days, hours=hours, minutes=minutes, seconds=seconds
    )
    return -offset if match[1] == "-" else offset
