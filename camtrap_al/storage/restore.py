"""Restoration of a project's database from a backup, preserving the replaced database."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp

from camtrap_al.domain.errors import CorruptDatabaseError, UserError
from camtrap_al.storage.backups import BackupReason, BackupStore, copy_database, require_integrity
from camtrap_al.storage.database import (
    DATABASE_NAME,
    build_sqlite_uri,
    is_corruption_error,
    open_database,
    read_format_version,
)
from camtrap_al.storage.format import FORMAT_1_PREDICTIONS_NAME
from camtrap_al.storage.project import Project, lock_ingestion, lock_review


@dataclass(frozen=True)
class RestoreResult:
    """The outcome of `restore_backup`."""

    backup: Path
    previous_database: Path | None  # its backup, or the directory of its corrupt files
    discarded_edit_count: int  # edits missing from the backup; 0 if the database was unreadable
    embeddings_deleted: bool


def restore_backup(project_directory: Path, file: Path | None) -> RestoreResult:
    """Replace the database in `project_directory` with the backup `file`, and return the result.

    If `file` is None, the newest valid backup is used, and `UserError` is raised if that would
    discard edits.
    """
    backups = BackupStore(project_directory)
    source = file or _find_newest_valid_backup(backups)
    with _open_backup(source) as backup:
        project_directory.mkdir(parents=True, exist_ok=True)
        with lock_ingestion(project_directory), lock_review(project_directory):
            if source.resolve() == (project_directory / DATABASE_NAME).resolve():
                raise UserError(f"{source} is the project's own database. Name a backup of it.")
            current = _open_valid_database(project_directory)
            if current is None:
                _clear_cache(project_directory)
                archive_path = _archive_corrupt_files(project_directory, backups)
                copy_database(backup, project_directory / DATABASE_NAME, "WAL")
                return RestoreResult(source, archive_path, 0, embeddings_deleted=False)
            with closing(current):
                discarded_edit_count = len(_read_edit_keys(current) - _read_edit_keys(backup))
                if discarded_edit_count and file is None:
                    raise UserError(
                        "The project's database is sound, and holds labels that its newest backup "
                        "lacks. To go back all the same, name the backup to restore; "
                        "`camtrap-al backup --list` lists them."
                    )
                archive_path = backups.create_backup(current, BackupReason.RESTORE)
                # Embeddings are indexed by media id, and another project's ids denote other files.
                current_keys = dict(_read_random_keys(current))
                is_other_project = any(
                    current_keys.get(media_id, key) != key
                    for media_id, key in _read_random_keys(backup)
                )
                if is_other_project:
                    shutil.rmtree(project_directory / "features", ignore_errors=True)
                _clear_cache(project_directory)
                backup.backup(current)
                return RestoreResult(source, archive_path, discarded_edit_count, is_other_project)


@contextmanager
def _open_backup(file: Path) -> Iterator[sqlite3.Connection]:
    if not file.is_file():
        raise UserError(f"{file} is not a file. `camtrap-al backup --list` lists the backups.")
    with closing(sqlite3.connect(build_sqlite_uri(file, "mode=ro"), uri=True)) as db:
        try:
            read_format_version(db, file)
            require_integrity(db)
            _read_edit_keys(db)
        except sqlite3.DatabaseError, CorruptDatabaseError:
            raise UserError(
                f"{file} is damaged, or is not a backup of a project. Choose another; "
                "`camtrap-al backup --list` lists them."
            ) from None
        yield db


def _find_newest_valid_backup(backups: BackupStore) -> Path:
    for backup in backups.list_backups():
        try:
            with _open_backup(backup.file):
                return backup.file
        except UserError:
            continue
    raise UserError(f"There is no sound backup in {backups.directory}. Name one that you kept.")


def _open_valid_database(project_directory: Path) -> sqlite3.Connection | None:
    if not Project.exists(project_directory):
        return None
    db = None
    try:
        db = open_database(project_directory / DATABASE_NAME)
        require_integrity(db)
    except (sqlite3.DatabaseError, CorruptDatabaseError) as error:
        if db:
            db.close()
        if not is_corruption_error(error):
            raise
        return None
    return db


def _archive_corrupt_files(project_directory: Path, backups: BackupStore) -> Path | None:
    """Move the database files to a new directory among `backups`, and return it if any exist.

    The write-ahead log is moved too, as SQLite would replay it and corrupt the restored database.
    """
    files = [*project_directory.glob(DATABASE_NAME), *project_directory.glob(f"{DATABASE_NAME}-*")]
    if not files:
        return None
    backups.directory.mkdir(exist_ok=True)
    archive_path = Path(
        mkdtemp(prefix=f"damaged-{datetime.now():%Y-%m-%d}-", dir=backups.directory)
    )
    for file in files:
        file.rename(archive_path / file.name)
    return archive_path


def _clear_cache(project_directory: Path) -> None:
    """Delete the cache files, whose keys are edit ids and revisions that will now be reused.

    The subdirectory of written tables is kept, because its keys are content digests.
    """
    for file in project_directory.glob("cache/*"):
        if not file.is_dir() and file.name != FORMAT_1_PREDICTIONS_NAME:
            file.unlink()


def _read_edit_keys(db: sqlite3.Connection) -> set[tuple[int, str, str]]:
    return set(db.execute("SELECT id, made_at, source FROM edits"))


def _read_random_keys(db: sqlite3.Connection) -> sqlite3.Cursor:
    """Return a cursor of (media id, random key). A key derives from the file's initial content."""
    if db.execute("PRAGMA user_version").fetchone() == (1,):
        return db.execute("SELECT id, draw FROM photos WHERE embedded")
    return db.execute("SELECT id, random_key FROM media WHERE random_key IS NOT NULL")
