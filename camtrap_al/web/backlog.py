"""One user's tasks from one queue that have been queried but are not yet displayed."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial

from camtrap_al.domain.request import Request
from camtrap_al.services.annotation.open_batches import list_open_tasks, list_pending_tasks
from camtrap_al.storage.batches import AnnotationTask
from camtrap_al.storage.progress import get_latest_ids
from camtrap_al.storage.project import Project
from camtrap_al.web import jobs
from camtrap_al.web.messages import get_job_error
from camtrap_al.web.permissions import MediaPermissions, User

# A query that starts early misses the last labels of the previous batch, so it starts no earlier
# than a fast labeller requires.
MIN_PREFETCH_THRESHOLD = 6
MAX_LABELS_PER_SECOND = 2
RETRY_SECONDS = 5
SKIP_DURATION_ANNOTATIONS = 40


@dataclass(frozen=True)
class QueueEntry:
    """An annotation task, with the state of its media at query time."""

    task: AnnotationTask
    burst_id: int | None
    label_event_id: int | None  # current at query time; any other event completes the task
    attribute_predictions: jobs.AttributeValuePredictions = field(default_factory=dict)

    @property
    def media_id(self) -> int:
        """The ID of the task's media."""
        return self.task.media_id


def build_queue_entries(project: Project, tasks: Sequence[AnnotationTask]) -> list[QueueEntry]:
    """Return an entry for each of `tasks`, with its current burst and label event."""
    media_by_id = project.media.get_media_by_ids(task.media_id for task in tasks)
    event_ids = get_current_event_ids(project, media_by_id)
    return [
        QueueEntry(task, media_by_id[task.media_id].burst, event_ids.get(task.media_id))
        for task in tasks
    ]


def get_current_event_ids(project: Project, media_ids: Iterable[int]) -> dict[int, int]:
    """Return the ID of the current label event of each labelled element of `media_ids`."""
    return {
        media_id: label.event_id
        for media_id, label in project.labels.get_current_labels(media_ids).items()
    }


def filter_open_entries(
    project: Project, entries: Sequence[QueueEntry], labeller: str
) -> list[QueueEntry]:
    """Return the `entries` whose label is unchanged, and second opinions that `labeller` owes."""
    event_ids = get_current_event_ids(project, (entry.media_id for entry in entries))
    second_opinion_ids = [entry.media_id for entry in entries if entry.task.second_opinion]
    labelled_ids = (
        project.labels.get_ids_labelled_by(labeller, second_opinion_ids)
        if second_opinion_ids
        else set()
    )
    return [
        entry
        for entry in entries
        if (
            entry.media_id not in labelled_ids
            if entry.media_id in second_opinion_ids
            else event_ids.get(entry.media_id) == entry.label_event_id
        )
    ]


