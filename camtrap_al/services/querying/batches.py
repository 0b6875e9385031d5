"""Assemble the tasks of the next batch, for a sheet or for the browser."""

import logging
from collections import Counter
from collections.abc import Collection
from itertools import islice

import numpy as np

from camtrap_al.domain.request import FindRequest, FinishRequest, Queue, Request
from camtrap_al.learning.policies.base import QueryResult
from camtrap_al.services import holdout
from camtrap_al.services.acceptance.candidates import get_remaining_mask
from camtrap_al.services.annotation.open_batches import (
    find_previous_batch,
    is_same_requester,
    list_pending_tasks,
    lock_batches,
    open_batch,
)
from camtrap_al.services.media_root import MediaRoot
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.services.querying import relabelling
from camtrap_al.services.querying.finishing import advance_survey
from camtrap_al.services.querying.search import SpeciesSearch, has_reliable_probabilities
from camtrap_al.services.querying.selection import select_rows
from camtrap_al.storage.batches import AnnotationTask, Batch, Purpose, rank_predictions
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


def create_next_batch(
    project: Project,
    request: Request,
    *,
    pending: Collection[int] = (),
    skipped: Collection[int] = (),
    withheld: Collection[int] = (),
) -> Batch:
    """Select the tasks for `request`, and return their batch. An empty batch is not stored.

    See `select_tasks` for the media IDs `pending`, `skipped` and `withheld`.
    """
    with lock_batches(project):
        snapshot = Snapshot(project)
        tasks = select_tasks(snapshot, request, MediaRoot(project), pending, skipped, withheld)
        with project.write_transaction():
            labelled_ids = project.labels.get_ids_labelled_since(snapshot.last_edit)
            if tasks := [
                task for task in tasks if task.second_opinion or task.media_id not in labelled_ids
            ]:
                return open_batch(project, request, tasks)
    return Batch(0, request, snapshot.revision, snapshot.last_edit, ())


@log_duration(logger, "Task selection")
def select_tasks(
    snapshot: Snapshot,
    request: Request,
    media_root: MediaRoot,
    pending: Collection[int] = (),
    skipped: Collection[int] = (),
    withheld: Collection[int] = (),
) -> list[AnnotationTask]:
    """Return carried-over tasks, then new tasks, second opinions and held-out photos.

    `pending` media IDs await an annotation, and are never selected again. `skipped` ones, and those
    of other open batches, are selected only if nothing else remains. A skipped held-out photo is
    selected again immediately, because omitting difficult photos would bias the evaluation.
    `withheld` ones, which the labeller may not see, are replaced by others.
    """
    project = snapshot.project
    carried = _list_carried_tasks(snapshot, request, media_root)
    carried = [task for task in carried if task.media_id not in withheld][: request.size]
    reserved_ids, assigned_ids = _find_assigned_media(project, request)
    unavailable_ids = {*pending, *reserved_ids, *(task.media_id for task in carried)}
    search = None
    if isinstance(request, FindRequest):
        search = SpeciesSearch(project, request.species)
        due_rows = search.get_due_rows(
            snapshot, {*_expand_to_bursts(snapshot, assigned_ids), *skipped}
        )
        excluded_ids = {*_expand_to_bursts(snapshot, unavailable_ids), *withheld}
        due_tasks = _build_due_tasks(snapshot, request, media_root, due_rows, excluded_ids)
        carried = [*carried, *due_tasks][: request.size]
        unavailable_ids.update(task.media_id for task in carried)
    size = request.size - len(carried)
    avoided_ids = {*_expand_to_bursts(snapshot, unavailable_ids | assigned_ids), *skipped}
    selected = _select_available_tasks(snapshot, request, media_root, size, avoided_ids, withheld)
    if not selected and (skipped or assigned_ids or carried):
        avoided_ids = unavailable_ids if carried else _expand_to_bursts(snapshot, unavailable_ids)
        selected = _select_available_tasks(
            snapshot, request, media_root, size, avoided_ids, withheld
        )
    if search:
        search.record_selection(
            snapshot, request.size, {*avoided_ids, *withheld, *media_root.known_missing}
        )
    unavailable_ids |= {*assigned_ids, *(task.media_id for task in selected)}
    logger.debug(
        "Queue %s: %d tasks carried over, new tasks by purpose: %s",
        request.queue,
        len(carried),
        dict(Counter(task.purpose.value for task in selected)),
    )
    selected += relabelling.select_second_opinions(project, request, selected, withheld)
    return [
        *carried,
        *selected,
        *_select_holdout_tasks(project, request, media_root, unavailable_ids, withheld),
    ]


