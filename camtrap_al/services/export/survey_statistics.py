"""Survey statistics: event rates, occupancy, activity and species accumulation."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache

import numpy as np

from camtrap_al.domain.deployment import DeploymentIndex
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import SpeciesList
from camtrap_al.formats.analysis.events import EventLog, collect_events, count_events
from camtrap_al.formats.common.export_options import ExportOptions, Selection
from camtrap_al.formats.common.sharing import COARSE_DEGREES, round_coordinates
from camtrap_al.formats.common.text import format_truncated_list
from camtrap_al.services.export.representative_images import (
    RepresentativeImage,
    RepresentativeImageSelector,
)
from camtrap_al.services.export.survey import ProjectSurvey
from camtrap_al.statistics.ecology.accumulation import AccumulationCurve, compute_accumulation_curve
from camtrap_al.statistics.ecology.activity import ActivityDensity, compute_sun_time
from camtrap_al.statistics.ecology.effort import (
    OperationMatrix,
    build_operation_matrix,
    count_outage_nights,
)
from camtrap_al.statistics.ecology.events import Event, EventCounts
from camtrap_al.statistics.ecology.rates import Rates, estimate_event_rates
from camtrap_al.storage.acceptance import StoredCertificate
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


MIN_EVENTS_FOR_ACTIVITY = 10
PEOPLE_HINT = "Add --with-people if this one is not."
SENSITIVE_HINT = (
    "Add --round-sensitive to include sensitive species with coordinates rounded to "
    f"{COARSE_DEGREES} degrees. Add --with-sensitive for exact ones, if the report is private."
)


@dataclass(frozen=True)
class SurveyStatistics:
    """The data of a survey report.

    Site arrays have a row for each of `operation.names`. Their first columns are `all_species`.
    """

    options: ExportOptions
    selection: Selection  # with the species in the project's spelling
    species_list: SpeciesList
    deployments: DeploymentIndex  # one for each active period
    outage_nights: float
    operation: OperationMatrix
    event_log: EventLog
    events: list[Event]  # of `species`
    species: list[str]  # those selected, by descending event count
    all_species: list[str]  # `species`, then the others that are not withheld
    counts: EventCounts
    site_rates: Rates
    rates: Rates
    clock_time_activity: dict[str, ActivityDensity]
    sun_time_activity: dict[str, ActivityDensity]
    accumulation: AccumulationCurve
    representative_images: dict[str, RepresentativeImage]
    certificates: list[StoredCertificate]
    people_withheld: bool
    withheld_sensitive_species: list[str]
    coordinates_rounded: bool
    reset_clock_cameras: set[str]

    @property
    def all_event_count(self) -> int:
        """The number of events of `all_species`."""
        return int(self.counts.events[:, : len(self.all_species)].sum())


@log_duration(logger, "Computing survey statistics")
def compute_survey_statistics(
    project: Project,
    project_survey: ProjectSurvey,
    selection: Selection,
    options: ExportOptions,
    round_sensitive: bool = False,
) -> SurveyStatistics:
    """Return the statistics of `project_survey`, which was created with `selection`.

    `options` defines independent events. `round_sensitive` includes the sensitive species, with
    rounded coordinates and no images. Raise `UserError` if a selected species is withheld or there
    is no event to report.
    """
    survey = project_survey.to_survey()
    full_deployments = survey.get_deployments()
    image_selector = RepresentativeImageSelector(survey.get_restrictions())
    log = collect_events(
        survey.iter_distinct_media(), full_deployments, options, image_selector.add_candidate
    )
    deployments = full_deployments.split_at_outages()
    event_counts = Counter(event.species for event in log.events)
    people = (
        set()
        if options.with_people
        else set(filter(survey.species.is_person_or_vehicle, event_counts))
    )
    shows_sensitive = project_survey.with_sensitive or round_sensitive
    sensitive = set() if shows_sensitive else set(filter(survey.species.is_sensitive, event_counts))
    selected_names = project_survey.resolve_selected_species()
    for withheld, hint in ((people, PEOPLE_HINT), (sensitive, SENSITIVE_HINT)):
        if rejected_names := sorted(withheld.intersection(selected_names)):
            raise UserError(
                "A report is made for sharing, so it withholds "
                f"{format_truncated_list(rejected_names)}. {hint}"
            )
    public_names = sorted(
        event_counts.keys() - people - sensitive, key=lambda name: (-event_counts[name], name)
    )
    species = [name for name in public_names if not selected_names or name in selected_names]
    all_species = list(dict.fromkeys((*species, *public_names)))
    if not species:
        hint = " Label some with `camtrap-al review`." if log.media_counts[None] else ""
        notes = [*describe_withheld_species(sorted(sensitive), selected_names), *log.notes]
        raise UserError(" ".join([f"There is no event of an animal to report.{hint}", *notes]))
    events = [event for event in log.events if event.species in species]
    operation = build_operation_matrix(deployments.by_site)
    certificates = [
        certificate
        for certificate in project.acceptance.list_certificates()
        if certificate.is_valid
    ]
    # Label errors are distributed over all species, including those that the report omits.
    other_names = sorted(event_counts.keys() - set(all_species))
    counts = count_events(
        log, operation.names, [*all_species, *other_names], compute_error_bounds(certificates)
    )
    site_rates, rates = estimate_event_rates(counts, operation.trap_nights)
    events_by_species = defaultdict(list)
    for event in log.events:
        events_by_species[event.species].append(event)
    coordinates_rounded = survey.get_restrictions().rounds_coordinates
    public_deployments = (
        DeploymentIndex(map(round_coordinates, deployments)) if coordinates_rounded else deployments
    )
    return SurveyStatistics(
        options,
        replace(selection, species=selected_names),
        survey.species,
        public_deployments,
        sum(map(count_outage_nights, full_deployments.by_site.values())),
        operation,
        log,
        events,
        species,
        all_species,
        counts,
        site_rates,
        rates,
        clock_time_activity=_estimate_activity(
            {name: _get_clock_hours(events_by_species[name]) for name in species}
        ),
        sun_time_activity=_estimate_activity(
            {name: _compute_sun_hours(events_by_species[name], deployments) for name in species}
        ),
        accumulation=compute_accumulation_curve(
            operation, [_get_site_days(events_by_species[name]) for name in all_species]
        ),
        representative_images=image_selector.select_images(project, species),
        certificates=certificates,
        people_withheld=bool(people),
        withheld_sensitive_species=sorted(sensitive),
        coordinates_rounded=coordinates_rounded,
        reset_clock_cameras=project_survey.resolved_deployments.reset_clock_cameras,
    )


def describe_withheld_species(names: Sequence[str], selected_names: Sequence[str]) -> list[str]:
    """Return a note on the sensitive `names`, except names that `selected_names` excludes."""
    names = [name for name in names if not selected_names or name in selected_names]
    return (
        [f"Left out as sensitive: {format_truncated_list(names)}. {SENSITIVE_HINT}"]
        if names
        else []
    )


def compute_error_bounds(certificates: Sequence[StoredCertificate]) -> dict[str, float]:
    """Return the upper bound on the error rate of each species accepted by `certificates`."""
    max_errors: Counter[str] = Counter()
    accepted_counts: Counter[str] = Counter()
    for certificate in certificates:
        max_errors[certificate.species] += certificate.max_error_count
        accepted_counts[certificate.species] += certificate.accepted_count
    return {name: max_errors[name] / max(accepted_counts[name], 1) for name in accepted_counts}


def _estimate_activity(hours_by_species: dict[str, np.ndarray]) -> dict[str, ActivityDensity]:
    return {
        name: ActivityDensity(hours)
        for name, hours in hours_by_species.items()
        if len(hours) >= MIN_EVENTS_FOR_ACTIVITY
    }


def _get_clock_hours(events: Sequence[Event]) -> np.ndarray:
    times = (event.start for event in events)
    return np.array([time.hour + time.minute / 60 + time.second / 3600 for time in times])


def _compute_sun_hours(events: Sequence[Event], deployments: DeploymentIndex) -> np.ndarray:
    """Return the sun time of each of `events`, in hours.

    An event is omitted without coordinates or a time zone, or during polar day or night.
    """
    get_zone = cache(lambda deployment: deployment.zone)
    rows = [
        (
            event.start.replace(tzinfo=get_zone(deployment)).timestamp(),
            deployment.latitude,
            deployment.longitude,
        )
        for event in events
        if (deployment := deployments.find_active(event.camera, event.start))
        and deployment.timezone
        and deployment.latitude is not None
    ]
    seconds, latitudes, longitudes = np.array(rows, float).reshape(-1, 3).T
    hours = compute_sun_time(seconds.astype("datetime64[s]"), latitudes, longitudes)
    return hours[~np.isnan(hours)]


def _get_site_days(events: Sequence[Event]) -> set[tuple[str, date]]:
    return {(event.site, event.start.date()) for event in events}
