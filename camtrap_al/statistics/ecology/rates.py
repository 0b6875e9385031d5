"""Events per 100 trap-nights, with intervals that cover sampling and label errors.

The event count is first widened to the minimum and maximum that the labels allow. Each bound then
gets a Poisson limit, which is scaled by the overdispersion between sites if there are enough.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from camtrap_al.statistics.ecology.events import EventCounts

TAIL_PROBABILITY = 0.025
PER_NIGHTS = 100
# With fewer sites, the variance between them is too uncertain for a useful interval.
MIN_SITES_FOR_DISPERSION = 5


@dataclass(frozen=True)
class Rates:
    """Events per `PER_NIGHTS` trap-nights, with the limits of their 95% intervals."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def estimate_event_rates(counts: EventCounts, trap_nights: np.ndarray) -> tuple[Rates, Rates]:
    """Return the rates by site, shape [sites, species], and overall, shape [species].

    `trap_nights`, shape [sites], is the effort for each row of `counts`.
    """
    # Each wrong label may have added a false event or removed a true one.
    min_events = counts.events - counts.predicted - np.minimum(counts.accepted, counts.max_errors)
    max_events = (
        counts.events
        - counts.predicted
        + _estimate_missed_events(counts)
        + counts.unlabelled_bursts[:, None]
    )
    max_events = np.maximum(max_events, counts.events)
    by_site = _compute_poisson_rates(
        counts.events, min_events, max_events, trap_nights[:, None], 1.0
    )
    dispersion = _estimate_dispersion(counts.events, trap_nights)
    overall = _compute_poisson_rates(
        counts.events.sum(0), min_events.sum(0), max_events.sum(0), trap_nights.sum(), dispersion
    )
    return by_site, overall


def _estimate_missed_events(counts: EventCounts) -> np.ndarray:
    """Return the events that may be mislabelled as another class, shape [sites, species].

    Half of the label errors are distributed in proportion to the site's events. The other half are
    distributed uniformly, because a model misses rare species more often than common ones.
    """
    events = counts.events
    site_fractions = (events + 1 / events.shape[1]) / (events.sum(1, keepdims=True) + 1)
    fractions = (site_fractions + 1 / events.shape[1]) / 2
    # The true species differs from the wrong label, so renormalise over the other species.
    redistributed = counts.max_errors / np.maximum(1 - fractions, 1e-9)
    from_species = redistributed.sum(1, keepdims=True) - redistributed
    return fractions * (from_species + counts.max_other_errors[:, None])


def _estimate_dispersion(events: np.ndarray, trap_nights: np.ndarray) -> np.ndarray | float:
    """Return the ratio of each species' total's variance to the Poisson variance, at least 1."""
    site_count, totals = len(trap_nights), events.sum(0)
    if site_count < MIN_SITES_FOR_DISPERSION:
        return 1.0
    residuals = events - np.outer(trap_nights / trap_nights.sum(), totals)
    variance = site_count / (site_count - 1) * (residuals**2).sum(0)
    t_correction = (stdtrit(site_count - 1, TAIL_PROBABILITY) / ndtri(TAIL_PROBABILITY)) ** 2
    ratio = variance / np.maximum(totals, 1)
    return 1 + np.maximum(ratio - 1, 0) * t_correction


def _compute_poisson_rates(
    events: np.ndarray,
    min_events: np.ndarray,
    max_events: np.ndarray,
    trap_nights: np.ndarray,
    dispersion: np.ndarray | float,
) -> Rates:
    """Return quasi-Poisson rates whose limits come from `min_events` and `max_events`."""
    low = dispersion * gammaincinv(np.maximum(min_events / dispersion, 1e-9), TAIL_PROBABILITY)
    high = dispersion * gammaincinv(max_events / dispersion + 1, 1 - TAIL_PROBABILITY)
    scale = PER_NIGHTS / trap_nights
    return Rates(events * scale, low * scale, high * scale)
