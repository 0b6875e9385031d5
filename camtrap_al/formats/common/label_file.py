"""What the readers of label files share."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

from camtrap_al.domain.annotation import MAX_COUNT, LabelRow, Scope, Source
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.groups import merge_observations
from camtrap_al.domain.taxon import get_name_key
from camtrap_al.formats.common.json_stream import parse_object
from camtrap_al.formats.tables.grids import open_input
from camtrap_al.formats.tables.limits import check_row_count, count_tokens
from camtrap_al.formats.tables.table import Row

VOUCH_HINT = "They are not imported. Pass --vouch if a person checked every one."
# Each occurs once in an image or annotation record of COCO, MegaDetector or SpeciesNet.
_RECORD_KEYS = ('"image_id"', '"file_name"', '"file"', '"filepath"')
_MACHINE_SOURCES = frozenset([Source.MODEL, Source.ACCEPTED, "machine"])
SCOPES_BY_NAME = {
    **dict.fromkeys(["", "photo", "image"], Scope.PHOTO),
    **dict.fromkeys(["burst", "sequence", "event"], Scope.BURST),
}

# So many identical changes, and no row left as it was, are a search and replace.
BULK_EDIT_THRESHOLD = 20


class LabelFormat(StrEnum):
    CSV = "csv"
    TIMELAPSE = "timelapse"
    COCO = "coco"
    CAMTRAP_DP = "camtrap-dp"
    MEGADETECTOR = "megadetector"
    FOLDERS = "folders"
    TAGS = "tags"
    WILDLIFE_INSIGHTS = "wildlife-insights"
    CAMTRAPR = "camtrapr"


@dataclass(frozen=True)
class ReadOptions:
    """What the user and the project know that helps to read a file."""

    format: LabelFormat | None = None
    path_column: str | None = None
    species_column: str | None = None
    attributes: tuple[str, ...] = ()  # the user's own fields
    species: frozenset[str] = frozenset()  # the names in use, and those that the user vouches for
    cameras: frozenset[str] = frozenset()
    vouched: bool = False  # a person gave every label that the file does not mark as a model's


@dataclass
class LabelFile:
    """The answers that people gave in one file."""

    format: LabelFormat
    rows: list[LabelRow] = field(default_factory=list)
    machine_row_count: int = (
        0  # passed over, since a model's label must never train or test a model
    )
    propagates_burst_labels: bool = (
        False  # a burst label names one frame, where other files list them all
    )
    detail_names: frozenset[str] | None = None  # the count and attributes that it has a place for
    is_tool_export: bool = True  # made by a program, where a sheet is typed by a person
    orphan_detail_count: int = 0  # rows with a count or attribute but no person's label to bear it
    incomplete_row_count: int = (
        0  # rows passed over, as the other rows of their photos were taken out
    )
    camera_aliases: dict[str, list[str]] = field(default_factory=dict)  # for a row's `camera`
    notes: list[str] = field(default_factory=list)


def is_machine_source(source: object) -> bool:
    return str(source).lower() in _MACHINE_SOURCES


def read_scope(row: Row, column: str) -> Scope:
    if (scope := SCOPES_BY_NAME.get(row.get_value(column).lower())) is None:
        raise row.make_error(f"the scope '{row[column]}' is not known. Write photo or burst.")
    return scope


def is_marked_unseen(seen: object) -> bool:
    """Whether our export's `seen` says that the frame's label is only its burst's."""
    return str(seen).lower() in ("no", "false", "0")


def make_model_output_error(file: Path, maker: str, remedy: str) -> UserError:
    return UserError(f"{file}: holds {maker}, not labels by people. {remedy}")


