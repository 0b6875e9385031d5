"""Read tables by column name from CSV files and workbooks, and write CSV files."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO

from camtrap_al.atomic import write_atomically
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.tables.grids import Grid, read_grids

MAX_TITLE_ROWS = 50
CHUNK_BYTES = 1 << 16
# How R, pandas, databases and spreadsheets write a cell without a value.
MISSING_VALUES = frozenset(["", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null"])

_GUARDED_START = r"[=+\-@\s]"
# Matches text that a spreadsheet would evaluate or `Row` would trim, after leading apostrophes.
_NEEDS_GUARD = re.compile(rf"'*{_GUARDED_START}").match
# Matches every CSV line with such a cell. False positives, such as negative numbers, are harmless.
_MAY_NEED_GUARD = re.compile(rf""",["']*{_GUARDED_START}""").search

Cell = str | int | float | None


class TableNotFoundError(UserError):
    """The file has no header row with the required columns."""


@dataclass(slots=True)
class Row:
    """One table row. `row[column]` is the trimmed text in that column, or "" if it is absent."""

    table: Table
    line: int
    cells: Sequence[str]

    def __getitem__(self, column: str) -> str:
        index = self.table.get_column_index(column)
        if index is None or index >= len(self.cells):
            return ""
        text = self.cells[index].strip()
        return text[1:] if text[:1] == "'" and _NEEDS_GUARD(text) else text

    def get_value(self, column: str) -> str:
        """Return the text in `column`, or "" for a missing-value marker such as NA."""
        text = self[column]
        return "" if text in MISSING_VALUES else text

    def make_error(self, problem: str) -> UserError:
        """Return a `UserError` for `problem` that names this row's file and line."""
        return UserError(f"{self.table.file}, line {self.line}: {problem}")


class Table:
    """The non-empty rows under a header. Each iteration parses them again, one at a time."""

    def __init__(self, file: Path, grid: Grid, header_line: int, header: Sequence[str]) -> None:
        self.file = file
        self.columns = tuple(map(normalise_column_name, header))
        keys = list(map(make_column_key, header))
        self.column_indices = {key: index for index, key in enumerate(keys)}
        self.duplicate_keys = {
            key for index, key in enumerate(keys) if self.column_indices[key] != index
        }
        self.header_line = header_line
        self.grid = grid
        self._header = header
        self.get_column_index = cache(self._find_column_index)

    def _find_column_index(self, column: str) -> int | None:
        if (key := make_column_key(column)) in self.duplicate_keys:
            raise UserError(f"{self.file}: two columns are headed '{column}'. Keep one.")
        return self.column_indices.get(key)

    def has_columns(self, columns: Iterable[str]) -> bool:
        """Return whether the header has all of `columns`."""
        return all(make_column_key(name) in self.column_indices for name in columns)

    def find_other_filled_columns(self, columns: Iterable[str]) -> list[str]:
        """Return the original headers of the columns outside `columns` that contain a value."""
        known_keys = set(map(make_column_key, columns))
        unchecked_indices = {
            index
            for index, header in enumerate(self._header)
            if make_column_key(header) not in {*known_keys, ""}
        }
        filled_indices: set[int] = set()
        for row in self if unchecked_indices else ():
            cells = row.cells
            filled_indices.update(
                index
                for index in unchecked_indices
                if index < len(cells) and cells[index].strip() not in MISSING_VALUES
            )
            if not (unchecked_indices := unchecked_indices - filled_indices):
                break
        return [self._header[index].strip() for index in sorted(filled_indices)]

    def __iter__(self) -> Iterator[Row]:
        column_count = len(self.columns)
        for line, cells in self.grid.iter_rows(self.header_line):
            if cells == self._header or not "".join(cells).strip():
                continue
            row = Row(self, line, cells)
            if len(cells) > column_count and "".join(cells[column_count:]).strip():
                raise row.make_error(
                    f"{len(cells)} cells under {column_count} headers. "
                    "Put double quotes round a cell that holds the separator."
                )
            yield row


def normalise_column_name(header: str) -> str:
    """Return `header` in lower case, with its whitespace collapsed."""
    return " ".join(header.lower().split())


@lru_cache(maxsize=1024)
def make_column_key(header: str) -> str:
    """Return `header` without case or word separators: `Relative path` gives `relativepath`."""
    return re.sub(r"[\s_\ufeff-]", "", header.lower())


