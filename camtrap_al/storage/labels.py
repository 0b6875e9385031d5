"""The append-only history of human labels, and the current label of each media file."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache

import msgspec

from camtrap_al.domain.annotation import BUILTIN_ATTRIBUTES, Observation, Scope
from camtrap_al.domain.taxon import SpeciesList
from camtrap_al.storage.backups import get_last_edit_id
from camtrap_al.storage.database import IN_JSON_ARRAY, begin_transaction, encode_ids
from camtrap_al.storage.state import StateKey, StateStore

SPECIES_LIST = StateKey("species", SpeciesList, SpeciesList())
# The values that the user declared for each built-in or custom attribute.
DECLARED_ATTRIBUTES: StateKey[dict[str, tuple[str, ...]]] = StateKey(
    "attributes", dict[str, tuple[str, ...]], {}
)
DEFAULT_ATTRIBUTE_VALUES = {
    "sex": ("female", "male"),
    "life_stage": ("adult", "subadult", "juvenile"),
}
FREE_TEXT_ATTRIBUTES = ("individual", "notes")
MAX_CHOICES = 30  # an attribute with more values than this is free text


class LabelWeight(StrEnum):
    """The effect of a new label on the current label of its media file."""

    NORMAL = "answer"  # replaces it
    SECOND_OPINION = "second"  # is stored without replacing it
    RULING = "ruling"  # replaces it, and resolves the disputes so far


@dataclass(frozen=True, slots=True)
class Label:
    """One human label of one media file."""

    media_id: int
    observations: tuple[Observation, ...]
    scope: Scope
    inherited: bool  # propagated from another frame of the burst
    labeller: str
    labelled_at: str  # ISO, UTC
    weight: LabelWeight = LabelWeight.NORMAL
    event_id: int = 0  # 0 until the label is stored
    edit_id: int = 0

    @property
    def species(self) -> tuple[str, ...]:
        """The distinct species of the observations, in order."""
        return tuple(dict.fromkeys(observation.species for observation in self.observations))


@dataclass(frozen=True, slots=True)
class Edit:
    """One entry of the history: an import, a review page submission, a rename or an undo."""

    id: int
    created_at: str
    author: str
    source: str
    label_count: int
    undone_edit_id: int | None
    redone_edit_id: int | None
    is_undone: bool


def get_utc_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format, to the second."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def build_observations_sql(event_column: str) -> str:
    """Return an SQL subquery for the observations of the event in `event_column`, as JSON."""
    return (
        "(SELECT json_group_array(json_object("
        "'species', species, 'count', count, 'attributes', json(attributes))) "
        f"FROM observations AS o WHERE o.event = {event_column})"
    )


@lru_cache(maxsize=4096)
def decode_observations(text: str) -> tuple[Observation, ...]:
    """Return the observations in `text`, the JSON value of `build_observations_sql`."""
    return tuple(
        Observation.from_attributes(row["species"], row["count"], row["attributes"] or {})
        for row in msgspec.json.decode(text)
    )


def _parse_label_row(row: tuple) -> Label:
    media_id, observations_json, scope, inherited, labeller, labelled_at, weight, *ids = row
    return Label(
        media_id, decode_observations(observations_json), Scope(scope), bool(inherited), labeller,
        labelled_at, LabelWeight(weight), *ids,
    )  # fmt: skip


_SELECT_COLUMNS = (
    f"SELECT e.media, {build_observations_sql('e.id')}, e.scope, e.inherited, e.labeller, "
    "e.labelled_at, e.weight, e.id, e.edit"
)
_SELECT_CURRENT = (
    f"{_SELECT_COLUMNS} FROM labels CROSS JOIN label_events AS e ON e.id = labels.event"
)
_SELECT_EVENTS = f"{_SELECT_COLUMNS} FROM label_events AS e"
_NOT_UNDONE = "NOT EXISTS (SELECT 1 FROM edits AS undo WHERE undo.undoes = edit)"


class LabelRepository:
    """Edits, label events and current labels. Write inside `Project.write_transaction`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        # By name, the lowest event id that can be a current label, so that superseded rows are
        # scanned only once.
        self._lower_bounds: dict[str, int] = {}
        self._lower_bounds_edit: tuple | None = (
            None  # the latest edit's row when the bounds were checked
        )

    def _select_labels(self, query: str, *values: object) -> list[Label]:
        return [_parse_label_row(row) for row in self._db.execute(query, values)]

    def get_current_labels(self, media_ids: Iterable[int]) -> dict[int, Label]:
        """Return the current label of each of `media_ids` that has one, by media id."""
        labels = self._select_labels(
            f"{_SELECT_CURRENT} WHERE labels.media {IN_JSON_ARRAY}", encode_ids(media_ids)
        )
        return {label.media_id: label for label in labels}

    def list_current_labels(self, *, held_out: bool | None = None) -> list[Label]:
        """Return the current labels, oldest first, filtered by `held_out` unless it is None."""
        role_condition = {None: "1", True: "role != 'pool'", False: "role = 'pool'"}[held_out]
        return self._select_labels(
            f"{_SELECT_CURRENT} CROSS JOIN media ON media.id = labels.media "
            f"WHERE {role_condition} ORDER BY e.labelled_at, e.id"
        )

    def list_labels_by_edit(self, edit_id: int) -> list[Label]:
        """Return the labels that the edit `edit_id` added, in order."""
        return self._select_labels(f"{_SELECT_EVENTS} WHERE edit = ? ORDER BY id", edit_id)

    def get_histories(
        self, media_ids: Iterable[int], *, include_undone: bool = False
    ) -> dict[int, list[Label]]:
        """Return the labels of each of `media_ids`, oldest first, by media id.

        Undone labels are omitted unless `include_undone`.
        """
        histories = defaultdict(list)
        query = f"{_SELECT_EVENTS} WHERE media {IN_JSON_ARRAY} AND (? OR {_NOT_UNDONE}) ORDER BY id"
        for label in self._select_labels(query, encode_ids(media_ids), include_undone):
            histories[label.media_id].append(label)
        return dict(histories)

    def get_ids_labelled_by(self, labeller: str, media_ids: Iterable[int]) -> set[int]:
        """Return the `media_ids` with a label by `labeller`, current or superseded."""
        return {
            media_id
            for media_id, labels in self.get_histories(media_ids).items()
            if any(label.labeller.casefold() == labeller.casefold() for label in labels)
        }

    def list_labellers(self) -> list[str]:
        """Return all labeller names, in order of their first label."""
        rows = self._db.execute("SELECT labeller FROM label_events GROUP BY 1 ORDER BY min(id)")
        return [name for (name,) in rows]

    def get_ids_with_second_opinions(self) -> set[int]:
        """Return the ids of the media with a second opinion that was not undone."""
        rows = self._db.execute(
            f"SELECT media FROM label_events WHERE weight = 'second' AND {_NOT_UNDONE}"
        )
        return {media_id for (media_id,) in rows}

    def get_ids_with_multiple_labellers(self) -> set[int]:
        """Return the ids of the media with labels by more than one labeller, excluding undone."""
        rows = self._db.execute(
            f"SELECT media FROM label_events WHERE {_NOT_UNDONE} "
            "GROUP BY media HAVING min(labeller) != max(labeller)"
        )
        return {media_id for (media_id,) in rows}

    def get_ids_labelled_since(self, edit_id: int) -> set[int]:
        """Return the ids of the media labelled after the edit `edit_id`, excluding undone edits."""
        rows = self._db.execute(
            f"SELECT media FROM label_events WHERE edit > ? AND {_NOT_UNDONE}", (edit_id,)
        )
        return {media_id for (media_id,) in rows}

    def get_confirmed_ids(self) -> set[int]:
        """Return the ids of the media that were directly given the same observations twice."""
        rows = self._db.execute(
            f"SELECT media FROM label_events WHERE NOT inherited AND {_NOT_UNDONE} "
            f"GROUP BY media, {build_observations_sql('label_events.id')} HAVING count(*) > 1"
        )
        return {media_id for (media_id,) in rows}

    def get_species_names(self) -> set[str]:
        """Return the species names in the current labels, using a skip scan of the index."""
        with begin_transaction(self._db, write=False):
            self._invalidate_lower_bounds()
            all_names = self._db.execute(
                """WITH RECURSIVE names(name) AS (
                       SELECT min(species) FROM observations
                       UNION ALL
                       SELECT (SELECT min(species) FROM observations WHERE species > name)
                       FROM names WHERE name NOT NULL)
                   SELECT name FROM names WHERE name NOT NULL"""
            ).fetchall()
            return {name for (name,) in all_names if self._is_name_in_use(name)}

    def _is_name_in_use(self, name: str) -> bool:
        first_event_id, last_event_id = self._db.execute(
            """SELECT (SELECT event FROM observations CROSS JOIN labels USING (event)
                       WHERE species = ? AND observations.event >= ?
                       ORDER BY observations.event LIMIT 1),
                      (SELECT max(id) FROM label_events)""",
            (name, self._lower_bounds.get(name, 0)),
        ).fetchone()
        self._lower_bounds[name] = first_event_id or last_event_id + 1
        return first_event_id is not None

    def _invalidate_lower_bounds(self) -> None:
        """Clear the lower bounds after an undo or rollback, which can make an old label current."""
        query = "SELECT id, made_at, author, source, undoes FROM edits WHERE id >= ? ORDER BY id"
        checked_edit = self._lower_bounds_edit
        edits = self._db.execute(
            query, (checked_edit[0] if checked_edit else self.get_last_edit_id(),)
        ).fetchall()
        if edits[:1] != [checked_edit] or any(undone_edit_id for *_, undone_edit_id in edits[1:]):
            self._lower_bounds.clear()
        self._lower_bounds_edit = edits[-1] if edits else None

    def count_labels_by_species(self) -> Counter[str]:
        """Return the number of media whose current label includes each species."""
        rows = self._db.execute(
            "SELECT species, count(DISTINCT event) "
            "FROM observations CROSS JOIN labels USING (event) GROUP BY species"
        )
        return Counter(dict(rows))

    def count_labels_by_role(self) -> Counter[str]:
        """Return the number of labelled media by the value of their `Role`."""
        rows = self._db.execute(
            "SELECT role, count(*) FROM labels CROSS JOIN media ON id = media GROUP BY role"
        )
        return Counter(dict(rows))

    def get_species_list(self) -> SpeciesList:
        """Return the user's label types and sensitivity flags."""
        return StateStore(self._db)[SPECIES_LIST]

    def count_attribute_values(self) -> dict[str, Counter[str]]:
        """Return the number of observations in current labels, by attribute and value."""
        rows = self._db.execute(
            "SELECT attributes, count(*) FROM observations CROSS JOIN labels USING (event) "
            "WHERE attributes NOT NULL GROUP BY attributes"
        )
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for attributes, observation_count in rows:
            for name, value in msgspec.json.decode(attributes).items():
                counts[name][value] += observation_count
        return dict(counts)

    def get_value_history(self, attribute: str) -> list[str]:
        """Return each value that `attribute` has ever had, undone or not, in order of first use."""
        rows = self._db.execute(
            "SELECT value FROM observations, json_each(attributes) "
            "WHERE attributes NOT NULL AND key = ? GROUP BY value ORDER BY min(event), value",
            (attribute,),
        )
        return [value for (value,) in rows]

    def get_attribute_choices(self) -> dict[str, tuple[str, ...]]:
        """Return the selectable values of each attribute; an empty tuple means free text."""
        declared, used = StateStore(self._db)[DECLARED_ATTRIBUTES], self.count_attribute_values()
        choices = {}
        for name in (*BUILTIN_ATTRIBUTES, *declared, *sorted(used)):
            values = dict.fromkeys(
                (
                    *DEFAULT_ATTRIBUTE_VALUES.get(name, ()),
                    *declared.get(name, ()),
                    *sorted(used.get(name, ())),
                )
            )
            choices[name] = (
                () if name in FREE_TEXT_ATTRIBUTES or len(values) > MAX_CHOICES else tuple(values)
            )
        return choices

    def append_edit(
        self,
        labels: Iterable[Label],
        *,
        author: str,
        source: str,
        source_digest: bytes | None = None,
        renames: dict[str, str] | None = None,
        undone_edit_id: int | None = None,
        redone_edit_id: int | None = None,
    ) -> int:
        """Store `labels` as one edit by `author`, update the current labels, and return its id.

        `source` names the originating file or command, and `source_digest` is that file's digest.
        `renames` maps old species names to new ones. `undone_edit_id` or `redone_edit_id` is the
        edit that this one reverts or repeats.
        """
        (edit_id,) = self._db.execute(
            "INSERT INTO edits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            (
                get_utc_timestamp(),
                author,
                source,
                source_digest,
                renames and json.dumps(renames),
                undone_edit_id,
                redone_edit_id,
            ),
        ).fetchone()
        (last_event_id,) = self._db.execute(
            "SELECT coalesce(max(id), 0) FROM label_events"
        ).fetchone()
        events = list(enumerate(labels, last_event_id + 1))
        self._db.executemany(
            "INSERT INTO label_events VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (
                    event_id,
                    edit_id,
                    label.media_id,
                    label.scope,
                    label.inherited,
                    label.labeller,
                    label.labelled_at,
                    label.weight,
                )
                for event_id, label in events
            ),
        )
        self._db.executemany(
            "INSERT INTO observations VALUES (?, ?, ?, ?, ?)",
            (
                (
                    event_id,
                    position,
                    observation.species,
                    observation.count,
                    _encode_attributes(observation),
                )
                for event_id, label in events
                for position, observation in enumerate(label.observations)
            ),
        )
        self._refresh_current_labels(undone_edit_id or edit_id)
        return edit_id

    def _refresh_current_labels(self, edit_id: int) -> None:
        """Recompute the current labels of the media in the edit `edit_id`.

        The latest label is current. A second opinion is current only if all others are undone.
        """
        is_affected = "media IN (SELECT media FROM label_events WHERE edit = ?)"
        self._db.execute(f"DELETE FROM labels WHERE {is_affected}", (edit_id,))
        # SQLite takes the bare columns from the row that holds the maximum.
        self._db.execute(
            f"""INSERT INTO labels
                SELECT media, id, edit, scope, inherited, labeller, labelled_at FROM (
                    SELECT *, max(iif(weight = 'second', -id, id)) FROM label_events
                    WHERE {is_affected} AND {_NOT_UNDONE} GROUP BY media)""",
            (edit_id,),
        )

    def get_renames(self) -> dict[int, dict[str, str]]:
        """Return the old-to-new name mapping of each rename that is not undone, by edit id."""
        rows = self._db.execute(
            f"SELECT id AS edit, renames FROM edits WHERE renames IS NOT NULL AND {_NOT_UNDONE} "
            "ORDER BY id"
        )
        return {edit_id: json.loads(names) for edit_id, names in rows}

    def get_former_names(self, name: str) -> set[str]:
        """Return the names that were renamed to `name`, including by undone edits."""
        rows = self._db.execute(
            "SELECT key FROM edits, json_each(renames) WHERE renames NOT NULL AND value = ?",
            (name,),
        )
        return {old_name for (old_name,) in rows}

    def get_edit_renames(self, edit_id: int) -> dict[str, str]:
        """Return the old-to-new name mapping of the edit `edit_id`; empty if it has none."""
        (names,) = self._db.execute("SELECT renames FROM edits WHERE id = ?", (edit_id,)).fetchone()
        return json.loads(names or "{}")

    def get_last_edit_id(self) -> int:
        """Return the id of the latest edit, or 0 if there is none."""
        return get_last_edit_id(self._db)

    def find_edits_by_source(self, source: str, digest: bytes | None) -> tuple[set[int], set[int]]:
        """Return the ids of the edits named `source`, and the ids of the edits with `digest`."""
        rows = self._db.execute(
            "SELECT id, source = ?1, source_digest = ?2 FROM edits "
            "WHERE source = ?1 OR source_digest = ?2",
            (source, digest),
        ).fetchall()
        return {row[0] for row in rows if row[1]}, {row[0] for row in rows if row[2]}

    def get_undone_edits(self) -> dict[int, int]:
        """Return the id of the undoing edit by the id of each undone edit."""
        return dict(self._db.execute("SELECT undoes, id FROM edits WHERE undoes NOT NULL"))

    def list_edits(self, edit_id: int | None = None) -> list[Edit]:
        """Return all edits, oldest first, or only the edit `edit_id` if it is given."""
        rows = self._db.execute(
            f"""SELECT id, made_at, author, source,
                       (SELECT count(*) FROM label_events WHERE edit = e.id), undoes, redoes,
                       EXISTS (SELECT 1 FROM edits WHERE undoes = e.id)
                FROM edits AS e WHERE {"? IS NULL" if edit_id is None else "id = ?"} ORDER BY id""",
            (edit_id,),
        )
        return [Edit(*row[:-1], bool(row[-1])) for row in rows]  # type: ignore[call-arg]

    def list_media_history(self, media_id: int) -> list[tuple[Edit, Label]]:
        """Return each label of `media_id` with its edit, oldest first, including undone labels."""
        labels = self.get_histories([media_id], include_undone=True).get(media_id, [])
        return [(self.list_edits(label.edit_id)[0], label) for label in labels]


def _encode_attributes(observation: Observation) -> str | None:
    return (
        msgspec.json.encode(dict(observation.attributes)).decode()
        if observation.attributes
        else None
    )
