"""Propagate burst-level annotations to the other frames of their bursts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, Observation, Scope
from camtrap_al.services.annotation.annotations import Annotation, build_contradiction_error
from camtrap_al.services.annotation.disputes import is_same_person
from camtrap_al.storage.labels import Label
from camtrap_al.storage.media import Media, Role
from camtrap_al.storage.project import Project

_BATCH_SIZE = 10_000


class Frame(NamedTuple):
    """The fields of `Media` that annotation needs, to reduce memory use."""

    id: int
    burst: int | None
    role: Role
    is_ingested: bool

    @classmethod
    def from_media(cls, media: Media) -> Frame:
        """Return the `Frame` for `media`."""
        is_ingested = media.burst is not None or media.problem is not None
        return cls(media.id, media.burst, media.role, is_ingested)


def propagate_annotations(
    project: Project, annotations: Sequence[Annotation], author: str
) -> tuple[list[Annotation], dict[int, Frame]]:
    """Return `annotations` plus an annotation per covered frame, and the covered frames by ID.

    `author` is the default labeller. Raise `UserError` if one labeller's annotations for a media
    file or burst differ.
    """
    frames_by_id = {
        media.id: Frame.from_media(media)
        for batch in batched(annotations, _BATCH_SIZE, strict=False)
        for media in project.media.get_media_by_ids(
            annotation.media_id for annotation in batch
        ).values()
    }
    expanded: dict[tuple[int, str | None], Annotation] = {}
    burst_annotations: dict[tuple[int, str | None], list[Annotation]] = defaultdict(list)
    for annotation in annotations:
        media = _require_ingested_media(project, annotation, frames_by_id)
        earlier = expanded.setdefault((annotation.media_id, annotation.labeller), annotation)
        if earlier is not annotation:
            _require_equal_annotations(project, "", earlier, annotation)
        elif annotation.scope == Scope.BURST and annotation.propagates and media.burst:
            burst_annotations[media.burst, annotation.labeller].append(annotation)
    frames_by_burst = defaultdict(list)
    for frame in map(
        Frame.from_media, project.media.list_media_by_bursts({key[0] for key in burst_annotations})
    ):
        frames_by_burst[frame.burst].append(frame)
        frames_by_id[frame.id] = frame
    current_labels = project.labels.get_current_labels(
        frame.id for burst in frames_by_burst.values() for frame in burst
    )
    for (burst, labeller), (first, *others) in burst_annotations.items():
        target_frames = [
            frame for frame in frames_by_burst[burst] if (frame.id, labeller) not in expanded
        ]
        # A frame-level label takes precedence over a burst-level one.
        frame_labelled_ids = {
            frame.id
            for frame in target_frames
            if frame.id in current_labels and current_labels[frame.id].scope == Scope.PHOTO
        }
        conflicting_frames = [
            frame
            for frame in target_frames
            if frame.id in frame_labelled_ids
            and _contradicts_frame_label(first, current_labels[frame.id], author)
        ]
        target_frames = [frame for frame in target_frames if frame.id not in frame_labelled_ids]
        for other in others if target_frames else ():
            _require_equal_annotations(project, "the burst of ", first, other)
        if _would_erase_species(
            first,
            [current_labels[frame.id] for frame in target_frames if frame.id in current_labels],
        ):
            for annotation in (first, *others):
                expanded[annotation.media_id, labeller] = replace(annotation, scope=Scope.PHOTO)
            continue
        for frame in target_frames + conflicting_frames:
            # A holdout or audit label must not leak into training through other frames.
            if frame.role != Role.POOL or frames_by_id[first.media_id].role == Role.POOL:
                expanded[frame.id, labeller] = replace(
                    first, media_id=frame.id, inherited=True, origin_media_id=first.media_id
                )
    return list(expanded.values()), frames_by_id


def _contradicts_frame_label(annotation: Annotation, label: Label, author: str) -> bool:
    """Return whether another labeller's frame `label` has a species that `annotation` omits."""
    allowed_species = {EMPTY, UNKNOWN, *(group.species for group in annotation.observations)}
    return (
        not is_same_person(label.labeller, annotation.labeller or author)
        and not {*label.species} <= allowed_species
    )


def _would_erase_species(annotation: Annotation, covered: Sequence[Label]) -> bool:
    """Return whether an empty or unknown `annotation` would replace a species in `covered`.

    An empty frame is no evidence about frames that the labeller did not view.
    """
    if annotation.burst_was_shown or _has_species(annotation.observations):
        return False
    return any(not label.inherited and _has_species(label.observations) for label in covered)


def _has_species(observations: Sequence[Observation]) -> bool:
    return any(group.species not in (EMPTY, UNKNOWN) for group in observations)


def _require_ingested_media(
    project: Project, annotation: Annotation, frames_by_id: dict[int, Frame]
) -> Frame:
    if (frame := frames_by_id.get(annotation.media_id)) is None:
        raise annotation.build_error(f"this project has no photo number {annotation.media_id}.")
    # Without a known burst, a label could not propagate and would bias the holdout sample.
    if not frame.is_ingested:
        raise annotation.build_error(
            f"{_get_path(project, frame.id)} is still being taken in. "
            "Let `camtrap-al add` finish, then pass this file again."
        )
    return frame


def _require_equal_annotations(
    project: Project, prefix: str, earlier: Annotation, later: Annotation
) -> None:
    if ({*earlier.observations}, earlier.scope) != ({*later.observations}, later.scope):
        raise build_contradiction_error(prefix + _get_path(project, later.media_id), earlier, later)


def _get_path(project: Project, media_id: int) -> str:
    return project.media.get_media_by_ids([media_id])[media_id].path