def _build_due_tasks(
    snapshot: Snapshot,
    request: FindRequest,
    media_root: MediaRoot,
    rows: np.ndarray,
    excluded_ids: set[int],
) -> list[AnnotationTask]:
    """Return search tasks for the catalog `rows`, except `excluded_ids` and missing files."""
    catalog = snapshot.catalog
    rows = rows[~catalog.get_membership_mask(excluded_ids)[rows]]
    missing_ids = media_root.find_missing_ids(catalog.ids[rows])
    rows = rows[~catalog.get_membership_mask(missing_ids)[rows]][: request.size]
    if not len(rows) or request.species not in (species := snapshot.require_model().species):
        return []
    scores = snapshot.predict_proba(rows)[:, species.index(request.species)]
    return _build_tasks(snapshot, request, QueryResult(rows, scores))


def _expand_to_bursts(snapshot: Snapshot, media_ids: set[int]) -> set[int]:
    """Return `media_ids` and the rest of their bursts, which one annotation may cover."""
    catalog = snapshot.catalog
    rows = snapshot.expand_to_bursts(np.flatnonzero(catalog.get_membership_mask(media_ids)))
    return set(catalog.ids[rows].tolist())


def _find_assigned_media(project: Project, request: Request) -> tuple[set[int], set[int]]:
    """Return the pending media IDs of other open batches: (reserved for others, the rest)."""
    reserved_ids: set[int] = set()
    assigned_ids: set[int] = set()
    for batch in project.batches.list_open_batches():
        is_audit_sheet = request.queue == Queue.CHECKS and not batch.request.in_browser
        if not is_same_requester(batch.request, request) and not is_audit_sheet:
            recipient = batch.request.labeller
            is_other_labeller = request.labeller and recipient not in (None, request.labeller)
            media_ids = (
                reserved_ids if is_other_labeller and not request.in_browser else assigned_ids
            )
            media_ids.update(task.media_id for task in list_pending_tasks(project, batch))
    return reserved_ids, assigned_ids


def _list_carried_tasks(
    snapshot: Snapshot, request: Request, media_root: MediaRoot
) -> list[AnnotationTask]:
    starts_over = request.is_relabelling or request.queue == Queue.FINISH
    if request.in_browser or starts_over or not request.is_reproducible:
        return []
    previous = find_previous_batch(snapshot.project, request)
    if not previous or not request.is_continuation_of(previous.request):
        return []
    if previous.request != request and previous.last_edit_id == snapshot.last_edit:
        return []  # the request was resized before any labelling
    pending_tasks = [
        task
        for task in list_pending_tasks(snapshot.project, previous)
        if task.purpose == Purpose.TRAIN
    ]
    pool_ids = set(
        snapshot.catalog.ids[~snapshot.catalog.held_out].tolist() if pending_tasks else ()
    )
    missing_ids = media_root.find_missing_ids(task.media_id for task in pending_tasks)
    return [
        task
        for task in pending_tasks
        if task.media_id in pool_ids and task.media_id not in missing_ids
    ]


def _select_available_tasks(
    snapshot: Snapshot,
    request: Request,
    media_root: MediaRoot,
    size: int,
    excluded_ids: set[int],
    withheld: Collection[int],
) -> list[AnnotationTask]:
    """Return up to `size` new tasks, excluding photos whose file is missing."""
    if size <= 0:
        return []
    tasks = _select_queue_tasks(
        snapshot, request, size, excluded_ids, media_root.known_missing, withheld
    )
    if media_root.find_missing_ids(task.media_id for task in tasks):
        # If one file is missing, many may be. Find them all, so that one retry is enough.
        media_root.find_missing_ids(snapshot.catalog.ids)
        tasks = _select_queue_tasks(
            snapshot, request, size, excluded_ids, media_root.known_missing, withheld
        )
    return tasks


