"""Species accumulation curves and sample-based rarefaction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from camtrap_al.statistics.ecology.effort import OperationMatrix, SiteDay


@dataclass(frozen=True)
class AccumulationCurve:
    """Cumulative values at the end of each survey day, as arrays of shape [days]."""

    trap_nights: np.ndarray
    observed: np.ndarray  # species count
    expected: np.ndarray  # mean species count over random orderings of the site-days


def compute_accumulation_curve(
    operation: OperationMatrix, site_days: Sequence[Collection[SiteDay]]
) -> AccumulationCurve:
    """Return the observed and expected species counts over the days of `operation`.

    `site_days` has, for each species, the (site, day) pairs with an event.
    """
    sample_sizes = np.cumsum((operation.daily_effort > 0).sum(axis=0))
    first_day_indices = [
        (min(day for _, day in days) - operation.first_day).days for days in site_days
    ]
    return AccumulationCurve(
        trap_nights=np.cumsum(np.nansum(operation.daily_effort, axis=0, dtype=np.float64)),
        observed=np.cumsum(np.bincount(first_day_indices, minlength=len(sample_sizes))),
        expected=compute_rarefaction(
            np.array([len(days) for days in site_days]), sample_sizes[-1], sample_sizes
        ),
    )


def compute_rarefaction(
    incidences: np.ndarray, unit_count: int, sample_sizes: np.ndarray
) -> np.ndarray:
    """Return the expected species count at each of `sample_sizes`, shape [samples].

    Samples are drawn without replacement from `unit_count` units. `incidences`, shape [species],
    has the number of units that contain each species.
    """
    absences, draws = unit_count - incidences[None, :], sample_sizes[:, None]
    log_miss_probability = (
        gammaln(absences + 1)
        - gammaln(np.maximum(absences - draws, 0) + 1)
        - gammaln(unit_count + 1)
        + gammaln(unit_count - draws + 1)
    )
    return (1 - np.where(draws <= absences, np.exp(np.minimum(log_miss_probability, 0)), 0)).sum(
        axis=1
    )
