"""Read the `images.csv` of a Wildlife Insights download."""

from collections import defaultdict

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, LabelRow, Observation, Scope
from camtrap_al.domain.taxon import get_name_key
from camtrap_al.formats.common.detail_columns import DetailColumns, parse_observations
from camtrap_al.formats.common.label_file import (
    LabelFile,
    LabelFormat,
    ReadOptions,
    merge_rows_by_media,
)
from camtrap_al.formats.tables.dates import parse_timestamps
from camtrap_al.formats.tables.table import Row, Table, read_table

IMAGE_COLUMNS = ("deployment_id", "filename", "timestamp")
_BUILTIN_COLUMNS = (
    *("project_id", "image_id", "sequence_id", "location", "is_blank", "identified_by", "position"),
    *("wi_taxon_id", "class", "order", "family", "genus", "species", "common_name", "license"),
    *("cv_confidence", "highlighted", "fuzzed", "deployment_fuzzed", "bounding_boxes"),
)


def read_wildlife_insights(images: Table, options: ReadOptions) -> LabelFile:
    """Return the human labels in the table `images`, with the names selected by `options`.

    For a project that labels sequences, the names come from the adjacent `sequences.csv`.
    """
    sequences_file = images.file.with_name("sequences.csv")
    rows_by_sequence = defaultdict(list)
    details_by_table = {images: DetailColumns(images, options.attributes)}
    if images.has_columns(["sequence_id"]) and sequences_file.is_file():
        sequences = read_table(sequences_file, ["sequence_id", "identified_by"])
        details_by_table[sequences] = DetailColumns(sequences, options.attributes)
        for row in sequences:
            rows_by_sequence[row["sequence_id"]].append(row)
    detail_names = frozenset(
        name for details in details_by_table.values() for name in details.columns
    )
    label_file = LabelFile(LabelFormat.WILDLIFE_INSIGHTS, detail_names=detail_names)
    known_keys = set(map(get_name_key, options.species))
    rows = [row for row in images if row["filename"] or row["timestamp"]]
    timestamps = parse_timestamps(images.file, ((row.line, row["timestamp"]) for row in rows))
    for image, timestamp in zip(rows, timestamps, strict=True):
        for identification in rows_by_sequence.get(image.get_value("sequence_id")) or [image]:
            observations: tuple[Observation, ...] = ()
            if _is_machine_row(identification):
                label_file.machine_row_count += 1
            elif name := _select_species_name(identification, options.species_column, known_keys):
                cells = details_by_table[identification.table].read_cells(identification)
                known_cells = {
                    key: text for key, text in cells.items() if text.lower() != "unknown"
                }
                observations = parse_observations(identification, [name], known_cells)
            label_file.rows.append(
                LabelRow(
                    f"line {image.line}",
                    image["filename"],
                    observations,
                    Scope.PHOTO if identification is image else Scope.BURST,
                    identification.get_value("identified_by") or None,
                    human_verified=bool(identification.get_value("identified_by")),
                    taken_at=timestamp,
                    camera=image["deployment_id"],
                )
            )
    label_file.rows.sort(key=lambda row: not row.observations)  # labelled rows take precedence
    label_file.rows = merge_rows_by_media(label_file.rows)
    details_by_table[images].report_ignored_columns(label_file, (*IMAGE_COLUMNS, *_BUILTIN_COLUMNS))
    return label_file


def _is_machine_row(row: Row) -> bool:
    identified_by = row.get_value("identified_by").lower()
    is_anonymous_prediction = not identified_by and bool(row.get_value("cv_confidence"))
    return (
        is_anonymous_prediction
        or identified_by == "computer vision"
        or row["common_name"].lower() == "no cv result"
    )


def _select_species_name(row: Row, column: str | None, known_keys: set[str]) -> str:
    """Return the name in `column`, else the binomial if in `known_keys`, else the common name."""
    common_name = row.get_value("common_name")
    if row["is_blank"].lower() in ("1", "true") or common_name.lower() == "blank":
        return EMPTY
    genus, epithet = row.get_value("genus"), row.get_value("species")
    binomial = f"{genus} {epithet}" if genus and epithet else ""
    if column and (
        selected_name := binomial if column.lower() == "species" else row.get_value(column)
    ):
        return selected_name
    if common_name.lower() == "animal":
        return UNKNOWN
    if binomial and get_name_key(binomial) in known_keys:
        return binomial
    return common_name or binomial or genus or row.get_value("family") or row.get_value("order")
