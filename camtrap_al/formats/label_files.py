"""Detect the format of a label file and dispatch to its reader."""

from pathlib import Path

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.camtrap_dp.reader import (
    DESCRIPTOR_FILE_NAME,
    OBSERVATION_COLUMNS,
    read_camtrap_dp,
)
from camtrap_al.formats.camtrapr import RECORD_COLUMNS, read_record_table
from camtrap_al.formats.coco import read_coco
from camtrap_al.formats.common.label_file import (
    LabelFile,
    LabelFormat,
    ReadOptions,
    make_model_output_error,
    read_json,
)
from camtrap_al.formats.folders.reader import read_folders
from camtrap_al.formats.megadetector.reader import read_megadetector
from camtrap_al.formats.sheet.reader import read_sheet
from camtrap_al.formats.tables.grids import read_grids
from camtrap_al.formats.tables.table import Table, TableNotFoundError, find_table, make_column_key
from camtrap_al.formats.timelapse.reader import TIMELAPSE_COLUMNS, read_timelapse
from camtrap_al.formats.wildlife_insights import IMAGE_COLUMNS, read_wildlife_insights

_PREDICTION_COLUMN_KEYS = ("guess", "modellabel")
# The columns that identify a model's output table. The first two hold paths and species.
_MODEL_TABLES = {
    "DeepFaune's predictions": ("filename", "prediction", "score"),
    "AddaxAI's predictions": ("relative_path", "label", "human_verified"),
    "SpeciesNet's predictions": ("filepath", "prediction", "prediction_score"),
}


def read_labels(source: Path, options: ReadOptions) -> LabelFile:
    """Return the human labels in `source`, detecting the format unless `options.format` is set.

    Species names and paths are returned as written. Predictions are counted, but never returned.
    """
    if not source.exists():
        raise UserError(f"{source}: no such file or folder. Check the path.")
    format = options.format
    if format is None and source.is_dir():
        if (source / "images.csv").is_file() and (source / "projects.csv").is_file():
            return _read_table_labels(source / "images.csv", options)
        tables = (source / "media.csv", source / "observations.csv")
        is_package = (source / DESCRIPTOR_FILE_NAME).is_file() or all(map(Path.is_file, tables))
        format = LabelFormat.CAMTRAP_DP if is_package else LabelFormat.FOLDERS
    if format is LabelFormat.TAGS:
        from camtrap_al.formats.tags.reader import read_tags  # which imports Pillow

        return read_tags(source, options)
    if format is LabelFormat.FOLDERS:
        return read_folders(source, options)
    if format is LabelFormat.CAMTRAP_DP:
        return read_camtrap_dp(source, options)
    if format in (LabelFormat.COCO, LabelFormat.MEGADETECTOR) or (
        format is None and source.suffix.lower() == ".json"
    ):
        return _read_json_labels(source, options)
    return _read_table_labels(source, options)


def _read_json_labels(file: Path, options: ReadOptions) -> LabelFile:
    document, format = read_json(file), options.format
    if "predictions" in document and "images" not in document:
        raise make_model_output_error(
            file, "SpeciesNet's predictions", "Give it to `add --detections`."
        )
    if format is None and "resources" in document:
        return read_camtrap_dp(file, options)
    if format is LabelFormat.MEGADETECTOR or (
        format is None and "detection_categories" in document
    ):
        return read_megadetector(file, document)
    return read_coco(file, document, options)


def _read_table_labels(file: Path, options: ReadOptions) -> LabelFile:
    columns_by_format = {
        LabelFormat.CSV: (options.path_column or "path", options.species_column or "label"),
        LabelFormat.TIMELAPSE: TIMELAPSE_COLUMNS,
        LabelFormat.CAMTRAP_DP: OBSERVATION_COLUMNS,
        LabelFormat.WILDLIFE_INSIGHTS: IMAGE_COLUMNS,
        LabelFormat.CAMTRAPR: RECORD_COLUMNS,
    }
    if (
        make_column_key(options.species_column or "") in _PREDICTION_COLUMN_KEYS
        and not options.vouched
    ):
        hint = "Pass --vouch if a person looked at every photo and found its guess right."
        raise make_model_output_error(
            file, f"our model's guesses under '{options.species_column}'", hint
        )
    if explicit_format := options.format or (options.path_column and LabelFormat.CSV):
        columns_by_format = {explicit_format: columns_by_format[explicit_format]}
    try:
        table = find_table(
            file, read_grids(file), *columns_by_format.values(), *_MODEL_TABLES.values()
        )
    except TableNotFoundError as error:
        hint = " Name other columns with --path-column and --species-column."
        raise UserError(f"{error}{hint * (LabelFormat.CSV in columns_by_format)}") from None
    format = next(
        (format for format, names in columns_by_format.items() if table.has_columns(names)), None
    )
    if format is None or not options.vouched:
        _reject_model_table(table)
    match format:
        case LabelFormat.TIMELAPSE:
            return read_timelapse(table, options)
        case LabelFormat.CAMTRAP_DP:
            return read_camtrap_dp(file, options)
        case LabelFormat.WILDLIFE_INSIGHTS:
            return read_wildlife_insights(table, options)
        case LabelFormat.CAMTRAPR:
            return read_record_table(table, options)
    return read_sheet(table, options)


def _reject_model_table(table: Table) -> None:
    for description, (path_column, species_column, *other_columns) in _MODEL_TABLES.items():
        if table.has_columns([path_column, species_column, *other_columns]):
            raise make_model_output_error(
                table.file,
                description,
                "Keep only the rows that a person has checked, then pass "
                f"--path-column {path_column} --species-column {species_column} --vouch.",
            )
