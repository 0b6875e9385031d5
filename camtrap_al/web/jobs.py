"""Slow jobs, which run in worker processes so that they never block a request."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from camtrap_al.domain.annotation import EMPTY
from camtrap_al.domain.request import FindRequest, Request
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.services.evaluation.holdout_labels import load_holdout_labels
from camtrap_al.services.evaluation.learning_curve import (
    LearningCurveSummary,
    compute_curve_summary,
    is_summary_current,
    load_curve_summary,
)
from camtrap_al.services.prediction.attribute_predictions import predict_attributes
from camtrap_al.services.prediction.privacy import PrivacyFilter
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.services.querying.batches import create_next_batch
from camtrap_al.storage.batches import Batch
from camtrap_al.storage.project import Project

# The most probable value of each attribute, with its probability.
AttributeValuePredictions = dict[str, tuple[str, float]]


class JobRunner(Protocol):
    """An executor of jobs."""

    def submit[**P, T](
        self, job: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        """Schedule `job(*args, **kwargs)`, and return its future."""


@dataclass(frozen=True)
class BatchResult:
    """A queried batch, with the predictions that the page needs for it."""

    batch: Batch
    people_media_ids: frozenset[int] | None  # None unless people were withheld
    attribute_predictions: dict[int, AttributeValuePredictions]  # by media ID


def query_batch(
    project_directory: Path,
    request: Request,
    pending_ids: set[int],
    skipped_ids: set[int],
    known_people_ids: frozenset[int] | None,
) -> BatchResult:
    """Return the next batch for `request`, given the user's `pending_ids` and `skipped_ids`.

    Unless `known_people_ids` is None, those and all other media that may show people are withheld.
    """
    with Project(project_directory) as project:
        if isinstance(
            request, FindRequest
        ):  # its species may have been renamed since the search began
            request = replace(
                request, species=RenameMap.from_project(project).resolve_name(request.species)
            )
        people_ids = (
            None if known_people_ids is None else frozenset(PrivacyFilter(project).people_ids)
        )
        withheld_ids = (people_ids or frozenset()) | (known_people_ids or frozenset())
        batch = create_next_batch(
            project, request, pending=pending_ids, skipped=skipped_ids, withheld=withheld_ids
        )
        attribute_predictions = _predict_batch_attributes(project, batch)
    return BatchResult(batch, people_ids, attribute_predictions)


def _predict_batch_attributes(
    project: Project, batch: Batch
) -> dict[int, AttributeValuePredictions]:
    """Return attribute predictions for the tasks of `batch` that predict a non-empty class."""
    species_by_media = {
        task.media_id: task.predicted_species[0]
        for task in batch.tasks
        if task.predicted_species and task.predicted_species[0] != EMPTY
    }
    if not species_by_media or not project.labels.count_attribute_values():
        return {}
    return predict_attributes(Snapshot(project), species_by_media)


def embed_crops(project_directory: Path) -> int:
    """Embed the crops with the highest priority, and return their count."""
    from camtrap_al.services.ingestion import embedding

    return embedding.embed_priority_crops(project_directory)


def get_learning_curve_summary(project_directory: Path) -> LearningCurveSummary | None:
    """Return an up-to-date summary, or None without both training and holdout labels."""
    with Project(project_directory) as project:
        summary = load_curve_summary(project)
        if summary and is_summary_current(summary, project):
            return summary
        snapshot = Snapshot(project)
        holdout = load_holdout_labels(snapshot)
        if not snapshot.labels or not holdout.is_identified.any():
            return None
        return compute_curve_summary(snapshot, holdout, include_counts=False)


def publish_predictions(project_directory: Path) -> None:
    """Train the model, and cache its predictions for browsing."""
    with Project(project_directory) as project:
        Snapshot(project).publish_predictions()
