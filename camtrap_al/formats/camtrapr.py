"""Read and write camtrapR's record table."""

from pathlib import Path

from camtrap_al.domain.annotation import LabelRow
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.analysis.events import collect_events, describe_independence_rule
from camtrap_al.formats.common.detail_columns import DetailColumns, parse_observations
from camtrap_al.formats.common.export_options import ExportOptions, ExportSummary
from camtrap_al.formats.common.label_file import (
    LabelFile,
    LabelFormat,
    ReadOptions,
    merge_rows_by_media,
)
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.tables.dates import parse_timestamps
from camtrap_al.formats.tables.table import Cell, Table, write_table
from camtrap_al.statistics.ecology.event_groups import count_event_animals
from camtrap_al.statistics.ecology.events import Event

RECORD_COLUMNS = ("Station", "Species", "DateTimeOriginal")
_BUILTIN_COLUMNS = (
    *("Camera", "Date", "Time", "Directory", "FileName", "n_images"),
    *("delta.time.secs", "delta.time.mins", "delta.time.hours", "delta.time.days"),
    *("HierarchicalSubject", "metadata_Species"),
)

COLUMNS = (
    *("Station", "Species", "DateTimeOriginal", "Date", "Time"),
    *("delta.time.secs", "delta.time.mins", "delta.time.hours", "delta.time.days"),
    *("Directory", "FileName", "n_images", "Count", "LabelSource", "Camera"),
)


def read_record_table(table: Table, options: ReadOptions) -> LabelFile:
    """Return the labels in the record table `table`, using the columns named in `options`.

    A record labels only the file that it names, which is the first of its event.
    """
    if table.has_columns(["LabelSource"]):
        raise UserError(
            f"{table.file}: a record table that camtrap-al wrote. Its rows sum up events, and "
            "label no one photo. To correct labels in a table, use `export --format csv`."
        )
    species_column = options.species_column or "Species"
    details = DetailColumns(table, options.attributes)
    label_file = LabelFile(LabelFormat.CAMTRAPR, detail_names=frozenset(details.columns))
    rows = [row for row in table if row.get_value(species_column)]
    timestamps = parse_timestamps(table.file, ((row.line, row["DateTimeOriginal"]) for row in rows))
    for row, timestamp in zip(rows, timestamps, strict=True):
        names = [row["Station"], row.get_value("Camera")]
        camera = "/".join(filter(None, names))
        label_file.camera_aliases[camera] = names
        label_file.rows.append(
            LabelRow(
                f"line {row.line}",
                "/".join(filter(None, (row.get_value("Directory"), row.get_value("FileName")))),
                parse_observations(row, [row[species_column]], details.read_cells(row)),
                taken_at=timestamp,
                camera=camera,
            )
        )
    details.report_ignored_columns(label_file, (species_column, *RECORD_COLUMNS, *_BUILTIN_COLUMNS))
    label_file.rows = merge_rows_by_media(label_file.rows)
    return label_file


def write_record_table(survey: Survey, output_path: Path, options: ExportOptions) -> ExportSummary:
    """Write one record per independent event of `survey` to `output_path`, and return a summary."""
    log = collect_events(survey.iter_distinct_media(), survey.get_deployments(), options)
    columns = (*COLUMNS, *(f"metadata_{name}" for name in survey.attributes))
    row_count = write_table(
        output_path, columns, (_format_record_row(event, survey.attributes) for event in log.events)
    )
    return ExportSummary(row_count, [describe_independence_rule(options), *log.notes])


def _format_record_row(event: Event, attributes: tuple[str, ...]) -> tuple[Cell, ...]:
    gap_seconds = event.gap.total_seconds()
    timestamp = event.start.isoformat(" ", "seconds")
    directory, _, name = event.sightings[0].path.rpartition("/")
    return (
        *(event.site, event.species, timestamp, *timestamp.split()),
        *(
            round(gap_seconds),
            round(gap_seconds / 60, 1),
            round(gap_seconds / 3600, 1),
            round(gap_seconds / 86400, 1),
        ),
        *(directory, name, len(event.sightings), count_event_animals(event)),
        *(event.source, event.camera),
        *(_join_attribute_values(event, attribute) for attribute in attributes),
    )


def _join_attribute_values(event: Event, attribute: str) -> str:
    values = (
        group.get_attribute(attribute) for sighting in event.sightings for group in sighting.groups
    )
    return "; ".join(filter(None, dict.fromkeys(values)))
