"""An in-memory index that filters media in a few milliseconds per million rows.

With SQL indexes, two unselective filters with an empty intersection need a full table scan. The
columns are therefore cached as arrays, and only changed data is read again.
"""

import sqlite3
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from camtrap_al.domain.annotation import Source
from camtrap_al.storage.database import IN_JSON_ARRAY, encode_ids
from camtrap_al.storage.project import Project

IdsByValue = dict[str, np.ndarray]  # the media ids with each value of a column

_SECONDS_PER_DAY = 86_400
_UNDATED_SECONDS = 2**62
_CONFIDENCE_STEPS = 10_000


@dataclass(frozen=True)
class Filters:
    """Search criteria. They match the human label, or else the accepted, or else the predicted."""

    species: str | None = None
    camera: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    source: Source | None = None
    labeller: str | None = None
    min_confidence: float | None = None  # human labels have no confidence
    max_confidence: float | None = None
    path: str | None = None  # a case-insensitive substring


@dataclass(frozen=True)
class SearchPage:
    """One page of search results. The field names are JSON keys of the review API."""

    media_ids: list[int]
    preceding_count: int  # the number of matches on earlier pages
    total_count: int
    next_offset: int | None  # the `start` of the following page


@dataclass(frozen=True)
class _FileColumns:
    order: np.ndarray  # ids sorted by camera, then capture time
    seconds: np.ndarray  # capture times, indexed by id
    cameras: IdsByValue


@dataclass(frozen=True)
class _ModelLabels:
    species: IdsByValue
    ids: np.ndarray
    confidences: np.ndarray


