"""The media records that exports read."""

import json
import sqlite3
from collections.abc import Collection, Iterator

from camtrap_al.domain.annotation import Scope, Source
from camtrap_al.domain.media import MediaRecord
from camtrap_al.media.generated import GENERATED_FILE_PROBLEM
from camtrap_al.storage.database import IN_JSON_ARRAY, encode_ids
from camtrap_al.storage.labels import build_observations_sql, decode_observations
from camtrap_al.storage.media import KEY_FRAME_JOIN, parse_box, parse_time

_BURST_COLUMN = "coalesce(burst, planned_burst)"  # the planned burst exists before embedding
_SCOPES = {None: Scope.PHOTO} | {scope.value: scope for scope in Scope}


class MediaRecordRepository:
    """Read-only queries that join media with their human labels."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def iter_records(self, cameras: Collection[str] | None = None) -> Iterator[MediaRecord]:
        """Yield the record of each file of `cameras` (None for all), by camera, burst and path.

        An unlabelled file takes the label of its duplicate. A file that another program generated
        is omitted unless it has its own label.
        """
        rows = self._db.execute(
            f"""WITH duplicates (media_id, duplicate_id) AS (
                    SELECT id, copy_of FROM media WHERE copy_of NOT NULL
                ), shared_labels (target_id, source_id) AS (
                    SELECT media_id, max(duplicate_id)
                    FROM (SELECT * FROM duplicates
                          UNION SELECT duplicate_id, media_id FROM duplicates)
                    WHERE duplicate_id IN (SELECT media FROM labels)
                      AND media_id NOT IN (SELECT media FROM labels) GROUP BY 1
                )
                SELECT path, camera, {_BURST_COLUMN}, taken_at, width, height,
                       iif(event, {build_observations_sql("labels.event")}, NULL), scope, inherited,
                       labeller, labelled_at, edit, frames.box, clearest_frame, frame_rate, problem,
                       (SELECT path FROM media AS first WHERE first.id = media.copy_of), id
                FROM media LEFT JOIN shared_labels ON target_id = id
                           LEFT JOIN labels ON labels.media = coalesce(source_id, id)
                           LEFT JOIN {KEY_FRAME_JOIN}
                WHERE (:cameras = 'null' OR camera IN (SELECT value FROM json_each(:cameras)))
                  AND (problem IS NOT :generated OR id IN (SELECT media FROM labels))
                ORDER BY 2, 3, 1""",
            {"cameras": json.dumps(cameras and list(cameras)), "generated": GENERATED_FILE_PROBLEM},
        )
        for (path, camera, burst, time, width, height, label_json, scope, inherited, labeller,
             labelled_at, edit_id, box, *rest) in rows:  # fmt: skip
            yield MediaRecord(
                path, camera, burst, parse_time(time), width, height,
                decode_observations(label_json) if label_json else (),
                Source.HUMAN if label_json else None, None, _SCOPES[scope],
                not inherited if label_json else None, labeller, parse_time(labelled_at),
                edit_id, parse_box(box), *rest,
            )  # fmt: skip

    def get_attribute_names(self) -> set[str]:
        """Return the names of the attributes that occur in current labels."""
        rows = self._db.execute(
            """SELECT DISTINCT key FROM observations JOIN labels USING (event),
               json_each(attributes) WHERE attributes NOT NULL"""
        )
        return {name for (name,) in rows}

    def get_species_names(self) -> set[str]:
        """Return every species name in the label history, including superseded labels."""
        return {name for (name,) in self._db.execute("SELECT DISTINCT species FROM observations")}

    def expand_to_bursts(self, media_ids: Collection[int]) -> set[int]:
        """Return `media_ids` with the other frames of their bursts and their duplicates."""
        if not media_ids:
            return set()
        rows = self._db.execute(
            f"""WITH selected AS (
                    SELECT {_BURST_COLUMN} AS burst_id, digest FROM media WHERE id {IN_JSON_ARRAY})
                SELECT id FROM media WHERE {_BURST_COLUMN} IN (SELECT burst_id FROM selected)
                                        OR digest IN (SELECT digest FROM selected)""",
            (encode_ids(media_ids),),
        )
        return {*media_ids, *(media_id for (media_id,) in rows)}
