"""Track open batches: the pending annotation tasks most recently issued to each labeller."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from camtrap_al.domain.request import Request
from camtrap_al.services.annotation.disputes import is_same_person
from camtrap_al.storage.batches import AnnotationTask, Batch
from camtrap_al.storage.project import Project


def lock_batches(project: Project) -> AbstractContextManager[object]:
    """Return the inter-process lock on selecting and opening a batch of `project`.

    A selection excludes the open batches, so it must wait for a concurrent one to be stored.
    Unlike a write transaction, this lock does not block labels from being recorded meanwhile.
    """
    from filelock import FileLock

    return FileLock(project.directory / "batches.lock")


def open_batch(project: Project, request: Request, tasks: Sequence[AnnotationTask]) -> Batch:
    """Store `tasks` as a new open batch for `request`, and return the batch."""
    with project.write_transaction():
        return project.batches.add_batch(
            request, project.revision, project.labels.get_last_edit_id(), tasks
        )


def list_pending_tasks(project: Project, batch: Batch) -> list[AnnotationTask]:
    """Return the tasks of `batch` that have not been labelled since it was opened.

    A second-opinion task remains pending until the batch's own labeller completes it.
    """
    second_opinion_ids = {task.media_id for task in batch.tasks if task.second_opinion}
    labelled_ids = project.labels.get_ids_labelled_since(batch.last_edit_id) - second_opinion_ids
    if second_opinion_ids:
        labelled_ids |= project.labels.get_ids_labelled_by(
            batch.request.labeller or "", second_opinion_ids
        )
    return [task for task in batch.tasks if task.media_id not in labelled_ids]


def list_open_tasks(project: Project, request: Request | None = None) -> list[AnnotationTask]:
    """Return the pending tasks of all open batches, or of the batches for `request`."""
    batches = [
        batch
        for batch in project.batches.list_open_batches()
        if request is None or (batch.request, batch.revision) == (request, project.revision)
    ]
    tasks = {
        task.media_id: task for batch in batches for task in list_pending_tasks(project, batch)
    }
    return list(tasks.values())


def is_same_requester(first: Request, second: Request) -> bool:
    """Return whether requests `first` and `second` have the same labeller and interface."""
    return first.in_browser == second.in_browser and is_same_person(
        first.labeller or "", second.labeller or ""
    )


def find_previous_batch(project: Project, request: Request) -> Batch | None:
    """Return the latest open batch with the labeller and interface of `request`, or None."""
    batches = reversed(project.batches.list_open_batches())
    return next((batch for batch in batches if is_same_requester(batch.request, request)), None)
