"""Creation of a new database from `schema.sql`, and the migrations that upgrade older ones.

Never edit or rename a released migration. Add the next one, and make the same change in
`schema.sql`.
"""

import json
import sqlite3
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from sqlite_utils import Database, Migrations

from camtrap_al.storage.format import FORMAT_1_PREDICTIONS_NAME, FORMAT_VERSION

migrations = Migrations("camtrap-al")
_SCRIPTS = files(__name__)
_SCHEMA = files("camtrap_al.storage") / "schema.sql"


@migrations()
def m001_campaign(db: Database) -> None:
    """Create the format 1 schema."""
    db.executescript((_SCRIPTS / "format_1.sql").read_text(encoding="utf-8"))
    db.execute("PRAGMA user_version = 1")


@migrations()
def m002_media_and_observations(db: Database) -> None:
    """Run the scripts in `format_2`, sorted by file name."""
    for script in sorted((_SCRIPTS / "format_2").iterdir(), key=lambda script: script.name):
        db.executescript(script.read_text(encoding="utf-8"))
    db.execute("PRAGMA user_version = 2")


@migrations()
def m003_change_of_pixels(db: Database) -> None:
    """Add the frame difference column."""
    db.execute("ALTER TABLE frames ADD COLUMN change REAL")
    db.execute("PRAGMA user_version = 3")


@migrations()
def m004_clock_shifts(db: Database) -> None:
    """Add the table that makes clock shifts undoable."""
    db.executescript((_SCRIPTS / "format_4.sql").read_text(encoding="utf-8"))
    db.execute("PRAGMA user_version = 4")


def _decode_format_1_acceptance(
    db: sqlite3.Connection, project_directory: Path, fingerprint: str, packed_ids: bytes
) -> str:
    """Return a JSON array of (media id, species, confidence), one for each of `packed_ids`.

    Format 1 stored the species only in the prediction cache. Species and confidence are null
    unless that cache is readable and belongs to the model with `fingerprint`.
    """
    query = "SELECT id FROM photos WHERE embedded AND burst IS NOT NULL ORDER BY id"
    catalog_ids = np.fromiter((media_id for (media_id,) in db.execute(query)), np.int64)
    media_ids = np.frombuffer(packed_ids, "<u4")
    species = confidences = [None] * len(media_ids)
    with (
        suppress(OSError, ValueError, EOFError, BadZipFile),
        np.load(project_directory / "cache" / FORMAT_1_PREDICTIONS_NAME) as cached,
    ):
        if cached["fingerprint"] == fingerprint and len(cached["classes"]) == len(catalog_ids):
            rows = catalog_ids.searchsorted(media_ids)
            species = cached["species"][cached["classes"][rows]].tolist()
            confidences = cached["confidences"][rows].tolist()
    return json.dumps(list(zip(media_ids.tolist(), species, confidences, strict=True)))


def apply_migrations(db: sqlite3.Connection, project_directory: Path) -> None:
    """Apply the pending migrations to `db`, the database of the project in `project_directory`."""
    decode_acceptance = partial(_decode_format_1_acceptance, db, project_directory)
    db.create_function("accepted_in_format_1", 2, decode_acceptance)
    migrations.apply(Database(db, execute_plugins=False))


def create_schema(db: sqlite3.Connection) -> None:
    """Create the current schema in the empty `db`, and record every migration as applied.

    `apply_migrations` then runs only the migrations of later releases.
    """
    database = Database(db, execute_plugins=False)
    database.executescript(_SCHEMA.read_text(encoding="utf-8"))
    baseline = Migrations(migrations.name)
    for migration in migrations.pending(database):
        baseline(name=migration.name)(lambda _: None)
    baseline.apply(database)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
