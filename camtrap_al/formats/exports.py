"""The registry of export formats and the entry point that runs an export."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from camtrap_al.domain.errors import UserError
from camtrap_al.formats import camtrapr, coco, xmp
from camtrap_al.formats.analysis import writer as analysis
from camtrap_al.formats.camtrap_dp import writer as camtrap_dp
from camtrap_al.formats.common import file_tree
from camtrap_al.formats.common.export_options import ExportFormat, ExportOptions, ExportSummary
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.folders import writer as folders
from camtrap_al.formats.megadetector import writer as megadetector
from camtrap_al.formats.sheet import media_table
from camtrap_al.formats.timelapse import writer as timelapse


@dataclass(frozen=True)
class Exporter:
    """The writer of one export format, and the properties of its output."""

    write: Callable[[Survey, Path, ExportOptions], ExportSummary]
    default_name: str  # without a suffix for a directory
    row_noun: str = "photo"  # the unit of `ExportSummary.rows`
    # Whether predictions are included by default. Only for formats whose readers expect them.
    includes_predictions: bool = False
    uses_effort: bool = False  # whether it depends on the cameras' active periods
    is_summary: bool = False  # its rows are aggregates, so `label` cannot read it back
    list_output_files: Callable[[Survey, Path], list[Path]] = lambda survey, output_path: [
        output_path
    ]

    @property
    def is_directory(self) -> bool:
        """Whether the output is a directory."""
        return "." not in self.default_name


EXPORTERS = {
    ExportFormat.CSV: Exporter(
        media_table.write_media_table, "labels.csv", includes_predictions=True
    ),
    ExportFormat.OBSERVATIONS: Exporter(
        media_table.write_observations, "observations.csv", "observation"
    ),
    ExportFormat.EVENTS: Exporter(
        analysis.write_events, "events.csv", "event", uses_effort=True, is_summary=True
    ),
    ExportFormat.CAMTRAPR: Exporter(
        camtrapr.write_record_table, "record_table.csv", "independent record", uses_effort=True
    ),
    ExportFormat.CAMERA_OPERATION: Exporter(
        analysis.write_camera_operation,
        "camera_operation.csv",
        "row",
        uses_effort=True,
        is_summary=True,
    ),
    ExportFormat.DETECTION_HISTORY: Exporter(
        analysis.write_detection_history,
        "detection_history.csv",
        "site",
        uses_effort=True,
        is_summary=True,
    ),
    ExportFormat.CAMTRAP_DP: Exporter(
        camtrap_dp.write_camtrap_dp,
        "camtrap-dp",
        uses_effort=True,
        list_output_files=camtrap_dp.list_output_files,
    ),
    ExportFormat.MEGADETECTOR: Exporter(
        megadetector.write_megadetector, "megadetector.json", includes_predictions=True
    ),
    ExportFormat.TIMELAPSE: Exporter(
        timelapse.write_timelapse, "timelapse.csv", list_output_files=timelapse.list_output_files
    ),
    ExportFormat.COCO: Exporter(coco.write_coco, "coco.json"),
    ExportFormat.FOLDERS: Exporter(
        folders.write_folders, "folders", "file", list_output_files=file_tree.list_output_files
    ),
    ExportFormat.XMP: Exporter(
        xmp.write_sidecars, "xmp", "sidecar", list_output_files=file_tree.list_output_files
    ),
}


def export_survey(
    format: ExportFormat, survey: Survey, output_path: Path, options: ExportOptions
) -> ExportSummary:
    """Write `survey` in `format` to `output_path` with `options`, and return a summary.

    Raises `UserError` if `output_path` cannot be written.
    """
    exporter = EXPORTERS[format]
    if exporter.is_directory and output_path.exists() and not output_path.is_dir():
        raise UserError(
            f"{output_path} is a file, and {format} is a folder. Give --out another name."
        )
    # A summary format needs all media, to determine which are still unlabelled.
    if options.species and not exporter.is_summary:
        survey = _filter_by_species(survey, set(options.species))
    try:
        return exporter.write(survey, output_path.resolve(), options)
    except OSError as error:
        raise UserError(
            f"{output_path} cannot be written ({error.strerror}). "
            "Close it if it is open, free some space, or choose another --out."
        ) from None


def _filter_by_species(survey: Survey, species: set[str]) -> Survey:
    return replace(
        survey,
        iter_media=lambda: (
            record
            for record in survey.iter_media()
            if any(group.species in species for group in record.observations)
        ),
    )
