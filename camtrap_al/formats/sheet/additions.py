"""Detect user additions to a generated table that `label` would not import."""

import math
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.detail_columns import get_detail_names_by_key
from camtrap_al.formats.tables.dates import parse_timestamps
from camtrap_al.formats.tables.table import Row, Table, make_column_key, read_table
from camtrap_al.media.paths import get_path_key

PATH_COLUMNS = ("path", "file", "relativepath")
LABEL_COLUMNS = ("label", "species")
ANNOTATION_COLUMNS = ("speciescounts", "labelattributes", "scope", "labelscope", "labeller")
SOURCE_COLUMNS = ("source", "labelsource")


def read_annotation_table(file: Path) -> Table:
    """Return the table in `file`, which is a sheet, a CSV export or a Timelapse export."""
    return read_table(file, ["path", "label"], ["File", "RelativePath"])


def describe_first_addition(
    edited: Table, columns: Collection[str], original: Table | None, attributes: Collection[str]
) -> str | None:
    """Return a description of the first user addition to `edited`, or None if it has none.

    Labels, counts and `attributes` are not additions. `columns` are the generated columns. If
    `original` is None, their cells are assumed to be unchanged.
    """
    if edited.grid.sheet:
        return "is now a workbook"
    if next(line for line, cells in edited.grid.iter_rows() if any(cells)) < edited.header_line:
        return "has text above its header"
    generated_keys = set(map(make_column_key, columns))
    annotation_keys = {
        *ANNOTATION_COLUMNS,
        *get_detail_names_by_key(attributes),
        *generated_keys.intersection(SOURCE_COLUMNS),
    }
    original_rows = {_get_media_key(row): row for row in original} if original else None
    for row in edited:
        original_row = original_rows.get(_get_media_key(row)) if original_rows else None
        is_labelled = any(row.get_value(column) for column in LABEL_COLUMNS)
        for name, cell in zip(edited.columns, row.cells, strict=False):
            key = make_column_key(name)
            if not cell.strip() or key in PATH_COLUMNS or key in LABEL_COLUMNS:
                continue
            if key not in generated_keys and not (is_labelled and key in annotation_keys):
                return f"has a column of your own ('{name}')"
            if original_rows is None or (is_labelled and key in annotation_keys):
                continue
            if not (original_row and _is_same_value(edited.file, row[name], original_row[name])):
                return f"has '{row[name]:.40}' under '{name}' on line {row.line}"
    return None


def _get_media_key(row: Row) -> str:
    return get_path_key(row["path"] or f"{row['relativepath']}/{row['file']}")


def _is_same_value(file: Path, current: str, original: str) -> bool:
    """Return whether `current` equals `original`, up to a spreadsheet's number and date formats."""
    if current.casefold() == original.casefold():
        return True
    with suppress(ValueError):
        return math.isclose(float(current.replace(",", ".")), float(original), rel_tol=0.006)
    # An unambiguous reference date determines the order of day and month.
    for reference_date in ("2000-01-31", "31/01/2000", "01/31/2000"):
        with suppress(UserError):
            current_time, original_time, _ = parse_timestamps(
                file, enumerate([current, original, reference_date])
            )
            if (
                current_time
                and original_time
                and abs(current_time - original_time).total_seconds() < 60
            ):
                return True
    return False
