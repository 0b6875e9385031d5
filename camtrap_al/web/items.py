"""Serialise queue entries, frames and labels for the page."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from camtrap_al.domain.annotation import Observation, Scope
from camtrap_al.services.annotation.disputes import LabelHistories
from camtrap_al.storage.batches import AnnotationTask, Purpose
from camtrap_al.storage.labels import Label
from camtrap_al.storage.media import Media, Role
from camtrap_al.storage.project import Project
from camtrap_al.web.backlog import QueueEntry
from camtrap_al.web.burst_corrections import count_covered_frames
from camtrap_al.web.pages import get_bursts_by_media

# A longer burst is subsampled evenly to about this many frames.
MAX_FRAMES = 36

Item = dict[str, Any]
# Maps a predicted name, which may predate a rename or an undo, to the current name or None.
NameResolver = Callable[[str], str | None]


def build_items(
    project: Project,
    entries: Sequence[QueueEntry],
    resolve_name: NameResolver,
    *,
    with_bursts: bool,
) -> list[Item]:
    """Return the JSON data of `entries`, with predicted names mapped by `resolve_name`.

    Without `with_bursts`, each item has only its own frame.
    """
    media_ids = [entry.media_id for entry in entries]
    if with_bursts:
        bursts = get_bursts_by_media(project, media_ids)
    else:
        bursts = {media.id: [media] for media in project.media.get_media_by_ids(media_ids).values()}
    sampled_frames = {
        entry.media_id: _sample_frames(bursts[entry.media_id], entry.task) for entry in entries
    }
    labels = project.labels.get_current_labels(
        frame.id for burst in bursts.values() for frame in burst
    )
    return [
        _build_item(
            entry, sampled_frames[entry.media_id], bursts[entry.media_id], labels, resolve_name
        )
        for entry in entries
    ]


def _sample_frames(burst: Sequence[Media], task: AnnotationTask) -> dict[int, Media]:
    """Return the frames of `burst` to display for `task`, by their 1-based number."""
    stride = -(-len(burst) // MAX_FRAMES)
    required_ids = {task.media_id, *task.context_media_ids}
    return {
        index + 1: frame
        for index, frame in enumerate(burst)
        if index % stride == 0 or frame.id in required_ids
    }


def _build_item(
    entry: QueueEntry,
    frames: dict[int, Media],
    burst: Sequence[Media],
    labels: dict[int, Label],
    resolve_name: NameResolver,
) -> Item:
    task = entry.task
    target_index = [frame.id for frame in frames.values()].index(entry.media_id)
    media = list(frames.values())[target_index]
    label = labels.get(media.id)
    # The role matters too: the media may have joined an audit sample since the query.
    is_audit_sample = media.role == Role.AUDIT and not label and task.purpose != Purpose.CONFIRM
    is_held_out = is_audit_sample or task.purpose in (Purpose.HOLDOUT, Purpose.AUDIT)
    predicted_species = [resolve_name(name) for name in task.predicted_species]
    probabilities: Counter[str | None] = Counter()
    for name, probability in task.ranked_predictions:
        probabilities[resolve_name(name)] += probability  # type: ignore[assignment]
    if is_held_out or None in predicted_species:
        predicted_species, probabilities = [], Counter()
    if task.second_opinion:  # the existing label would bias it
        labels = {}
    return {
        "mediaId": media.id,
        "camera": media.camera,
        "scope": task.scope,
        "isKeyFrame": task.scope == Scope.BURST and entry.label_event_id is None,
        "isHeldOut": is_held_out,
        "predictedSpecies": list(dict.fromkeys(predicted_species)),
        "attributePredictions": entry.attribute_predictions if predicted_species else {},
        "probabilities": [pair for pair in probabilities.most_common() if pair[0]],
        "frames": [
            serialise_frame(frame, number, labels.get(frame.id)) for number, frame in frames.items()
        ],
        "targetIndex": target_index,
        "displayedIds": [media.id, *task.context_media_ids],
        "burstSize": len(burst),
        "coveredFrameCount": count_covered_frames(media, burst, labels),
        "isAnnotated": not task.second_opinion
        and (label and label.event_id) != entry.label_event_id,
    }


def serialise_dispute(project: Project, media_id: int) -> list[dict[str, Any]]:
    """Return the current label of `media_id`, then the conflicting labels, as JSON data."""
    current_labels = project.labels.get_current_labels([media_id]).values()
    histories = LabelHistories(project, [media_id])
    return [
        serialise_label(disputed_label)
        for label in current_labels
        for disputed_label in (label, *histories.list_conflicting_labels(label))
    ]


def serialise_frame(media: Media, number: int = 1, label: Label | None = None) -> dict[str, Any]:
    """Return `media` as JSON data, with its `number` in the burst and its `label`."""
    return {
        "id": media.id,
        "number": number,
        "path": media.path,
        "time": media.taken_at,
        "aspect": media.width / media.height if media.width and media.height else 1,
        "box": media.box and media.box._asdict(),
        "clip": media.duration and {"seconds": media.duration, "start": media.onset_seconds or 0},
        "label": label and serialise_label(label),
    }


def serialise_label(label: Label) -> dict[str, Any]:
    """Return `label` as JSON data."""
    observations = [_serialise_observation(observation) for observation in label.observations]
    return {"observations": observations, "scope": label.scope, "labeller": label.labeller}


def _serialise_observation(observation: Observation) -> dict[str, Any]:
    return {
        "species": observation.species,
        "count": observation.count,
        "attributes": dict(observation.attributes),
    }
