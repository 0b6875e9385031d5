"""The rows of the survey report's tables. Their field names are the CSV headers."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from camtrap_al.services.export.survey_statistics import SurveyStatistics
from camtrap_al.statistics.ecology.activity import (
    GRID_HOURS,
    GRID_SIZE,
    ActivityDensity,
    compute_overlap,
)

MAX_COMPARED_SPECIES = 40
CURVE_STEP = GRID_SIZE // 96  # 15 minutes


class SpeciesRateRow(NamedTuple):
    """The event counts, overall rate and naive occupancy of one species."""

    species: str
    events: int
    events_accepted: int
    events_guessed: int
    rate_per_100_nights: float
    rate_low: float
    rate_high: float
    sites: int
    naive_occupancy: float


class SiteRow(NamedTuple):
    """The coordinates, effort, and event and species counts of one site."""

    site: str
    latitude: float | None
    longitude: float | None
    cameras: int
    trap_nights: float
    events: int
    species: int


class SiteSpeciesRow(NamedTuple):
    """The event count and rate of one species at one site."""

    site: str
    species: str
    events: int
    rate_per_100_nights: float
    rate_low: float
    rate_high: float


class DeploymentRow(NamedTuple):
    """One active period of a camera, and the source of its dates."""

    camera: str
    site: str
    start: str
    end: str
    dates_from: str


class ActivityRow(NamedTuple):
    """The activity density of one species at one hour. `time` is `clock` or `sun`."""

    species: str
    time: str
    hour: float
    density: float  # per hour


class OverlapRow(NamedTuple):
    """The activity overlap coefficient of two species. `time` is `clock` or `sun`."""

    species: str
    other_species: str
    time: str
    overlap: float


class AccumulationRow(NamedTuple):
    """The cumulative effort, and observed and expected species counts, at the end of one day."""

    date: str
    trap_nights: float
    species: int
    species_expected: float


def iter_species_rows(statistics: SurveyStatistics) -> Iterator[SpeciesRateRow]:
    """Yield a row for each selected species in `statistics`."""
    counts, rates = statistics.counts, statistics.rates
    for column, name in enumerate(statistics.species):
        events, accepted, predicted = (
            int(array[:, column].sum())
            for array in (counts.events, counts.accepted, counts.predicted)
        )
        present = counts.events[:, column] > 0
        value, low, high = (array[column] for array in (rates.value, rates.low, rates.high))
        yield SpeciesRateRow(
            name, events, accepted, predicted, value, low, high, int(present.sum()), present.mean()
        )


def iter_site_rows(statistics: SurveyStatistics) -> Iterator[SiteRow]:
    """Yield a row for each site in `statistics`, counting all species that are not withheld."""
    operation, deployments = statistics.operation, statistics.deployments
    events = statistics.counts.events[:, : len(statistics.all_species)]
    for site, nights, site_events in zip(
        operation.names, operation.trap_nights, events, strict=True
    ):
        latitude, longitude = deployments.get_coordinates(site) or (None, None)
        camera_count = len({deployment.camera for deployment in deployments.by_site[site]})
        yield SiteRow(
            site,
            latitude,
            longitude,
            camera_count,
            nights,
            int(site_events.sum()),
            int((site_events > 0).sum()),
        )


def iter_site_species_rows(statistics: SurveyStatistics) -> Iterator[SiteSpeciesRow]:
    """Yield a row for each pair of a site and a selected species in `statistics`."""
    rates = statistics.site_rates
    cells = np.stack([statistics.counts.events, rates.value, rates.low, rates.high], axis=2)
    for site, row in zip(statistics.operation.names, cells, strict=True):
        for name, (events, *rate) in zip(statistics.species, row.tolist(), strict=False):
            yield SiteSpeciesRow(site, name, int(events), *rate)


def iter_deployment_rows(statistics: SurveyStatistics) -> Iterator[DeploymentRow]:
    """Yield a row for each active period in `statistics`."""
    for period in statistics.deployments:
        source = "deployments" if period.stated else "first and last photo"
        yield DeploymentRow(period.camera, period.site, str(period.start), str(period.end), source)


def iter_activity_rows(statistics: SurveyStatistics) -> Iterator[ActivityRow]:
    """Yield each species' activity density in `statistics` at 15-minute steps."""
    for time_scale, activities in _get_activity_by_time_scale(statistics).items():
        for name, activity in activities.items():
            densities = activity.compute_density()[::CURVE_STEP] * GRID_SIZE / 24
            for hour, density in zip(GRID_HOURS[::CURVE_STEP], densities, strict=True):
                yield ActivityRow(name, time_scale, hour, density)


def iter_overlap_rows(statistics: SurveyStatistics) -> Iterator[OverlapRow]:
    """Yield a row for each pair of the first `MAX_COMPARED_SPECIES` species in `statistics`."""
    for time_scale, activities in _get_activity_by_time_scale(statistics).items():
        for first, second in combinations(list(activities)[:MAX_COMPARED_SPECIES], 2):
            yield OverlapRow(
                first, second, time_scale, compute_overlap(activities[first], activities[second])
            )


def iter_accumulation_rows(statistics: SurveyStatistics) -> Iterator[AccumulationRow]:
    """Return an iterator with a row for each day of the survey in `statistics`."""
    curve = statistics.accumulation
    columns = curve.trap_nights.tolist(), curve.observed.tolist(), curve.expected.tolist()
    return map(AccumulationRow, map(str, statistics.operation.days), *columns, strict=False)


def _get_activity_by_time_scale(
    statistics: SurveyStatistics,
) -> dict[str, dict[str, ActivityDensity]]:
    return {"clock": statistics.clock_time_activity, "sun": statistics.sun_time_activity}
