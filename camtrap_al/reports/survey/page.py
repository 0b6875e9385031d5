"""Write the survey report as an HTML page and CSV tables."""

import logging
from collections.abc import Callable, Iterable
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from camtrap_al.formats.analysis.writer import EVENT_COLUMNS, format_event_row
from camtrap_al.formats.tables.table import write_table
from camtrap_al.reports.page import encode_data_uri, encode_image_uri, write_page
from camtrap_al.reports.survey import charts, methods, tables
from camtrap_al.services.export.survey_statistics import MIN_EVENTS_FOR_ACTIVITY, SurveyStatistics
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


TABLES: dict[str, tuple[tuple[str, ...], Callable[[SurveyStatistics], Iterable[tuple]]]] = {
    "species": (tables.SpeciesRateRow._fields, tables.iter_species_rows),
    "sites": (tables.SiteRow._fields, tables.iter_site_rows),
    "species_by_site": (tables.SiteSpeciesRow._fields, tables.iter_site_species_rows),
    "events": (EVENT_COLUMNS, lambda statistics: map(format_event_row, statistics.events)),
    "deployments": (tables.DeploymentRow._fields, tables.iter_deployment_rows),
    "activity": (tables.ActivityRow._fields, tables.iter_activity_rows),
    "overlap": (tables.OverlapRow._fields, tables.iter_overlap_rows),
    "accumulation": (tables.AccumulationRow._fields, tables.iter_accumulation_rows),
}
# These limits keep the page readable and small enough to email. The CSV files are complete.
MAX_SITES = 40
MAX_SPECIES = 24
MAX_SPECIES_MAPS = 12
MAX_MAPPED_SITES = 500
MAX_OVERLAP_SPECIES = 12
MAX_EMBEDDED_BYTES = 300_000


def get_table_paths(report_path: Path) -> dict[str, Path]:
    """Return the path of each CSV table of the report at `report_path`, by table name."""
    return {
        name: report_path.with_name(f"{report_path.stem}-tables") / f"{name}.csv" for name in TABLES
    }


@log_duration(logger, "Writing the report")
def write_survey_report(statistics: SurveyStatistics, title: str, target: Path) -> None:
    """Write `statistics` as a page headed `title` to `target`, and its non-empty tables as CSV."""
    downloads = {}
    for name, file in get_table_paths(target).items():
        columns, iter_rows = TABLES[name]
        if write_table(file, columns, map(_round_cells, iter_rows(statistics)), for_excel=True):
            is_embeddable = file.stat().st_size <= MAX_EMBEDDED_BYTES
            downloads[file.name] = (
                encode_data_uri(file.read_bytes(), "text/csv") if is_embeddable else None
            )
        else:
            file.unlink()
    sites = list(tables.iter_site_rows(statistics))
    mapped_rows = [row for row, site in enumerate(sites) if site.latitude is not None]
    if statistics.coordinates_rounded:  # nearby sites would coincide
        mapped_rows = []
    listed_rows = sorted(sorted(range(len(sites)), key=lambda row: -sites[row].events)[:MAX_SITES])
    write_page(
        target,
        "survey.html",
        title=title,
        today=date.today(),
        statistics=statistics,
        period=methods.format_period(statistics),
        caveats=methods.list_caveats(statistics),
        interval_scope=methods.describe_intervals(statistics),
        is_partial=bool(methods.describe_selection(statistics)),
        methods=methods.describe_methods(statistics),
        species=list(tables.iter_species_rows(statistics)),
        image_uris={
            name: encode_image_uri(selected.image)
            for name, selected in statistics.representative_images.items()
        },
        sites=sites,
        listed_sites=listed_rows,
        max_species=MAX_SPECIES,
        site_map=mapped_rows and charts.render_site_map([sites[row] for row in mapped_rows]),
        species_maps=_build_species_maps(statistics, sites, mapped_rows),
        unmapped_count=len(sites) - len(mapped_rows),
        effort_chart=charts.render_effort_chart(statistics),
        format_polyline=charts.format_activity_polyline,
        min_events=MIN_EVENTS_FOR_ACTIVITY,
        compared_species=list(islice(statistics.clock_time_activity, MAX_OVERLAP_SPECIES)),
        overlaps={row[:3]: row.overlap for row in tables.iter_overlap_rows(statistics)},
        accumulation_chart=charts.render_accumulation_chart(statistics),
        downloads=downloads,
        format_number=_format_number,
    )


def _build_species_maps(
    statistics: SurveyStatistics, sites: list[tables.SiteRow], mapped_rows: list[int]
) -> dict[str, Any] | None:
    """Return an (x, y, radius) marker for each of `mapped_rows`, for the most frequent species.

    A marker's area is proportional to the site's rate divided by the species' maximum rate. Return
    None if there are too few or too many sites to map.
    """
    if not 1 < len(mapped_rows) <= MAX_MAPPED_SITES:
        return None
    points, kilometres = charts.project_sites([sites[row] for row in mapped_rows])
    rates = statistics.site_rates.value[mapped_rows]
    radii = np.sqrt(rates / np.maximum(rates.max(0), 1e-9)) * min(
        0.075, 0.33 / len(mapped_rows) ** 0.5
    )
    markers = {
        name: np.column_stack([points, radii[:, column]]).round(4).tolist()
        for column, name in enumerate(statistics.species[:MAX_SPECIES_MAPS])
    }
    return {"markers": markers, "kilometres": kilometres}


def _format_number(value: float) -> str:
    """Return `value` with 0, 1 or 2 decimals, depending on its magnitude."""
    return f"{value:,.{0 if value >= 100 or value < 0.005 else 1 if value >= 1 else 2}f}"


def _round_cells(row: tuple) -> list[Any]:
    return [round(float(cell), 5) if isinstance(cell, float) else cell for cell in row]