class MediaIndex:
    """A searchable cache of a project's media. Use it only in the thread that opened `project`."""

    def __init__(self, project: Project) -> None:
        self._project, self._db = project, project.db
        self._cache: dict[str, tuple[object, Any]] = {}
        self._last_edit_id: int | None = None
        self._species: IdsByValue = {}
        self._labellers: IdsByValue = {}

    def get_filter_choices(self) -> dict[str, list[str]]:
        """Return the available values of the camera and labeller filters."""
        with self._project.read_transaction():
            self._refresh_labels()
        labellers = sorted(name for name, ids in self._labellers.items() if len(ids))
        return {"cameras": list(self._get_file_columns().cameras), "labellers": labellers}

    def search_media(self, filters: Filters, start: int, size: int) -> SearchPage:
        """Return up to `size` matches of `filters`, sorted by camera and capture time.

        `start` is an index into all media in that order, not into the matches.
        """
        self._project.predictions.attach_database()
        with self._project.read_transaction():
            files = self._get_file_columns()
            matches = self._match_files(filters, files)
            if any((filters.species, filters.source, filters.labeller, filters.min_confidence)) or (
                filters.max_confidence is not None
            ):
                matches &= self._match_labels(filters)
        match_indices = np.flatnonzero(matches[files.order])
        offset = int(np.searchsorted(match_indices, start))
        next_start = (
            int(match_indices[offset + size]) if offset + size < len(match_indices) else None
        )
        media_ids = files.order[match_indices[offset : offset + size]].tolist()
        return SearchPage(media_ids, offset, len(match_indices), next_start)

    def warm_cache(self) -> None:
        """Refresh all cached columns, so that the next search does not have to."""
        self.search_media(Filters(source=Source.MODEL, path="/"), 0, 1)

    def _match_files(self, filters: Filters, files: _FileColumns) -> np.ndarray:
        matches = np.ones(len(files.seconds), bool)
        if filters.camera is not None:
            matches &= self._build_mask(files.cameras.get(filters.camera))
        if filters.first_day or filters.last_day:
            first, last = (
                _compute_epoch_seconds(filters.first_day or date.min),
                filters.last_day or date.max,
            )
            matches &= (first <= files.seconds) & (
                files.seconds < _compute_epoch_seconds(last) + _SECONDS_PER_DAY
            )
        if filters.path:
            matches &= np.strings.find(self._get_paths(), _normalise_path(filters.path)) >= 0
        return matches

    def _match_labels(self, filters: Filters) -> np.ndarray:
        self._refresh_labels()
        is_human_labelled = self._build_mask(*self._labellers.values())
        (certified, contradicted_ids), predictions = (
            self._get_accepted_labels(),
            self._get_predictions(),
        )
        is_accepted = self._build_mask(certified.ids) & ~self._build_mask(contradicted_ids)
        matches = self._build_mask()
        if (
            filters.source in (None, Source.HUMAN)
            and not filters.min_confidence
            and filters.max_confidence is None
        ):
            matches = is_human_labelled.copy()
            if filters.labeller:
                matches &= self._build_mask(self._labellers.get(filters.labeller))
            if filters.species:
                matches &= self._build_mask(self._species.get(filters.species))
        if filters.labeller:
            return matches
        if filters.source in (None, Source.ACCEPTED):
            matches |= self._match_model(filters, certified) & is_accepted & ~is_human_labelled
        if filters.source in (None, Source.MODEL):
            # Showing a held-out file's prediction would bias its labeller.
            (held_out,) = self._read_columns(
                "SELECT group_concat(id) FROM media WHERE role != 'pool'"
            )
            is_excluded = is_human_labelled | is_accepted | self._build_mask(held_out)
            matches |= self._match_model(filters, predictions) & ~is_excluded
        return matches

    def _match_model(self, filters: Filters, labels: _ModelLabels) -> np.ndarray:
        min_confidence, max_confidence = (
            filters.min_confidence or 0,
            1 if filters.max_confidence is None else filters.max_confidence,
        )
        matches = self._build_mask(
            labels.ids[
                (min_confidence <= labels.confidences) & (labels.confidences <= max_confidence)
            ]
        )
        if filters.species:
            matches &= self._build_mask(labels.species.get(filters.species))
        return matches

    def _build_mask(self, *groups: np.ndarray | None) -> np.ndarray:
        mask = np.zeros(len(self._cache["files"][1].seconds), bool)
        for ids in groups:
            if ids is not None:
                mask[ids[ids < len(mask)]] = True  # a concurrent `add` may have inserted higher ids
        return mask

    def _get_file_columns(self) -> _FileColumns:
        def read_columns() -> _FileColumns:
            seconds = f"coalesce(strftime('%s', taken_at), {_UNDATED_SECONDS})"
            rows = self._db.execute(
                f"SELECT camera, group_concat(id), group_concat({seconds}) FROM media "
                "WHERE burst NOT NULL GROUP BY camera ORDER BY camera"
            )
            times = np.full(self._project.inventory.get_last_id() + 1, _UNDATED_SECONDS)
            cameras = {}
            for camera, *columns in rows:
                ids, capture_times = map(_parse_integers, columns)
                times[ids] = capture_times
                cameras[camera] = ids[np.lexsort((ids, capture_times))]
            return _FileColumns(
                np.concatenate([_parse_integers(None), *cameras.values()]), times, cameras
            )

        return self._get_cached_value("files", self._project.revision, read_columns)

    def _get_paths(self) -> np.ndarray:
        """Return the normalised paths as a bytes array indexed by media id."""

        def read_paths() -> np.ndarray:
            paths = [b""] * len(self._cache["files"][1].seconds)
            query = "SELECT id, path FROM media WHERE id < ?"
            for media_id, path in self._db.execute(query, (len(paths),)):
                paths[media_id] = _normalise_path(path)
            return np.array(paths)

        return self._get_cached_value("paths", self._project.revision, read_paths)

    def _get_accepted_labels(self) -> tuple[_ModelLabels, np.ndarray]:
        """Return the labels of the valid certificates, and the ids of the contradicted media.

        These are the two parts of the view `accepted`. The first is large but rarely changes.
        """
        version = self._db.execute("SELECT * FROM certificates_now").fetchall()
        # Without MATERIALIZED, a certificate's audit samples are scanned once per accepted file.
        table = """accepted_labels CROSS JOIN (
            WITH valid AS MATERIALIZED (SELECT * FROM certificates_now WHERE standing)
            SELECT * FROM valid
        ) USING (certificate)"""
        query = "SELECT group_concat(media) FROM contradicted"
        return (
            self._get_cached_value("certified", version, lambda: self._read_model_labels(table)),
            self._get_cached_value(
                "contradicted", (version, self._last_edit_id), lambda: self._read_columns(query)[0]
            ),
        )

    def _get_predictions(self) -> _ModelLabels:
        version = self._db.execute(
            "PRAGMA database_list"
        ).fetchall()  # includes the cache file name
        return self._get_cached_value(
            "predictions", version, lambda: self._read_model_labels("guesses")
        )

    def _read_model_labels(self, table: str) -> _ModelLabels:
        steps = f"CAST(round({_CONFIDENCE_STEPS} * coalesce(confidence, 1)) AS INTEGER)"
        rows = self._db.execute(
            f"SELECT species, group_concat(media), group_concat({steps}) FROM {table} "
            "GROUP BY species"
        ).fetchall()
        species = {name: _parse_integers(ids) for name, ids, _ in rows}
        confidences = _parse_integers(",".join(row[2] for row in rows)) / _CONFIDENCE_STEPS
        return _ModelLabels(
            species, np.concatenate([_parse_integers(None), *species.values()]), confidences
        )

    def _refresh_labels(self) -> None:
        last_edit_id = self._project.labels.get_last_edit_id()
        if last_edit_id == self._last_edit_id:
            return
        affected_media = """(SELECT media FROM label_events WHERE edit IN (
            SELECT coalesce(undoes, id) FROM edits WHERE id > ?))"""
        cached_edit_id = self._last_edit_id or 0
        (changed_ids,) = self._read_columns(
            f"SELECT group_concat(media) FROM {affected_media}", cached_edit_id
        )
        for groups, column, table in (
            (self._labellers, "labeller", "labels"),
            (self._species, "species", "labels CROSS JOIN observations USING (event)"),
        ):
            for name, ids in groups.items():
                groups[name] = ids[~np.isin(ids, changed_ids)]
            for name, ids in self._db.execute(
                f"SELECT {column}, group_concat(media) FROM {table} "
                f"WHERE media IN {affected_media} GROUP BY {column}",
                (cached_edit_id,),
            ):
                groups[name] = np.concatenate(
                    [groups.get(name, _parse_integers(None)), _parse_integers(ids)]
                )
        self._last_edit_id = last_edit_id

    def _read_columns(self, query: str, *values: object) -> list[np.ndarray]:
        return [_parse_integers(text) for text in self._db.execute(query, values).fetchone()]

    def _get_cached_value[T](self, name: str, version: object, load_value: Callable[[], T]) -> T:
        if name not in self._cache or self._cache[name][0] != version:
            self._cache[name] = version, load_value()
        return self._cache[name][1]


def get_cached_predictions(
    db: sqlite3.Connection, media_ids: Collection[int]
) -> dict[int, tuple[str, float]]:
    """Return the cached (species, confidence) of each of `media_ids` that has one.

    Call `PredictionTable.attach_database` for `db` first.
    """
    query = f"SELECT media, species, confidence FROM guesses WHERE media {IN_JSON_ARRAY}"
    return {
        media_id: (name, confidence)
        for media_id, name, confidence in db.execute(query, (encode_ids(media_ids),))
    }


def _normalise_path(path: str) -> bytes:
    return path.replace("\\", "/").casefold().encode()


def _parse_integers(text: str | None) -> np.ndarray:
    """Parse the `group_concat` result `text`, which is ten times faster than fetching rows."""
    return np.fromstring(text or "", np.int64, sep=",")


def _compute_epoch_seconds(day: date) -> int:
    return (day - date(1970, 1, 1)).days * _SECONDS_PER_DAY
