"""Write CSV files for Timelapse's import, which updates the existing records in its database.

The import writes every cell, so an empty cell clears the user's value. A user-defined field is
therefore in the main file only if every row has a value, and otherwise in a separate file.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from camtrap_al.domain.annotation import Observation, Source
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.common.export_options import ExportOptions, ExportSummary
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.common.text import format_truncated_list, join_tags
from camtrap_al.formats.sheet.media_table import SEEN_CELLS
from camtrap_al.formats.tables.observations import join_species
from camtrap_al.formats.tables.table import Cell, make_column_key, open_table_writer, write_table

COUNT = "Count"
EXTENSION_FIELDS = ("SpeciesCounts", "LabelSource", "LabelScope", "ModelLabel", "LabelSeen")
ATTRIBUTES_FIELD = "LabelAttributes"


def list_output_files(survey: Survey, output_path: Path) -> list[Path]:
    """Return `output_path` and the per-field files that an export of `survey` may replace."""
    return [
        output_path,
        *(_get_field_file(output_path, field) for field in (COUNT, *survey.attributes)),
    ]


def write_timelapse(survey: Survey, output_path: Path, options: ExportOptions) -> ExportSummary:
    """Write the labels of `survey` to `output_path` and per-field files, and return a summary.

    Each observation has its own row, because it has its own record in Timelapse.
    """
    species_column = options.species_column
    extension_fields = (
        (*EXTENSION_FIELDS, ATTRIBUTES_FIELD) if survey.attributes else EXTENSION_FIELDS
    )
    if make_column_key(species_column) in map(
        make_column_key, ("File", "RelativePath", COUNT, *extension_fields)
    ):
        raise UserError(f"'{species_column}' is already a column. Choose another --species-column.")
    is_fully_counted = all(
        group.count and record.seen
        for record in survey.iter_media()
        for group in record.observations
    )
    count_columns = (COUNT,) if is_fully_counted else ()
    rows_by_field: dict[str, list[tuple[Cell, ...]]] = {
        field: [] for field in (COUNT, *survey.attributes)
    }
    media_count, top_level_count, multi_group_paths = 0, 0, []
    with open_table_writer(
        output_path, ("File", "RelativePath", species_column, *count_columns, *extension_fields)
    ) as write_row:
        for record in survey.iter_media():
            if not record.observations:
                continue
            media_count += 1
            top_level_count += "/" not in record.path
            if len(record.observations) > 1:
                multi_group_paths.append(record.path)
            for group in record.observations:
                label = join_species((group,), ",")
                write_row(
                    (
                        *(
                            *_format_key_cells(record),
                            label,
                            *[group.count] * len(count_columns),
                            group.count,
                        ),
                        *(record.source, record.scope),
                        *(
                            None if record.source is Source.HUMAN else label,
                            SEEN_CELLS[record.seen],
                        ),
                        *([join_tags(group.attributes)] if survey.attributes else ()),
                    )
                )
            if record.seen:  # a burst's count and attributes need not hold for its other frames
                for field, rows in rows_by_field.items():
                    rows += () if field in count_columns else _iter_field_rows(record, field)
    notes = [
        f"Timelapse imports this only if its template has the fields {species_column}, "
        f"{', '.join((*count_columns, *extension_fields))}. Add them, or delete those columns."
    ]
    for field, rows in rows_by_field.items():
        file = _get_field_file(output_path, field)
        if rows:
            write_table(file, ("File", "RelativePath", field), rows)
            notes.append(f"Import {file} as well: it fills {field} for the photos that have one.")
        else:
            file.unlink(missing_ok=True)
    if multi_group_paths:
        notes.append(
            "Timelapse needs a duplicate record for each further species or group in a photo, and "
            "passes over the rest. Photos with several: "
            f"{format_truncated_list(multi_group_paths)}."
        )
    if 0 < top_level_count < media_count:
        notes.append(
            f"Photos outside any subfolder: {top_level_count:,}. Timelapse matches them by file "
            "name alone, so their labels may land on namesakes in subfolders."
        )
    return ExportSummary(media_count, notes)


def _format_key_cells(record: MediaRecord) -> tuple[str, str]:
    directory, _, name = record.path.rpartition("/")
    return name, directory.replace("/", "\\")


def _iter_field_rows(record: MediaRecord, field: str) -> Iterator[tuple[Cell, ...]]:
    """Return one row per group of `record` if all groups have a value for `field`, else none.

    Timelapse assigns rows to the records of a file by position.
    """
    values = [_get_field_value(group, field) for group in record.observations]
    return ((*_format_key_cells(record), value) for value in values if all(values))


def _get_field_value(group: Observation, field: str) -> Cell:
    return group.count if field == COUNT else group.get_attribute(field)


def _get_field_file(output_path: Path, field: str) -> Path:
    return output_path.with_stem(output_path.stem + "-" + re.sub(r"\W", "_", field.lower()))
