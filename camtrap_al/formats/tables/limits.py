"""The size limits of tables and JSON label files, checked in constant memory before parsing."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from camtrap_al.domain.errors import UserError

MAX_BYTES = 1_000_000_000
MAX_ROWS = 4_000_000  # a million photos with four rows each, not counting the header
CHUNK_SIZE = 1 << 20

BASE_AREA_LIMIT = 3_000_000  # cells, at 32 bytes each
AREA_PER_FILLED_CELL = 20

_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^>]*(?<!/)>""")
_ODS_ELEMENT = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^>]*)>")
_ODS_REPEATS = re.compile(rb"""-repeated=["'](\d{1,9})""")

CellCoordinates = Iterator[tuple[int, int]]  # the row and column of each filled cell, from 1


def check_size(file: Path, byte_count: int) -> None:
    """Raise `UserError` if `file`, which unpacks to `byte_count` bytes, exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise UserError(f"{file}: over the limit of {MAX_BYTES // 10**6:,} MB. Split it up.")


def check_row_count(file: Path, row_count: int) -> None:
    """Raise `UserError` if `row_count`, the rows or records of `file`, exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise UserError(f"{file}: over the limit of {MAX_ROWS:,} rows or records. Split it up.")


def check_lines(file: Path, stream: IO[str]) -> None:
    """Raise `UserError` if `stream`, the text of `file`, has too many lines or an overlong one."""
    line_count = 0
    while chunk := stream.read(CHUNK_SIZE):
        if len(chunk) == CHUNK_SIZE and "\n" not in chunk:
            raise UserError(
                f"{file}, line {line_count + 1}: over the limit of {CHUNK_SIZE:,} characters. "
                "Check that the file is a table."
            )
        line_count += chunk.count("\n")
        check_row_count(file, line_count - 1)


def count_tokens[Text: (str, bytes)](stream: IO[Text], tokens: Iterable[Text]) -> Counter[Text]:
    """Return how often each of `tokens` occurs in `stream`, which is read in chunks."""
    counts = Counter(dict.fromkeys(tokens, 0))
    overlap_length = max(map(len, counts))
    overlap = stream.read(0)
    while chunk := stream.read(CHUNK_SIZE):
        text = overlap + chunk
        counts.update({token: text.count(token) - overlap.count(token) for token in counts})
        overlap = text[-overlap_length:]
    return counts


def require_compact(file: Path, archive: ZipFile) -> None:
    """Raise `UserError` if a sheet in `archive`, the workbook `file`, is too sparse to load.

    The parser allocates the whole rectangle up to the last filled row and column.
    """
    for name in archive.namelist():
        if name == "content.xml":
            _require_compact_sheet(file, _iter_ods_cells(archive.read(name)))
        elif name.lower().endswith(".xml") and "sheet" in name.lower():
            _require_compact_sheet(file, _iter_xlsx_cells(archive.read(name)))
        elif name.lower() == "xl/workbook.bin":
            raise UserError(f"{file}: a binary workbook. Save it as .xlsx or CSV.")


def _require_compact_sheet(file: Path, cells: CellCoordinates) -> None:
    filled_count, bottom_cell, rightmost_cell = 0, (0, 0), (0, 0)
    for cell in cells:
        filled_count += 1
        if cell[0] > bottom_cell[0]:
            bottom_cell = cell
        if cell[1] > rightmost_cell[1]:
            rightmost_cell = cell
    if bottom_cell[0] * rightmost_cell[1] > BASE_AREA_LIMIT + AREA_PER_FILLED_CELL * filled_count:
        cell_references = " and ".join(
            f"{_format_column_letters(column)}{row}"
            for row, column in sorted({bottom_cell, rightmost_cell})
        )
        raise UserError(
            f"{file}: a sheet has {filled_count:,} filled cells, but reaches as far as "
            f"{cell_references}. Delete what lies outside the table, or save the table as CSV."
        )


def _iter_xlsx_cells(xml: bytes) -> CellCoordinates:
    return ((int(cell[2]), _parse_column_letters(cell[1])) for cell in _XLSX_CELL.finditer(xml))


def _iter_ods_cells(xml: bytes) -> CellCoordinates:
    row = column = 0
    for element in _ODS_ELEMENT.finditer(xml):
        kind, attributes = element.groups()
        repeat_count = (
            int(repeat_match[1]) if (repeat_match := _ODS_REPEATS.search(attributes)) else 1
        )
        if kind == b"table":
            row = 0
        elif kind == b"table-row":
            row, column = row + repeat_count, 0
        else:
            column += repeat_count
            if b"value-type" in attributes:
                yield row, column


@lru_cache(maxsize=1024)
def _parse_column_letters(letters: bytes) -> int:
    return 26 * _parse_column_letters(letters[:-1]) + letters[-1] - 64 if letters else 0


def _format_column_letters(column: int) -> str:
    return (
        _format_column_letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""
    )
