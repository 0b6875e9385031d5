"""Detections and species predictions imported from external models."""

import sqlite3
from collections.abc import Iterable, Sequence

import numpy as np

from camtrap_al.domain.annotation import LabelType
from camtrap_al.domain.detection import Box
from camtrap_al.domain.prediction import ExternalClass, ExternalPredictions
from camtrap_al.storage.database import IN_JSON_ARRAY, encode_ids
from camtrap_al.storage.media import format_box, parse_box


class DetectionRepository:
    """Imported detections and predictions. Write inside `Project.write_transaction`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def store_detections(
        self, detections: Iterable[tuple[str, str, Box | None, float | None, bool, bool, int]]
    ) -> None:
        """Store `detections`: (path, state, box, confidence, person, vehicle, frame number).

        Unknown paths are skipped. A file whose box changes is marked for re-embedding.
        """
        for path, state, box, confidence, person, vehicle, frame in detections:
            row = self._db.execute(
                "SELECT id, detections.box, frame FROM media LEFT JOIN detections ON media = id "
                "WHERE path = ?",
                (path,),
            ).fetchone()
            if row is None:
                continue
            media_id, old_box, old_frame = row
            self._db.execute(
                "REPLACE INTO detections VALUES (?, ?, ?, ?, ?, ?, ?)",
                (media_id, state, format_box(box), confidence, person, vehicle, frame),
            )
            if old_box != format_box(box) or (box and old_frame != frame):
                self._db.execute("UPDATE media SET embedded = 0 WHERE id = ?", (media_id,))

    def get_boxes(self, media_ids: Iterable[int]) -> dict[int, tuple[Box, int]]:
        """Return the imported (box, frame number) of each of `media_ids` that has one."""
        rows = self._db.execute(
            f"SELECT media, box, frame FROM detections WHERE media {IN_JSON_ARRAY}",
            (encode_ids(media_ids),),
        )
        return {
            media_id: (box, frame) for media_id, text, frame in rows if (box := parse_box(text))
        }

    def list_detected_ids(self, label_type: LabelType) -> list[int]:
        """Return the ids of the media with a detection of `label_type`, person or vehicle."""
        column = {LabelType.PERSON: "person", LabelType.VEHICLE: "vehicle"}[label_type]
        return [
            media_id
            for (media_id,) in self._db.execute(f"SELECT media FROM detections WHERE {column}")
        ]

    def store_predictions(
        self, paths: Sequence[str], classes: Sequence[ExternalClass], rows: np.ndarray
    ) -> None:
        """Store external predictions, replacing earlier predictions for the same media.

        `rows` has shape [n, 4]: an index into `paths`, a rank, an index into `classes` and a score.
        """
        self._db.executemany(
            """INSERT INTO outside_classes (name, scientific) VALUES (?1, ?2)
               ON CONFLICT DO UPDATE SET scientific = coalesce(?2, scientific)""",
            classes,
        )
        class_ids = dict(self._db.execute("SELECT name, id FROM outside_classes"))
        ids_by_path = dict(self._db.execute("SELECT path, id FROM media"))
        path_indices = np.unique(rows[:, 0]).astype(int).tolist()
        media_ids = {
            path_index: ids_by_path[paths[path_index]]
            for path_index in path_indices
            if paths[path_index] in ids_by_path
        }
        self._db.execute(
            f"DELETE FROM outside_predictions WHERE media {IN_JSON_ARRAY}",
            (encode_ids(media_ids.values()),),
        )
        self._db.executemany(
            "INSERT INTO outside_predictions VALUES (?, ?, ?, ?)",
            (
                (media_ids[path_index], rank, class_ids[classes[int(class_index)].name], score)
                for path_index, rank, class_index, score in map(np.ndarray.tolist, rows)
                if path_index in media_ids
            ),
        )

    def has_predictions(self) -> bool:
        """Return whether any external prediction is stored."""
        return bool(self._db.execute("SELECT 1 FROM outside_predictions LIMIT 1").fetchone())

    def load_predictions(self) -> ExternalPredictions:
        """Return all external predictions as parallel arrays."""
        classes = self._db.execute("SELECT name, scientific FROM outside_classes ORDER BY id")
        rows = self._db.execute("SELECT media, rank, class - 1, score FROM outside_predictions")
        table = np.fromiter(rows, np.dtype("i8,i1,i4,f4"))
        return ExternalPredictions(
            [*map(ExternalClass._make, classes)], table["f0"], table["f1"], table["f2"], table["f3"]
        )
