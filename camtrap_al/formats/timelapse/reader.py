"""Read Timelapse's CSV export, whose column names come from the user's template."""

import re
from dataclasses import replace

from camtrap_al.domain.annotation import BUILTIN_ATTRIBUTES, COUNT, LabelRow
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.detail_columns import DetailColumns, parse_observations
from camtrap_al.formats.common.label_file import (
    CorrectionTracker,
    LabelFile,
    LabelFormat,
    ReadOptions,
    is_marked_unseen,
    merge_rows_by_media,
    read_scope,
)
from camtrap_al.formats.common.text import split_tags
from camtrap_al.formats.tables.observations import split_species
from camtrap_al.formats.tables.table import Row, Table

TIMELAPSE_COLUMNS = ("File", "RelativePath")
_BUILTIN_COLUMNS = (
    "RootFolder",
    "Folder",
    "DateTime",
    "Date",
    "Time",
    "DeleteFlag",
    "ImageQuality",
)
_EXTENSION_COLUMNS = (
    "SpeciesCounts",
    "LabelSource",
    "LabelScope",
    "LabelSeen",
    "LabelAttributes",
    "ModelLabel",
)


def read_timelapse(table: Table, options: ReadOptions) -> LabelFile:
    """Return the human labels in the Timelapse export `table`.

    Raises `UserError` if it lacks `options.species_column`, which defaults to `species`.
    """
    species_column = options.species_column or "species"
    if not table.has_columns([species_column]):
        raise UserError(
            f"{table.file}: no column headed '{species_column}'. Name the species column with "
            f"--species-column; the file has {', '.join(filter(None, table.columns))}."
        )
    label_file = LabelFile(LabelFormat.TIMELAPSE)
    details = DetailColumns(table, options.attributes)
    count_columns = [name for name in table.columns if re.search(r"(?<!ac)count$", name)]
    if len(count_columns) == 1 and count_columns != [COUNT]:
        details.columns[COUNT] = count_columns[0]
        label_file.notes.append(f"Counts come from the column '{count_columns[0]}'.")
    extension_details = frozenset[str]().union(
        [COUNT] if table.has_columns(["SpeciesCounts"]) else [],
        [*BUILTIN_ATTRIBUTES, *options.attributes]
        if table.has_columns(["LabelAttributes"])
        else [],
    )
    label_file.detail_names = extension_details.union(details.columns)
    multi_species_details = extension_details | (details.columns.keys() & {"notes"})
    unlabelled_count = 0
    corrections = CorrectionTracker(species_column, "ModelLabel")
    for row in table:
        names = split_species(row.get_value(species_column), ",")
        if corrections.is_prediction(row, row["LabelSource"]):
            label_file.machine_row_count += 1
        elif not names:
            unlabelled_count += 1
        else:
            label_row = _parse_label_row(row, names, details)
            label_file.rows.append(
                replace(label_row, stated_details=multi_species_details) if names[1:] else label_row
            )
    corrections.reject_bulk_renames()
    if unlabelled_count:
        label_file.notes.append(
            f"Rows with no species, left unlabelled: {unlabelled_count:,}. "
            "Write 'empty' in those that were checked and show nothing."
        )
    details.report_ignored_columns(
        label_file, (species_column, *TIMELAPSE_COLUMNS, *_BUILTIN_COLUMNS, *_EXTENSION_COLUMNS)
    )
    label_file.rows = merge_rows_by_media(label_file.rows)
    return label_file


def _parse_label_row(row: Row, names: list[str], details: DetailColumns) -> LabelRow:
    if not row["File"]:
        raise row.make_error("the File cell is empty. Fill it in or delete the row.")
    cells = details.read_cells(row)
    if len(names) > 1:  # a single Timelapse field cannot be split among several species
        cells = {name: text for name, text in cells.items() if name == "notes"}
    if cells.get(COUNT, "0") == "0" and row.get_value("SpeciesCounts"):
        cells[COUNT] = row["SpeciesCounts"]
    directory = row["RelativePath"].replace("\\", "/").rstrip("/")
    return LabelRow(
        f"line {row.line}",
        f"{directory}/{row['File']}" if directory else row["File"],
        parse_observations(row, names, split_tags(row["LabelAttributes"]) | cells),
        read_scope(row, "LabelScope"),
        inherited=is_marked_unseen(row["LabelSeen"]),
        human_verified=bool(row["LabelSource"] or row["ModelLabel"]),
    )
