"""Read the user's table of cameras, sequences and capture times."""

import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.tables.dates import MISSING_TIMESTAMPS, parse_timestamps
from camtrap_al.formats.tables.table import read_table
from camtrap_al.media.paths import UNMATCHED, match_paths

_COLUMNS = ("camera", "sequence", "timestamp")


class MetadataRow(NamedTuple):
    """The table's values for one media file. An empty cell is None."""

    camera: str | None = None
    sequence: str | None = None
    taken_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Metadata:
    """The rows of a metadata table, keyed by media path."""

    by_path: dict[str, MetadataRow]
    notes: list[str]  # user-facing notes on unmatched rows and media


def read_metadata(file: Path, media_paths: Sequence[str], media_root: Path) -> Metadata:
    """Return the rows of the table `file`, matched to the `media_paths` under `media_root`.

    The table needs the column `path` and at least one of `camera`, `sequence` and `timestamp`.
    """
    table = read_table(file, ["path"])
    if not set(_COLUMNS) & set(table.columns):
        raise UserError(
            f"{file}: no column headed camera, sequence or timestamp. Add at least one of them."
        )
    paths, cameras, sequences, time_cells = [], [], [], []
    for row in table:
        camera, sequence, time_text = (_normalise_cell(row[name]) for name in _COLUMNS)
        if row["path"]:
            paths.append(row["path"])
            cameras.append(sys.intern(camera) or None)
            sequences.append(sys.intern(sequence) or None)
            time_cells.append((row.line, time_text))
        elif camera or sequence or time_text:
            raise row.make_error("the path is empty. Fill it in or delete the row.")
    if not paths:
        raise UserError(f"{file}: no rows under the header. Give one row for each photo.")
    timestamps = parse_timestamps(file, time_cells)
    lines = [line for line, _ in time_cells]
    del time_cells

    matches = match_paths(file, paths, media_paths, media_root)
    rows_by_path: dict[str, MetadataRow] = {}
    for index, media_index in enumerate(matches):
        metadata_row = MetadataRow(cameras[index], sequences[index], timestamps[index])
        if (
            media_index != UNMATCHED
            and rows_by_path.setdefault(media_paths[media_index], metadata_row) != metadata_row
        ):
            raise UserError(
                f"{file}, line {lines[index]}: '{paths[index]}' has other values on line "
                f"{lines[matches.index(media_index)]}. Keep one of the two rows."
            )

    notes = []
    if unmatched_count := matches.count(UNMATCHED):
        first_index = matches.index(UNMATCHED)
        notes.append(
            f"{file.name}: {unmatched_count:,} of {len(paths):,} rows match no photo, "
            f"the first on line {lines[first_index]}: '{paths[first_index]}'."
        )
    if unlisted_count := len(media_paths) - len(rows_by_path):
        notes.append(
            f"{file.name}: {unlisted_count:,} of {len(media_paths):,} photos have no row, "
            "and keep their folder's camera and their EXIF time."
        )
    return Metadata(rows_by_path, notes)


def _normalise_cell(cell: str) -> str:
    # R's NA must not become a sequence ID, and a no-break space must not create a new camera.
    return (
        "" if cell in MISSING_TIMESTAMPS else " ".join(unicodedata.normalize("NFC", cell).split())
    )
