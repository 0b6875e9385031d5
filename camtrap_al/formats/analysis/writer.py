"""Write the input tables of occupancy and activity analyses."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path

import numpy as np

from camtrap_al.domain.annotation import Source
from camtrap_al.domain.deployment import Deployment
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.analysis.events import (
    collect_events,
    describe_independence_rule,
    require_dates,
)
from camtrap_al.formats.common.export_options import ExportOptions, ExportSummary, PartialOccasions
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.tables.table import Cell, write_table
from camtrap_al.statistics.ecology.effort import (
    SiteDay,
    build_operation_matrix,
    divide_into_occasions,
)
from camtrap_al.statistics.ecology.event_groups import count_event_animals
from camtrap_al.statistics.ecology.events import Event

EVENT_COLUMNS = ("site", "camera", "species", "start", "end", "count", "source")


def write_events(survey: Survey, output_path: Path, options: ExportOptions) -> ExportSummary:
    """Write one row per independent event of `survey` to `output_path`, and return a summary."""
    log = collect_events(survey.iter_distinct_media(), survey.get_deployments(), options)
    row_count = write_table(output_path, EVENT_COLUMNS, map(format_event_row, log.events))
    return ExportSummary(row_count, [describe_independence_rule(options), *log.notes])


def format_event_row(event: Event) -> tuple[Cell, ...]:
    """Return the cells of `event` in the order of `EVENT_COLUMNS`."""
    start, end = event.start.isoformat(" "), event.end.isoformat(" ")
    count = count_event_animals(event)
    return event.site, event.camera, event.species, start, end, count, event.source


def write_camera_operation(
    survey: Survey, output_path: Path, options: ExportOptions
) -> ExportSummary:
    """Write the effort matrix of `survey` to `output_path`, and return a summary.

    Columns are days, or the occasions of a detection history if `options.occasion_days` is set.
    """
    deployments = require_dates(survey.get_deployments())
    groups = _group_by_camera(deployments) if options.by_camera else deployments.by_site
    operation = build_operation_matrix(groups)
    days, effort = operation.days, operation.daily_effort
    if options.occasion_days:
        occasions = divide_into_occasions(operation, options.occasion_days, (), ())
        days, effort = occasions.first_days, occasions.effort
    return ExportSummary(_write_matrix(output_path, operation.names, days, effort))


def write_detection_history(
    survey: Survey, output_path: Path, options: ExportOptions
) -> ExportSummary:
    """Write the site-by-occasion detection matrix to `output_path`, and return a summary.

    Raises `UserError` unless `options` has exactly one species and an occasion length.
    """
    if len(options.species) != 1 or not options.occasion_days:
        raise UserError(
            "A detection history is of one species. Add --species NAME and --occasion DAYS."
        )
    deployments = survey.get_deployments()
    log = collect_events(survey.iter_distinct_media(), deployments, options)
    operation = build_operation_matrix(deployments.by_site)
    occasions = divide_into_occasions(
        operation, options.occasion_days, _iter_site_days(log.events), log.unlabelled_days
    )
    is_undated_site = np.isin(operation.names, list(log.undated_sites))[:, None]
    history = occasions.build_detection_history(
        partial_detections=options.partial_occasions is not PartialOccasions.NOTHING,
        partial_absences=options.partial_occasions is PartialOccasions.ALL,
    )
    is_unknown = np.isnan(history) & (occasions.effort > 0)
    is_uncertain_absence = (history == 0) & is_undated_site
    history[is_uncertain_absence] = np.nan
    trusted_days = _iter_site_days(
        event for event in log.events if event.source is not Source.MODEL
    )
    trusted_occasions = divide_into_occasions(
        operation, options.occasion_days, trusted_days, log.predicted_days
    )
    masks_by_description = {
        "Occasions that are NA until their photos are labelled": is_unknown & occasions.unlabelled,
        "Occasions that are NA because the site missed a day or more of them": (
            is_unknown & ~occasions.unlabelled
        ),
        "Occasions that are NA because an undated photo of the site may show the species": (
            is_uncertain_absence
        ),
        "Absences that rest on the model's guesses": (history == 0) & trusted_occasions.unlabelled,
        "Detections that rest on the model's guesses alone": (history == 1)
        & ~trusted_occasions.detected,
    }
    notes = [
        f"{description}: {mask.sum():,}."
        for description, mask in masks_by_description.items()
        if mask.any()
    ]
    row_count = _write_matrix(output_path, operation.names, occasions.first_days, history)
    return ExportSummary(row_count, [*log.notes, *notes])


def _iter_site_days(events: Iterable[Event]) -> Iterator[SiteDay]:
    return ((event.site, event.start.date()) for event in events)


def _group_by_camera(deployments: Iterable[Deployment]) -> dict[str, list[Deployment]]:
    """Return `deployments` grouped under camtrapR's `STATION__CAM_CAMERA` names."""
    groups: dict[str, list[Deployment]] = {}
    for deployment in deployments:
        groups.setdefault(f"{deployment.site}__CAM_{deployment.camera}", []).append(deployment)
    return dict(sorted(groups.items()))


def _write_matrix(
    output_path: Path, sites: Sequence[str], days: Sequence[date], matrix: np.ndarray
) -> int:
    """Write `matrix`, of shape [len(sites), len(days)], and return the row count."""

    def format_row(row: np.ndarray) -> list[str]:
        values, indices = np.unique(row, return_inverse=True)
        formatted_values = [
            "NA" if np.isnan(value) else f"{round(value, 4):g}" for value in values.tolist()
        ]
        return np.array(formatted_values, object)[indices].tolist()

    rows = ((site, *format_row(row)) for site, row in zip(sites, matrix, strict=True))
    return write_table(output_path, ["site", *map(str, days)], rows)
