"""Queries on a project's media."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from camtrap_al.domain.detection import Box
from camtrap_al.media.generated import GENERATED_FILE_PROBLEM
from camtrap_al.media.originals import OriginalFile
from camtrap_al.storage.database import IN_JSON_ARRAY, encode_ids

# SQL conditions on a row of `media`. A ready file is embedded and has a burst.
IS_READY = "embedded AND burst IS NOT NULL"
IS_READABLE = "random_key IS NOT NULL AND problem IS NULL"
IS_UNDATED = "stated_time IS NULL AND exif_time IS NULL"
# The burst cannot be planned until the header, and for an undated file the info bar, is read.
IS_UNREAD = f"digest IS NULL AND (modified IS NULL OR {IS_UNDATED} AND bar_text IS NULL)"
IS_PLANNED = "planned_burst IS NOT NULL AND problem IS NULL"
KEY_FRAME_JOIN = "frames ON frames.media = media.id AND number = clearest_frame"
FIRST_FRAME_JOIN = "frames ON frames.media = media.id AND number = 0"


class Role(StrEnum):
    """The data split of a media file."""

    POOL = "pool"  # can be queried and trained on
    HOLDOUT = "holdout"  # sampled at random, for evaluation
    AUDIT = "check"  # sampled later, to audit predictions; never trained on


@dataclass(frozen=True, slots=True)
class Media:
    """One still or clip."""

    id: int
    path: str
    camera: str
    burst: int | None
    taken_at: datetime | None
    box: Box | None  # the imported detection, or else the built-in detector's
    role: Role
    problem: str | None
    width: int | None  # after applying the orientation
    height: int | None
    duration: float | None = None  # in seconds; this and the next two are None for a still
    key_frame_seconds: float | None = None
    onset_seconds: float | None = None  # the time of the motion onset


@dataclass(frozen=True)
class Catalog:
    """Media columns as parallel arrays of shape [n], sorted by id."""

    ids: np.ndarray
    bursts: np.ndarray
    random_keys: np.ndarray  # fixed, uniformly distributed, and equal for duplicates
    ingestions: np.ndarray  # 1 for `init`, incremented by each `add` that found new media
    held_out: np.ndarray  # True for the holdout and for audit samples

    def __len__(self) -> int:
        return len(self.ids)

    def get_row_indices(self, media_ids: Iterable[int]) -> np.ndarray:
        """Return the row index of each of `media_ids`, which must all be in the catalog."""
        return np.searchsorted(self.ids, np.fromiter(media_ids, np.int64))

    def get_multi_frame_mask(self) -> np.ndarray:
        """Return a boolean mask [n] of the media whose burst has more than one file."""
        return np.bincount(self.bursts)[self.bursts] > 1

    def get_membership_mask(self, media_ids: Iterable[int]) -> np.ndarray:
        """Return a boolean mask [n] of the rows whose id is in `media_ids`."""
        return np.isin(self.ids, np.fromiter(media_ids, np.int64))


def parse_box(text: str | None) -> Box | None:
    """Return the box in the JSON array `text`, or None for NULL."""
    return Box._make(msgspec.json.decode(text)) if text else None


def format_box(box: Box | None) -> str | None:
    """Return `box` as a JSON array rounded to 4 decimal places, or None for no box."""
    return json.dumps([round(float(side), 4) for side in box]) if box else None


def parse_time(text: str | None) -> datetime | None:
    """Return the datetime in the ISO 8601 string `text`, or None for NULL."""
    return datetime.fromisoformat(text) if text else None


def format_time(time: datetime | None) -> str | None:
    """Return `time` in ISO 8601 format, to the second, or None for no time."""
    return time.isoformat(timespec="seconds") if time else None


class MediaRepository:
    """Lookups in the `media` table, and the assignment of roles."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def _select_media(self, condition: str, *values: object) -> list[Media]:
        rows = self._db.execute(
            "SELECT id, path, camera, burst, taken_at, box, role, problem, width, height, "
            "duration, clearest_frame / frame_rate, min(first_frame, clearest_frame) / frame_rate "
            f"FROM media LEFT JOIN {KEY_FRAME_JOIN} WHERE {condition}",
            values,
        )
        return [
            Media(
                media_id, path, camera, burst, parse_time(time), parse_box(box), Role(role), *rest
            )
            for media_id, path, camera, burst, time, box, role, *rest in rows
        ]

    def get_media_by_ids(self, media_ids: Iterable[int]) -> dict[int, Media]:
        """Return the row of each of `media_ids` that exists, by id."""
        return {
            media.id: media
            for media in self._select_media(f"id {IN_JSON_ARRAY}", encode_ids(media_ids))
        }

    def iter_paths(self, media_ids: Iterable[int]) -> Iterator[tuple[int, str]]:
        """Yield the (id, relative path) of each of `media_ids`."""
        return self._db.execute(
            f"SELECT id, path FROM media WHERE id {IN_JSON_ARRAY}", (encode_ids(media_ids),)
        )

    def iter_file_stats(
        self, media_ids: Iterable[int]
    ) -> Iterator[tuple[int, str, int | None, int | None]]:
        """Yield the stored (id, path, size, mtime) of each of `media_ids`."""
        sql = f"SELECT id, path, bytes, modified FROM media WHERE id {IN_JSON_ARRAY}"
        return self._db.execute(sql, (encode_ids(media_ids),))

    def get_original_files(self, media_ids: Iterable[int], root: Path) -> dict[int, OriginalFile]:
        """Return the original file under the media `root` for each of `media_ids`, by id."""
        rows = self._db.execute(
            "SELECT id, path, bytes, digest, signature, exif_time, clearest_frame "
            f"FROM media LEFT JOIN {FIRST_FRAME_JOIN} WHERE id {IN_JSON_ARRAY}",
            (encode_ids(media_ids),),
        )
        return {
            media_id: OriginalFile(root / path, size, digest, signature, parse_time(time), frame)
            for media_id, path, size, digest, signature, time, frame in rows
        }

    def list_added_ids(self) -> np.ndarray:
        """Return the ids of the ready media added after `init`, by ingestion and capture time."""
        rows = self._db.execute(
            f"SELECT id FROM media WHERE intake > 1 AND {IS_READY} ORDER BY intake, taken_at, id"
        )
        return np.fromiter((media_id for (media_id,) in rows), np.int64)

    def list_media_by_bursts(self, bursts: Iterable[int]) -> list[Media]:
        """Return the embedded media of `bursts`, sorted by burst and capture time."""
        return self._select_media(
            f"burst {IN_JSON_ARRAY} AND embedded ORDER BY burst, taken_at, id", encode_ids(bursts)
        )

    def list_unreadable_media(self) -> list[Media]:
        """Return the media with an error, sorted by path, except retired generated copies."""
        return self._select_media(
            "problem IS NOT NULL AND problem != ? ORDER BY path", GENERATED_FILE_PROBLEM
        )

    def find_media_by_path_key(self, path_key: str) -> list[tuple[int, str]]:
        """Return the (id, path) of the media whose normalised path is `path_key`."""
        rows = self._db.execute("SELECT id, path FROM media WHERE path_key = ?", (path_key,))
        return rows.fetchall()

    def find_media_by_digests(self, digests: set[bytes]) -> Iterator[tuple[bytes, int]]:
        """Yield the (digest, id) of the media whose content digest is in `digests`."""
        rows = self._db.execute("SELECT digest, id FROM media")
        return (row for row in rows if row[0] in digests)

    def load_catalog(self, role: Role | None = None) -> Catalog:
        """Return the catalog of the ready media, filtered by `role` if `role` is given."""
        # The redundant `role != 'pool'` lets SQLite use the partial index `media_held_out`.
        role_condition = {None: "", Role.POOL: "AND role = 'pool'"}.get(
            role, f"AND role != 'pool' AND role = '{role}'"
        )
        return self._select_catalog("burst", f"{IS_READY} {role_condition}")

    def load_planned_catalog(self) -> Catalog:
        """Return the catalog of the media with a planned burst, including unembedded media."""
        return self._select_catalog("planned_burst", IS_PLANNED)

    def list_ids_by_role(self, role: Role) -> list[int]:
        """Return the ids of the media with `role`, which must not be `Role.POOL`."""
        rows = self._db.execute("SELECT id FROM media WHERE role != 'pool' AND role = ?", (role,))
        return [media_id for (media_id,) in rows]

    def _select_catalog(self, burst_column: str, condition: str) -> Catalog:
        rows = self._db.execute(
            f"SELECT id, {burst_column}, random_key, intake, role != 'pool' FROM media "
            f"WHERE {condition}"
        )
        table = np.fromiter(rows, np.dtype("i8,i8,f8,i4,?"))
        order = np.argsort(table["f0"], kind="stable")
        return Catalog(*(table[column][order] for column in table.dtype.names or ()))

    def list_cameras(self, media_ids: Iterable[int]) -> list[str]:
        """Return the camera of each of `media_ids`, in ascending order of id."""
        rows = self._db.execute(
            f"SELECT camera FROM media WHERE id {IN_JSON_ARRAY} ORDER BY id",
            (encode_ids(media_ids),),
        )
        return [camera for (camera,) in rows]

    def set_role(self, media_ids: Iterable[int], role: Role) -> None:
        """Set the role of `media_ids` to `role`."""
        self._db.execute(
            f"UPDATE media SET role = ? WHERE id {IN_JSON_ARRAY}", (role, encode_ids(media_ids))
        )


class TimedMedia(NamedTuple):
    """The columns that match a media file by capture time or content."""

    id: int
    path: str
    camera: str
    seconds: int | None  # the capture time as seconds since 1970, without a time zone
    clock_offset: int  # the correction in seconds that `seconds` includes
    digest: bytes | None


def iter_timed_media(db: sqlite3.Connection) -> Iterator[TimedMedia]:
    """Yield a `TimedMedia` for every media file in `db`."""
    rows = db.execute(
        "SELECT id, path, camera, CAST(strftime('%s', taken_at) AS INTEGER), clock_offset, digest "
        "FROM media"
    )
    return map(TimedMedia._make, rows)


def get_camera_names(db: sqlite3.Connection) -> frozenset[str]:
    """Return the distinct camera names in `db`."""
    return frozenset(camera for (camera,) in db.execute("SELECT DISTINCT camera FROM media"))
