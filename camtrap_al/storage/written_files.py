"""Digests of the project's output files, which distinguish them from the user's files."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class WrittenFile(NamedTuple):
    """The state of an output file when it was written."""

    digest: str
    columns: list[str]  # the header of an editable label table; empty for other files


class WrittenFileRepository:
    """The `written_files` table."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def record_file(self, file: Path, digest: str, columns: Sequence[str]) -> None:
        """Store the `digest` and header `columns` of the output `file`."""
        self._db.execute(
            "REPLACE INTO written_files VALUES (?, ?, ?)",
            (os.fsencode(file.resolve()), digest, ",".join(columns) or None),
        )

    def find_record_by_path(self, file: Path) -> WrittenFile | None:
        """Return the record of the last output written to `file`, or None."""
        row = self._db.execute(
            "SELECT digest, columns FROM written_files WHERE path = ?",
            (os.fsencode(file.resolve()),),
        ).fetchone()
        return WrittenFile(row[0], row[1].split(",") if row[1] else []) if row else None

    def has_digest(self, digest: str) -> bool:
        """Return whether any recorded output has `digest`."""
        rows = self._db.execute("SELECT 1 FROM written_files WHERE digest = ?", (digest,))
        return rows.fetchone() is not None
