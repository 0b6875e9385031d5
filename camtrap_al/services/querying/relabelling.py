"""Select tasks for photos with a label: suspected errors, disputes and second opinions."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from camtrap_al.domain.annotation import UNKNOWN
from camtrap_al.domain.request import Queue, Request
from camtrap_al.services.annotation.disputes import is_same_person, list_open_disputes
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.batches import AnnotationTask, Purpose, rank_predictions
from camtrap_al.storage.labels import Label
from camtrap_al.storage.media import Role
from camtrap_al.storage.project import Project

SUSPECT_OVERSAMPLING = 2  # times the batch size, because the second model rejects some
# Second opinions per new task. The rate is lower for tiles, as a single task costs five tiles.
OVERLAP_RATES = {Purpose.TRAIN: 0.1, Purpose.CONFIRM: 0.02}
OVERLAP_QUEUES = (Queue.FINISH, Queue.LEARN, Queue.REMAINING, Queue.STREAM)


def select_suspect_labels(
    snapshot: Snapshot, size: int, excluded_ids: Collection[int]
) -> list[AnnotationTask]:
    """Return tasks for up to `size` labels that a model trained without them contradicts most.

    `excluded_ids` and the labels that were already reviewed in this queue are omitted.
    """
    project, catalog = snapshot.project, snapshot.catalog
    snapshot.require_model()
    ineligible_ids = {
        *excluded_ids,
        *project.labels.get_confirmed_ids(),
        *project.batches.get_annotated_ids(Queue.DOUBTS),
    }
    # Confirming a disputed label would resolve its dispute without showing the other label.
    ineligible_ids.update(dispute.media_id for dispute in list_open_disputes(project))

    def is_eligible(label: Label) -> bool:
        # The two species of one photo would each cast doubt on the other.
        has_one_species = len(label.species) == 1 and label.species != (UNKNOWN,)
        return has_one_species and not label.inherited and label.media_id not in ineligible_ids

    labels = {label.media_id: label for label in snapshot.labels if is_eligible(label)}
    suspects = [
        labels[media_id] for media_id in _rank_suspect_media(snapshot) if media_id in labels
    ][: SUSPECT_OVERSAMPLING * size]
    burst_rows = snapshot.expand_to_bursts(
        catalog.get_row_indices(label.media_id for label in suspects)
    )
    omitted_ids = set(catalog.ids[burst_rows].tolist())
    held_out = [
        label for label in project.labels.list_current_labels(held_out=True) if is_eligible(label)
    ]
    is_embedded = np.isin([label.media_id for label in held_out], catalog.ids)
    suspects += [
        label for label, is_included in zip(held_out, is_embedded, strict=True) if is_included
    ]
    model = snapshot.train_on_labels(
        [label for label in snapshot.labels if label.media_id not in omitted_ids]
    )
    if not suspects or model is None:
        return []
    rows = catalog.get_row_indices(label.media_id for label in suspects)
    tasks = []
    for label, row, probabilities in zip(
        suspects, rows, snapshot.predict_proba(rows, model), strict=True
    ):
        label_probability = dict(zip(model.species, probabilities, strict=True)).get(
            label.species[0]
        )
        if (
            label_probability is None
            or (score := float(probabilities.max() - label_probability)) <= 0
        ):
            continue
        task = AnnotationTask(label.media_id, Purpose.HOLDOUT, score=score, scope=label.scope)
        if not catalog.held_out[row]:  # a displayed prediction would bias the holdout
            ranked = rank_predictions(model.species, probabilities)
            task = replace(
                task,
                purpose=Purpose.TRAIN,
                ranked_predictions=ranked,
                predicted_species=ranked[0][:1],
            )
        tasks.append(task)
    return sorted(tasks, key=lambda task: -(task.score or 0))[:size]


def _rank_suspect_media(snapshot: Snapshot) -> list[int]:
    """Return the IDs of the training photos that other bursts contradict, most strongly first."""
    from camtrap_al.learning import search

    rows = np.array([row for row, _ in snapshot.learner.list_examples()])
    result = search.find_suspect_labels(snapshot.require_model(), len(rows)).map_indices(rows)
    return list(dict.fromkeys(snapshot.catalog.ids[result.indices].tolist()))


def select_disputes(
    project: Project, size: int, excluded_ids: Collection[int]
) -> list[AnnotationTask]:
    """Return tasks without predictions for the `size` oldest disputes outside `excluded_ids`."""
    disputes = [
        dispute for dispute in list_open_disputes(project) if dispute.media_id not in excluded_ids
    ][:size]
    media_by_id = project.media.get_media_by_ids(dispute.media_id for dispute in disputes)
    return [
        AnnotationTask(
            dispute.media_id,
            Purpose.TRAIN if media_by_id[dispute.media_id].role == Role.POOL else Purpose.HOLDOUT,
            scope=dispute.labels[0].scope,
        )
        for dispute in disputes
    ]


def select_second_opinions(
    project: Project,
    request: Request,
    new_tasks: Sequence[AnnotationTask],
    withheld: Collection[int],
) -> list[AnnotationTask]:
    """Return a random sample of other labellers' open tasks, to measure agreement.

    Its size is proportional to `new_tasks`. The `withheld` media IDs are excluded.
    """
    labeller = request.labeller
    if not labeller or request.queue not in OVERLAP_QUEUES:
        return []
    batches = project.batches.list_open_batches()
    repeated_ids = {
        task.media_id for batch in batches for task in batch.tasks if task.second_opinion
    }
    other_tasks = {
        task.media_id: task
        for batch in batches
        if batch.request.labeller and not is_same_person(batch.request.labeller, labeller)
        for task in batch.tasks
        if task.purpose in OVERLAP_RATES
        and task.media_id not in repeated_ids
        and task.media_id not in withheld
    }
    if not other_tasks:
        return []
    eligible_ids = {
        media.id
        for media in project.media.get_media_by_ids(other_tasks).values()
        if media.role == Role.POOL
    }
    if request.in_browser:  # only labelled photos, as the first label may never arrive
        eligible_ids &= project.labels.get_current_labels(eligible_ids).keys()
    eligible_ids -= project.labels.get_ids_labelled_by(labeller, eligible_ids)
    expected_count = sum(OVERLAP_RATES.get(task.purpose, 0) for task in new_tasks)
    count = round(expected_count) if request.in_browser else math.ceil(round(expected_count, 6))
    rng = np.random.default_rng([project.seed, batches[-1].number])
    return [
        replace(other_tasks[media_id], purpose=Purpose.TRAIN, second_opinion=True)
        for media_id in rng.permutation(sorted(eligible_ids))[:count].tolist()
    ]
