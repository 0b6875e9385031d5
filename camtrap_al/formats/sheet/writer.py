"""Write the labelling sheet of `suggest`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from camtrap_al.domain.annotation import Scope
from camtrap_al.formats.tables.table import Cell, write_table

COLUMNS = (
    "path",
    "label",
    "purpose",
    "rank",
    "score",
    "count",
    "scope",
    "guess",
    "camera",
    "timestamp",
    "labelled_as",
)


@dataclass(frozen=True, slots=True)
class SheetRow:
    """One media file to label, with the context that the sheet shows."""

    path: str
    purpose: str
    rank: int
    score: float | None = None
    prediction: str | None = None
    camera: str = ""
    taken_at: datetime | None = None
    labelled_as: str | None = None  # the current label, if it is under review
    scope: Scope = Scope.PHOTO


def write_sheet(
    rows: Sequence[SheetRow],
    file: Path,
    labeller: str | None = None,
    attributes: Sequence[str] = (),
) -> None:
    """Write `rows` to `file`, with a blank column for each of `attributes`.

    If `labeller` is given, every row has that name in a `labeller` column.
    """
    extra_columns = ({"labeller": labeller} if labeller else {}) | dict.fromkeys(attributes, "")
    cells = [(*_format_sheet_row(row), *extra_columns.values()) for row in rows]
    write_table(file, (*COLUMNS, *extra_columns), cells, for_excel=True)


def _format_sheet_row(row: SheetRow) -> tuple[Cell, ...]:
    score = None if row.score is None else float(f"{row.score:.6g}")
    timestamp = row.taken_at.isoformat() if row.taken_at else None
    context = row.prediction, row.camera, timestamp, row.labelled_as
    # A single-image scope is left blank, so that the labeller can enter `burst`.
    scope = row.scope if row.scope == Scope.BURST else ""
    return row.path, "", row.purpose, row.rank, score, "", scope, *context
