"""Write the CSV exports with one row per media file or one row per observation."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from camtrap_al.domain.annotation import BUILTIN_ATTRIBUTES, Source
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.common.export_options import ExportOptions, ExportSummary
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.tables.observations import join_attribute, join_counts, join_species
from camtrap_al.formats.tables.table import Cell, write_table

MEDIA_COLUMNS = (
    *("path", "camera", "burst", "timestamp", "label", "confidence", "source"),
    *("count", "scope", "labeller", "problem", "model_label", "seen", "edit", "copy_of"),
)
OBSERVATION_COLUMNS = (
    *("path", "camera", "burst", "timestamp", "label", "count", "source"),
    *("confidence", "scope", "seen", "labeller", "model_label", "edit", "groups"),
)
SEEN_CELLS = {True: "yes", False: "no", None: None}


def write_media_table(survey: Survey, output_path: Path, options: ExportOptions) -> ExportSummary:
    """Write one row per media file of `survey` to `output_path`, and return a summary."""
    predicted_attributes = survey.get_predicted_attributes()
    columns = (*MEDIA_COLUMNS, *survey.attributes, *_list_prediction_columns(predicted_attributes))
    rows = (
        _format_media_row(record, survey.attributes, predicted_attributes)
        for record in survey.iter_media()
    )
    return ExportSummary(write_table(output_path, columns, rows, for_excel=True))


def write_observations(survey: Survey, output_path: Path, options: ExportOptions) -> ExportSummary:
    """Write one row per observation of `survey` to `output_path`, and return a summary.

    Duplicate files are excluded, as are species outside a non-empty `options.species`.
    """
    attributes = tuple(dict.fromkeys((*BUILTIN_ATTRIBUTES, *survey.attributes)))
    predicted_attributes, prediction_count = survey.get_predicted_attributes(), 0

    def iter_rows() -> Iterator[tuple[Cell, ...]]:
        nonlocal prediction_count
        for record in survey.iter_distinct_media():
            for group in record.observations:
                if options.species and group.species not in options.species:
                    continue
                prediction_count += record.source is Source.MODEL
                label = join_species((group,))
                yield (
                    *_format_identity_cells(record),
                    *(label, group.count, record.source, record.confidence, record.scope),
                    *(
                        SEEN_CELLS[record.seen],
                        record.labeller,
                        _get_model_label(record, label),
                        record.edit_id,
                    ),
                    len(record.observations),
                    *map(group.get_attribute, attributes),
                    *_format_prediction_cells(record, predicted_attributes),
                )

    columns = (*OBSERVATION_COLUMNS, *attributes, *_list_prediction_columns(predicted_attributes))
    row_count = write_table(output_path, columns, iter_rows(), for_excel=True)
    notes = (
        [f"{prediction_count:,} of {row_count:,} rows are the model's guesses."]
        if prediction_count
        else []
    )
    return ExportSummary(row_count, notes)


def _format_media_row(
    record: MediaRecord, attributes: Sequence[str], predicted_attributes: Sequence[str]
) -> tuple[Cell, ...]:
    observations = record.observations
    label = join_species(observations, "; ")
    return (
        *_format_identity_cells(record),
        *(label, record.confidence, record.source, join_counts(observations)),
        *(record.scope if observations else None, record.labeller, record.problem),
        *(_get_model_label(record, label), SEEN_CELLS[record.seen], record.edit_id, record.copy_of),
        *[join_attribute(observations, name) for name in attributes],
        *_format_prediction_cells(record, predicted_attributes),
    )


def _format_identity_cells(record: MediaRecord) -> tuple[Cell, ...]:
    timestamp = record.taken_at.isoformat() if record.taken_at else None
    return record.path, record.camera, record.burst, timestamp


def _get_model_label(record: MediaRecord, label: str) -> str | None:
    return None if record.source is Source.HUMAN else label


def _list_prediction_columns(predicted_attributes: Sequence[str]) -> list[str]:
    return [f"model_{name}" for name in predicted_attributes]


def _format_prediction_cells(
    record: MediaRecord, predicted_attributes: Sequence[str]
) -> list[Cell]:
    return [dict(record.predicted_attributes).get(name) for name in predicted_attributes]
