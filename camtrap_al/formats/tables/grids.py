"""Read a CSV file or a workbook as numbered rows of text, before the header is identified."""

import csv
import io
import zipfile
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.tables.limits import (
    check_lines,
    check_row_count,
    check_size,
    count_tokens,
    require_compact,
)

SEPARATORS = ",;\t|"
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
_ROW_END_TAGS = (b"</row>", b"</x:row>", b"</table:table-row>")

NumberedRows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class TextGrid:
    """A text file parsed with one candidate separator."""

    file: Path
    utf8: bytes
    separator: str
    sheet = None

    def iter_rows(self, start: int = 1, lenient: bool = False) -> NumberedRows:
        """Yield the line number and cells of each row from line `start` on.

        Invalid quoting raises `UserError`. With `lenient` it ends the iteration instead, because
        the separator may be the wrong candidate.
        """
        lines = io.TextIOWrapper(io.BytesIO(self.utf8), encoding="utf-8-sig", newline="")
        reader = csv.reader(
            islice(lines, start - 1, None),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=not lenient,
        )
        line = start
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + start
        except csv.Error as error:
            if not lenient:
                raise UserError(
                    f"{self.file}, line {line}: not valid CSV ({error}). "
                    "Look for a stray double quote."
                ) from None


@dataclass(frozen=True)
class SheetGrid:
    """One sheet of a workbook."""

    sheet: str
    cells: Any  # a `CalamineSheet`, which holds them more compactly than Python lists would

    def iter_rows(self, start: int = 1, lenient: bool = False) -> NumberedRows:
        """Yield the filled rows from line `start` on. `lenient` has no effect on a workbook."""
        for line, values in enumerate(self.cells.iter_rows(), 1) if self.cells.start else ():
            if line >= start and values.count("") < len(values):
                yield line, [_format_cell(value) for value in values]


Grid = TextGrid | SheetGrid


@contextmanager
def open_input(file: Path) -> Iterator[BinaryIO]:
    """Yield `file` as a binary stream. Raises `UserError` if it is unreadable or too large."""
    if not file.is_file():
        raise UserError(f"{file}: cannot be read, as there is no such file. Check the path.")
    try:
        check_size(file, file.stat().st_size)
        with file.open("rb") as stream:
            yield stream
    except OSError as error:
        raise UserError(
            f"{file}: cannot be read ({error.strerror}). Check its permissions."
        ) from None


def read_bytes(file: Path) -> bytes:
    """Return the content of `file`, with the checks of `open_input`."""
    with open_input(file) as stream:
        return stream.read()


def read_grids(file: Path) -> list[Grid]:
    """Return every way to read `file`: one grid for each separator, or for each sheet."""
    with open_input(file) as stream:
        signature = stream.read(4)
        stream.seek(0)
        if signature in WORKBOOK_SIGNATURES:
            return _read_sheets(file, stream, is_archive=signature.startswith(b"PK"))
        encoding = "utf-16" if signature.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
        not_text_error = UserError(f"{file}: not readable as text. Save it as CSV UTF-8.")
        with file.open(encoding=encoding, errors="replace") as lines:
            check_lines(file, lines)
        data = stream.read()
    try:
        utf8 = data if data.isascii() else data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        if error.encoding != "utf-8" or b"\0" in data:
            raise not_text_error from None
        line = len(error.object[: error.end].splitlines())
        raise UserError(
            f"{file}, line {line}: has letters beyond plain English, but the file does not say in "
            "which alphabet. Save it as CSV UTF-8 or as a workbook."
        ) from None
    if b"\0" in utf8[:2]:  # UTF-16 without a byte-order mark, or UTF-32
        raise not_text_error
    return [TextGrid(file, utf8, separator) for separator in SEPARATORS]


def _read_sheets(file: Path, stream: BinaryIO, *, is_archive: bool) -> list[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if is_archive:
            archive = zipfile.ZipFile(stream)
            check_size(file, sum(member.file_size for member in archive.infolist()))
            check_row_count(file, _count_rows(archive) - 1)
            require_compact(file, archive)
            stream.seek(0)
        workbook = CalamineWorkbook.from_filelike(stream)
        return [
            SheetGrid(name, workbook.get_sheet_by_name(name, load_merged_cells=False))
            for name in workbook.sheet_names
        ]
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{file}: not a workbook that can be read ({error}). Save it as .xlsx or CSV."
        ) from None


def _count_rows(archive: zipfile.ZipFile) -> int:
    """Return the number of row elements in all sheets of the .xlsx or .ods `archive`."""
    row_count = 0
    for member in archive.infolist():
        with archive.open(member) as stream:
            row_count += count_tokens(stream, _ROW_END_TAGS).total()
    return row_count


def _format_cell(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