def _select_queue_tasks(
    snapshot: Snapshot,
    request: Request,
    size: int,
    excluded_ids: set[int],
    missing_ids: Collection[int],
    withheld: Collection[int],
) -> list[AnnotationTask]:
    if isinstance(request, FinishRequest):
        return advance_survey(snapshot, request, excluded_ids, missing_ids, withheld)
    excluded_ids = {*excluded_ids, *withheld}
    if request.queue == Queue.CHECKS:
        return _list_pending_audit_tasks(snapshot, {*excluded_ids, *missing_ids})[:size]
    if request.queue == Queue.DOUBTS:
        return relabelling.select_suspect_labels(snapshot, size, {*excluded_ids, *missing_ids})
    if request.queue == Queue.DISPUTES:
        # Disputes whose files are missing come last.
        available_tasks = relabelling.select_disputes(
            snapshot.project, size, {*excluded_ids, *missing_ids}
        )
        return available_tasks or relabelling.select_disputes(snapshot.project, size, excluded_ids)
    return _build_tasks(
        snapshot, request, select_rows(snapshot, request, size, {*excluded_ids, *missing_ids})
    )


def _build_tasks(snapshot: Snapshot, request: Request, result: QueryResult) -> list[AnnotationTask]:
    """Return a task for each row of `result`, with the predictions that the model supports."""
    rows, catalog = result.indices, snapshot.catalog
    model = snapshot.model if len(rows) else None
    species = model.species if model else ()
    probabilities = snapshot.predict_proba(rows) if model else np.empty((len(rows), 0))
    # In a search, the only class of a model would be proposed for every result.
    has_prediction = len(species) >= (2 if request.queue in (Queue.FIND, Queue.LIKE) else 1)
    is_reliable = True
    if isinstance(request, FindRequest):
        is_reliable = has_reliable_probabilities(species, request.species)
    tasks = []
    for row, score, row_probabilities in zip(
        rows, result.scores.tolist(), probabilities, strict=True
    ):
        media_id = int(catalog.ids[row])
        if catalog.held_out[row]:
            tasks.append(AnnotationTask(media_id, Purpose.HOLDOUT, scope=request.scope))
            continue
        ranked = rank_predictions(species, row_probabilities) if is_reliable else ()
        tasks.append(
            AnnotationTask(
                media_id,
                Purpose.TRAIN,
                score=score if is_reliable else None,
                ranked_predictions=ranked,
                predicted_species=(species[row_probabilities.argmax()],) if has_prediction else (),
                scope=request.scope,
            )
        )
    return tasks


def _list_pending_audit_tasks(snapshot: Snapshot, excluded_ids: set[int]) -> list[AnnotationTask]:
    """Return the requested audit tasks whose photo is neither labelled nor accepted."""
    remaining_ids = set(snapshot.catalog.ids[get_remaining_mask(snapshot)].tolist()) - excluded_ids
    tasks = snapshot.project.batches.list_tasks(Purpose.AUDIT)
    return list({task.media_id: task for task in tasks if task.media_id in remaining_ids}.values())


def _select_holdout_tasks(
    project: Project,
    request: Request,
    media_root: MediaRoot,
    excluded_ids: Collection[int],
    withheld: Collection[int],
) -> list[AnnotationTask]:
    """Return held-out photos from the start of their random order, without predictions.

    A sample without the `withheld` photos is biased, so no task after the first of them is
    `at_random`. Its label counts in an estimate once the photos before it are labelled too.
    """
    count, max_depth = request.holdout, None
    if count is None:
        default_count = -(-request.size // 4) if request.queue in (Queue.LEARN, Queue.STREAM) else 0
        max_depth = default_count and holdout.count_missing_holdout_labels(project)
        count = min(default_count, max_depth)
    if not count:
        return []
    available = (
        media_id
        for media_id in holdout.iter_unlabelled_holdout(project)
        if media_id in withheld
        or (media_id not in excluded_ids and not media_root.find_missing_ids([media_id]))
    )
    tasks: list[AnnotationTask] = []
    at_random = True
    for media_id in islice(available, max_depth):
        if media_id in withheld:
            at_random = False
            continue
        tasks.append(AnnotationTask(media_id, Purpose.HOLDOUT, at_random))
        if len(tasks) == count:
            break
    return tasks
