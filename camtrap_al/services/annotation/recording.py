"""Resolve annotations into labels, and record them atomically."""

import getpass
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from camtrap_al.domain.annotation import COUNT, EMPTY, UNKNOWN, Scope
from camtrap_al.domain.groups import get_detail_names
from camtrap_al.formats.common.detail_columns import PER_GROUP_ATTRIBUTES
from camtrap_al.services.annotation.annotations import Annotation, normalise_annotations
from camtrap_al.services.annotation.disputes import (
    LabelHistories,
    has_conflict,
    is_dispute_counted,
    is_same_person,
)
from camtrap_al.services.annotation.merging import AmbiguousCountError, merge_details
from camtrap_al.services.annotation.open_batches import list_open_tasks
from camtrap_al.services.annotation.propagation import propagate_annotations
from camtrap_al.storage.labels import Label, LabelWeight, get_utc_timestamp
from camtrap_al.storage.media import Role
from camtrap_al.storage.project import Project


@dataclass(frozen=True)
class RecordingSummary:
    """The effect of recording annotations. The field names are keys of `label --json`."""

    edit: int | None  # the edit ID, or None if nothing was written
    added: int
    changed: int
    unchanged: int
    disputed: int  # annotations that conflict with another labeller's current label
    unsettled: int  # other annotations of media whose dispute remains open
    held_out: int  # added or changed labels outside the training pool
    covered: int  # added or changed labels inherited from a burst annotation
    species: dict[str, int]  # added or changed labels per species, most frequent first
    new_species: tuple[str, ...]
    details_dropped: int = 0  # changed labels that lost a replaced species' details


def get_current_user() -> str:
    """Return the operating system's user name, or `unnamed` if there is none."""
    try:
        return getpass.getuser()
    except OSError, KeyError:  # a container's user may have no name
        return "unnamed"


def record_annotations(
    project: Project,
    annotations: Sequence[Annotation],
    *,
    author: str,
    source: str,
    new_species: Collection[str] = (),
    queried_ids: Collection[int] | None = None,
) -> RecordingSummary:
    """Commit `annotations` as one edit by `author` from `source`, and return a summary.

    `new_species` are exempt from the check for typos. `queried_ids` are the media that the user was
    asked to label, by default those of the open batches.
    """
    with project.write_transaction():
        labels, summary = resolve_annotations(
            project, normalise_annotations(project, annotations, new_species), author, queried_ids
        )
        edit_id = (
            project.labels.append_edit(labels, author=author, source=source) if labels else None
        )
    return replace(summary, edit=edit_id)


def resolve_annotations(
    project: Project,
    annotations: Sequence[Annotation],
    author: str,
    queried_ids: Collection[int] | None = None,
) -> tuple[list[Label], RecordingSummary]:
    """Return the labels that the normalised `annotations` would append, and a summary.

    Nothing is written. `author` and `queried_ids` are as in `record_annotations`.
    """
    annotations, frames = propagate_annotations(project, annotations, author)
    queried_ids = (
        {task.media_id for task in list_open_tasks(project)}
        if queried_ids is None
        else {*queried_ids}
    )
    initial_labels = project.labels.get_current_labels(
        annotation.media_id for annotation in annotations
    )
    current_labels, histories, timestamp = (
        dict(initial_labels),
        LabelHistories(project, initial_labels),
        get_utc_timestamp(),
    )
    labels, dispute_count = [], 0
    disputed_ids: set[int] = set()
    contested: set[tuple[int | None, str]] = set()  # (media ID, labeller) of conflicting labels
    for annotation in annotations:
        labeller = annotation.labeller or author
        label = Label(
            annotation.media_id,
            annotation.observations,
            annotation.scope,
            annotation.inherited,
            labeller,
            timestamp,
        )
        is_origin_contested = (annotation.origin_media_id, labeller) in contested
        if is_origin_contested and annotation.media_id not in current_labels:
            continue
        if current := current_labels.get(annotation.media_id):
            label = replace(label, scope=_resolve_scope(annotation, current))
            weight = histories.compute_weight(
                label, current, annotation.overrules, annotation.amends
            )
            label = replace(
                label, weight=LabelWeight.SECOND_OPINION if is_origin_contested else weight
            )
            previous_label = histories.find_latest_label(labeller, annotation.media_id)
            try:
                label = _merge_annotation(annotation, label, current, histories)
            except AmbiguousCountError as error:
                raise annotation.build_error(str(error)) from None
            is_conflicting = label.weight == LabelWeight.SECOND_OPINION and has_conflict(
                label, current
            )
            if is_conflicting:
                contested.add((annotation.media_id, labeller))
            # A repeated label for a queried file is stored, because it confirms the label.
            is_informative = annotation.media_id in queried_ids or histories.is_resolved_by(
                label, current
            )
            if (
                not is_informative
                and previous_label
                and _is_redundant(label, previous_label, current, annotation.propagates)
            ):
                continue
            if is_conflicting:
                dispute_count += is_dispute_counted(label, current)
                disputed_ids.add(label.media_id)
        labels.append(label)
        histories.add_label(label)
        if label.weight != LabelWeight.SECOND_OPINION:
            current_labels[label.media_id] = label
    updated_labels = [
        label
        for media_id, label in current_labels.items()
        if media_id not in initial_labels or not _is_same_label(label, initial_labels[media_id])
    ]
    species_counts = Counter(name for label in updated_labels for name in label.species)
    changed_count = sum(label.media_id in initial_labels for label in updated_labels)
    return labels, RecordingSummary(
        None,
        added=len(updated_labels) - changed_count,
        changed=changed_count,
        unchanged=max(len(current_labels) - len(updated_labels) - dispute_count, 0),
        disputed=dispute_count,
        unsettled=sum(
            histories.is_disputed(current_labels[media_id])
            for media_id in initial_labels.keys() - disputed_ids
        ),
        held_out=sum(frames[label.media_id].role != Role.POOL for label in updated_labels),
        covered=sum(label.inherited for label in updated_labels),
        details_dropped=sum(
            _drops_details(label, initial_labels[label.media_id])
            for label in updated_labels
            if label.media_id in initial_labels
        ),
        species=dict(species_counts.most_common()),
        new_species=tuple(
            sorted(species_counts.keys() - project.labels.get_species_names() - {EMPTY, UNKNOWN})
        ),
    )