class Backlog:
    """A queue of entries that prefetches the next batch before it is empty."""

    def __init__(
        self,
        project: Project,
        query_runner: jobs.JobRunner,
        request: Request,
        clock: Callable[[], float],
        permissions: MediaPermissions | None = None,
    ) -> None:
        """Load the open tasks of `request`. For a volunteer, `permissions` withholds people."""
        self._project, self._query_runner, self._clock = project, query_runner, clock
        self.request, self._permissions = request, permissions
        self.entries = (
            [] if permissions else build_queue_entries(project, list_open_tasks(project, request))
        )
        self._withheld_ids: set[int] = set()  # excluded from later queries
        self.error_message: str | None = None
        self.annotation_count = 0
        # By media ID: the entry, and `annotation_count` when it was skipped.
        self.skipped: dict[int, tuple[QueueEntry, int]] = {}
        self._query: Future[jobs.BatchResult] | None = None
        self._query_inputs: object = None  # everything that the last query depended on
        self._query_revision = 0
        self._was_batch_empty = False
        # After a failure: the retry time, and the media revision for which the delay applies.
        self._retry = (0.0, 0)
        self._prefetch_threshold = MIN_PREFETCH_THRESHOLD

    @property
    def is_querying(self) -> bool:
        """Whether a batch has been requested and not yet added."""
        return self._query is not None

    def requeue_entries(self, entries: Sequence[QueueEntry]) -> None:
        """Move `entries` to the front of the queue."""
        self.remove_entries(entries)
        self.entries[:0] = entries

    def remove_entries(self, entries: Sequence[QueueEntry]) -> None:
        """Remove `entries` from the queue and from the skipped entries."""
        media_ids = {entry.media_id for entry in entries}
        self.entries = [entry for entry in self.entries if entry.media_id not in media_ids]
        for media_id in media_ids:
            self.skipped.pop(media_id, None)

    def skip_entries(self, entries: Sequence[QueueEntry]) -> None:
        """Record `entries` as skipped at the current `annotation_count`."""
        self.skipped |= {entry.media_id: (entry, self.annotation_count) for entry in entries}

    def requeue_skipped_entries(self, min_annotations: int = 0) -> None:
        """Requeue the entries that were skipped at least `min_annotations` annotations ago."""
        entries = [
            entry
            for entry, skipped_at in self.skipped.values()
            if self.annotation_count - skipped_at >= min_annotations
        ]
        self.requeue_entries(entries)

    def refresh_entries(self) -> None:
        """Add the batch of a finished query, and remove completed and withheld entries."""
        if self._query and self._query.done():
            self.error_message = get_job_error(self._query)
            if self.error_message:
                self._retry = (self._clock() + RETRY_SECONDS, self._query_revision)
            else:
                self._add_batch(self._query.result())
            self._query = None
        self.requeue_skipped_entries(SKIP_DURATION_ANNOTATIONS)
        skipped_entries = [entry for entry, _ in self.skipped.values()]
        open_entries = filter_open_entries(
            self._project, [*self.entries, *skipped_entries], self.request.labeller or ""
        )
        if self._permissions:
            volunteer = User(self.request.labeller or "", is_trusted=False)
            media_ids = self._withheld_ids | {entry.media_id for entry in open_entries}
            self._withheld_ids = self._permissions.find_withheld_ids(
                self._project, volunteer, media_ids
            )
            open_entries = [
                entry for entry in open_entries if entry.media_id not in self._withheld_ids
            ]
        open_ids = {entry.media_id for entry in open_entries}
        self.skipped = {
            media_id: skip_record
            for media_id, skip_record in self.skipped.items()
            if media_id in open_ids
        }
        self.entries = [entry for entry in open_entries if entry.media_id not in self.skipped]

    def _add_batch(self, result: jobs.BatchResult) -> None:
        batch = result.batch
        if self._permissions and result.people_media_ids is not None:
            self._permissions.people_at_last_query = result.people_media_ids
        excluded_ids = self._get_newly_skipped_ids() | {entry.media_id for entry in self.entries}
        tasks = [
            task
            for task in list_pending_tasks(self._project, batch)
            if task.media_id not in excluded_ids
        ]
        entries = [
            replace(
                entry, attribute_predictions=result.attribute_predictions.get(entry.media_id, {})
            )
            for entry in build_queue_entries(self._project, tasks)
        ]
        self.remove_entries(entries)
        self.entries += entries
        self._was_batch_empty = not batch.tasks
        if self._was_batch_empty and not self.entries:
            self.requeue_skipped_entries(min_annotations=1)

    def _get_newly_skipped_ids(self) -> set[int]:
        """Return the media IDs that have been skipped since the last annotation."""
        return {
            media_id
            for media_id, (_, skipped_at) in self.skipped.items()
            if skipped_at == self.annotation_count
        }

    def prefetch_batch(self, page_size: int, displayed_ids: set[int]) -> None:
        """Query the next batch if fewer entries remain than `page_size` or the prefetch threshold.

        The batch excludes `displayed_ids`, the media on any tab's page.
        """
        has_enough = len(self.entries) >= max(self._prefetch_threshold, page_size)
        retry_at, failed_revision = self._retry
        is_backing_off = self._clock() < retry_at and self._project.revision == failed_revision
        if has_enough or self._query or is_backing_off:
            return
        pending_ids = (
            displayed_ids
            | self._get_newly_skipped_ids()
            | {entry.media_id for entry in self.entries}
        )
        query_inputs = (
            get_latest_ids(self._project.db),
            self._project.revision,
            pending_ids,
            set(self.skipped),
            self._withheld_ids,
            self._permissions and self._permissions.people_at_last_label,
        )
        if not (self._was_batch_empty and query_inputs == self._query_inputs):
            self._query_inputs, self._query_revision = query_inputs, query_inputs[1]
            self._was_batch_empty = False
            known_people_ids = None
            if self._permissions:
                known_people_ids = self._permissions.people_at_last_label | self._withheld_ids
            self._query = self._query_runner.submit(
                jobs.query_batch, self._project.directory, self.request, pending_ids,
                set(self.skipped), known_people_ids,
            )  # fmt: skip
            self._query.add_done_callback(partial(self._update_prefetch_threshold, self._clock()))

    def _update_prefetch_threshold(self, submitted_at: float, _: object) -> None:
        """Set the threshold from the query's latency, which includes other users' queries."""
        threshold = (
            math.ceil((self._clock() - submitted_at) * MAX_LABELS_PER_SECOND)
            + MIN_PREFETCH_THRESHOLD // 2
        )
        self._prefetch_threshold = max(MIN_PREFETCH_THRESHOLD, min(threshold, self.request.size))
