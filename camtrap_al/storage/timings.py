"""Annotation durations measured in the review page."""

import sqlite3
from typing import NamedTuple

MAX_RECENT_TIMINGS = 500


class Timing(NamedTuple):
    """The duration of one single task or grid task."""

    seconds: float
    tile_count: int  # 0 for a single task
    corrected_count: int  # the number of tiles whose prediction was corrected
    predicted_species: str | None


class TimingRepository:
    """The `timings` table."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def record_timing(
        self,
        labeller: str,
        seconds: float,
        *,
        tile_count: int = 0,
        corrected_count: int = 0,
        predicted_species: str | None = None,
    ) -> None:
        """Store that `labeller` took `seconds` for a task. See `Timing` for the other fields."""
        self._db.execute(
            "INSERT INTO timings VALUES (NULL, ?, ?, ?, ?, ?)",
            (labeller, seconds, tile_count, corrected_count, predicted_species),
        )

    def list_recent_timings(self, labeller: str | None) -> list[Timing]:
        """Return the latest timings of `labeller` (None for all labellers), newest first."""
        condition = "? IS NULL" if labeller is None else "labeller = ? COLLATE NOCASE"
        rows = self._db.execute(
            f"SELECT seconds, tiles, corrected, guess FROM timings WHERE {condition} "
            f"ORDER BY id DESC LIMIT {MAX_RECENT_TIMINGS}",
            (labeller,),
        )
        return [Timing(*row) for row in rows]