def _resolve_scope(annotation: Annotation, current: Label) -> Scope:
    """Return the scope to store for `annotation`. Adding a detail keeps a burst scope.

    An export or a ruling has an explicit scope. If `current` is inherited, the annotation applies
    only to its own frame.
    """
    is_explicit = annotation.overrules or annotation.amends or not annotation.propagates
    has_same_species = {group.species for group in annotation.observations} == {*current.species}
    adds_detail = has_same_species and get_detail_names(annotation.observations)
    if adds_detail and current.scope == Scope.BURST and not (is_explicit or current.inherited):
        return Scope.BURST
    return annotation.scope


def _merge_annotation(
    annotation: Annotation, label: Label, current: Label, histories: LabelHistories
) -> Label:
    """Return `label`, the weighted form of `annotation`, with the earlier details it retains."""
    stated = annotation.stated_details
    if stated is not None:
        stated |= get_detail_names(label.observations)
    observations = label.observations
    if label.weight == LabelWeight.SECOND_OPINION:
        if previous_label := histories.find_latest_label(label.labeller, label.media_id):
            observations = merge_details(observations, previous_label.observations, stated)
        return replace(label, observations=observations)
    is_own = is_same_person(label.labeller, current.labeller)
    if is_own or annotation.overrules or has_conflict(label, current):
        base = histories.find_supported_label(label, current)
        observations = merge_details(observations, base.observations, stated)
        may_remove = annotation.overrules or label.weight == LabelWeight.RULING or not is_own
        protected = None if may_remove else histories.find_contribution(current)
    else:
        protected = current
    if protected:  # agreeing with another labeller may add details, but not remove any
        observations = merge_details(observations, protected.observations, stated=())
    return replace(label, observations=observations)


def _drops_details(label: Label, earlier: Label) -> bool:
    """Return whether `label` removes a species of `earlier` and lacks a detail that it had."""
    removed = [group for group in earlier.observations if group.species not in label.species]
    added = [group for group in label.observations if group.species not in earlier.species]
    return bool(
        (get_detail_names(removed) & {COUNT, *PER_GROUP_ATTRIBUTES}) - get_detail_names(added)
    )


def _is_same_label(label: Label, earlier: Label) -> bool:
    return ({*label.observations}, label.scope) == ({*earlier.observations}, earlier.scope)


def _is_redundant(label: Label, previous_label: Label, current: Label, was_viewed: bool) -> bool:
    """Return whether the labeller's `previous_label` already has the full effect of `label`."""
    if not _is_same_label(label, previous_label) or (
        was_viewed and previous_label.inherited and not label.inherited
    ):
        return False
    return label.weight == LabelWeight.SECOND_OPINION or _is_same_label(label, current)
