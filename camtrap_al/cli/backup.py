"""The `backup` and `restore` commands, and the translation of database errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from camtrap_al.cli.terminal import (
    format_command,
    format_count,
    print_result,
    print_table,
    quote_argument,
)
from camtrap_al.domain.errors import CorruptDatabaseError, UserError


def backup(
    context: typer.Context,
    target: Annotated[
        Path | None,
        typer.Argument(
            help="A new file, or an existing folder. By default the project's backups/, where the "
            "copy is never deleted."
        ),
    ] = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="List the project's backups instead of making one.")
    ] = False,
) -> None:
    """Copy the labels, and all else that cannot be rebuilt, into one file."""
    from camtrap_al.storage.backups import BackupReason, BackupStore, copy_database
    from camtrap_al.storage.project import Project

    backups = BackupStore(context.obj)
    if list_only:
        rows = [
            (f"{entry.created_at.astimezone():%F %T}", entry.last_edit_id, entry.reason, entry.file)
            for entry in backups.list_backups()
        ]
        if rows:
            print_table(["made", ">last edit", "occasion", "file"], rows)
        else:
            print_result(f"There is no backup in {backups.directory}.")
        return
    with Project(context.obj) as project:
        if target is None or target.is_dir():
            file = backups.create_backup(project.db, BackupReason.MANUAL, target)
        elif target.exists():
            raise UserError(f"{target} exists. Give a new name, or a folder to put the backup in.")
        elif not target.parent.is_dir():
            raise UserError(f"There is no folder {target.parent}. Is its drive plugged in?")
        else:
            file = copy_database(project.db, target)
        label_count = project.labels.count_labels_by_role().total()
    print_result(f"Backed up {format_count(label_count, 'label')} to {file}.")


def restore(
    context: typer.Context,
    file: Annotated[
        Path | None,
        typer.Argument(
            help="The backup. By default the newest intact one, which is refused if the database "
            "is intact and holds newer labels."
        ),
    ] = None,
) -> None:
    """Bring a backup back. What it replaces is kept."""
    from camtrap_al.storage.project import Project
    from camtrap_al.storage.restore import restore_backup

    restored = restore_backup(context.obj, file)
    with Project(context.obj) as project:
        label_count = project.labels.count_labels_by_role().total()
    print_result(f"Restored {format_count(label_count, 'label')} from {restored.backup}.")
    if restored.discarded_edit_count:
        revert_command = format_command(
            context, f"restore {quote_argument(restored.previous_database)}"
        )
        print_result(
            f"That sets aside {format_count(restored.discarded_edit_count, 'edit')}. To go back:",
            f"  {revert_command}",
        )
    elif restored.previous_database:
        print_result(f"The database that it replaces is kept in {restored.previous_database}.")
    if restored.embeddings_deleted:
        print_result("The backup is of other photos, so `add` must embed them again.")
    print_result("Next:", f"  {format_command(context, 'status')}")


@contextmanager
def translate_database_errors(context: typer.Context) -> Iterator[None]:
    """Re-raise a database error as a `UserError`, naming the latest backup after corruption."""
    try:
        yield
    except (CorruptDatabaseError, sqlite3.DatabaseError) as error:
        from camtrap_al.storage.backups import BackupStore
        from camtrap_al.storage.database import describe_database_error, is_corruption_error

        if isinstance(error, sqlite3.Error) and not is_corruption_error(error):
            raise UserError(describe_database_error(error, context.obj)) from error
        has_message = isinstance(error, CorruptDatabaseError)
        message = error if has_message else f"The project's database is damaged ({error})."
        restore_command = format_command(context, "restore")
        hint = (
            f"The project has no backup of its own. If you kept one, run `{restore_command} FILE`."
        )
        for latest in BackupStore(context.obj).list_backups()[:1]:
            created_at = f"{latest.created_at.astimezone():%F %H:%M}"
            hint = (
                f"Run `{restore_command}` to bring back the backup of {created_at}, {latest.file}."
            )
        raise UserError(f"{message} {hint}") from error
