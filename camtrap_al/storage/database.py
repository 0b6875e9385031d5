"""Creation, opening, upgrade and transactions of a project's SQLite database."""

import json
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from camtrap_al.atomic import write_atomically
from camtrap_al.domain.errors import DISK_FULL_MESSAGE, CorruptDatabaseError, UserError
from camtrap_al.storage.backups import BackupReason, BackupStore
from camtrap_al.storage.format import FORMAT_VERSION
from camtrap_al.storage.state import CONFIGURATION, Configuration, StateStore
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


DATABASE_NAME = "project.sqlite"
BUSY_TIMEOUT_SECONDS = 120
_HEADER_BYTES = 100
_MIN_FREE_BYTES = 2**20
_WRITE_ERROR_NAMES = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")

# Passes a set of values as one JSON parameter, which avoids SQLite's limit on parameter count.
IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"


def encode_ids(ids: Iterable[int]) -> str:
    """Return `ids` as a JSON array, the parameter of `IN_JSON_ARRAY`."""
    return json.dumps([int(row_id) for row_id in ids])


def create_database(file: Path, configuration: Configuration) -> None:
    """Create the database `file` atomically from `schema.sql`, and store `configuration` in it."""
    from camtrap_al.storage.migrations import create_schema

    with write_atomically(file) as temporary_path, closing(_open_connection(temporary_path)) as db:
        with begin_transaction(db, write=True):
            create_schema(db)
        StateStore(db)[CONFIGURATION] = configuration
        # In WAL mode, readers and the writer do not block each other.
        db.execute("PRAGMA journal_mode = WAL")


def open_database(file: Path) -> sqlite3.Connection:
    """Return a connection to `file`, after backing up and migrating an older format.

    A newer format raises `UserError`. On a full or read-only disk, the connection is to a read-only
    in-memory copy, so that labels can still be exported.
    """
    # Checked first: SQLite would treat an empty file as a new database and delete its WAL.
    if file.stat().st_size < _HEADER_BYTES:
        raise CorruptDatabaseError(f"{file} is empty.")
    db = _open_connection(file)
    try:
        _enable_full_sync(db)
        if read_format_version(db, file) < FORMAT_VERSION:
            BackupStore(file.parent).create_backup(db, BackupReason.UPGRADE)
            _apply_migrations(db, file.parent)
            with suppress(sqlite3.OperationalError):  # VACUUM only reclaims space
                db.execute("VACUUM")
    except BaseException as error:
        db.close()
        if isinstance(error, OSError) or _get_error_name(error).startswith(_WRITE_ERROR_NAMES):
            return _copy_in_memory(file)
        raise
    return db


def read_format_version(db: sqlite3.Connection, file: Path) -> int:
    """Return the format version of `db`, the database in `file`.

    Raises `UserError` if it exceeds `FORMAT_VERSION`, and `CorruptDatabaseError` if it is 0.
    """
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise UserError(
            f"{file} was made by a newer camtrap-al (format {version}; this one reads up "
            f"to {FORMAT_VERSION}). Upgrade camtrap-al to open it."
        )
    if not version:
        raise CorruptDatabaseError(f"{file} holds no project.")
    return version


def is_corruption_error(error: BaseException) -> bool:
    """Return whether `error` indicates a missing or corrupt database."""
    is_corrupt = _get_error_name(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
    return is_corrupt or isinstance(error, CorruptDatabaseError)


def describe_database_error(error: sqlite3.Error, project_directory: Path) -> str:
    """Return the user's message for `error`, raised by the database in `project_directory`.

    SQLite reports a full disk under several codes, and `open_database` then returns a read-only
    copy.
    """
    if _get_error_name(error).startswith("SQLITE_BUSY"):
        return "Another command keeps the project busy. Try again when it has finished."
    if not _get_error_name(error).startswith(_WRITE_ERROR_NAMES):
        return f"The project's database failed ({error})."
    if not project_directory.is_dir():
        return f"The project at {project_directory} is gone. Check that its drive is connected."
    if not all(os.access(project_directory / name, os.W_OK) for name in (".", DATABASE_NAME)):
        return f"The project at {project_directory} is read-only. Copy it to a writable disk."
    free_bytes = shutil.disk_usage(project_directory).free
    if _get_error_name(error) == "SQLITE_FULL" or free_bytes < _MIN_FREE_BYTES:
        return DISK_FULL_MESSAGE
    return (
        f"The project at {project_directory} cannot be written. Check the disk's space, your "
        "quota and your permissions; no label was lost."
    )


def build_sqlite_uri(file: Path, query: str) -> str:
    """Return the URI that opens `file` with the parameters in `query`.

    `Path.as_uri` makes the server of a UNC path the URI's authority, which SQLite rejects.
    """
    return f"file:{quote(os.fsencode(file), safe='')}?{query}"


def _get_error_name(error: BaseException) -> str:
    return getattr(error, "sqlite_errorname", "")


def _open_connection(file: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(file, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)
    db.execute("PRAGMA foreign_keys = ON")
    return db


def _enable_full_sync(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")  # macOS's fsync does not flush the drive's write cache


@log_duration(logger, "Migration")
def _apply_migrations(db: sqlite3.Connection, project_directory: Path) -> None:
    # Imported lazily: importing sqlite-utils takes longer than running `status`.
    from camtrap_al.storage.migrations import apply_migrations

    with begin_transaction(db, write=True):  # serialises concurrent migrations
        apply_migrations(db, project_directory)


def _copy_in_memory(file: Path) -> sqlite3.Connection:
    """Return a read-only in-memory copy of `file`, without writing to its directory."""
    wal_file = file.with_name(f"{file.name}-wal")
    has_wal = wal_file.exists() and wal_file.stat().st_size
    uri = build_sqlite_uri(file, "" if has_wal else "immutable=1")
    db = _open_connection(":memory:")
    with closing(sqlite3.connect(uri, uri=True)) as source:
        source.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the WAL index in memory
        version = read_format_version(source, file)
        source.backup(db)
    db.execute("PRAGMA temp_store = MEMORY")
    if version < FORMAT_VERSION:
        _apply_migrations(db, file.parent)
    db.execute("PRAGMA query_only = ON")
    return db


def checkpoint_wal(db: sqlite3.Connection) -> None:
    """Checkpoint and truncate the write-ahead log of `db`, unless another connection uses it."""
    db.execute("PRAGMA busy_timeout = 0")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    db.execute(f"PRAGMA busy_timeout = {1000 * BUSY_TIMEOUT_SECONDS}")


@contextmanager
def begin_transaction(db: sqlite3.Connection, *, write: bool) -> Iterator[None]:
    """Run the block in a transaction on `db`, or in the one that is already open.

    With `write`, the write lock is acquired first, so that reads stay valid until the commit.
    """
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    try:
        yield
        db.commit()
    finally:
        db.rollback()
