"""Read labels from a sheet, a CSV export or any table of paths and labels."""

import re
import sys
from collections import Counter
from collections.abc import Hashable
from functools import lru_cache

from camtrap_al.domain.annotation import COUNT, LabelRow, Source
from camtrap_al.formats.common.detail_columns import (
    PER_GROUP_ATTRIBUTES,
    DetailColumns,
    parse_observations,
)
from camtrap_al.formats.common.label_file import (
    BULK_EDIT_THRESHOLD,
    CorrectionTracker,
    LabelFile,
    LabelFormat,
    ReadOptions,
    is_marked_unseen,
    make_model_output_error,
    parse_json_count,
    read_scope,
)
from camtrap_al.formats.tables.observations import split_species
from camtrap_al.formats.tables.table import Row, Table

FORMULA_ERRORS = {"#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!", "#SPILL!"}
_EXPORT_COLUMNS = (
    "source",
    "burst",
    "confidence",
    "model_label",
    "edit",
    "seen",
    "problem",
    "copy_of",
)
_SHEET_COLUMNS = ("purpose", "rank", "score", "guess", "labelled_as", "also_shown")
_COMMON_COLUMNS = ("scope", "labeller", "labeler", "camera", "site", "timestamp", "time_source")
_SCORE_COLUMNS = ("confidence", "conf", "probability", "prediction_score")
_PER_GROUP_DETAILS = (COUNT, *PER_GROUP_ATTRIBUTES)
_SOURCES = frozenset(Source)
_FRACTION = re.compile(r"0?[.,]\d+")


def read_sheet(table: Table, options: ReadOptions) -> LabelFile:
    """Return the human labels in `table`, using the columns named in `options`.

    Rows are not merged, so that conflicting labels of one media file can be reported by line.
    """
    path_column, label_column = options.path_column or "path", options.species_column or "label"
    details = DetailColumns(table, options.attributes)
    label_file = LabelFile(
        LabelFormat.CSV,
        propagates_burst_labels=not (
            table.has_columns(["source", "burst"]) or table.has_columns(["seen"])
        ),
        is_tool_export=any(table.has_columns([column]) for column in _EXPORT_COLUMNS[1:]),
    )
    corrections = CorrectionTracker(label_column, "model_label")
    score_columns = (
        []
        if options.vouched
        else [column for column in _SCORE_COLUMNS if table.has_columns([column])]
    )
    filled_details: set[str] = set()
    # Generated sheets have blank detail columns, so a blank cell there clears no stored value.
    is_generated_sheet = table.has_columns(["rank", "purpose"])
    repeated_detail_counts: Counter[tuple] = Counter()
    group_counts: dict[str, int] = {}  # rows per path in the observations export
    for row in table:
        cells, source = details.read_cells(row), row["source"]
        # The model never predicts a count or a sex, so a row with one was checked by a person.
        is_prediction = corrections.is_prediction(row, source)
        if is_prediction and (
            group_details := [pair for pair in cells.items() if pair[0] in _PER_GROUP_DETAILS]
        ):
            is_prediction = False
            repeated_detail_counts[tuple(group_details)] += 1
            if (
                repeated_detail_counts[tuple(group_details)] == BULK_EDIT_THRESHOLD
                and not options.vouched
            ):
                raise row.make_error(
                    f"{BULK_EDIT_THRESHOLD} or more of the model's guesses have the "
                    f"{group_details[0][0]} '{group_details[0][1]}', as if it had been filled "
                    "down. If a person looked at every one of those photos, pass --vouch."
                )
        names = [] if is_prediction else _parse_species_names(row, label_column, path_column)
        label_file.orphan_detail_count += bool(cells and not names)
        label_file.machine_row_count += is_prediction
        if is_prediction or not row[path_column]:
            continue
        rank, edit = row["rank"], row["edit"]
        vouched = source.lower() in _SOURCES or bool(row["model_label"])
        if names and not vouched:
            _require_unscored_row(row, score_columns)
        filled_details.update(cells)
        if edit and row["groups"].isdecimal():
            group_counts[row[path_column]] = int(row["groups"][:9])
        label_file.rows.append(
            LabelRow(
                f"line {row.line}",
                sys.intern(row[path_column]),
                _intern_value(parse_observations(row, names, cells)),
                read_scope(row, "scope"),
                sys.intern(row.get_value("labeller") or row.get_value("labeler")) or None,
                parse_json_count(rank) if rank else None,
                inherited=is_marked_unseen(row["seen"]),
                edit_id=int(edit) if edit.isdecimal() and len(edit) < 16 else None,
                human_verified=vouched,
                stated_details=_intern_value(frozenset(cells))
                if is_generated_sheet and names
                else None,
            )
        )
    corrections.reject_bulk_renames()
    _drop_incomplete_rows(label_file, group_counts)
    label_file.detail_names = frozenset(filled_details if is_generated_sheet else details.columns)
    prediction_columns = [name for name in table.column_indices if name.startswith("model")]
    known_columns = (
        path_column,
        label_column,
        *_EXPORT_COLUMNS,
        *_SHEET_COLUMNS,
        *_COMMON_COLUMNS,
        *prediction_columns,
    )
    details.report_ignored_columns(
        label_file, (*known_columns, "groups") if table.has_columns(["edit"]) else known_columns
    )
    if label_file.machine_row_count:
        label_file.notes.append(
            "To import a model's label that you found right, set its source to human."
        )
    return label_file


@lru_cache(maxsize=8192)
def _intern_value[Value: Hashable](value: Value) -> Value:
    """Return a recent object that equals `value`, so that repeated values share memory."""
    return value


def _drop_incomplete_rows(label_file: LabelFile, group_counts: dict[str, int]) -> None:
    """Remove the rows of media that have fewer rows in `label_file` than in `group_counts`.

    A table that was filtered to one species must not delete the other species of its media.
    """
    row_counts = Counter(row.path for row in label_file.rows if row.path in group_counts)
    if incomplete_rows := [
        row for row in label_file.rows if row_counts[row.path] < group_counts.get(row.path, 0)
    ]:
        label_file.rows = [
            row for row in label_file.rows if row_counts[row.path] >= group_counts.get(row.path, 0)
        ]
        label_file.incomplete_row_count = len(incomplete_rows)
        label_file.notes.append(
            "Rows passed over, as their photos have other rows that are not in this file: "
            f"{len(incomplete_rows):,} (first at {incomplete_rows[0].row_reference}). To change "
            "such a photo, pass all its rows. To remove a group, keep its row and clear its label."
        )


def _parse_species_names(row: Row, label_column: str, path_column: str) -> list[str]:
    label = row.get_value(label_column)
    if label.upper() in FORMULA_ERRORS:
        raise row.make_error(f"the label is the spreadsheet error {label}. Type a name instead.")
    names = split_species(label)
    if names and not row[path_column]:
        raise row.make_error(f"the label '{label}' has no path. Fill it in or delete the row.")
    return names


def _require_unscored_row(row: Row, columns: list[str]) -> None:
    for column in columns:
        if _FRACTION.fullmatch(row[column]):
            raise make_model_output_error(
                row.table.file,
                f"a model's guesses (line {row.line} has the {column} {row[column]})",
                "Leave such rows out, or pass --vouch if a person looked at every one.",
            )
