"""Resolve conflicts between labellers: which label is current, and which are disputed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import normalise_whitespace
from camtrap_al.services.annotation.details import has_conflicting_details, preserves_details
from camtrap_al.services.annotation.merging import merge_details
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.storage.labels import Label, LabelWeight
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

EXPERTS: StateKey[frozenset[str]] = StateKey("experts", frozenset[str], frozenset())


@dataclass(frozen=True)
class Dispute:
    """An unresolved conflict between labels of one media file."""

    media_id: int
    labels: tuple[Label, ...]  # the current label, then the conflicting ones


def is_same_person(first: str, second: str) -> bool:
    """Return whether the labeller names `first` and `second` are equal, ignoring case."""
    return first.casefold() == second.casefold()


def get_experts(project: Project) -> frozenset[str]:
    """Return the names of the labellers who can resolve disputes in `project`."""
    return project.state[EXPERTS]


def is_expert(project: Project, name: str) -> bool:
    """Return whether the labeller `name` is an expert in `project`."""
    return any(is_same_person(name, expert) for expert in get_experts(project))


def has_conflict(first: Label, second: Label) -> bool:
    """Return whether the labels `first` and `second` are incompatible.

    `unknown` is compatible with any label, unless it is a ruling.
    """
    if _is_abstention(first) or _is_abstention(second):
        return False
    if has_conflicting_details(first.observations, second.observations):
        return True
    if first.scope != second.scope:
        burst, frame = (first, second) if first.scope == Scope.BURST else (second, first)
        return not {*frame.species} <= {*burst.species, *[EMPTY] * burst.inherited}
    return {*first.species} != {*second.species}


def is_dispute_counted(label: Label, current: Label) -> bool:
    """Return whether a conflict of `label` with `current` counts as a dispute on this frame.

    Two conflicting burst labels count once, on the frame that `label` was entered for.
    """
    return not label.inherited or current.scope == Scope.PHOTO


def _is_abstention(label: Label) -> bool:
    return label.species == (UNKNOWN,) and label.weight != LabelWeight.RULING


class LabelHistories:
    """The label histories of `media_ids` in `project`, with species renames applied."""

    def __init__(self, project: Project, media_ids: Iterable[int]) -> None:
        self._experts = {name.casefold() for name in get_experts(project)}
        self._histories = project.labels.get_histories(media_ids)
        if self._histories and project.labels.get_renames():
            renames = RenameMap.from_project(project)
            for history in self._histories.values():
                history[:] = [
                    replace(label, observations=renames.rename_observations(label.observations))
                    for label in history
                ]

    def add_label(self, label: Label) -> None:
        """Append `label` to the in-memory history of its media file."""
        self._histories.setdefault(label.media_id, []).append(label)

    def list_latest_labels(self, media_id: int) -> list[Label]:
        """Return each labeller's latest label for `media_id`."""
        return _select_latest_per_labeller(self._histories.get(media_id, []))

    def find_latest_label(self, labeller: str, media_id: int) -> Label | None:
        """Return the latest label by `labeller` for `media_id`, or None if there is none."""
        history = reversed(self._histories.get(media_id, []))
        return next((label for label in history if is_same_person(label.labeller, labeller)), None)

    def list_conflicting_labels(self, current: Label) -> list[Label]:
        """Return the second opinions since the last ruling that conflict with `current`."""
        unresolved: list[Label] = []
        for event in self._histories.get(current.media_id, []):
            unresolved = [] if event.weight == LabelWeight.RULING else [*unresolved, event]
        return [
            label
            for label in _select_latest_per_labeller(unresolved)
            if label.weight == LabelWeight.SECOND_OPINION and has_conflict(label, current)
        ]

    def is_disputed(self, current: Label) -> bool:
        """Return whether the label `current` has an open dispute."""
        return any(
            is_dispute_counted(label, current) for label in self.list_conflicting_labels(current)
        )

    def find_supported_label(self, label: Label, current: Label) -> Label:
        """Return the first party to the dispute that `label` agrees with, by default `current`.

        `label` inherits the details of the result.
        """
        candidates = (current, *self.list_conflicting_labels(current))
        return next(
            (candidate for candidate in candidates if not has_conflict(label, candidate)), current
        )

    def find_contribution(self, current: Label) -> Label | None:
        """Return another labeller's label that `current` only added details to, or None.

        The labeller of `current` may not change that label's species or details.
        """
        for earlier in reversed(self._histories.get(current.media_id, [])):
            if earlier.weight == LabelWeight.SECOND_OPINION or is_same_person(
                earlier.labeller, current.labeller
            ):
                continue
            latest = self.find_latest_label(earlier.labeller, current.media_id) or earlier
            is_current = not _is_abstention(earlier) and not has_conflict(latest, earlier)
            is_included = preserves_details(current.observations, earlier.observations)
            return earlier if is_current and is_included else None
        return None

    def is_resolved_by(self, label: Label, current: Label) -> bool:
        """Return whether `label` is a ruling on an open dispute with `current`."""
        return label.weight == LabelWeight.RULING and bool(self.list_conflicting_labels(current))

    def compute_weight(
        self, label: Label, current: Label, overrules: bool, amends: bool
    ) -> LabelWeight:
        """Return the weight of the new `label` relative to `current`.

        `overrules` and `amends` are as in `Annotation`. A label resolves a dispute only if it
        states the disputed field.
        """
        ruling = replace(label, weight=self._compute_max_weight(label, current, overrules))
        if ruling.weight != LabelWeight.RULING or has_conflict(ruling, current):
            return ruling.weight
        if not (conflicting_labels := self.list_conflicting_labels(current)):
            return LabelWeight.RULING
        if amends:
            return LabelWeight.NORMAL
        omits_disputed_field = not overrules and all(
            {*other.species} == {*label.species} and not has_conflict(ruling, other)
            for other in conflicting_labels
        )
        return LabelWeight.SECOND_OPINION if omits_disputed_field else LabelWeight.RULING

    def _compute_max_weight(self, label: Label, current: Label, overrules: bool) -> LabelWeight:
        """Return the highest weight allowed to `label`, given its labeller and the history."""
        is_unseen = label.inherited and current.scope == Scope.PHOTO
        if is_unseen and not is_same_person(label.labeller, current.labeller):
            # Even an expert cannot overrule the label of a frame without viewing that frame.
            return LabelWeight.SECOND_OPINION
        if overrules:
            return LabelWeight.RULING
        supporters = {
            other.labeller.casefold()
            for other in (current, *self.list_latest_labels(label.media_id))
            if (other is current or other.weight != LabelWeight.SECOND_OPINION)
            and {*other.species} == {*current.species}
            and not _is_abstention(other)
        } - {label.labeller.casefold()}
        if label.labeller.casefold() in self._experts:
            # A conflict between two experts is a dispute until one of them labels the file again.
            has_expert_conflict = supporters & self._experts and has_conflict(label, current)
            is_deferred = has_expert_conflict or (supporters and _is_abstention(label))
            return (
                LabelWeight.SECOND_OPINION
                if is_deferred and not self.list_conflicting_labels(current)
                else LabelWeight.RULING
            )
        if not is_same_person(label.labeller, current.labeller):
            is_addition = not has_conflict(label, current) and _adds_information(label, current)
            return (
                LabelWeight.NORMAL if is_addition or not supporters else LabelWeight.SECOND_OPINION
            )
        contribution = self.find_contribution(current)
        if not contribution and not supporters:
            return LabelWeight.NORMAL
        keeps_species = {*label.species} == {*current.species}
        if keeps_species and not (contribution and has_conflict(label, contribution)):
            return LabelWeight.NORMAL
        return LabelWeight.SECOND_OPINION


