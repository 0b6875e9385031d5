"""A project's embeddings: one float16 file for each stage, named by its fingerprint."""

import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from camtrap_al.atomic import sync_to_disk
from camtrap_al.domain.detection import Detection, compute_frame_quality
from camtrap_al.domain.embedding import EmbeddingConfig
from camtrap_al.domain.embedding_tasks import is_valid_embedding
from camtrap_al.domain.errors import UserError
from camtrap_al.storage.database import IN_JSON_ARRAY, encode_ids
from camtrap_al.storage.media import IS_READY, KEY_FRAME_JOIN, format_box, parse_box

DTYPE = np.dtype("<f2")
# Reading across a short gap is faster than seeking past it.
MAX_GAP_ROWS = 8
MAX_SPAN_ROWS = 8192

CHUNK_SIZE = 16_384
_UNKNOWN_CHECKSUM = -1  # CRC-32 values are non-negative


class EmbeddingFile:
    """A float16 matrix on disk, with row positions that start at 1.

    It is read with plain file reads, because a memory map would count towards resident memory.
    """

    def __init__(self, file: Path, width: int) -> None:
        self.file = file
        self.width = width
        self._row_bytes = width * DTYPE.itemsize

    def write_rows(self, rows: Iterable[tuple[int, np.ndarray]]) -> None:
        """Write `rows`, pairs of position and embedding of shape [width], and sync the file."""
        self.file.parent.mkdir(exist_ok=True)
        self.file.touch()
        with self.file.open("r+b") as stream:
            for position, embedding in rows:
                stream.seek((position - 1) * self._row_bytes)
                stream.write(embedding.astype(DTYPE).tobytes())
            stream.flush()
            sync_to_disk(stream.fileno())

    def read_rows(self, positions: np.ndarray) -> np.ndarray:
        """Return the rows at `positions`, shape [len(positions), width]. Missing rows are zero."""
        embeddings = np.zeros((len(positions), self.width), DTYPE)
        if not len(positions) or not self.file.is_file():
            return embeddings
        order = np.argsort(positions, kind="stable")
        rows = np.asarray(positions)[order] - 1
        is_span_end = (np.diff(rows) > MAX_GAP_ROWS) | (np.diff(rows // MAX_SPAN_ROWS) > 0)
        with self.file.open("rb") as stream:
            for start, end in pairwise([0, *(np.flatnonzero(is_span_end) + 1), len(rows)]):
                first_row = int(rows[start])
                span = np.zeros((rows[end - 1] - first_row + 1, self.width), DTYPE)
                stream.seek(first_row * self._row_bytes)
                stream.readinto(span.data)
                embeddings[order[start:end]] = span[rows[start:end] - first_row]
        return embeddings


class InvalidEmbeddingsError(UserError):
    """Embeddings are missing or corrupt, so no model can be trained. Labels are unaffected."""


class EmbeddingStore:
    """The frame and crop embeddings for one `EmbeddingConfig`, with their metadata.

    Write inside `Project.write_transaction`. Reads raise `InvalidEmbeddingsError`.
    """

    def __init__(self, db: sqlite3.Connection, directory: Path, config: EmbeddingConfig) -> None:
        self._db, self._directory = db, directory
        self.width = sum(config.blocks)
        self.file = directory / f"{config.fingerprint}.f16"
        self._frame_file = EmbeddingFile(self.file, self.width)
        crop_config = config.close_up
        self._crop_file = crop_config and EmbeddingFile(
            directory / f"close-up-{crop_config.fingerprint}.f16", sum(crop_config.blocks)
        )

    def read_frame_embeddings(self, media_ids: np.ndarray) -> np.ndarray:
        """Return the frame embeddings of `media_ids`, shape [len(media_ids), width]."""
        return _require_valid_rows(self._frame_file, *self._read_frames_with_mask(media_ids))

    def read_crop_embeddings(self, media_ids: np.ndarray) -> np.ndarray:
        """Return the crop embeddings of `media_ids`, shape [len(media_ids), crop width].

        Each id must be in `list_crop_ids`.
        """
        assert self._crop_file
        return _require_valid_rows(self._crop_file, *self._read_crops_with_mask(media_ids))

    def get_objectness(self, media_ids: np.ndarray) -> np.ndarray:
        """Return the key frame objectness of each of `media_ids`, in [0, 1]; 1 if unknown."""
        return self._select_key_frame_column("presence", media_ids, 1).astype(np.float32)

    def get_frame_differences(self, media_ids: np.ndarray) -> np.ndarray:
        """Return, for each of `media_ids`, the difference to its burst's most similar frame.

        An unknown difference is NaN.
        """
        return self._select_key_frame_column("change", media_ids, None).astype(np.float32)

    def list_crop_ids(self) -> np.ndarray:
        """Return the ids of the media that have a crop embedding, in ascending order."""
        rows = self._db.execute("SELECT media FROM close_ups ORDER BY media")
        return np.fromiter((media_id for (media_id,) in rows if self._crop_file), np.int64)

    def get_detections(self, media_ids: Iterable[int]) -> dict[int, tuple[Detection, ...]]:
        """Return the detections in the embedded frames of each of `media_ids`, key frame first."""
        rows = self._db.execute(
            f"""SELECT id, number, box, coalesce(presence, 1), change
                FROM media JOIN frames ON media = id
                WHERE id {IN_JSON_ARRAY} AND (presence NOTNULL OR number = clearest_frame)
                ORDER BY number != clearest_frame, number""",
            (encode_ids(media_ids),),
        )
        detections: defaultdict[int, list[Detection]] = defaultdict(list)
        for media_id, frame_number, box, objectness, frame_difference in rows:
            detections[media_id].append(
                Detection(frame_number, parse_box(box), objectness, frame_difference)
            )
        return {
            media_id: (key_frame, *sorted(others, key=compute_frame_quality, reverse=True))
            for media_id, (key_frame, *others) in detections.items()
        }

    def find_bursts_without_crops(
        self, min_objectness: float, *, include_partial: bool
    ) -> list[list[int]]:
        """Return the media ids of each burst in which a frame needs a crop embedding.

        A frame needs one if it reaches `min_objectness` and has none. Unless `include_partial`,
        bursts that already have a crop embedding are excluded.
        """
        rows = self._db.execute(
            f"""SELECT json_group_array(id) FROM (
                    SELECT id, burst, presence, position FROM media JOIN {KEY_FRAME_JOIN}
                    LEFT JOIN close_ups ON close_ups.media = id
                    WHERE {IS_READY} ORDER BY burst, taken_at, id
                ) GROUP BY burst
                HAVING max(presence >= ? AND position IS NULL) AND (? OR count(position) = 0)""",
            (min_objectness, include_partial),
        )
        return [json.loads(ids_json) for (ids_json,) in rows]

    def find_crop_candidates(self, media_ids: Iterable[int], min_objectness: float) -> list[int]:
        """Return the `media_ids` for which a new crop embedding is useful.

        These have none, and either reach `min_objectness` or are in a burst that has none. A burst
        shares its crop embeddings, so a low-objectness crop is useful only as the first.
        """
        rows = self._db.execute(
            f"""SELECT id FROM media JOIN {KEY_FRAME_JOIN}
                WHERE id {IN_JSON_ARRAY} AND {IS_READY} AND id NOT IN (SELECT media FROM close_ups)
                AND (presence >= ? OR NOT EXISTS (
                    SELECT 1 FROM media AS frame JOIN close_ups ON close_ups.media = frame.id
                    WHERE frame.burst = media.burst
                )) ORDER BY id""",
            (encode_ids(media_ids), min_objectness),
        )
        return [media_id for (media_id,) in rows]

    def save_frame_embeddings(
        self, results: Sequence[tuple[int, np.ndarray, Sequence[Detection]]]
    ) -> None:
        """Store `results`, replacing the previous frame and crop embeddings of their media.

        Each is a (media id, embedding of shape [width], detections with the key frame first).
        """
        if not results:
            return
        self._frame_file.write_rows((media_id, embedding) for media_id, embedding, _ in results)
        media_ids = [media_id for media_id, _, _ in results]
        self.delete_crop_embeddings(media_ids)
        self._db.execute(
            f"UPDATE frames SET presence = NULL, checksum = NULL WHERE media {IN_JSON_ARRAY}",
            (encode_ids(media_ids),),
        )
        self._db.executemany(
            """INSERT INTO frames (media, number, box, presence, change, checksum)
               VALUES (?, ?, ?, ?, ?, ?)
               ON CONFLICT DO UPDATE
               SET box = ?3, presence = ?4, change = coalesce(?5, change), checksum = ?6""",
            (
                (
                    media_id,
                    frame_number,
                    format_box(box),
                    *scores,
                    None if rank else _compute_checksum(embedding),
                )
                for media_id, embedding, detections in results
                for rank, (frame_number, box, *scores) in enumerate(detections)
            ),
        )

    def save_crop_embeddings(self, results: Sequence[tuple[int, np.ndarray]]) -> None:
        """Append `results`, pairs of media id and crop embedding, to the crop file."""
        if not results:
            return
        assert self._crop_file
        (last_position,) = self._db.execute(
            "SELECT coalesce(max(position), 0) FROM close_ups"
        ).fetchone()
        rows = list(enumerate(results, last_position + 1))
        self._crop_file.write_rows((position, embedding) for position, (_, embedding) in rows)
        self._db.executemany(
            "REPLACE INTO close_ups (media, position, checksum) VALUES (?, ?, ?)",
            (
                (media_id, position, _compute_checksum(embedding))
                for position, (media_id, embedding) in rows
            ),
        )

    def delete_crop_embeddings(self, media_ids: Iterable[int]) -> None:
        """Delete the crop index entries of `media_ids`. Their rows remain in the file."""
        self._db.execute(
            f"DELETE FROM close_ups WHERE media {IN_JSON_ARRAY}", (encode_ids(media_ids),)
        )

    def list_ids_without_checksum(self) -> np.ndarray:
        """Return the ids of the media whose frame embedding, from format 1, has no checksum."""
        return self._select_ids(f"JOIN {KEY_FRAME_JOIN} WHERE embedded AND checksum IS NULL")

    def backfill_checksums(
        self, media_ids: np.ndarray, embeddings: np.ndarray, objectness: np.ndarray
    ) -> None:
        """Store the checksums of `embeddings` [n, width] and `objectness` [n] for `media_ids`."""
        self._db.executemany(
            "UPDATE frames SET checksum = ?, presence = ? WHERE media = ? AND number = 0",
            zip(
                map(_compute_checksum, embeddings),
                objectness.tolist(),
                media_ids.tolist(),
                strict=True,
            ),
        )

    def find_corrupt_frame_embeddings(self) -> np.ndarray:
        """Return the ids of the embedded media whose frame embedding is missing or corrupt."""
        chunks = split_into_chunks(self._select_ids("WHERE embedded"))
        return np.concatenate([chunk[~self._read_frames_with_mask(chunk)[1]] for chunk in chunks])

    def find_corrupt_crop_embeddings(self) -> np.ndarray:
        """Return the ids of the media whose crop embedding is missing or corrupt."""
        if not self._crop_file:
            return np.empty(0, np.int64)
        chunks = split_into_chunks(self.list_crop_ids())
        return np.concatenate([chunk[~self._read_crops_with_mask(chunk)[1]] for chunk in chunks])

    def delete_unused_files(self) -> None:
        """Delete the frame embedding files of other configurations, and unreferenced crop files."""
        (has_crops,) = self._db.execute("SELECT EXISTS (SELECT 1 FROM close_ups)").fetchone()
        for file in self._directory.glob("*.f16"):
            if file != self.file and not (has_crops and file.name.startswith("close-up-")):
                file.unlink()

    def _select_ids(self, condition: str) -> np.ndarray:
        rows = self._db.execute(f"SELECT id FROM media {condition} ORDER BY id")
        return np.fromiter((media_id for (media_id,) in rows), np.int64)

    def _select_key_frame_column(
        self, column: str, media_ids: np.ndarray, default: float | None
    ) -> np.ndarray:
        rows = self._db.execute(
            f"""SELECT coalesce({column}, ?) FROM json_each(?) AS requested
                LEFT JOIN media ON media.id = requested.value LEFT JOIN {KEY_FRAME_JOIN}""",
            (default, encode_ids(media_ids)),
        )
        return np.fromiter((value for (value,) in rows), float, len(media_ids))

    def _read_frames_with_mask(self, media_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        embeddings = self._frame_file.read_rows(media_ids)
        return embeddings, _compute_valid_mask(
            embeddings, self._select_key_frame_column("checksum", media_ids, _UNKNOWN_CHECKSUM)
        )

    def _read_crops_with_mask(self, media_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self._crop_file
        rows = self._db.execute(
            """SELECT coalesce(position, 1), coalesce(checksum, 0) FROM json_each(?)
               LEFT JOIN close_ups ON media = value""",
            (encode_ids(media_ids),),
        )
        positions, checksums = np.array(rows.fetchall(), np.int64).reshape(-1, 2).T
        embeddings = self._crop_file.read_rows(positions)
        return embeddings, _compute_valid_mask(embeddings, checksums)


def split_into_chunks(media_ids: np.ndarray) -> list[np.ndarray]:
    """Return `media_ids` split into near-equal chunks of at most `CHUNK_SIZE`."""
    return np.array_split(media_ids, len(media_ids) // CHUNK_SIZE + 1)


def _compute_checksum(embedding: np.ndarray) -> int:
    return zlib.crc32(np.asarray(embedding, DTYPE).tobytes())


def _compute_valid_mask(embeddings: np.ndarray, checksums: np.ndarray) -> np.ndarray:
    actual_checksums = np.fromiter(map(zlib.crc32, embeddings), np.int64, len(embeddings))
    return is_valid_embedding(embeddings) & (
        (checksums == actual_checksums) | (checksums == _UNKNOWN_CHECKSUM)
    )


def _require_valid_rows(
    file: EmbeddingFile, embeddings: np.ndarray, is_valid: np.ndarray
) -> np.ndarray:
    if not is_valid.all():
        raise InvalidEmbeddingsError(
            f"The features in {file.file} are missing or damaged. Run `camtrap-al add` to embed "
            "those photos again; no label is lost."
        )
    return embeddings
