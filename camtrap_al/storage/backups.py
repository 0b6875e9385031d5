"""Database backups, each a single SQLite file without a write-ahead log."""

import logging
import re
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path

from camtrap_al.atomic import write_atomically
from camtrap_al.domain.errors import CorruptDatabaseError
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


# A larger database is too slow to copy after every command.
MAX_SMALL_DATABASE_BYTES = 10 * 2**20
LARGE_BACKUP_INTERVAL = timedelta(minutes=10)
# By `strftime` format, the number of recent periods (instants, hours, days) whose newest automatic
# backup is retained.
RETENTION_COUNTS = {"%F %T.%f": 3, "%F %H": 3, "%F": 5}
_TIMESTAMP_FORMAT = "%Y-%m-%d-%H%M%S-%f"


class BackupReason(StrEnum):
    """The trigger of a backup. Only automatic backups are pruned."""

    AUTOMATIC = "automatic"
    MANUAL = "manual"
    UPGRADE = "before-upgrade"
    RESTORE = "before-restore"


_FILE_NAME_PATTERN = re.compile(
    rf"(\d{{4}}-\d\d-\d\d-\d{{6}}-\d{{6}})-edit-(\d+)-({'|'.join(BackupReason)})\.sqlite"
)


@dataclass(frozen=True)
class Backup:
    """A backup file and the metadata encoded in its name."""

    file: Path
    created_at: datetime  # UTC
    last_edit_id: int
    reason: BackupReason


class BackupStore:
    """The `backups` directory of a project."""

    def __init__(self, project_directory: Path) -> None:
        self.directory = project_directory / "backups"

    def list_backups(self) -> list[Backup]:
        """Return the backups in the directory, newest first."""
        backups = [
            Backup(file, _parse_timestamp(match[1]), int(match[2]), BackupReason(match[3]))
            for file in self.directory.glob("*.sqlite")
            if (match := _FILE_NAME_PATTERN.fullmatch(file.name))
        ]
        return sorted(backups, key=lambda backup: backup.created_at, reverse=True)

    def create_backup(
        self, db: sqlite3.Connection, reason: BackupReason, directory: Path | None = None
    ) -> Path:
        """Copy `db` into `directory` (default: the project's backups) and return the new file."""
        name = (
            f"{datetime.now(UTC):{_TIMESTAMP_FORMAT}}-edit-{get_last_edit_id(db)}-{reason}.sqlite"
        )
        return copy_database(db, (directory or self.directory) / name)

    def create_backup_if_due(self, db: sqlite3.Connection) -> None:
        """Back up `db` if it has changed since the newest backup, and prune older backups.

        A database above `MAX_SMALL_DATABASE_BYTES` is backed up only after a new edit, and at most
        once per `LARGE_BACKUP_INTERVAL`.
        """
        if not (last_edit_id := get_last_edit_id(db)):
            return
        (size,) = db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()
        for newest in self.list_backups()[:1]:
            if size <= MAX_SMALL_DATABASE_BYTES:
                is_due = last_edit_id != newest.last_edit_id or db.total_changes > 0
            else:
                has_interval_elapsed = (
                    abs(datetime.now(UTC) - newest.created_at) > LARGE_BACKUP_INTERVAL
                )
                is_due = last_edit_id != newest.last_edit_id and has_interval_elapsed
            if not is_due:
                return
        self._prune_backups(keep=self.create_backup(db, BackupReason.AUTOMATIC))

    def _prune_backups(self, keep: Path) -> None:
        automatic = [
            backup for backup in self.list_backups() if backup.reason is BackupReason.AUTOMATIC
        ]
        retained = {keep}
        for period, count in RETENTION_COUNTS.items():
            newest = {
                f"{backup.created_at:{period}}": backup.file for backup in reversed(automatic)
            }
            retained.update([*newest.values()][-count:])
        stale_cutoff = (datetime.now(UTC) - timedelta(days=1)).timestamp()
        with suppress(OSError):  # another process may be pruning concurrently
            stale_partial_files = [
                file
                for file in self.directory.glob(".*.partial*")
                if file.stat().st_mtime < stale_cutoff
            ]
            for file in {*(backup.file for backup in automatic), *stale_partial_files} - retained:
                file.unlink()


def _parse_timestamp(text: str) -> datetime:
    year, month, day, time_of_day, fraction = text.split("-")
    return datetime.fromisoformat(f"{year}-{month}-{day}T{time_of_day}.{fraction}Z")


def get_last_edit_id(db: sqlite3.Connection) -> int:
    """Return the id of the latest edit in `db`, or 0 if there is none."""
    return db.execute("SELECT coalesce(max(id), 0) FROM edits").fetchone()[0]


@log_duration(logger, "Copying the database")
def copy_database(db: sqlite3.Connection, target: Path, journal_mode: str = "DELETE") -> Path:
    """Copy `db` atomically to `target`, with `journal_mode`, and return `target`.

    A corrupt copy raises `CorruptDatabaseError`, so that it never replaces a valid file.
    """
    with (
        write_atomically(target) as temporary_path,
        closing(sqlite3.connect(temporary_path)) as copy,
    ):
        copy.execute("PRAGMA synchronous = OFF")  # `write_atomically` syncs the file once
        db.backup(copy)
        require_integrity(copy)
        copy.execute(f"PRAGMA journal_mode = {journal_mode}")
    return target


def require_integrity(db: sqlite3.Connection) -> None:
    """Raise `CorruptDatabaseError` if `db` fails SQLite's `quick_check`."""
    (result,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise CorruptDatabaseError(f"The database is damaged ({result.splitlines()[-1]}).")
