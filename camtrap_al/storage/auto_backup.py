"""Periodic backups and write-ahead log checkpoints while a command runs."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from camtrap_al.domain.errors import UserError
from camtrap_al.storage.backups import BackupStore
from camtrap_al.storage.database import (
    DATABASE_NAME,
    checkpoint_wal,
    is_corruption_error,
    open_database,
)

CHECKPOINT_INTERVAL_SECONDS = 1
BACKUP_INTERVAL_SECONDS = 60
_BACKUP_ERRORS = (OSError, sqlite3.DatabaseError, UserError)


@contextmanager
def run_auto_backup(
    project_directory: Path, db: sqlite3.Connection, warn: Callable[[str], None]
) -> Iterator[None]:
    """Back up the project in `project_directory` periodically during the block, and after it.

    The last backup uses the connection `db`. `warn` receives the message of a failed backup.
    """
    stop_event = threading.Event()
    thread = threading.Thread(
        target=_run_periodic_tasks, args=(project_directory, stop_event, warn), daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
    _try_backup(project_directory, db, warn)


def _run_periodic_tasks(
    project_directory: Path, stop_event: threading.Event, warn: Callable[[str], None]
) -> None:
    wal_file, next_backup_time = (
        project_directory / f"{DATABASE_NAME}-wal",
        time.monotonic() + BACKUP_INTERVAL_SECONDS,
    )
    while not stop_event.wait(CHECKPOINT_INTERVAL_SECONDS):
        # After a checkpoint, `project.sqlite` is complete without its write-ahead log, even if the
        # process is killed.
        with suppress(*_BACKUP_ERRORS):  # the command's own queries report the error
            if wal_file.stat().st_size or time.monotonic() > next_backup_time:
                with closing(open_database(project_directory / DATABASE_NAME)) as db:
                    checkpoint_wal(db)
                    if time.monotonic() > next_backup_time:
                        next_backup_time = time.monotonic() + BACKUP_INTERVAL_SECONDS
                        _try_backup(project_directory, db, warn)


def _try_backup(
    project_directory: Path, db: sqlite3.Connection, warn: Callable[[str], None]
) -> None:
    """Create a backup if due. Only corruption raises, as the command's work is committed."""
    try:
        BackupStore(project_directory).create_backup_if_due(db)
    except _BACKUP_ERRORS as error:
        if is_corruption_error(error):
            raise
        warn(f"No backup could be made in {project_directory} ({error}). Check the disk's space.")
