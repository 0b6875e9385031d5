"""The `suggest` command: select the next batch, and write it as a sheet."""

import logging
from dataclasses import replace
from pathlib import Path

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import Queue, Request
from camtrap_al.services.acceptance.candidates import get_remaining_mask
from camtrap_al.services.annotation.open_batches import find_previous_batch, lock_batches
from camtrap_al.services.evaluation.learning_curve import refresh_curve_summary
from camtrap_al.services.media_root import MediaRoot
from camtrap_al.services.prediction.privacy import PrivacyFilter
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.services.querying.batches import select_tasks
from camtrap_al.services.querying.sheets import (
    Sheet,
    attach_contact_sheets,
    create_sheet,
    require_writable_target,
    write_batch,
)
from camtrap_al.storage.batches import Batch
from camtrap_al.storage.project import Project

logger = logging.getLogger(__name__)


def write_next_sheet(
    project: Project,
    request: Request,
    media_root: MediaRoot,
    output_file: Path | None,
    show_people: bool = False,
) -> Sheet:
    """Write and return the sheet for `request`: the open batch if current, or else a new one.

    `output_file` defaults to a file in the project. A sheet for a named labeller has no row that
    may show a person, unless `show_people` is set. Disputes are exempt, because only the named
    expert can resolve them.
    """
    is_restricted = bool(request.labeller) and not show_people and request.queue != Queue.DISPUTES
    if is_restricted and request.queue == Queue.PEOPLE:
        raise UserError(
            "A sheet made with --for has no photo that may show a person, and --people selects "
            "only those. Remove --for, or add --show-people."
        )
    with lock_batches(project):
        batch = _find_reusable_batch(project, request)
        if batch and media_root.find_missing_ids(task.media_id for task in batch.tasks):
            batch = None
        if not batch or (output_file and batch.sheet != str(output_file.resolve())):
            require_writable_target(project, output_file, request.labeller)
        snapshot = Snapshot(project) if is_restricted or not batch else None
        withheld = PrivacyFilter(project, snapshot).people_ids if is_restricted else set()
        # A name can be typed as a person without any change to the labels.
        if batch and withheld.isdisjoint(task.media_id for task in batch.tasks):
            logger.debug("Reusing the previous batch, as request and project are unchanged")
            sheet = write_batch(project, batch, output_file)
        else:
            assert snapshot is not None
            if batch:
                require_writable_target(project, output_file, request.labeller)
            tasks = select_tasks(snapshot, request, media_root, withheld=withheld)
            sheet = create_sheet(project, request, tasks, output_file)
    if snapshot and request.queue != Queue.FINISH:
        refresh_curve_summary(snapshot)
    if snapshot and withheld:
        is_withheld = snapshot.catalog.get_membership_mask(withheld) & get_remaining_mask(snapshot)
        sheet = replace(sheet, withheld_burst_count=len({*snapshot.catalog.bursts[is_withheld]}))
    return attach_contact_sheets(project, sheet, snapshot, show_people)


def _find_reusable_batch(project: Project, request: Request) -> Batch | None:
    """Return the previous batch if it has this `request` and the project has not changed since."""
    batch = find_previous_batch(project, request)
    if not batch or not batch.tasks or not request.is_reproducible:
        return None
    current_state = (request, project.revision, project.labels.get_last_edit_id())
    return batch if (batch.request, batch.revision, batch.last_edit_id) == current_state else None
