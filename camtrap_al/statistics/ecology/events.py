"""Independent events, as camtrapR defines them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from camtrap_al.domain.annotation import Observation, Source


class Sighting(NamedTuple):
    """The observations of one species in one media file."""

    time: datetime
    path: str
    camera: str
    source: Source
    groups: tuple[Observation, ...]


@dataclass(frozen=True, slots=True)
class Event:
    """One independent visit of a species to a site, across all of the site's cameras."""

    site: str
    species: str
    sightings: list[Sighting]  # sorted by time
    gap: timedelta  # since the previous event; zero for the first at its site

    @property
    def start(self) -> datetime:
        """The time of the first sighting."""
        return self.sightings[0].time

    @property
    def end(self) -> datetime:
        """The time of the last sighting."""
        return self.sightings[-1].time

    @property
    def camera(self) -> str:
        """The camera of the first sighting."""
        return self.sightings[0].camera

    @property
    def source(self) -> Source:
        """The most reliable label source, since one correct sighting confirms the event."""
        sources = {sighting.source for sighting in self.sightings}
        if Source.HUMAN in sources:
            return Source.HUMAN
        return Source.ACCEPTED if Source.ACCEPTED in sources else Source.MODEL


def iter_independent_events(
    site: str,
    species: str,
    sightings: list[Sighting],
    interval: timedelta,
    from_last_sighting: bool,
) -> Iterator[Event]:
    """Yield the events formed by the non-empty `sightings` of `species` at `site`.

    A sighting starts a new event if it is at least `interval` after the start of the previous
    event, or after its end if `from_last_sighting`.
    """
    first, *remaining = sorted(sightings, key=lambda sighting: sighting[:2])
    event = Event(site, species, [first], timedelta())
    for sighting in remaining:
        gap = sighting.time - event.sightings[-1 if from_last_sighting else 0].time
        if gap and gap >= interval:
            yield event
            event = Event(site, species, [], gap)
        event.sightings.append(sighting)
    yield event


@dataclass(frozen=True)
class EventCounts:
    """Event counts and label error bounds. Arrays have shape [sites, species] unless noted."""

    events: np.ndarray
    accepted: np.ndarray  # events whose most reliable label is an accepted prediction
    predicted: np.ndarray  # events with only unaccepted predictions
    max_errors: np.ndarray  # upper bound on the bursts wrongly accepted as this species
    max_other_errors: np.ndarray  # [sites]: the same bound for `empty` and unlisted labels
    unlabelled_bursts: np.ndarray  # [sites]: bursts with neither a human nor an accepted label
