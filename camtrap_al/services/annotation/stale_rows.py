"""Classify imported rows as new, edited, restated or outdated, from the label history."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from camtrap_al.domain.annotation import LabelRow, Scope
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.disputes import is_expert, is_same_person
from camtrap_al.services.annotation.exported_predictions import (
    MIN_REPEATED_ROWS,
    format_source_name,
)
from camtrap_al.services.annotation.merging import is_restatement
from camtrap_al.services.annotation.open_batches import list_open_tasks
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.storage.exports import ExportRepository
from camtrap_al.storage.labels import Label, LabelWeight
from camtrap_al.storage.project import Project


class RowStatus(Enum):
    """The relation of an imported row to the label history of its media file."""

    NEW = auto()  # an ordinary new annotation
    EDITED = auto()  # a row of the project's export that a user modified
    RESTATED = auto()  # an exported or imported row that matches the current label
    OUTDATED = auto()  # matches a superseded label, and would revert a correction


class RowClassifier:
    """A classifier for the `annotations` of the file `source`, whose digest is `digest`."""

    def __init__(
        self,
        project: Project,
        annotations: Sequence[Annotation],
        source: Path,
        digest: bytes | None,
        resembles_export: bool,
    ) -> None:
        self._histories = project.labels.get_histories(
            (annotation.media_id for annotation in annotations), include_undone=True
        )
        self._current_labels = project.labels.get_current_labels(self._histories)
        self._undone_edits = project.labels.get_undone_edits()
        self._renames = RenameMap.from_project(project)
        self._queried_ids = {task.media_id for task in list_open_tasks(project)}
        self._same_name_edit_ids, self._same_digest_edit_ids = project.labels.find_edits_by_source(
            format_source_name(source), digest
        )
        exports = ExportRepository(project.db)
        self._source_export_edit_id = exports.find_last_edit_id(format_source_name(source))
        self._resembles_export = resembles_export
        self._export_edit_ids = exports.get_last_edit_ids()
        self._may_be_own_export = resembles_export and bool(self._export_edit_ids)
        # Rows that restate current labels indicate an old file, even under a new name.
        self._restated_count = sum(
            annotation.media_id not in self._queried_ids
            and self._current_labels.get(annotation.media_id)
            in self._find_restated_labels(annotation)
            for annotation in annotations
        )

    def classify_row(
        self, annotation: Annotation, row: LabelRow, default_labeller: str | None
    ) -> RowStatus:
        """Return the status of `annotation`, which was read from `row`.

        `default_labeller` is the labeller that the user specified for the whole file.
        """
        if annotation.media_id not in self._histories:
            return RowStatus.NEW
        restated_labels = self._find_restated_labels(annotation)
        is_current = self._current_labels.get(annotation.media_id) in restated_labels
        if row.edit_id and any(
            label.edit_id == row.edit_id for label in self._histories[annotation.media_id]
        ):
            is_unmodified = any(
                label.edit_id == row.edit_id and label.scope == annotation.scope
                for label in restated_labels
            )
            # An edited row that was already imported is no longer an edit.
            is_reimported = any(
                label.edit_id > row.edit_id and label.edit_id not in self._undone_edits
                for label in restated_labels
            )
            if is_unmodified or is_reimported:
                return RowStatus.RESTATED if is_current else RowStatus.OUTDATED
            return RowStatus.EDITED
        if not restated_labels:
            return RowStatus.NEW
        labeller = annotation.labeller or default_labeller
        # Agreement with another labeller counts as a new annotation.
        if labeller and not self._may_be_own_export:
            restated_labels = [
                label for label in restated_labels if is_same_person(label.labeller, labeller)
            ]
        active_labels = [
            label for label in restated_labels if label.edit_id not in self._undone_edits
        ]
        if not is_current:
            return (
                RowStatus.OUTDATED
                if self._is_outdated(annotation, row, restated_labels, active_labels)
                else RowStatus.NEW
            )
        was_imported = any(label.edit_id in self._same_digest_edit_ids for label in active_labels)
        # An export without its scope column must not mark inherited frames as viewed.
        current_scope = self._current_labels[annotation.media_id].scope
        narrows_scope = (current_scope, annotation.scope) == (Scope.BURST, Scope.PHOTO)
        is_stripped_export = (
            narrows_scope
            and restated_labels
            and self._export_edit_ids
            and self._restated_count >= MIN_REPEATED_ROWS
        )
        if annotation.media_id not in self._queried_ids and (was_imported or is_stripped_export):
            return RowStatus.RESTATED
        return (
            RowStatus.RESTATED
            if self._may_be_own_export and not annotation.labeller
            else RowStatus.NEW
        )

    def _find_restated_labels(self, annotation: Annotation) -> list[Label]:
        """Return the historical labels that match `annotation` in every detail that it states."""
        return [
            label
            for label in self._histories.get(annotation.media_id, ())
            if is_restatement(
                annotation.observations,
                self._renames.rename_observations(label.observations),
                annotation.stated_details,
            )
        ]

    def _is_outdated(
        self,
        annotation: Annotation,
        row: LabelRow,
        restated_labels: list[Label],
        active_labels: list[Label],
    ) -> bool:
        """Return whether `row`, which restates a superseded label, is stale rather than an edit."""
        if not active_labels:  # an undone import may be repeated, but not through an export
            is_same_source = any(
                label.edit_id in self._same_name_edit_ids | self._same_digest_edit_ids
                for label in restated_labels
            )
            was_exported = any(
                label.edit_id <= export_edit_id < self._undone_edits[label.edit_id]
                for label in restated_labels
                for export_edit_id in self._export_edit_ids
            )
            return was_exported and self._resembles_export and not is_same_source
        current = self._current_labels[annotation.media_id]
        history = self._histories[annotation.media_id]
        labeller_history = (
            label for label in history if is_same_person(label.labeller, active_labels[-1].labeller)
        )
        if active_labels[-1].weight == LabelWeight.SECOND_OPINION and all(
            label.event_id <= active_labels[-1].event_id or label.edit_id in self._undone_edits
            for label in labeller_history
        ):
            return False  # it is still that labeller's latest label
        source_labels = [
            label
            for label in history
            if label.edit_id in self._same_name_edit_ids and label.edit_id not in self._undone_edits
        ]
        if source_labels and source_labels[-1] not in active_labels:
            return False  # this file last had a different label, so it was edited
        if (
            self._source_export_edit_id is not None
            and current.edit_id <= self._source_export_edit_id
            and not source_labels
        ):
            return False  # this file was exported after the correction, so it was edited
        if self._resembles_export or any(
            label.edit_id in self._same_digest_edit_ids for label in active_labels
        ):
            return True
        if annotation.media_id in self._queried_ids:
            return False
        return (
            bool(source_labels)
            or self._restated_count > 0
            or row.rank is not None
            or self._source_export_edit_id is not None
        )


def convert_to_corrections(
    project: Project, annotations: Sequence[Annotation], by_owner: bool
) -> list[Annotation]:
    """Return the `annotations` from edited export rows as corrections of the current labels.

    An edit to a viewed frame applies to its burst, and an edit to an inherited frame only to that
    frame. With `by_owner`, corrections overrule labels that are not an expert's.
    """
    media = project.media.get_media_by_ids(annotation.media_id for annotation in annotations)
    current_labels = project.labels.get_current_labels(media)
    burst_corrections = {
        (media[annotation.media_id].burst, annotation.observations)
        for annotation in annotations
        if annotation.scope == Scope.BURST and not annotation.inherited
    }
    corrections = []
    for annotation in annotations:
        if (
            annotation.inherited
            and (media[annotation.media_id].burst, annotation.observations) in burst_corrections
        ):
            continue
        scope = Scope.PHOTO if annotation.inherited else annotation.scope
        annotation = replace(annotation, scope=scope, propagates=True, inherited=False, amends=True)
        current = current_labels.get(annotation.media_id)
        # The row still names the labeller of the previous label.
        if current and is_same_person(annotation.labeller or current.labeller, current.labeller):
            overrules = by_owner and not is_expert(project, current.labeller)
            annotation = replace(annotation, labeller=None, overrules=overrules)
        corrections.append(annotation)
    return corrections
