"""Write a batch as a CSV sheet, with contact sheets of its photos."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from camtrap_al.domain.annotation import Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import PolicyRequest, Queue, Request
from camtrap_al.formats.sheet.writer import COLUMNS, SheetRow, write_sheet
from camtrap_al.formats.tables.observations import join_species
from camtrap_al.services.annotation.details import format_observations
from camtrap_al.services.annotation.disputes import list_open_disputes
from camtrap_al.services.annotation.open_batches import open_batch
from camtrap_al.services.output_files import (
    is_replaceable,
    record_outputs,
    require_no_foreign_sheet,
    require_replaceable_files,
)
from camtrap_al.services.prediction.privacy import PrivacyFilter
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.batches import AnnotationTask, Batch, Purpose
from camtrap_al.storage.labels import DECLARED_ATTRIBUTES
from camtrap_al.storage.project import Project

HIGH_UNCERTAINTY = 0.4
MAX_EXTRA_FRAMES = 2  # in addition to the key frame
MAX_EXTRA_AUDIT_FRAMES = 11  # an audit must detect a missed animal in any frame


@dataclass(frozen=True)
class Sheet:
    """The CSV file and contact sheets that were written for `batch`."""

    file: Path
    rows: list[SheetRow]
    batch: Batch
    is_preserved: bool  # the existing file was not overwritten, because the user has edited it
    images: Sequence[Path] = ()
    private_images: Sequence[Path] = ()  # the pages of the rows that may show a person
    private_row_count: int = 0
    withheld_burst_count: int = 0  # unlabelled bursts excluded because they may show a person


def create_sheet(
    project: Project, request: Request, tasks: list[AnnotationTask], output_file: Path | None
) -> Sheet:
    """Atomically open a batch of `tasks` and write it to `output_file`, and return the sheet.

    Call `require_writable_target` first.
    """
    with project.write_transaction():
        return write_batch(project, open_batch(project, request, tasks), output_file)


def require_writable_target(
    project: Project, output_file: Path | None, labeller: str | None = None
) -> None:
    """Raise UserError unless a sheet for `labeller` (None: the owner) may replace `output_file`."""
    if output_file is None:
        return
    if output_file.is_dir() or output_file.suffix.lower() not in ("", ".csv", ".txt"):
        raise UserError(
            f"--out {output_file}: the sheet is a CSV file. Give a name that ends in .csv."
        )
    require_replaceable_files(project, output_file)
    require_no_foreign_sheet(project, output_file, labeller)


def write_batch(project: Project, batch: Batch, output_file: Path | None) -> Sheet:
    """Write `batch` to `output_file` or its default path, and return the sheet.

    An existing file that the user has edited is preserved.
    """
    file = output_file or batch.get_default_sheet_path(project.directory)
    media_by_id = project.media.get_media_by_ids(task.media_id for task in batch.tasks)
    previous_labels = _describe_previous_labels(project, batch.request, media_by_id)
    rows = []
    for rank, task in enumerate(batch.tasks, 1):
        media = media_by_id[task.media_id]
        rows.append(
            SheetRow(
                media.path,
                task.purpose,
                rank,
                _get_display_score(task),
                _format_species(task.predicted_species),
                media.camera,
                media.taken_at,
                previous_labels.get(media.id),
                task.scope,
            )
        )
    is_preserved = not is_replaceable(project, file)
    if not is_preserved:
        used_attributes = (
            *project.labels.count_attribute_values(),
            *project.state[DECLARED_ATTRIBUTES],
        )
        requested = batch.request.attributes if isinstance(batch.request, PolicyRequest) else ()
        attributes = {*requested, *used_attributes} - {*COLUMNS}
        with record_outputs(project, file):
            write_sheet(rows, file, batch.request.labeller, sorted(attributes))
    project.batches.record_sheet(batch.number, str(file.resolve()))
    return Sheet(file, rows, batch, is_preserved)


def _get_display_score(task: AnnotationTask) -> float | None:
    """Return the score of `task` to display: for a confirmation, the model's confidence."""
    if task.purpose == Purpose.CONFIRM and task.score is not None:
        return 1 - task.score if task.ranked_predictions else None
    return task.score