def _select_latest_per_labeller(history: Sequence[Label]) -> list[Label]:
    return list({label.labeller.casefold(): label for label in history}.values())


def _adds_information(label: Label, current: Label) -> bool:
    """Return whether `label` adds a detail to `current`, or confirms an inherited label."""
    if label.species == (UNKNOWN,) or (label.inherited and not current.inherited):
        return False
    if current.inherited and label.scope == Scope.PHOTO:
        return True
    if {*label.species} != {*current.species}:
        return False
    merged = merge_details(label.observations, current.observations, stated=())
    return {*merged} != {*current.observations} and preserves_details(merged, current.observations)


def list_open_disputes(project: Project) -> list[Dispute]:
    """Return the open disputes of `project`, oldest first."""
    with project.read_transaction():
        current_labels = project.labels.get_current_labels(
            project.labels.get_ids_with_second_opinions()
        )
        histories = LabelHistories(project, current_labels)
    disputes = (
        Dispute(media_id, (label, *histories.list_conflicting_labels(label)))
        for media_id, label in current_labels.items()
        if histories.is_disputed(label)
    )
    return sorted(disputes, key=lambda dispute: dispute.labels[1].event_id)


def set_expert(project: Project, name: str, is_granted: bool, author: str) -> int:
    """Grant expert status to `name`, or revoke it if `is_granted` is false.

    Return the number of disputes that the expert's earlier labels resolve. The resulting edit is
    attributed to `author`.
    """
    if not (name := normalise_whitespace(name)):
        raise UserError("Give the name under which the person labels.")
    with project.write_transaction():
        other_experts = frozenset(
            other for other in get_experts(project) if not is_same_person(other, name)
        )
        project.state[EXPERTS] = other_experts | {name} if is_granted else other_experts
        dispute_count = len(list_open_disputes(project))
        if is_granted and (rulings := _build_rulings(project, name)):
            project.labels.append_edit(rulings, author=author, source=f"{name} named an expert")
        return dispute_count - len(list_open_disputes(project))


def _build_rulings(project: Project, name: str) -> list[Label]:
    """Return the disputed labels by `name` as rulings, except against another expert's label."""
    current_labels = project.labels.get_current_labels(
        project.labels.get_ids_with_second_opinions()
    )
    histories = LabelHistories(project, current_labels)
    experts = {expert.casefold() for expert in get_experts(project)}
    return [
        replace(label, weight=LabelWeight.RULING)
        for current in current_labels.values()
        if current.labeller.casefold() not in experts
        for label in histories.list_conflicting_labels(current)
        if is_same_person(label.labeller, name)
    ]
