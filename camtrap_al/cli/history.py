"""The `history`, `undo` and `redo` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from camtrap_al.cli.terminal import (
    AsJson,
    Labeller,
    format_count,
    open_project,
    print_json,
    print_result,
    print_table,
)

if TYPE_CHECKING:
    from camtrap_al.storage.labels import Edit
    from camtrap_al.storage.project import Project


def history(
    context: typer.Context,
    photo: Annotated[
        str | None,
        typer.Argument(help="List every label that this photo has had, and mark the current one."),
    ] = None,
    last: Annotated[int, typer.Option(min=1, metavar="N", help="Show the last N edits.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List who labelled what or shifted a clock, when, and from which file."""
    from camtrap_al.services.annotation.details import format_observations
    from camtrap_al.services.media_root import create_path_resolver

    project = open_project(context)
    entries: list[tuple[Edit, str, dict[str, object]]]
    if photo is None:
        entries = [
            (edit, edit.author, {"labels": edit.label_count})
            for edit in project.labels.list_edits()
        ]
    else:
        media_id = create_path_resolver(project).resolve_path(photo)[0]
        label_history = project.labels.list_media_history(media_id)
        current_labels = project.labels.get_current_labels(
            label.media_id for _, label in label_history
        ).values()
        entries = [
            (
                edit,
                label.labeller,
                {
                    "label": format_observations(label.observations),
                    "stands": label in current_labels,
                },
            )
            for edit, label in label_history
        ]
    rows = [
        {
            "edit": edit.id,
            "when": edit.created_at,
            "who": author,
            **details,
            "source": edit.source,
            "undone": edit.is_undone,
        }
        for edit, author, details in entries[-last:]
    ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table([*rows[0]], ([*map(_format_cell, row.values())] for row in rows))
        if len(entries) > last:
            print_result(
                f"{format_count(len(entries) - last, 'earlier edit')} not shown; see --last."
            )
    else:
        print_result("No labels yet.")


def _format_cell(value: object) -> object:
    return "yes" * value if isinstance(value, bool) else value


def _describe_edit(project: Project, edit: Edit) -> str:
    if project.capture_times.is_shift(edit.id):
        media_count = len(project.capture_times.get_shift(edit.id))
        return f"{edit.source} ({format_count(media_count, 'photo')})"
    return f"{format_count(edit.label_count, 'label')} from {edit.source}"


def undo(
    context: typer.Context,
    edit: Annotated[
        int | None,
        typer.Argument(min=1, max=2**62, help="Its number in `history`. By default the last."),
    ] = None,
    labeller: Labeller = None,
) -> None:
    """Withdraw an import, rename, merge or clock shift. The history keeps it."""
    from camtrap_al.services import history
    from camtrap_al.services.annotation.recording import get_current_user

    project = open_project(context)
    undone_edit = history.undo_edit(project, labeller or get_current_user(), edit)
    print_result(f"Undid edit {undone_edit.id}: {_describe_edit(project, undone_edit)}.")


def redo(
    context: typer.Context,
    edit: Annotated[
        int | None,
        typer.Argument(
            min=1, max=2**62, help="Its number in `history`. By default the last undone."
        ),
    ] = None,
    labeller: Labeller = None,
) -> None:
    """Make an undone edit again. Photos labelled after it keep their newer labels."""
    from camtrap_al.services import history
    from camtrap_al.services.annotation.recording import get_current_user

    project = open_project(context)
    new_edit = history.redo_edit(project, labeller or get_current_user(), edit)
    print_result(f"Redid edit {new_edit.redone_edit_id}: {_describe_edit(project, new_edit)}.")
