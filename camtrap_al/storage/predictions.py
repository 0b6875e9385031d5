"""The model's predictions as a joinable table, in a separate SQLite file in the cache.

Writing a million predictions therefore never holds the write lock that saving a label needs.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from camtrap_al.domain.prediction import TopPredictions
from camtrap_al.storage.cache import FileCache

_CACHE_KIND = "guesses"
_TABLE_DEFINITION = (
    "guesses (media INTEGER PRIMARY KEY, species TEXT NOT NULL, confidence REAL NOT NULL)"
)


class PredictionTable:
    """The cached table `guesses`, and its attachment to a project's connection."""

    def __init__(self, db: sqlite3.Connection, cache: FileCache) -> None:
        self._db = db
        self._cache = cache
        self._attached: Path | None = None
        self._has_table = False

    def is_saved(self, fingerprint: str) -> bool:
        """Return whether the predictions of the model with `fingerprint` are cached."""
        return self._cache.find_file(_CACHE_KIND, fingerprint) is not None

    def save_predictions(
        self, fingerprint: str, media_ids: np.ndarray, predictions: TopPredictions | None
    ) -> None:
        """Cache the `predictions` of `media_ids` under `fingerprint`. None gives an empty table."""

        def write_database(file: Path) -> None:
            with closing(sqlite3.connect(file)) as db, db:
                db.executescript(
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
                    f"CREATE TABLE {_TABLE_DEFINITION}"
                )
                if predictions:
                    names, confidences = predictions.get_names(), predictions.confidences.tolist()
                    rows = zip(media_ids.tolist(), names, confidences, strict=True)
                    db.executemany("INSERT INTO guesses VALUES (?, ?, ?)", rows)
                db.execute("CREATE INDEX by_species ON guesses (species, confidence)")
                db.execute("CREATE INDEX by_confidence ON guesses (confidence, species)")

        with suppress(sqlite3.OperationalError):  # the disk is full
            self._cache.save_file(_CACHE_KIND, fingerprint, ".sqlite", write_database)

    def attach_database(self) -> bool:
        """Attach the newest table to the connection, and return whether one is cached.

        Call it outside a transaction. It returns quickly unless newer predictions were saved.
        """
        if self._attached and [self._attached] == list(
            self._cache.directory.glob(f"{_CACHE_KIND}-*")
        ):
            return True
        if self._has_table:
            self._db.execute("DETACH cached")
        self._attached = self._cache.find_file(_CACHE_KIND)
        self._db.execute("ATTACH ? AS cached", (str(self._attached or ":memory:"),))
        self._db.execute(f"CREATE TABLE IF NOT EXISTS cached.{_TABLE_DEFINITION}")
        self._has_table = True
        return self._attached is not None
