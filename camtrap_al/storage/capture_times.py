"""Capture times that do not come from EXIF tags: inferred timestamps and clock shifts."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import groupby

from camtrap_al.media.shots import Shot
from camtrap_al.media.timestamp_inference import TimestampEvidence
from camtrap_al.storage.media import IS_READABLE, IS_UNDATED, format_time, parse_time


class CaptureTimeRepository:
    """Timestamp evidence and clock shifts. Write inside `Project.write_transaction`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def list_unread_info_bars(self) -> list[list[tuple[int, str]]]:
        """Return, per camera, the (id, path) of the undated media whose info bar is unread."""
        rows = self._db.execute(
            f"""SELECT camera, id, path FROM media
                WHERE {IS_UNDATED} AND bar_text IS NULL AND {IS_READABLE} ORDER BY camera, id"""
        )
        return [[row[1:] for row in group] for _, group in groupby(rows, lambda row: row[0])]

    def record_bar_timestamps(self, timestamps: Iterable[tuple[int, str | None]]) -> None:
        """Store `timestamps`, pairs of media id and info bar text (None if illegible)."""
        self._db.executemany(
            "UPDATE media SET bar_text = coalesce(?2, '') WHERE id = ?1", timestamps
        )

    def iter_timestamp_evidence(self) -> Iterator[tuple[str, list[int], list[TimestampEvidence]]]:
        """Yield (camera, media ids, evidence) for each camera that has an undated file."""
        rows = self._db.execute(
            f"""SELECT camera, id, path, sequence, coalesce(stated_time, exif_time), duration,
                       bar_text, container_time
                FROM media WHERE {IS_READABLE}
                AND camera IN (SELECT camera FROM media WHERE {IS_UNDATED}) ORDER BY camera, id"""
        )
        for camera, group in groupby(rows, lambda row: row[0]):
            media_ids, evidence = [], []
            for _, media_id, path, sequence, time, duration, bar_text, container_time in group:
                shot = Shot(path, sequence, parse_time(time), None, duration=duration)
                media_ids.append(media_id)
                evidence.append(TimestampEvidence(shot, bar_text, parse_time(container_time)))
            yield camera, media_ids, evidence

    def record_inferred_times(
        self, times: Iterable[tuple[int, datetime | None, str | None]]
    ) -> None:
        """Store `times`, tuples of (media id, inferred time, name of its source)."""
        self._db.executemany(
            """UPDATE media SET inferred_time = ?2, inferred_from = ?3
               WHERE id = ?1 AND (inferred_time, inferred_from) IS NOT (?2, ?3)""",
            ((media_id, format_time(time), source) for media_id, time, source in times),
        )

    def count_media_by_source(self) -> dict[str, dict[str, int]]:
        """Return the number of dated media by camera and timestamp source."""
        rows = self._db.execute(
            f"""SELECT camera, time_source, count(*) FROM media
                WHERE {IS_READABLE} AND time_source NOTNULL GROUP BY 1, 2"""
        )
        cameras = groupby(rows, lambda row: row[0])
        return {camera: {row[1]: row[2] for row in group} for camera, group in cameras}

    def apply_shift(self, edit_id: int, offsets: Mapping[int, int]) -> None:
        """Add `offsets`, seconds by media id, to the capture times, as the edit `edit_id`."""
        self._db.executemany(
            "INSERT INTO clock_shifts (edit, media, seconds) VALUES (?, ?, ?)",
            ((edit_id, media_id, seconds) for media_id, seconds in offsets.items()),
        )
        self._add_offsets(edit_id, sign=1)

    def revert_shift(self, edit_id: int) -> None:
        """Subtract the offsets of `get_shift(edit_id)` from the capture times."""
        self._add_offsets(edit_id, sign=-1)

    def _add_offsets(self, edit_id: int, sign: int) -> None:
        self._db.executemany(
            "UPDATE media SET clock_offset = clock_offset + ? WHERE id = ?",
            ((sign * seconds, media_id) for media_id, seconds in self.get_shift(edit_id).items()),
        )

    def get_shift(self, edit_id: int) -> dict[int, int]:
        """Return the seconds of `edit_id` by media id, without times corrected since."""
        query = "SELECT media, seconds FROM clock_shifts WHERE edit = ? AND NOT superseded"
        return dict(self._db.execute(query, (edit_id,)))

    def is_shift(self, edit_id: int) -> bool:
        """Return whether the edit `edit_id` is a clock shift."""
        query = "SELECT EXISTS (SELECT 1 FROM clock_shifts WHERE edit = ?)"
        return bool(self._db.execute(query, (edit_id,)).fetchone()[0])
