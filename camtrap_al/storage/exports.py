"""The predictions that each export contained, so that they are not re-imported as human labels."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator

import numpy as np

from camtrap_al.domain.prediction import ExportedPredictions, PredictedSpecies


class ExportRepository:
    """The `exports` table. Write inside `Project.write_transaction`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add_export(
        self, file: str, last_edit_id: int, predictions: Iterable[tuple[int, PredictedSpecies]]
    ) -> None:
        """Record an export to `file` at `last_edit_id`, with its (media id, species) pairs."""
        names: dict[PredictedSpecies, int] = {}
        encoded_pairs = (
            (media_id, names.setdefault(prediction, len(names) + 1))
            for media_id, prediction in predictions
        )
        pairs: np.ndarray = np.fromiter(encoded_pairs, np.dtype((np.int64, 2)))
        codes = np.zeros(pairs[:, 0].max(initial=0) + 1, "<u4")
        codes[pairs[:, 0]] = pairs[:, 1]
        values = file, last_edit_id, json.dumps(list(names)), zlib.compress(codes.tobytes(), 1)
        self._db.execute(
            "DELETE FROM exports WHERE (file, last_edit, names, guesses) = (?, ?, ?, ?)", values
        )
        self._db.execute("INSERT INTO exports VALUES (NULL, ?, ?, ?, ?)", values)

    def iter_predictions(self) -> Iterator[ExportedPredictions | None]:
        """Yield the predictions of each export that had any, or None if they were not recorded."""
        rows = self._db.execute(
            "SELECT DISTINCT names, guesses FROM exports WHERE names != '[]' OR guesses IS NULL"
        )
        for names, compressed_codes in rows:
            yield compressed_codes and ExportedPredictions(
                list(map(tuple, json.loads(names))),
                np.frombuffer(zlib.decompress(compressed_codes), "<u4"),
            )

    def find_last_edit_id(self, file: str) -> int | None:
        """Return the latest edit id at the time of the last export to `file`, or None."""
        row = self._db.execute(
            "SELECT last_edit FROM exports WHERE file = ? ORDER BY id DESC LIMIT 1", (file,)
        ).fetchone()
        return row and row[0]

    def get_last_edit_ids(self) -> set[int]:
        """Return the latest edit id at the time of each export."""
        return {edit_id for (edit_id,) in self._db.execute("SELECT last_edit FROM exports")}
