"""Queries on the bursts, duplicates, labels and detections of given media.

Lookups by media id use indexes, so they are fast enough to run on every HTTP request.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from camtrap_al.storage.database import IN_JSON_ARRAY, encode_ids

# Whether the label event `e` is a current label or an unresolved second opinion. An undo, a later
# ruling or a later label by the same labeller resolves an opinion. An inherited opinion is also
# resolved by a ruling on its origin frame, where its dispute is shown.
_IS_IN_EFFECT = """(
    EXISTS (SELECT 1 FROM labels WHERE labels.event = e.id)
    OR e.weight = 'second'
    AND NOT EXISTS (SELECT 1 FROM edits WHERE undoes = e.edit)
    AND NOT EXISTS (
        SELECT 1 FROM label_events AS later
        WHERE later.media IN (
                SELECT e.media
                UNION
                SELECT origin.media FROM media AS target
                CROSS JOIN media AS frame ON frame.burst = target.burst
                CROSS JOIN label_events AS origin ON origin.media = frame.id
                WHERE e.inherited AND target.id = e.media AND +origin.edit = e.edit
                  AND NOT origin.inherited)
          AND later.id > e.id
          AND (later.weight = 'ruling' OR later.labeller = e.labeller AND later.media = e.media)
          AND NOT EXISTS (SELECT 1 FROM edits WHERE undoes = later.edit)))"""


def get_burst_frames(db: sqlite3.Connection, media_ids: Iterable[int]) -> dict[int, set[int]]:
    """Return, for each of `media_ids` that exists, the ids of its burst, including its own."""
    rows = db.execute(
        "SELECT target.id, coalesce(frame.id, target.id) FROM media AS target "
        f"LEFT JOIN media AS frame ON frame.burst = target.burst WHERE target.id {IN_JSON_ARRAY}",
        (encode_ids(media_ids),),
    )
    frames = defaultdict(set)
    for media_id, frame_id in rows:
        frames[media_id].add(frame_id)
    return dict(frames)


def get_duplicate_groups(db: sqlite3.Connection) -> dict[int, set[int]]:
    """Return the ids of the identical files for each file that has any. Scans the whole table."""
    groups: dict[int, set[int]] = {}
    for copy_id, first_id in db.execute("SELECT id, copy_of FROM media WHERE copy_of NOT NULL"):
        groups[copy_id] = groups.setdefault(first_id, {first_id})
        groups[copy_id].add(copy_id)
    return groups


def find_named_media(
    db: sqlite3.Connection, is_match: Callable[[str], bool], media_ids: Collection[int] | None
) -> set[int]:
    """Return the `media_ids` with a stored name for which `is_match` is true. None means all.

    The name is that of a current label, an open second opinion or an accepted label.
    """
    if media_ids is None:
        stored_names = db.execute(
            "SELECT DISTINCT species FROM observations UNION SELECT species FROM certificates_now"
        ).fetchall()
        parameter = json.dumps([name for (name,) in stored_names if is_match(name)])
        tables, condition = "observations CROSS JOIN label_events AS e", f"species {IN_JSON_ARRAY}"
    else:
        parameter = encode_ids(media_ids)
        tables, condition = "label_events AS e CROSS JOIN observations", f"media {IN_JSON_ARRAY}"
    rows = db.execute(
        f"""SELECT media, species FROM {tables}
            WHERE event = e.id AND {condition} AND {_IS_IN_EFFECT}
            UNION ALL SELECT media, species FROM accepted WHERE {condition}""",
        (parameter, parameter),
    ).fetchall()
    names = set(filter(is_match, {name for _, name in rows}))
    return {media_id for media_id, name in rows if name in names}


def find_detected_people(db: sqlite3.Connection, media_ids: Iterable[int]) -> set[int]:
    """Return the `media_ids` in which a detector found a person or vehicle."""
    rows = db.execute(
        f"SELECT media FROM detections WHERE media {IN_JSON_ARRAY} AND (person OR vehicle)",
        (encode_ids(media_ids),),
    )
    return {media_id for (media_id,) in rows}