def _describe_previous_labels(
    project: Project, request: Request, media_ids: Iterable[int]
) -> dict[int, str | None]:
    if request.queue == Queue.DISPUTES:
        return {
            dispute.media_id: " / ".join(
                f"{label.labeller}: {format_observations(label.observations)}"
                for label in dispute.labels
            )
            for dispute in list_open_disputes(project)
        }
    labels = project.labels.get_current_labels(media_ids if request.is_relabelling else ())
    return {media_id: _format_species(label.species) for media_id, label in labels.items()}


def _format_species(species: Sequence[str]) -> str | None:
    return join_species([Observation(name) for name in species], "; ") or None


def attach_contact_sheets(
    project: Project, sheet: Sheet, snapshot: Snapshot | None, show_people: bool = False
) -> Sheet:
    """Return `sheet` with its pages drawn. That is slow, so call it outside a transaction.

    Rows that may show a person go on private pages, unless `show_people` is set.
    """
    from camtrap_al.services.querying.contact_sheets import draw_contact_sheets  # imports Pillow

    # They stay in the project: next to the CSV file, one could overwrite or be taken for a photo.
    target = sheet.batch.get_default_sheet_path(project.directory).with_suffix(".jpg")
    # In a subdirectory, so that a wildcard for the batch's pages does not match them.
    private_target = target.parent / "private" / f"{target.stem}-private.jpg"
    tiles = _list_tiles(project, sheet.batch.tasks)
    people_ids = set() if show_people or not tiles else PrivacyFilter(project, snapshot).people_ids
    private_ranks = {rank for rank, media_id, _ in tiles if media_id in people_ids}
    public_tiles = [tile for tile in tiles if tile[0] not in private_ranks]
    private_tiles = [tile for tile in tiles if tile[0] in private_ranks]
    return replace(
        sheet,
        images=draw_contact_sheets(project, public_tiles, target),
        private_images=draw_contact_sheets(project, private_tiles, private_target),
        private_row_count=len(private_ranks),
    )


def _list_tiles(project: Project, tasks: Sequence[AnnotationTask]) -> list[tuple[int, int, str]]:
    """Return (row number, media ID, caption suffix) for each photo to draw for `tasks`.

    A confident prediction to confirm is drawn only with its context photos.
    """
    media_by_id = project.media.get_media_by_ids(task.media_id for task in tasks)
    bursts: dict[int | None, list[int]] = defaultdict(list)
    burst_ids = {
        media_by_id[task.media_id].burst or 0 for task in tasks if task.scope == Scope.BURST
    }
    for media in project.media.list_media_by_bursts(burst_ids):
        bursts[media.burst].append(media.id)
    tiles = []
    for rank, task in enumerate(tasks, 1):
        frame_ids = bursts[media_by_id[task.media_id].burst] if task.scope == Scope.BURST else []
        caption = f" (burst of {len(frame_ids)})" if len(frame_ids) > 1 else ""
        other_ids = [media_id for media_id in frame_ids if media_id != task.media_id]
        max_extra_count = (
            MAX_EXTRA_AUDIT_FRAMES if task.purpose == Purpose.AUDIT else MAX_EXTRA_FRAMES
        )
        extra_ids = other_ids[:: math.ceil(len(other_ids) / max_extra_count) or 1]
        if task.purpose == Purpose.CONFIRM:
            caption = f"{caption}: {_format_species(task.predicted_species)}?"
            extra_ids = extra_ids if (task.score or 0) > HIGH_UNCERTAINTY else []
        tiles += [
            (rank, media_id, caption)
            for media_id in dict.fromkeys([task.media_id, *task.context_media_ids, *extra_ids])
        ]
    return tiles
