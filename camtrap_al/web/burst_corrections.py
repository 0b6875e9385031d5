"""Apply a burst-scope annotation to every frame that the page reports as covered."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from camtrap_al.domain.annotation import Scope
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.storage.labels import Label
from camtrap_al.storage.media import Media, Role


def count_covered_frames(media: Media, burst: Sequence[Media], labels: Mapping[int, Label]) -> int:
    """Return the number of frames of `burst` that a burst-scope correction of `media` changes."""
    return 1 + sum(
        not _has_frame_label(frame, labels) or _has_same_species(frame, media, labels)
        for frame in _list_reachable_frames(media, burst)
    )


def reconcile_burst_annotations(
    annotations: Sequence[Annotation],
    bursts: Mapping[int, Sequence[Media]],
    labels: Mapping[int, Label],
) -> list[Annotation]:
    """Return `annotations`, adjusted so that no burst is split or only partly corrected.

    `bursts` has the frames of each annotated media's burst, and `labels` their current labels. A
    frame with an inherited label gets no label of its own if a burst-scope annotation equals the
    frame's annotation. A frame with its own label follows a correction of the same species.
    """
    annotations_by_id = {annotation.media_id: annotation for annotation in annotations}
    redundant_ids: set[int] = set()
    inherited_annotations: dict[int, Annotation] = {}
    for annotation in annotations:
        if annotation.scope != Scope.BURST or not (label := labels.get(annotation.media_id)):
            continue
        media = next(
            frame for frame in bursts[annotation.media_id] if frame.id == annotation.media_id
        )
        species = {group.species for group in annotation.observations}
        is_correction = annotation.burst_was_shown and species != {*label.species}
        for frame in _list_reachable_frames(media, bursts[media.id]):
            if frame_annotation := annotations_by_id.get(frame.id):
                if _is_redundant(frame_annotation, annotation, labels.get(frame.id)):
                    redundant_ids.add(frame.id)
            elif (
                is_correction
                and _has_frame_label(frame, labels)
                and _has_same_species(frame, media, labels)
            ):
                inherited_annotations[frame.id] = replace(
                    annotation, media_id=frame.id, inherited=True, propagates=False
                )
    direct_annotations = [
        annotation for annotation in annotations if annotation.media_id not in redundant_ids
    ]
    return [*direct_annotations, *inherited_annotations.values()]


def _list_reachable_frames(media: Media, burst: Iterable[Media]) -> list[Media]:
    """Return the other frames of `burst`. Held-out `media` covers no pool frame."""
    return [
        frame
        for frame in burst
        if frame.id != media.id and (frame.role != Role.POOL or media.role == Role.POOL)
    ]


def _has_frame_label(frame: Media, labels: Mapping[int, Label]) -> bool:
    return frame.id in labels and labels[frame.id].scope == Scope.PHOTO


def _has_same_species(frame: Media, media: Media, labels: Mapping[int, Label]) -> bool:
    return media.id in labels and {*labels[frame.id].species} == {*labels[media.id].species}


def _is_redundant(
    frame_annotation: Annotation, burst_annotation: Annotation, frame_label: Label | None
) -> bool:
    return (
        frame_annotation.scope == Scope.PHOTO
        and frame_annotation.observations == burst_annotation.observations
        and frame_label is not None
        and frame_label.inherited
    )
