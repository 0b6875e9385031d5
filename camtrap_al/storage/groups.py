"""The grouping of a project's media into cameras, bursts and sets of duplicates."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from camtrap_al.media.file_names import get_directory
from camtrap_al.media.generated import GENERATED_FILE_PROBLEM
from camtrap_al.media.shots import Shot
from camtrap_al.storage.media import FIRST_FRAME_JOIN, IS_READABLE, IS_UNREAD, parse_time


class CameraEvidenceRow(NamedTuple):
    """The columns of one media file that camera inference uses."""

    id: int
    path: str
    camera: str
    is_camera_final: bool  # False while `camera` is provisional
    has_planned_burst: bool
    serial: str | None
    exif_time: datetime | None


class CameraShots(NamedTuple):
    """The shots of one camera, without duplicates. `ids` is parallel to `shots`."""

    camera: str
    ids: list[int]
    shots: list[Shot]
    copies: dict[int, int]  # the id of the first identical file, by the id of each duplicate


class GroupingRepository:
    """Camera, burst and duplicate assignments. Write inside `Project.write_transaction`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def has_provisional_cameras(self) -> bool:
        """Return whether any file's camera name is provisional."""
        return bool(
            self._db.execute(
                "SELECT EXISTS (SELECT 1 FROM media WHERE NOT camera_named)"
            ).fetchone()[0]
        )

    def list_camera_evidence(self) -> list[CameraEvidenceRow]:
        """Return the camera evidence of all media that are not retired, in order of id."""
        rows = self._db.execute(
            "SELECT id, path, camera, camera_named, planned_burst NOTNULL, serial, exif_time "
            "FROM media WHERE NOT replaced ORDER BY id"
        )
        return [CameraEvidenceRow._make((*row, parse_time(time))) for *row, time in rows]

    def set_cameras(self, cameras: Iterable[tuple[int, str]], *, final: bool) -> None:
        """Store `cameras`, pairs of media id and name. They are provisional unless `final`."""
        self._db.executemany(
            f"UPDATE media SET camera = ?2, camera_named = {final:d} WHERE id = ?1", cameras
        )

    def mark_cameras_provisional(self) -> None:
        """Mark all camera names as provisional, so that they are inferred again."""
        self._db.execute("UPDATE media SET camera_named = 0 WHERE NOT replaced")

    def override_cameras(self, cameras: Iterable[tuple[str, str]]) -> int:
        """Apply the user's `cameras`, pairs of path and name.

        Returns the number of changed media that already had a planned burst.
        """
        cameras = list(cameras)
        changed_count = self._db.executemany(
            "UPDATE media SET camera = ?2 WHERE path = ?1 AND camera != ?2 AND planned_burst",
            cameras,
        ).rowcount
        self._db.executemany(
            "UPDATE media SET camera = ?2, camera_named = 1 WHERE path = ?1 "
            "AND (camera != ?2 OR NOT camera_named)",
            cameras,
        )
        return max(changed_count, 0)

    def list_unread_ids(self) -> list[int]:
        """Return the sorted ids of the media whose header or info bar is still to be read."""
        sql = f"SELECT id FROM media WHERE burst IS NULL AND problem IS NULL AND {IS_UNREAD}"
        return sorted(media_id for (media_id,) in self._db.execute(sql))

    def list_media_without_random_key(self) -> list[tuple[int, bytes]]:
        """Return the (id, digest) of the embedded media that have no random key yet."""
        sql = "SELECT id, digest FROM media WHERE burst IS NULL AND embedded AND random_key IS NULL"
        return self._db.execute(sql).fetchall()

    def set_random_keys(self, keys: Iterable[tuple[int, float]]) -> None:
        """Store `keys`, pairs of media id and random key."""
        self._db.executemany("UPDATE media SET random_key = ?2 WHERE id = ?1", keys)

    def mark_duplicates(self) -> None:
        """Set `copy_of` for files with the same content (random key) and the same timestamp."""
        self._db.execute(
            "UPDATE media SET copy_of = NULL WHERE copy_of IS NOT NULL AND problem IS NOT ?",
            (GENERATED_FILE_PROBLEM,),
        )
        groups = self._db.execute(
            f"""SELECT json_group_array(id) FROM media WHERE {IS_READABLE}
                GROUP BY random_key, coalesce(stated_time, exif_time) HAVING count(*) > 1"""
        )
        duplicate_groups = [sorted(json.loads(ids)) for (ids,) in groups]
        self._db.executemany(
            "UPDATE media SET copy_of = ? WHERE id = ?",
            (
                (first_id, copy_id)
                for first_id, *other_ids in duplicate_groups
                for copy_id in other_ids
            ),
        )

    def count_duplicates_by_directory(self) -> Counter[tuple[str, str]]:
        """Return the number of duplicates by (directory of duplicate, directory of original)."""
        rows = self._db.execute(
            "SELECT copy.path, first.path FROM media AS copy JOIN media AS first "
            "ON first.id = copy.copy_of WHERE NOT copy.replaced"
        )
        return Counter(
            (get_directory(copy_path), get_directory(original_path))
            for copy_path, original_path in rows
        )

    def iter_camera_shots(self, camera: str | None = None) -> Iterator[CameraShots]:
        """Yield the readable media of each camera, or only of `camera` if it is given."""
        rows = self._db.execute(
            f"""SELECT camera, id, coalesce(copy_of, id), path, sequence, taken_at, signature,
                       time_lapse, duration
                FROM media LEFT JOIN {FIRST_FRAME_JOIN}
                WHERE {IS_READABLE} AND NOT ({IS_UNREAD}) AND (?1 IS NULL OR camera = ?1)
                ORDER BY camera, id""",
            (camera,),
        )
        for name, group in groupby(rows, lambda row: row[0]):
            camera_shots = CameraShots(name, [], [], {})
            first_ids: dict[int, int] = {}
            for _, media_id, content_id, path, sequence, time, *rest in group:
                if first_ids.setdefault(content_id, media_id) == media_id:
                    camera_shots.ids.append(media_id)
                    camera_shots.shots.append(Shot(path, sequence, parse_time(time), *rest))
                else:
                    camera_shots.copies[media_id] = first_ids[content_id]
            yield camera_shots

    def set_bursts(self, bursts: Iterable[tuple[int, int]]) -> int:
        """Store `bursts`, pairs of media id and burst, and return how many media changed burst."""
        bursts = list(bursts)
        regrouped_count = self._db.executemany(
            """UPDATE media SET planned_burst = ?2, burst = iif(burst IS NULL, NULL, ?2)
               WHERE id = ?1 AND planned_burst != ?2""",
            bursts,
        ).rowcount
        self._db.executemany(
            "UPDATE media SET planned_burst = ?2 WHERE id = ?1 AND planned_burst IS NULL", bursts
        )
        return regrouped_count

    def assign_planned_bursts(self) -> None:
        """Set the burst of each embedded file to its planned burst, which makes the file ready."""
        self._db.execute("UPDATE media SET burst = planned_burst WHERE burst IS NULL AND embedded")

    def has_unassigned_media(self) -> bool:
        """Return whether any file is embedded but has no burst yet."""
        sql = "SELECT EXISTS (SELECT 1 FROM media WHERE burst IS NULL AND embedded)"
        return bool(self._db.execute(sql).fetchone()[0])
