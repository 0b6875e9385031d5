"""Writes to the `media` table during ingestion: inserting, reading, embedding and moving files."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from camtrap_al.domain.detection import Box
from camtrap_al.domain.media import HeaderMetadata, ImageMetadata
from camtrap_al.media.file_names import get_file_name
from camtrap_al.media.generated import GENERATED_FILE_PROBLEM
from camtrap_al.media.originals import OVERWRITTEN_PROBLEM
from camtrap_al.media.paths import get_path_key
from camtrap_al.storage.database import IN_JSON_ARRAY, encode_ids
from camtrap_al.storage.media import IS_PLANNED, IS_READY, format_box, format_time

_PENDING = "NOT embedded AND problem IS NULL"


@dataclass(frozen=True)
class MediaTotals:
    """Counts over the ready media. The field names are part of the stored format."""

    images: int
    cameras: int
    bursts: int
    holdout: int
    clips: int = 0
    copies: int = 0


class KnownFile(NamedTuple):
    """The stored identity of a media file, for comparison with a directory scan."""

    id: int
    path: str
    size: int | None  # None until its header has been read
    modified: int | None
    digest: bytes | None  # None until it has been embedded
    replaced: bool  # retired until its original file is restored


class InventoryRepository:
    """The ingestion state of each media file. Write inside `Project.write_transaction`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def _select_scalar(self, sql: str) -> int:
        return self._db.execute(sql).fetchone()[0] or 0

    def get_last_id(self) -> int:
        """Return the highest media id, or 0 if there are no media."""
        return self._select_scalar("SELECT max(id) FROM media")

    def iter_files(self) -> Iterator[KnownFile]:
        """Yield the stored identity of every media file, including retired files."""
        rows = self._db.execute("SELECT id, path, bytes, modified, digest, replaced FROM media")
        return map(KnownFile._make, rows)

    def list_camera_spans(self) -> list[tuple[str, int, str | None, str | None]]:
        """Return (camera, media count, first capture time, last capture time) for each camera."""
        return self._db.execute(
            "SELECT camera, count(*), min(taken_at), max(taken_at) FROM media "
            f"WHERE {IS_PLANNED} GROUP BY camera"
        ).fetchall()

    def sample_ids(self, count: int) -> range:
        """Return at most `count` evenly spaced media ids."""
        last_id = self.get_last_id()
        return range(1, last_id + 1, last_id // count + 1)

    def insert_media(self, files: Iterable[tuple[str, str]], *, provisional: bool = False) -> None:
        """Insert `files`, pairs of path and camera, into the unfinished ingestion or a new one.

        With `provisional`, the camera names are inferred again later.
        """
        ingestion = self._select_scalar("SELECT max(intake) FROM media WHERE burst IS NOT NULL") + 1
        self._db.executemany(
            "INSERT INTO media (path, path_key, intake, camera, camera_named) VALUES (?,?,?,?,?)",
            (
                (path, get_path_key(path), ingestion, camera, not provisional)
                for path, camera in files
            ),
        )

    def update_paths(self, new_paths: dict[int, str]) -> None:
        """Apply `new_paths`, by media id, and reinstate retired media. Paths may be swapped."""
        self._db.execute(
            f"UPDATE media SET path = '/' || id WHERE id {IN_JSON_ARRAY}", (encode_ids(new_paths),)
        )
        self._db.executemany(
            """UPDATE media SET path = ?, path_key = ?, replaced = 0,
                   problem = iif(replaced, NULL, problem), copy_of = iif(replaced, NULL, copy_of)
               WHERE id = ?""",
            ((path, get_path_key(path), media_id) for media_id, path in new_paths.items()),
        )

    def retire_media(self, media_ids: Iterable[int], problem: str = OVERWRITTEN_PROBLEM) -> None:
        """Retire `media_ids` with the error `problem`, and free their paths. Labels are kept."""
        self._db.execute(
            f"""UPDATE media SET path = path || ' (replaced, ' || id || ')',
                    path_key = path_key || ' (replaced, ' || id || ')', replaced = 1, embedded = 0,
                    problem = ?
                WHERE id {IN_JSON_ARRAY}""",
            (problem, encode_ids(media_ids)),
        )

    def find_originals(
        self, media_ids: Collection[int], excluded_ids: Collection[int]
    ) -> dict[int, int]:
        """Return the original's id for each of `media_ids` that has one outside `excluded_ids`.

        A copy may have new tags or drawn boxes, so it also matches by file name and EXIF time.
        """
        if not media_ids:
            return {}
        generated_ids, copies = set(media_ids), []
        originals: dict[object, list[int]] = defaultdict(list)
        rows = self._db.execute("SELECT id, path, exif_time, digest FROM media WHERE NOT replaced")
        for media_id, path, time, digest in rows:
            name_and_time = (get_file_name(path), time) if time else None
            if media_id in generated_ids:
                copies.append((media_id, digest, name_and_time))
            elif media_id not in excluded_ids:
                for key in filter(None, (digest, name_and_time)):
                    originals[key].append(media_id)
        candidates = {
            media_id: originals[digest][:1] or originals[name_and_time]
            for media_id, digest, name_and_time in copies
        }
        return {media_id: ids[0] for media_id, ids in candidates.items() if len(ids) == 1}

    def retire_generated_copies(self, original_ids: dict[int, int]) -> None:
        """Retire each key of `original_ids` as a generated copy of its value."""
        self._db.executemany(
            """UPDATE media SET copy_of = ?2, camera = (SELECT camera FROM media WHERE id = ?2)
               WHERE id = ?1""",
            original_ids.items(),
        )
        self.retire_media(original_ids, GENERATED_FILE_PROBLEM)

    def update_tags(self, metadata_by_id: dict[int, ImageMetadata]) -> None:
        """Store `metadata_by_id` for files whose tags changed but whose pixels did not.

        A new EXIF time resets the clock offset, unless the user supplied a time.
        """
        self._db.executemany(
            """UPDATE media SET bytes = ?2, digest = ?3, exif_time = ?4, modified = NULL,
                   clock_offset = iif(stated_time IS NULL AND exif_time IS NOT ?4, 0, clock_offset)
               WHERE id = ?1""",
            (
                (media_id, metadata.size, metadata.digest, format_time(metadata.taken_at))
                for media_id, metadata in metadata_by_id.items()
            ),
        )

    def record_modified_times(self, mtimes: dict[int, int]) -> None:
        """Store `mtimes`, by media id, for files whose content is unchanged."""
        self._db.executemany("UPDATE media SET modified = ?2 WHERE id = ?1", mtimes.items())

    def invalidate_headers(self, media_ids: Iterable[int]) -> None:
        """Mark the headers of `media_ids`, which are not embedded yet, to be read again."""
        ids_json = encode_ids(media_ids)
        self._db.execute(f"UPDATE media SET modified = NULL WHERE id {IN_JSON_ARRAY}", (ids_json,))
        self._db.execute(f"DELETE FROM frames WHERE media {IN_JSON_ARRAY}", (ids_json,))

    def list_unread_headers(self) -> list[tuple[int, str, float | None]]:
        """Return the (id, path, random key) of the media with an unread header, in order of id.

        The key is None unless the file has been embedded, which makes its key permanent.
        """
        return self._db.execute(
            """SELECT id, path, iif(digest IS NULL, NULL, random_key) FROM media
               WHERE modified IS NULL AND NOT replaced"""
        ).fetchall()

    def has_embedded_without_header(self) -> bool:
        """Return whether any embedded file has no header metadata, as after a format 1 upgrade."""
        sql = "SELECT EXISTS (SELECT 1 FROM media WHERE embedded AND quick_digest IS NULL)"
        return bool(self._select_scalar(sql))

    def get_keys_by_quick_digest(self) -> dict[bytes, float]:
        """Return the assigned random keys by quick digest."""
        sql = "SELECT quick_digest, random_key FROM media WHERE random_key AND quick_digest NOTNULL"
        return dict(self._db.execute(sql))

    def record_headers(self, headers: Iterable[tuple[int, HeaderMetadata, float]]) -> None:
        """Store `headers`, tuples of (media id, header metadata, random key)."""
        self._db.executemany(
            """UPDATE media SET bytes = iif(digest IS NULL, ?1, bytes), modified = ?2,
                   quick_digest = ?3, exif_time = iif(digest IS NULL, ?4, exif_time), serial = ?5,
                   time_lapse = ?6, duration = iif(digest IS NULL, ?7, duration),
                   container_time = ?8, random_key = ?9,
                   problem = iif(digest IS NULL, NULL, problem),
                   bar_text = iif(digest IS NULL AND quick_digest != ?3, NULL, bar_text)
               WHERE id = ?10""",
            (
                (
                    header.size, header.modified, header.quick_digest,
                    format_time(header.tags.taken_at), header.tags.serial, header.tags.time_lapse,
                    header.duration, format_time(header.container_time), random_key, media_id,
                )
                for media_id, header, random_key in headers
            ),
        )  # fmt: skip

    def record_signatures(self, signatures: Iterable[tuple[int, bytes]]) -> None:
        """Store `signatures`, pairs of media id and signature.

        An existing signature is kept, so that bursts are stable.
        """
        self._db.executemany(
            """INSERT INTO frames (media, number, signature) VALUES (?1, 0, ?2)
               ON CONFLICT DO UPDATE SET signature = coalesce(signature, ?2)""",
            signatures,
        )

    def apply_user_metadata(self, rows: Iterable[tuple[str, str | None, datetime | None]]) -> int:
        """Apply the user's `rows` of (path, sequence, time) and return how many media changed.

        A time that differs from the file's unshifted time resets its clock offset.
        """
        changed_count = self._db.executemany(
            """UPDATE media SET sequence = coalesce(?2, sequence),
                   stated_time = coalesce(?3, stated_time), clock_offset =
                   iif(?3 != coalesce(stated_time, exif_time, inferred_time), 0, clock_offset)
               WHERE path = ?1 AND (sequence, stated_time) IS NOT
                     (coalesce(?2, sequence), coalesce(?3, stated_time))""",
            ((path, sequence, format_time(time)) for path, sequence, time in rows),
        ).rowcount
        return max(changed_count, 0)

    def invalidate_all_embeddings(self) -> None:
        """Mark all media for re-embedding."""
        self._db.execute("UPDATE media SET embedded = 0 WHERE embedded")

    def invalidate_embeddings(self, media_ids: Iterable[int]) -> None:
        """Mark `media_ids` for re-embedding."""
        self._db.execute(
            f"UPDATE media SET embedded = 0 WHERE id {IN_JSON_ARRAY}", (encode_ids(media_ids),)
        )

    def count_pending_media(self) -> int:
        """Return the number of readable media that are not embedded."""
        return self._select_scalar(f"SELECT count(*) FROM media WHERE {_PENDING}")

    def has_pending_reembedding(self) -> bool:
        """Return whether any file that already has a burst is marked for re-embedding."""
        return bool(
            self._select_scalar(
                f"SELECT EXISTS (SELECT 1 FROM media WHERE {_PENDING} AND burst > 0)"
            )
        )

    def list_unembedded_media(self) -> np.ndarray:
        """Return a record array (id, burst, key, held_out) of the unembedded media, by time.

        Unreadable files are included, to be retried. A file without a planned burst is its own
        burst, with the maximum key, 1.
        """
        rows = self._db.execute(
            """SELECT id, coalesce(planned_burst, -id), iif(planned_burst, random_key, 1),
                      role = 'holdout'
               FROM media WHERE NOT embedded AND NOT replaced ORDER BY taken_at, id"""
        )
        return np.fromiter(rows, [("id", "i8"), ("burst", "i8"), ("key", "f8"), ("held_out", "?")])

    def mark_media_embedded(
        self, media_id: int, metadata: ImageMetadata, box: Box | None, frame: int = 0
    ) -> None:
        """Mark `media_id` as embedded, and store its `metadata` and its key `frame` with `box`."""
        clip = metadata.clip or (None, None, None)
        self._db.execute(
            """UPDATE media SET embedded = 1, problem = NULL,
                   planned_burst = iif(problem IS NULL, planned_burst, burst),
                   bytes = ?, digest = ?, width = ?, height = ?, exif_time = ?,
                   duration = ?, frame_rate = ?, first_frame = ?, clearest_frame = ?
               WHERE id = ?""",
            (
                metadata.size, metadata.digest, metadata.width, metadata.height,
                format_time(metadata.taken_at), *clip, frame, media_id,
            ),
        )  # fmt: skip
        self.record_signatures([(media_id, metadata.signature)])
        self._db.execute(
            """INSERT INTO frames (media, number, box) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET box = ?3""",
            (media_id, frame, format_box(box)),
        )

    def mark_media_unreadable(self, media_id: int, problem: str) -> bool:
        """Store the error `problem` for `media_id`, and return whether the value changed."""
        sql = "UPDATE media SET problem = ?1 WHERE id = ?2 AND problem IS NOT ?1"
        return self._db.execute(sql, (problem, media_id)).rowcount > 0

    def compute_totals(self) -> MediaTotals:
        """Return the counts over the ready media."""
        counts = self._db.execute(
            f"""SELECT count(*), count(DISTINCT camera), count(DISTINCT burst),
                       count(*) FILTER (WHERE role = 'holdout'), count(duration), count(copy_of)
                FROM media WHERE {IS_READY}"""
        ).fetchone()
        return MediaTotals(*counts)
