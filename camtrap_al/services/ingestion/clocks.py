"""Correct a camera's timestamps. Media files, embeddings and labels are not modified."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

from camtrap_al.domain.errors import UserError
from camtrap_al.media.paths import get_path_key
from camtrap_al.media.shots import infer_shooting_order
from camtrap_al.media.timestamp_text import DateOrder
from camtrap_al.services.ingestion.grouping import GROUPING_STALE, regroup_media
from camtrap_al.services.ingestion.timestamps import DATE_ORDERS, update_inferred_timestamps
from camtrap_al.services.media_root import create_path_resolver
from camtrap_al.storage.labels import Edit
from camtrap_al.storage.project import Project, lock_ingestion

MIN_TIMESTAMP, MAX_TIMESTAMP = datetime(1900, 1, 1), datetime(2200, 1, 1)


@dataclass(frozen=True)
class ClockShift:
    """The summary of an applied clock shift."""

    media_count: int
    offset: timedelta
    first_path: str
    first_time: datetime  # after the shift
    edit_id: int


def shift_clock(
    project: Project,
    camera: str,
    change: relativedelta | datetime,
    first: str | None = None,
    last: str | None = None,
    *,
    author: str,
) -> ClockShift:
    """Shift the timestamps of `camera` from path `first` to path `last` in shooting order.

    `change` is an offset, or the true time of the first file in the range. Years and months are
    resolved at that file, and the same duration is added to the others. Record the shift as an edit
    by `author`, and return its summary.
    """
    with _edit_timestamps(project):
        camera = _resolve_camera(project, camera)
        _, media_ids, shots, copies = next(project.grouping.iter_camera_shots(camera))
        order = infer_shooting_order(shots).indices
        ordered_ids = [media_ids[index] for index in order]
        start = _find_media_index(project, ordered_ids, first, camera) if first else 0
        end = _find_media_index(project, ordered_ids, last, camera) + 1 if last else len(order)
        times = {index: time for index in order[start:end] if (time := shots[index].taken_at)}
        if not times:
            raise UserError(
                "None of those photos has a time to shift. Check --from and --to, or give "
                "their times with `camtrap-al add --metadata`."
            )
        first_index = next(iter(times))
        offset = _compute_offset(change, times[first_index])
        if not MIN_TIMESTAMP - min(times.values()) < offset < MAX_TIMESTAMP - max(times.values()):
            raise UserError("That would move times out of the years 1900 to 2199. Check it.")
        shifted_ids = {media_ids[index] for index in times}
        shifted_ids |= {copy for copy, original in copies.items() if original in shifted_ids}
        seconds = round(offset.total_seconds())
        source = f"clock shift of {camera} by {_format_offset(seconds)}"
        if first or last:
            source += f", {shots[first_index].path} to {shots[next(reversed(times))].path}"
        edit_id = project.labels.append_edit([], author=author, source=source)
        project.capture_times.apply_shift(edit_id, dict.fromkeys(shifted_ids, seconds))
    return ClockShift(
        len(shifted_ids), offset, shots[first_index].path, times[first_index] + offset, edit_id
    )


def revert_shift(project: Project, edit: Edit) -> None:
    """Restore the times that the clock shift `edit` changed, unless they were corrected since."""
    with _edit_timestamps(project):
        project.capture_times.revert_shift(edit.id)


def redo_shift(project: Project, edit: Edit, author: str) -> int:
    """Apply the undone clock shift `edit` again as `author`, and return the id of the new edit."""
    with _edit_timestamps(project):
        if not (offsets := project.capture_times.get_shift(edit.id)):
            raise UserError(
                f"Edit {edit.id} cannot be redone: every time that it shifted has been corrected "
                "since. Use `camtrap-al clock` for a new shift."
            )
        edit_id = project.labels.append_edit(
            [], author=author, source=edit.source, redone_edit_id=edit.id
        )
        project.capture_times.apply_shift(edit_id, offsets)
    return edit_id


@contextmanager
def _edit_timestamps(project: Project) -> Iterator[None]:
    """Commit the block and the regrouping atomically, so that a killed command can be rerun."""
    with lock_ingestion(project.directory), project.write_transaction():
        yield
        project.state[GROUPING_STALE] = True
        regroup_media(project)


def _format_offset(seconds: int) -> str:
    """Return `seconds` in the syntax of `--offset`, such as -2d3h."""
    span = relativedelta(seconds=abs(seconds))
    counts = {"d": span.days, "h": span.hours, "m": span.minutes, "s": span.seconds}
    text = "".join(f"{count}{unit}" for unit, count in counts.items() if count)
    return ("-" if seconds < 0 else "+") + (text or "0s")


def set_date_order(project: Project, camera: str, order: DateOrder) -> int:
    """Set the date `order` of the info bars and file names of `camera`.

    Return the number of its media that then have a timestamp.
    """
    with lock_ingestion(project.directory):
        camera = _resolve_camera(project, camera)
        with project.write_transaction():
            project.state[DATE_ORDERS] = project.state[DATE_ORDERS] | {camera: order}
            project.state[GROUPING_STALE] = True
        update_inferred_timestamps(project)
        regroup_media(project)
    return sum(project.capture_times.count_media_by_source().get(camera, {}).values())


def _resolve_camera(project: Project, camera: str) -> str:
    names = [name for name, *_ in project.inventory.list_camera_spans()]
    matches = (
        [camera]
        if camera in names
        else [name for name in names if get_path_key(name) == get_path_key(camera)]
    )
    if not matches:
        raise UserError(f"There is no camera '{camera}'. `camtrap-al clock` lists them.")
    return matches[0]


def _compute_offset(change: relativedelta | datetime, time: datetime) -> timedelta:
    try:
        return (change if isinstance(change, datetime) else time + change) - time
    except OverflowError, ValueError:
        return timedelta.max


def _find_media_index(project: Project, media_ids: list[int], path: str, camera: str) -> int:
    media_id, _ = create_path_resolver(project).resolve_path(path)
    if media_id not in media_ids:
        raise UserError(f"'{path}' is not a photo of camera '{camera}'. Check both.")
    return media_ids.index(media_id)
