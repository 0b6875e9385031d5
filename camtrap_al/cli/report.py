"""The `report` command."""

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
    require_html_path,
)
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.export_options import ExportOptions


def report(
    context: typer.Context,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help="The page. By default exports/report.html in the project. The CSV tables go into "
            "a folder beside it.",
        ),
    ] = None,
    title: Annotated[str, typer.Option(metavar="TEXT", help="Its heading.")] = "Survey report",
    cameras: shared_options.Cameras = None,
    sites: shared_options.Sites = None,
    species: shared_options.SpeciesNames = None,
    first_day: shared_options.FirstDay = None,
    last_day: shared_options.LastDay = None,
    with_predictions: shared_options.WithPredictions = False,
    with_people: Annotated[
        bool,
        typer.Option(
            "--with-people",
            rich_help_panel=shared_options.PRIVACY_PANEL,
            help="Also count the events of people and vehicles. They are never pictured.",
        ),
    ] = False,
    with_sensitive: shared_options.WithSensitive = False,
    round_sensitive: Annotated[
        bool,
        typer.Option(
            "--round-sensitive",
            rich_help_panel=shared_options.PRIVACY_PANEL,
            help="Include sensitive species, with coordinates rounded to 0.1 degrees, and no maps "
            "or pictures of them.",
        ),
    ] = False,
    interval: shared_options.Interval = ExportOptions.interval_minutes,
    interval_from: shared_options.IntervalStart = ExportOptions.interval_from,
    as_json: AsJson = False,
) -> None:
    """Write the survey's effort, events, rates and activity as one page, with tables as CSV."""
    from camtrap_al.formats.common.sharing import describe_assumed_animals
    from camtrap_al.formats.common.text import format_truncated_list
    from camtrap_al.reports.survey.methods import describe_selection
    from camtrap_al.reports.survey.page import get_table_paths, write_survey_report
    from camtrap_al.reports.survey.tables import iter_species_rows
    from camtrap_al.services.export.survey import ProjectSurvey
    from camtrap_al.services.export.survey_statistics import (
        compute_survey_statistics,
        describe_withheld_species,
    )
    from camtrap_al.services.output_files import guard_overwrite

    require_html_path("--out", out)
    if with_sensitive and round_sensitive:
        raise UserError("--with-sensitive and --round-sensitive contradict each other. Keep one.")
    project = open_project(context)
    out = out or project.directory / "exports" / "report.html"
    selection = shared_options.build_selection(cameras, sites, species, first_day, last_day)
    project_survey = ProjectSurvey(
        project,
        selection,
        with_predictions=with_predictions,
        for_summary=True,
        with_sensitive=with_sensitive,
    )
    for merge in project_survey.merges:
        print_message(merge)
    options = ExportOptions(
        with_people=with_people, interval_minutes=interval, interval_from=interval_from
    )
    table_paths = get_table_paths(out)
    with guard_overwrite(project, out, *table_paths.values()), project.read_transaction():
        statistics = compute_survey_statistics(
            project, project_survey, selection, options, round_sensitive
        )
        write_survey_report(statistics, title, out)
    notes = [
        *project_survey.resolved_deployments.notes,
        *project_survey.notes,
        *statistics.event_log.notes,
    ]
    notes += describe_selection(statistics)
    notes += describe_withheld_species(
        statistics.withheld_sensitive_species, statistics.selection.species
    )
    notes += describe_assumed_animals(statistics.species, statistics.species_list)
    public_species = [
        name
        for name in statistics.species
        if with_sensitive or not statistics.species_list.is_sensitive(name)
    ]
    if missing_names := [
        name for name in public_species if name not in statistics.representative_images
    ]:
        notes.append(
            f"There is no picture of {format_truncated_list(missing_names)}. That needs the "
            "photo drive, and a photo of the species alone, from one of its events, that a "
            "person has labelled, with no sign of people."
        )
    table_directory = table_paths["species"].parent
    if as_json:
        rows = [row._asdict() for row in iter_species_rows(statistics)]
        print_json({"out": out, "tables": table_directory, "species": rows, "notes": notes})
        return
    for message in notes:
        print_message(message)
    summary = (
        f"{format_count(len(statistics.events), 'event')} of {len(statistics.species):,} species"
    )
    if species:
        total_events = format_count(statistics.all_event_count, "event")
        summary += f" (of {total_events} of {len(statistics.all_species):,} species)"
    print_result(f"Wrote {out}, with {summary}. Its tables are in {table_directory}.")