def read_table(file: Path, required: Collection[str], *alternatives: Collection[str]) -> Table:
    """Return the table in `file` that has all `required` columns or one of the `alternatives`."""
    return find_table(file, read_grids(file), required, *alternatives)


def find_table(
    file: Path, grids: list[Grid], required: Collection[str], *alternatives: Collection[str]
) -> Table:
    """Return the table in `grids` that has all `required` columns or one of the `alternatives`.

    Raises `TableNotFoundError` if `file` has none, and `UserError` if several sheets have one.
    """
    required_key_sets = [
        set(map(make_column_key, columns)) for columns in (required, *alternatives)
    ]
    tables: list[Table] = []
    best_partial_match: set[str] = set()
    for grid in grids:
        for line, cells in islice(grid.iter_rows(lenient=True), MAX_TITLE_ROWS + 1):
            keys = set(map(make_column_key, cells))
            if any(columns <= keys for columns in required_key_sets):
                tables.append(Table(file, grid, line, cells))
                break
            best_partial_match = max(best_partial_match, keys & required_key_sets[0], key=len)
    if not tables:
        missing = ", ".join(
            f"'{name}'" for name in required if make_column_key(name) not in best_partial_match
        )
        raise TableNotFoundError(
            f"{file}: no column headed {missing}. "
            f"The table needs a header row with {', '.join(required)}."
        )
    filled_sheets = [table.grid.sheet for table in tables if table.grid.sheet and any(table)]
    if len(filled_sheets) > 1:
        raise UserError(
            f"{file}: sheets '{filled_sheets[0]}' and '{filled_sheets[1]}' both hold such a table. "
            "Save the one that you mean as a file of its own."
        )
    tables = [table for table in tables if table.grid.sheet in filled_sheets] or tables
    return min(tables, key=lambda table: (table.header_line, -len(table.columns)))


@contextmanager
def open_table_writer(
    file: Path, header: Sequence[str], *, for_excel: bool = False
) -> Iterator[Callable[[Iterable[Cell]], None]]:
    """Yield a function that appends a row under `header` to `file`, an atomic UTF-8 CSV file.

    Text that a spreadsheet would evaluate as a formula gets a leading apostrophe, which `Row`
    removes. Excel needs a byte-order mark to read non-ASCII text, but some scripts fail on one, so
    `for_excel` adds it only to a file that is not ASCII.
    """
    if file.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UserError(f"{file}: tables are written as CSV. End the name in .csv.")
    with write_atomically(file) as temporary_path:
        with temporary_path.open("w", encoding="utf-8", newline="") as stream:
            write_row = _make_row_writer(stream)
            write_row(header)
            yield write_row
        if for_excel:
            _prepend_bom_unless_ascii(temporary_path)


def _prepend_bom_unless_ascii(file: Path) -> None:
    with file.open("r+b") as stream:
        if all(map(bytes.isascii, iter(partial(stream.read, CHUNK_BYTES), b""))):
            return
        stream.seek(0)
        carry = BOM_UTF8
        while carry:  # shift each chunk by the length of the byte-order mark
            start, chunk = stream.tell(), stream.read(CHUNK_BYTES)
            stream.seek(start)
            pending = carry + chunk
            byte_count = len(chunk) or len(pending)
            stream.write(pending[:byte_count])
            carry = pending[byte_count:]


def _make_row_writer(stream: TextIO) -> Callable[[Iterable[Cell]], None]:
    """Return a function that writes a row to `stream` as CSV, with the formula guard."""
    # `writerow` returns the result of `write`, which here is the formatted line.
    format_row = csv.writer(SimpleNamespace(write=str), lineterminator="").writerow

    def write_row(row: Iterable[Cell]) -> None:
        cells = tuple(row)
        line = format_row(cells)
        # One search of the line is faster than a test of each cell, and few rows match.
        if _MAY_NEED_GUARD("," + line):
            line = format_row(map(_guard_cell, cells))
        elif line == '""':  # `csv` quotes a row's only cell if it is empty
            line = ""
        stream.write(line + "\r\n")

    return write_row


def _guard_cell(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_GUARD(cell) else cell


def write_table(
    file: Path, header: Sequence[str], rows: Iterable[Iterable[Cell]], *, for_excel: bool = False
) -> int:
    """Write `header` and `rows` to `file` with `open_table_writer`, and return the row count."""
    row_count = 0
    with open_table_writer(file, header, for_excel=for_excel) as write_row:
        for row in rows:
            write_row(row)
            row_count += 1
    return row_count
