"""Queries on recent edits and on the media that remain unlabelled."""

import sqlite3

from camtrap_al.storage.media import IS_READY


def get_change_token(db: sqlite3.Connection) -> tuple[int, int]:
    """Return a value that changes after a write by any connection. Compare only for one `db`."""
    return db.execute("PRAGMA data_version").fetchone()[0], db.total_changes


def get_latest_ids(db: sqlite3.Connection) -> tuple[int | None, ...]:
    """Return the highest edit, batch and certificate ids. A queue's tasks depend on these."""
    tables = ("edits", "batches", "certificates")
    return tuple(db.execute(f"SELECT max(id) FROM {table}").fetchone()[0] for table in tables)


def list_recent_edit_ids(
    db: sqlite3.Connection, source: str, author: str | None, limit: int
) -> list[int]:
    """Return up to `limit` edit ids from `source`, newest first, by `author` unless it is None.

    An edit that was redone is represented by its redo.
    """
    rows = db.execute(
        "SELECT id, redoes FROM edits WHERE source = ?1 AND (?2 IS NULL OR author = ?2) "
        "ORDER BY id DESC LIMIT ?3",
        (source, author, limit),
    ).fetchall()
    redone_ids = {redone_edit_id for _, redone_edit_id in rows}
    return [edit_id for edit_id, _ in rows if edit_id not in redone_ids]


def count_labelled_media(db: sqlite3.Connection) -> int:
    """Return the number of media with a current human label."""
    return db.execute("SELECT count(*) FROM labels").fetchone()[0]


def count_remaining_bursts(db: sqlite3.Connection) -> int:
    """Return the number of bursts with a file that has no human or valid accepted label."""
    return db.execute(
        f"""SELECT count(DISTINCT burst) FROM media WHERE {IS_READY}
            AND id NOT IN (SELECT media FROM labels)
            AND (id IN (SELECT media FROM contradicted) OR NOT EXISTS (
                SELECT 1 FROM accepted_labels WHERE accepted_labels.media = media.id
                AND +certificate IN (SELECT certificate FROM certificates_now WHERE standing)))"""
    ).fetchone()[0]


def get_first_label_events(db: sqlite3.Connection) -> dict[int, int]:
    """Return the id of the earliest label event that was not undone, by media id, from `db`."""
    rows = db.execute(
        "SELECT media, min(id) FROM label_events "
        "WHERE edit NOT IN (SELECT undoes FROM edits WHERE undoes NOT NULL) GROUP BY media"
    )
    return dict(rows)
