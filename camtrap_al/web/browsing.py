"""Entries for correcting arbitrary media, search results, and the list of recent edits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from camtrap_al.domain.annotation import Scope
from camtrap_al.services.annotation.details import format_observations
from camtrap_al.storage.batches import AnnotationTask, Purpose
from camtrap_al.storage.media import Role
from camtrap_al.storage.media_index import Filters, SearchPage, get_cached_predictions
from camtrap_al.storage.progress import list_recent_edit_ids
from camtrap_al.storage.project import Project
from camtrap_al.web.annotations import EDIT_SOURCE
from camtrap_al.web.backlog import QueueEntry, build_queue_entries
from camtrap_al.web.permissions import User
from camtrap_al.web.schemas import GRID_PAGE, TileCount

MAX_RECENT_EDITS = 50


@dataclass(frozen=True)
class BrowseQuery(Filters):
    """The query parameters of a search: its filters, and the position and size of the page."""

    offset: int = 0
    tile_count: TileCount = GRID_PAGE


def build_browse_entries(project: Project, media_ids: Sequence[int]) -> list[QueueEntry]:
    """Return an entry for each distinct, existing element of `media_ids`.

    Unlabelled media outside the pool get no prediction unless their label was accepted.
    """
    project.predictions.attach_database()
    media_by_id, labels = (
        project.media.get_media_by_ids(media_ids),
        project.labels.get_current_labels(media_ids),
    )
    accepted_labels = project.acceptance.get_accepted_labels(media_ids)
    predictions_by_id = get_cached_predictions(project.db, media_ids) | accepted_labels
    tasks = []
    for media_id in dict.fromkeys(media_id for media_id in media_ids if media_id in media_by_id):
        if label := labels.get(media_id):
            # A frame with an inherited label is corrected separately from its burst.
            scope = Scope.PHOTO if label.inherited else label.scope
            tasks.append(AnnotationTask(media_id, Purpose.CONFIRM, scope=scope))
        elif media_by_id[media_id].role != Role.POOL and media_id not in accepted_labels:
            tasks.append(AnnotationTask(media_id, Purpose.HOLDOUT))
        else:
            predictions = [predictions_by_id[media_id]] if media_id in predictions_by_id else []
            predicted_species = tuple(name for name, _ in predictions)
            # A model with one class always gives probability 1, which is uninformative.
            ranked_predictions = tuple(pair for pair in predictions if pair[1] < 1)
            # A correction must not leave the rest of its burst accepted as another species.
            scope = Scope.BURST if media_id in accepted_labels else Scope.PHOTO
            tasks.append(
                AnnotationTask(
                    media_id,
                    Purpose.CONFIRM,
                    ranked_predictions=ranked_predictions,
                    predicted_species=predicted_species,
                    scope=scope,
                )
            )
    return build_queue_entries(project, tasks)


def serialise_search_result(result: SearchPage) -> dict[str, Any]:
    """Return one page of search results as JSON data."""
    return {
        "mediaIds": result.media_ids,
        "precedingCount": result.preceding_count,
        "totalCount": result.total_count,
        "nextOffset": result.next_offset,
    }


def list_recent_edits(project: Project, user: User) -> list[dict[str, Any]]:
    """Return the page's latest edits as JSON data, including undone edits.

    If `user` is a volunteer, the list has only their own edits.
    """
    rows = []
    author = None if user.is_trusted else user.name
    for edit_id in list_recent_edit_ids(project.db, EDIT_SOURCE, author, MAX_RECENT_EDITS):
        (edit,) = project.labels.list_edits(edit_id)
        labels = [
            label for label in project.labels.list_labels_by_edit(edit.id) if not label.inherited
        ]
        if not labels:
            continue
        texts = list(dict.fromkeys(format_observations(label.observations) for label in labels))
        text = " / ".join(texts)
        rows.append(
            {
                "editId": edit.id,
                "time": edit.created_at,
                "labeller": edit.author,
                "isUndone": edit.is_undone,
                "description": f"{len(labels)} answers: {text}" if len(labels) > 1 else text,
                "mediaIds": [label.media_id for label in labels[:GRID_PAGE]],
            }
        )
    return rows