def merge_rows_by_media(rows: Iterable[LabelRow]) -> list[LabelRow]:
    """Join each person's rows, in formats that give each species or animal a row of its own."""
    by_photo: dict[tuple, list[LabelRow]] = defaultdict(list)
    for row in rows:
        photo_rows = by_photo[row.path, row.camera, row.taken_at]
        if row.observations or not photo_rows:
            photo_rows.append(row)
    joined: list[LabelRow] = []
    for photo_rows in by_photo.values():
        by_labeller = defaultdict(list)
        for row in photo_rows:
            by_labeller[row.labeller].append(row)
        joined += map(_merge_rows, by_labeller.values())
    return joined


def _merge_rows(rows: list[LabelRow]) -> LabelRow:
    if len(rows) == 1:
        return rows[0]
    observations = merge_observations(group for row in rows for group in row.observations)
    scope = Scope.BURST if all(row.scope is Scope.BURST for row in rows) else Scope.PHOTO
    details = join_detail_names([row.stated_details for row in rows])
    return replace(rows[0], observations=observations, scope=scope, stated_details=details)


def join_detail_names(stated: Sequence[frozenset[str] | None]) -> frozenset[str] | None:
    """Return the union of the details `stated` by the rows of one photo. None means all."""
    if len({*stated}) == 1:
        return stated[0]  # shared, where a union would be a new set for each photo
    name_sets = [names for names in stated if names is not None]
    return frozenset().union(*name_sets) if len(name_sets) == len(stated) else None


def parse_json_attributes(value: object) -> dict[str, str]:
    """Other tools keep flags and numbers under this key, which are no attributes of ours."""
    pairs = value.items() if isinstance(value, dict) else ()
    return {
        parse_json_string(name): parse_json_string(text)
        for name, text in pairs
        if isinstance(text, str)
    }


def read_json(file: Path) -> dict[str, Any]:
    """Return the JSON object in `file`. Its top-level arrays can only be iterated over."""
    try:
        with open_input(file) as stream:
            encoding = json.detect_encoding(stream.read(4))
            with file.open(encoding=encoding, errors="surrogatepass") as text:
                check_row_count(file, max(count_tokens(text, _RECORD_KEYS).values()))
                text.seek(0)
                document = parse_object(text.read(), partial(check_row_count, file))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file}: not valid JSON ({error}). Export it again.") from None
    if document is None:
        raise UserError(f"{file}: not a label file, as it holds no JSON object. Check the path.")
    return document


def parse_json_string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is not text")
    value.encode()  # JSON can spell half a character, which the database cannot store
    return value


def parse_json_count(value: object) -> int | None:
    """Public data sets also hold ranges, -1 and NaN here, none of which is a count."""
    text = str(value).removesuffix(".0")
    return int(text) if len(text) < 10 and text.isdecimal() and 0 < int(text) <= MAX_COUNT else None


class CorrectionTracker:
    """Tells them by `model_column`, which repeats what the model said."""

    def __init__(self, label_column: str, model_column: str) -> None:
        self._label_column, self._model_column = label_column, model_column
        self._outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self._first_rows: dict[str, Row] = {}

    def is_prediction(self, row: Row, source: str) -> bool:
        """Whether the row is still the model's. One whose source was wiped out is too."""
        marked = is_machine_source(source) or (
            not source and bool(row.get_value(self._model_column))
        )
        return marked and not self._record_change(row)

    def _record_change(self, row: Row) -> bool:
        said, now = (
            get_name_key(row.get_value(it)) for it in (self._model_column, self._label_column)
        )
        if not said or not now:
            return False
        self._outcomes[said][now] += 1
        self._first_rows.setdefault(said, row)
        return now != said

    def reject_bulk_renames(self) -> None:
        """A renamed guess is still a guess, and must not train or test the model."""
        for said, outcomes in self._outcomes.items():
            (now, rows), *others = outcomes.items()
            if now != said and rows >= BULK_EDIT_THRESHOLD and not others:
                row = self._first_rows[said]
                said, now = row[self._model_column], row[self._label_column]
                raise row.make_error(
                    f"all {rows:,} of the model's '{said}' became '{now}'. For a new name, use "
                    "`camtrap-al species rename`; if you looked at them, set their source to human."
                )
