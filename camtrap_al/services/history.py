"""Undo and redo edits. Each appends a new edit, so the history is append-only."""

from dataclasses import replace

from camtrap_al.domain.errors import UserError
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.disputes import is_same_person
from camtrap_al.services.annotation.recording import resolve_annotations
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.services.annotation.species_edits import apply_renames, revert_inherited_flags
from camtrap_al.services.ingestion.clocks import redo_shift, revert_shift
from camtrap_al.storage.labels import Edit, LabelWeight
from camtrap_al.storage.project import Project


def undo_edit(
    project: Project, author: str, edit_id: int | None = None, *, only_own: bool = False
) -> Edit:
    """Revert the edit `edit_id`, by default the latest one in effect, and return it.

    Its media get their previous labels or capture times. The undo is attributed to `author`, who
    must have made the edit if `only_own` is set.
    """
    with project.write_transaction():
        edits = _list_edits(project, edit_id, author if only_own else None)
        active_edits = [
            edit for edit in edits if not edit.is_undone and edit.undone_edit_id is None
        ]
        if not active_edits:
            message = (
                "There is no edit" if edit_id is None else f"There is no standing edit {edit_id}"
            )
            raise UserError(f"{message} to undo. `camtrap-al history` lists them.")
        edit = active_edits[-1]
        _require_not_renamed_since(project, edit)
        project.labels.append_edit(
            [], author=author, source=f"undo of edit {edit.id}", undone_edit_id=edit.id
        )
        revert_inherited_flags(project, edit.id)
        if project.capture_times.is_shift(edit.id):
            revert_shift(project, edit)
    return edit


def redo_edit(
    project: Project, author: str, edit_id: int | None = None, *, only_own: bool = False
) -> Edit:
    """Reapply the undone edit `edit_id`, by default the last undone, and return the new edit.

    Media that were labelled after it keep their newer labels. With `only_own`, `author` must have
    both made the edit and undone it.
    """
    with project.write_transaction():
        all_edits = project.labels.list_edits()
        edit = _select_edit_to_redo(all_edits, edit_id, author if only_own else None)
        if renames := project.labels.get_edit_renames(edit.id):
            new_edit_id = apply_renames(
                project, renames, author, edit.source, redone_edit_id=edit.id
            )
        elif project.capture_times.is_shift(edit.id):
            new_edit_id = redo_shift(project, edit, author)
        else:
            new_edit_id = _replay_annotations(project, edit, author, all_edits)
        return project.labels.list_edits(new_edit_id)[0]


def _select_edit_to_redo(edits: list[Edit], edit_id: int | None, author: str | None) -> Edit:
    """Return the last undone edit that matches `edit_id` and `author`. None matches any value."""
    redone_ids = {edit.redone_edit_id for edit in edits}
    candidates = {
        edit.id: edit
        for edit in edits
        if edit.id not in redone_ids
        and edit_id in (None, edit.id)
        and _is_authored_by(edit, author)
    }
    undo_edits = [
        (edit, candidates[edit.undone_edit_id])
        for edit in edits
        if edit.undone_edit_id in candidates
    ]
    if not undo_edits:
        message = "There is no edit" if edit_id is None else f"There is no undone edit {edit_id}"
        raise UserError(f"{message} to redo. `camtrap-al history` lists them.")
    for reverting_edit, undone_edit in reversed(undo_edits):
        if _is_authored_by(reverting_edit, author):
            return undone_edit
    reverting_edit, undone_edit = undo_edits[-1]
    raise UserError(
        f"{reverting_edit.author} undid edit {undone_edit.id}, so only an expert can redo it."
    )


def _is_authored_by(edit: Edit, author: str | None) -> bool:
    return author is None or is_same_person(edit.author, author)


def _replay_annotations(project: Project, edit: Edit, author: str, all_edits: list[Edit]) -> int:
    original_ids: dict[int, int] = {}  # a redone edit keeps its original order
    for other_edit in all_edits:
        original_ids[other_edit.id] = (
            original_ids[other_edit.redone_edit_id] if other_edit.redone_edit_id else other_edit.id
        )
    original_labels = project.labels.list_labels_by_edit(edit.id)
    current_labels = project.labels.get_current_labels(label.media_id for label in original_labels)
    renames = RenameMap.from_project(project)
    annotations = [
        Annotation(
            label.media_id,
            renames.rename_observations(label.observations),
            label.scope,
            label.labeller,
            propagates=False,
            inherited=label.inherited,
            overrules=label.weight == LabelWeight.RULING,
        )
        for label in original_labels
        if label.media_id not in current_labels
        or original_ids[current_labels[label.media_id].edit_id] < original_ids[edit.id]
    ]
    labels, _ = resolve_annotations(
        project,
        annotations,
        author,
        queried_ids=[annotation.media_id for annotation in annotations],
    )
    times = {label.media_id: label.labelled_at for label in original_labels}
    labels = [replace(label, labelled_at=times[label.media_id]) for label in labels]
    return project.labels.append_edit(
        labels, author=author, source=edit.source, redone_edit_id=edit.id
    )


def _list_edits(project: Project, edit_id: int | None, author: str | None) -> list[Edit]:
    edits = project.labels.list_edits(edit_id)
    return [edit for edit in edits if _is_authored_by(edit, author)]


def _require_not_renamed_since(project: Project, edit: Edit) -> None:
    """Raise `UserError` if a later edit renamed a species of the media in `edit`.

    The undo would otherwise restore the former name, or leave the renamed label in effect.
    """
    later_renames = {
        rename_edit_id: renames
        for rename_edit_id, renames in project.labels.get_renames().items()
        if rename_edit_id > edit.id
    }
    if not later_renames:
        return
    histories = project.labels.get_histories(
        label.media_id for label in project.labels.list_labels_by_edit(edit.id)
    )
    species_names = {
        name for history in histories.values() for label in history for name in label.species
    }
    for rename_edit_id, renames in reversed(later_renames.items()):
        if renames.keys() & species_names:
            raise UserError(
                f"Edit {rename_edit_id} renamed a species of the photos in edit {edit.id}. "
                f"Run `camtrap-al undo {rename_edit_id}` first."
            )
