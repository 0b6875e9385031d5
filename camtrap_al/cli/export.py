"""The `export` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from camtrap_al.cli import options as shared_options
from camtrap_al.cli.terminal import (
    AsJson,
    format_count,
    open_project,
    print_json,
    print_message,
    print_result,
)
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.export_options import ExportFormat, ExportOptions, PartialOccasions

LABEL_PANEL = "Labels"
FORMAT_PANEL = "Particular formats"


def export(
    context: typer.Context,
    format: Annotated[
        ExportFormat, typer.Option(metavar="NAME", help=f"One of {', '.join(ExportFormat)}.")
    ] = ExportFormat.CSV,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The file, or for camtrap-dp, folders and xmp the folder. "
            "By default in the project's exports/.",
        ),
    ] = None,
    trusted_only: Annotated[
        bool,
        typer.Option(
            "--trusted-only",
            rich_help_panel=LABEL_PANEL,
            help="csv, megadetector: leave out the model's guesses, as the other formats do.",
        ),
    ] = False,
    with_predictions: Annotated[
        bool,
        typer.Option(
            "--with-guesses",
            rich_help_panel=LABEL_PANEL,
            help="Include the model's guesses that are not accepted. folders: also copy accepted "
            "and predicted photos, which no person has seen.",
        ),
    ] = False,
    cameras: shared_options.Cameras = None,
    sites: shared_options.Sites = None,
    species: shared_options.SpeciesNames = None,
    first_day: shared_options.FirstDay = None,
    last_day: shared_options.LastDay = None,
    with_people: Annotated[
        bool,
        typer.Option(
            "--with-people",
            rich_help_panel=shared_options.PRIVACY_PANEL,
            help="camtrap-dp, folders: keep the photos of people and vehicles.",
        ),
    ] = False,
    with_sensitive: Annotated[
        bool,
        typer.Option(
            "--with-sensitive",
            rich_help_panel=shared_options.PRIVACY_PANEL,
            help="Treat sensitive species, and their locations, as any other. folders: also keep "
            "all metadata in the copies, including GPS tags.",
        ),
    ] = False,
    with_notes: Annotated[
        bool,
        typer.Option(
            "--with-notes",
            rich_help_panel=shared_options.PRIVACY_PANEL,
            help="camtrap-dp: publish notes, other free text and individuals' names.",
        ),
    ] = False,
    with_labellers: Annotated[
        bool,
        typer.Option(
            "--with-labellers",
            rich_help_panel=shared_options.PRIVACY_PANEL,
            help="camtrap-dp: publish the labellers' names.",
        ),
    ] = False,
    interval: shared_options.Interval = ExportOptions.interval_minutes,
    interval_from: shared_options.IntervalStart = ExportOptions.interval_from,
    occasion: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=100_000,
            metavar="DAYS",
            rich_help_panel=FORMAT_PANEL,
            help="detection-history, camera-operation: the length of an occasion. A detection "
            "history needs it, and one --species.",
        ),
    ] = None,
    partial_occasions: Annotated[
        PartialOccasions,
        typer.Option(
            rich_help_panel=FORMAT_PANEL,
            help="detection-history: what counts where a site missed a day or more.",
        ),
    ] = ExportOptions.partial_occasions,
    by_camera: Annotated[
        bool,
        typer.Option(
            "--by-camera",
            rich_help_panel=FORMAT_PANEL,
            help="camera-operation: give each camera a row, in place of each site.",
        ),
    ] = False,
    sheets: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            rich_help_panel=FORMAT_PANEL,
            help="camtrap-dp: the folder of your deployments, species and project sheets. "
            "By default the project's survey/.",
        ),
    ] = None,
    templates: Annotated[
        bool,
        typer.Option(
            "--templates",
            rich_help_panel=FORMAT_PANEL,
            help="camtrap-dp: write those sheets to fill in, and stop.",
        ),
    ] = False,
    species_column: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            rich_help_panel=FORMAT_PANEL,
            help="timelapse: your template's species field.",
        ),
    ] = ExportOptions.species_column,
    links: Annotated[
        bool,
        typer.Option(
            "--links",
            rich_help_panel=FORMAT_PANEL,
            help="folders: link to the photos in place of copying them.",
        ),
    ] = False,
    short_names: Annotated[
        bool,
        typer.Option(
            "--short-names",
            rich_help_panel=FORMAT_PANEL,
            help="xmp: name sidecars IMG_1.xmp, as Adobe does, in place of IMG_1.JPG.xmp.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write labels, events or effort as tables for analysis, or for another program."""
    from camtrap_al.formats.camtrap_dp.templates import write_templates
    from camtrap_al.formats.exports import EXPORTERS
    from camtrap_al.services.export.deployments import get_sheets_directory
    from camtrap_al.services.export.survey import ProjectSurvey, export_project

    if trusted_only and with_predictions:
        raise UserError("--trusted-only and --with-guesses contradict each other. Keep one.")
    project, exporter = open_project(context), EXPORTERS[format]
    project_survey = ProjectSurvey(
        project,
        shared_options.build_selection(cameras, sites, species, first_day, last_day),
        with_predictions=with_predictions or (exporter.includes_predictions and not trusted_only),
        for_summary=exporter.is_summary,
        with_sensitive=with_sensitive,
        sheets_directory=sheets,
    )
    for merge in project_survey.merges:
        print_message(merge)
    sheets = sheets or get_sheets_directory(project)
    if templates:
        with project.read_transaction():
            _print_templates(write_templates(project_survey.to_survey(), sheets), sheets, as_json)
        return
    options = ExportOptions(
        with_people=with_people,
        with_predictions=with_predictions,
        with_notes=with_notes,
        with_labellers=with_labellers,
        interval_minutes=interval,
        interval_from=interval_from,
        occasion_days=occasion,
        partial_occasions=partial_occasions,
        by_camera=by_camera,
        sheet_directory=sheets,
        species_column=species_column,
        use_symlinks=links,
        short_names=short_names,
    )
    out = out or project.directory / "exports" / exporter.default_name
    summary = export_project(project, project_survey, format, out, options)
    if as_json:
        print_json({"format": format, "out": out, **asdict(summary)})
        return
    for message in summary.notes:
        print_message(message)
    print_result(f"Wrote {format_count(summary.rows, exporter.row_noun)} to {out}.")


def _print_templates(written_paths: list[Path], sheets_directory: Path, as_json: bool) -> None:
    if as_json:
        print_json({"templates": written_paths})
        return
    for file in written_paths:
        print_result(f"Wrote {file}.")
    if not written_paths:
        print_result(f"{sheets_directory} has its sheets already; they were left as they are.")
    print_result("Fill in the empty cells, then export camtrap-dp without --templates.")
