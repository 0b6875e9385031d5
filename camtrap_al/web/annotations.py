"""Record a page's annotations, if they refer to the media and labels that the user saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from camtrap_al.domain.annotation import COUNT, EMPTY, UNKNOWN, Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.detail_columns import PER_GROUP_ATTRIBUTES
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.details import format_observations
from camtrap_al.services.annotation.disputes import is_same_person
from camtrap_al.services.annotation.merging import get_detail_names, merge_details
from camtrap_al.services.annotation.recording import RecordingSummary, record_annotations
from camtrap_al.storage.labels import Label
from camtrap_al.storage.project import Project
from camtrap_al.web.backlog import get_current_event_ids
from camtrap_al.web.burst_corrections import reconcile_burst_annotations
from camtrap_al.web.pages import Page, get_bursts_by_media
from camtrap_al.web.permissions import User
from camtrap_al.web.schemas import AnnotationPayload, Layout, ObservationPayload, SaveMessage

EDIT_SOURCE = "review"


class StalePageError(UserError):
    """The save refers to a page or to media that the tab does not display."""

    def __init__(self) -> None:
        super().__init__("The photos on the screen have changed. Look again, then answer.")


@dataclass(frozen=True)
class SaveResult:
    """The annotations that one save recorded, and a summary of their effect."""

    annotations: list[Annotation]
    summary: RecordingSummary


def record_page_annotations(
    project: Project, user: User, page: Page, message: SaveMessage
) -> SaveResult:
    """Record the annotations of `message` for `user`, and return the recorded annotations.

    A label that changed after `page` was displayed is never overwritten. If `message` completes the
    page, its annotation is omitted; otherwise this raises `UserError`.
    """
    if any(payload.media_id not in page.seen_event_ids for payload in message.annotations):
        raise StalePageError
    second_opinion_ids = {entry.media_id for entry in page.entries if entry.task.second_opinion}
    with project.write_transaction():
        bursts = get_bursts_by_media(project, (payload.media_id for payload in message.annotations))
        covered_ids = {
            payload.media_id: [frame.id for frame in bursts[payload.media_id]]
            if payload.scope == Scope.BURST
            else [payload.media_id]
            for payload in message.annotations
        }
        labels = project.labels.get_current_labels(
            frame.id for burst in bursts.values() for frame in burst
        )
        annotations = []
        for payload in message.annotations:
            is_second_opinion = any(
                frame.id in second_opinion_ids for frame in bursts[payload.media_id]
            )
            changed_ids = (
                []
                if is_second_opinion
                else _find_changed_frames(project, page, covered_ids[payload.media_id])
            )
            if not changed_ids:
                was_label_shown = (
                    page.seen_event_ids[payload.media_id] is not None and not is_second_opinion
                )
                label = labels.get(payload.media_id) if was_label_shown else None
                annotations.append(_build_annotation(payload, user, label))
            elif not message.completes_page:
                page.refresh_seen_events(project, chain.from_iterable(covered_ids.values()))
                raise _build_conflict_error(project, changed_ids[0])
        summary = record_annotations(
            project, reconcile_burst_annotations(annotations, bursts, labels), author=user.name,
            source=EDIT_SOURCE, new_species=message.new_species,
            queried_ids={entry.media_id for entry in page.entries} - page.annotated_ids,
        )  # fmt: skip
        if not summary.disputed:
            _require_cleared_details(project, message.annotations)
        if (
            summary.edit
            and message.seconds
            and (message.completes_page or page.layout == Layout.SINGLE)
        ):
            _record_timing(project, user, page, message.seconds)
        frame_ids = [
            frame_id for annotation in annotations for frame_id in covered_ids[annotation.media_id]
        ]
        event_ids = get_current_event_ids(project, frame_ids)
        stored_labels = project.labels.get_current_labels(
            annotation.media_id for annotation in annotations
        )
    annotations = [
        _apply_stored_details(annotation, stored_labels.get(annotation.media_id), user)
        for annotation in annotations
    ]
    page.seen_event_ids |= {frame: event_ids.get(frame) for frame in frame_ids}
    return SaveResult(annotations, summary)


def _apply_stored_details(annotation: Annotation, label: Label | None, user: User) -> Annotation:
    """Return `annotation` with the merged details of `label`, if `user` stored it as `label`."""
    species = {group.species for group in annotation.observations}
    if label and is_same_person(label.labeller, user.name) and {*label.species} == species:
        return replace(annotation, observations=label.observations)
    return annotation


def _build_annotation(payload: AnnotationPayload, user: User, label: Label | None) -> Annotation:
    """Convert `payload` to an annotation. `label` is the current label, if `user` saw it."""
    overrules = label is not None and user.is_trusted
    is_editable = label and (overrules or is_same_person(label.labeller, user.name))
    observations = _build_observations(
        payload.observations, label.observations if label and is_editable else ()
    )
    # The page displays all frames of a burst before it submits the burst as empty.
    burst_was_shown = all(group.species != UNKNOWN for group in observations)
    return Annotation(
        payload.media_id, observations, payload.scope,
        stated_details=_get_stated_details(payload.observations),
        burst_was_shown=burst_was_shown, overrules=overrules,
    )  # fmt: skip


def _build_observations(
    groups: Sequence[ObservationPayload], stored: Sequence[Observation]
) -> tuple[Observation, ...]:
    """Return `groups` as observations, with each species' unstated details copied from `stored`.

    `Annotation.stated_details` applies to all species, so a count for one species would clear
    the count of another species.
    """
    observations: list[Observation] = []
    for species in dict.fromkeys(group.species for group in groups):
        species_groups = [group for group in groups if group.species == species]
        new_groups = tuple(map(_build_observation, species_groups))
        stated_names = _get_stated_details(species_groups)
        if species_groups[0].inherits and (inherited := _inherit_groups(species, groups, stored)):
            new_groups = merge_details(new_groups, inherited, stated_names)
        elif stated_names != _get_stated_details(groups):
            new_groups = merge_details(
                new_groups,
                tuple(group for group in stored if group.species == species),
                stated_names,
            )
        observations += new_groups
    return tuple(observations)


def _inherit_groups(
    species: str, groups: Sequence[ObservationPayload], stored: Sequence[Observation]
) -> tuple[Observation, ...]:
    """Return `stored` renamed to `species`, if it has one species and `groups` omit that one."""
    stored_species = {group.species for group in stored}
    if len(stored_species) != 1 or any(
        group.species in {*stored_species, EMPTY} for group in groups
    ):
        return ()
    return tuple(replace(group, species=species) for group in stored)


def _build_observation(group: ObservationPayload) -> Observation:
    """Return `group` as an observation. `empty` keeps only the media-level attributes."""
    if group.species != EMPTY:
        return Observation.from_attributes(group.species, group.count, group.attributes)
    values = {
        name: text for name, text in group.attributes.items() if name not in PER_GROUP_ATTRIBUTES
    }
    return Observation.from_attributes(EMPTY, None, values)


def _get_stated_details(groups: Sequence[ObservationPayload]) -> frozenset[str]:
    """Return the names of the details that `groups` set or clear. The label keeps the others."""
    names = {name for group in groups for name in (*group.attributes, *group.cleared)}
    return frozenset(names | {COUNT for group in groups if group.count})


def _require_cleared_details(project: Project, payloads: Sequence[AnnotationPayload]) -> None:
    """Raise `UserError` if a label still has a detail that its element of `payloads` cleared."""
    labels = project.labels.get_current_labels(payload.media_id for payload in payloads)
    for payload in payloads:
        given_names = get_detail_names(map(_build_observation, payload.observations))
        stored = labels[payload.media_id].observations if payload.media_id in labels else ()
        for group in payload.observations:
            stored_names = get_detail_names(
                stored_group for stored_group in stored if stored_group.species == group.species
            )
            if uncleared_names := sorted(stored_names & {*group.cleared} - given_names):
                raise UserError(
                    f"Another person gave the {', '.join(uncleared_names)} of this label. "
                    "Ask an expert to clear it."
                )


def _find_changed_frames(project: Project, page: Page, frame_ids: Sequence[int]) -> list[int]:
    """Return the `frame_ids` whose label differs from the one displayed, or that `page` lacks."""
    event_ids = get_current_event_ids(project, frame_ids)
    return [
        frame_id
        for frame_id in frame_ids
        if frame_id not in page.seen_event_ids
        or event_ids.get(frame_id) != page.seen_event_ids[frame_id]
    ]


def _build_conflict_error(project: Project, media_id: int) -> UserError:
    label = project.labels.get_current_labels([media_id]).get(media_id)
    cause = "This photo's label or burst has changed"
    if label:
        cause = f"This was labelled “{format_observations(label.observations)}” by {label.labeller}"
    return UserError(f"{cause} while you were looking. If your answer is better, give it again.")


def _record_timing(project: Project, user: User, page: Page, seconds: float) -> None:
    predicted_species = next(iter(page.entries[0].task.predicted_species), None)
    if page.layout == Layout.SINGLE:
        project.timings.record_timing(user.name, seconds, predicted_species=predicted_species)
    else:
        tile_count, corrected_count = len(page.entries), len(page.annotated_ids)
        project.timings.record_timing(
            user.name,
            seconds,
            tile_count=tile_count,
            corrected_count=corrected_count,
            predicted_species=predicted_species,
        )
