"""Collect a survey's independent events and label coverage in one pass over its media."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache

import numpy as np

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, Observation, Scope, Source
from camtrap_al.domain.deployment import DeploymentIndex
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.common.export_options import ExportOptions, IntervalFrom
from camtrap_al.formats.common.survey import iter_with_timestamps
from camtrap_al.formats.common.text import format_truncated_list
from camtrap_al.statistics.ecology.effort import SiteDay
from camtrap_al.statistics.ecology.events import (
    Event,
    EventCounts,
    Sighting,
    iter_independent_events,
)


@dataclass
class EventLog:
    """A survey's events, sorted by site, species and time, with counts of unresolved media.

    Only media within an active period of a deployment contribute events.
    """

    events: list[Event] = field(default_factory=list)
    media_counts: Counter[Source | None] = field(default_factory=Counter)
    # By site and label: the number of bursts, or of media if they were certified individually.
    accepted_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    unresolved_burst_counts: Counter[str] = field(default_factory=Counter)  # by site
    unlabelled_days: set[SiteDay] = field(default_factory=set)
    predicted_days: set[SiteDay] = field(default_factory=set)
    out_of_deployment_counts: Counter[str] = field(default_factory=Counter)  # by camera
    undated_count: int = 0  # media
    undated_sites: set[str] = field(default_factory=set)  # sites with possible undated events
    notes: list[str] = field(default_factory=list)


def require_dates(deployments: DeploymentIndex) -> DeploymentIndex:
    """Return `deployments`, or raise `UserError` if it is empty because no media has a date."""
    if not deployments:
        raise UserError(
            "No photo has a date, so there are no events and no effort to report. Give the "
            "photos' times with `camtrap-al add --metadata TABLE`, or export the format csv."
        )
    return deployments


def collect_events(
    records: Iterable[MediaRecord],
    deployments: DeploymentIndex,
    options: ExportOptions,
    on_counted: Callable[[MediaRecord], None] = lambda record: None,
) -> EventLog:
    """Return the log of the events in `records`, which are ordered by camera and burst.

    `options` sets the species and the independence rule. `on_counted` is called with each record
    that lies in an active period of `deployments`.
    """
    require_dates(deployments)
    log = EventLog()
    sightings: dict[tuple[str, str], list[Sighting]] = defaultdict(list)
    last_unresolved_burst = last_accepted_burst = None
    for record, timestamp in iter_with_timestamps(records):
        source, burst = record.source, record.burst or record.path
        if record.problem and not source:
            continue
        if timestamp is None:
            log.undated_count += 1
            if not record.is_trusted or _group_by_species(record.observations, options.species):
                for site in {
                    candidate.site for candidate in deployments.by_camera.get(record.camera, ())
                }:
                    log.undated_sites.add(site)
                    log.unresolved_burst_counts[site] += burst != last_unresolved_burst
                last_unresolved_burst = burst
            continue
        if (deployment := deployments.find_active(record.camera, timestamp)) is None:
            log.out_of_deployment_counts[record.camera] += 1
            continue
        on_counted(record)
        site = deployment.site
        log.media_counts[source] += 1
        if source is Source.ACCEPTED:
            if burst != last_accepted_burst or record.scope is Scope.PHOTO:
                log.accepted_counts[site, record.observations[0].species] += 1
            last_accepted_burst = burst
        elif source is not Source.HUMAN:
            log.unresolved_burst_counts[site] += burst != last_unresolved_burst
            last_unresolved_burst = burst
            (log.predicted_days if source else log.unlabelled_days).add((site, timestamp.date()))
        for species, groups in _group_by_species(record.observations, options.species):
            assert source  # a record with observations always has a source
            sighting = Sighting(timestamp, record.path, deployment.camera, source, groups)
            sightings[site, species].append(sighting)
    interval = timedelta(minutes=options.interval_minutes)
    from_last_record = options.interval_from is IntervalFrom.LAST_RECORD
    for (site, species), site_sightings in sorted(sightings.items()):
        log.events += iter_independent_events(
            site, species, site_sightings, interval, from_last_record
        )
    log.notes = _build_notes(log)
    return log


def describe_independence_rule(options: ExportOptions) -> str:
    """Return a sentence that states the independence interval set by `options`."""
    reference_point = "last photo" if options.interval_from is IntervalFrom.LAST_RECORD else "start"
    return (
        f"An event is independent if it began at least {options.interval_minutes} minutes after "
        f"the {reference_point} of the previous event of that species at that site."
    )


@lru_cache(maxsize=4096)
def _group_by_species(
    observations: tuple[Observation, ...], selected_species: tuple[str, ...]
) -> list[tuple[str, tuple[Observation, ...]]]:
    """Return `observations` grouped by species, limited to `selected_species` if any is given."""
    names = dict.fromkeys(observation.species for observation in observations)
    return [
        (name, tuple(group for group in observations if group.species == name))
        for name in names
        if name not in (EMPTY, UNKNOWN) and (not selected_species or name in selected_species)
    ]


def _build_notes(log: EventLog) -> list[str]:
    notes = []
    if log.undated_count:
        notes.append(f"Photos without a time, left out: {log.undated_count:,}.")
    if log.out_of_deployment_counts:
        notes.append(
            "Photos outside their camera's deployments or during an outage, left out: "
            f"{log.out_of_deployment_counts.total():,}, from "
            f"{format_truncated_list(list(log.out_of_deployment_counts))}. Check those dates and "
            "clocks."
        )
    if log.media_counts[None]:
        notes.append(
            f"{log.media_counts[None]:,} of {log.media_counts.total():,} photos have neither a "
            "human nor an accepted label yet, so events may be missing."
        )
    if log.media_counts[Source.MODEL]:
        predicted_count = sum(event.source is Source.MODEL for event in log.events)
        notes.append(
            f"{predicted_count:,} of {len(log.events):,} events rest on the model's guesses alone."
        )
    return notes


def count_events(
    log: EventLog, sites: Sequence[str], species: Sequence[str], error_bounds: Mapping[str, float]
) -> EventCounts:
    """Return the event counts in `log` as arrays of shape [len(sites), len(species)].

    `error_bounds` maps each accepted label to the certified upper bound on its error rate.
    """
    row_indices = {site: row for row, site in enumerate(sites)}
    column_indices = {name: column for column, name in enumerate(species)}
    counts_by_source = {
        source: np.zeros((len(row_indices), len(column_indices))) for source in Source
    }
    for event in log.events:
        if event.species in column_indices:
            counts_by_source[event.source][
                row_indices[event.site], column_indices[event.species]
            ] += 1
    error_counts = np.zeros((len(row_indices), len(column_indices) + 1))
    for (site, label), accepted_count in log.accepted_counts.items():
        error_counts[row_indices[site], column_indices.get(label, -1)] += (
            accepted_count * error_bounds.get(label, 0)
        )
    return EventCounts(
        events=np.sum(list(counts_by_source.values()), axis=0),
        predicted=counts_by_source[Source.MODEL],
        accepted=counts_by_source[Source.ACCEPTED],
        max_errors=error_counts[:, :-1],
        max_other_errors=error_counts[:, -1],
        unlabelled_bursts=np.array([log.unresolved_burst_counts[site] for site in sites], float),
    )
