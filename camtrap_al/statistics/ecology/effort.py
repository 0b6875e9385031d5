"""Camera effort by day and by occasion, and detection histories."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import numpy as np

from camtrap_al.domain.deployment import ONE_SECOND, Deployment
from camtrap_al.domain.errors import UserError

SECONDS_PER_DAY = 86_400
MAX_CELLS = 40_000_000


SiteDay = tuple[str, date]


@dataclass(frozen=True)
class OperationMatrix:
    """The fraction of each day on which each site or camera was active, as in camtrapR."""

    names: list[str]
    first_day: date
    daily_effort: np.ndarray  # [names, days]; NaN before setup and after retrieval, 0 in an outage

    @property
    def days(self) -> list[date]:
        """The date of each column."""
        return [self.first_day + timedelta(day) for day in range(self.daily_effort.shape[1])]

    @property
    def trap_nights(self) -> np.ndarray:
        """The total effort of each row, in days."""
        return np.asarray(np.nansum(self.daily_effort, axis=1, dtype=np.float64))


def build_operation_matrix(groups: Mapping[str, Sequence[Deployment]]) -> OperationMatrix:
    """Return a matrix with a row for each of `groups`, active while any of its cameras is.

    Raise `UserError` if it would exceed `MAX_CELLS`.
    """
    first_day = min(deployment.start for group in groups.values() for deployment in group).date()
    last_day = max(deployment.end for group in groups.values() for deployment in group).date()
    day_count = (last_day - first_day).days + 1
    if day_count * len(groups) > MAX_CELLS:
        raise UserError(
            f"The survey runs from {first_day} to {last_day}, which is too long for a table of "
            "its days. Correct the clocks, give deployments, or limit it with --from and --to."
        )
    effort = np.full((len(groups), day_count), np.nan, np.float32)
    midnight = datetime.combine(first_day, time.min)

    def compute_span(deployment: Deployment) -> tuple[int, int]:
        """Return the half-open range of `deployment`, in seconds since `midnight`."""
        start, end = deployment.start - midnight, deployment.end - midnight
        return start // ONE_SECOND, end // ONE_SECOND + 1

    for row, group in zip(effort, groups.values(), strict=True):
        spans_by_camera = defaultdict(list)
        for deployment in group:
            spans_by_camera[deployment.camera].append(compute_span(deployment))
        for spans in spans_by_camera.values():
            row[min(spans)[0] // SECONDS_PER_DAY : (max(spans)[1] - 1) // SECONDS_PER_DAY + 1] = 0
        periods = (period for deployment in group for period in deployment.split_at_outages())
        for start, end in _merge_spans(map(compute_span, periods)):
            first, last = start // SECONDS_PER_DAY, (end - 1) // SECONDS_PER_DAY
            edges = np.clip(np.arange(first, last + 2) * SECONDS_PER_DAY, start, end)
            row[first : last + 1] += np.diff(edges) / SECONDS_PER_DAY
    return OperationMatrix(list(groups), first_day, effort)


def count_outage_nights(site_deployments: Sequence[Deployment]) -> float:
    """Return the trap-nights that outages remove from the `site_deployments` of one site."""
    uninterrupted = [deployment._replace(outages=()) for deployment in site_deployments]
    operation = build_operation_matrix({"uninterrupted": uninterrupted, "active": site_deployments})
    uninterrupted_nights, active_nights = operation.trap_nights
    return float(uninterrupted_nights - active_nights)


def _merge_spans(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


@dataclass(frozen=True)
class Occasions:
    """The effort and detections of one species, as arrays of shape [sites, occasions]."""

    first_days: list[date]
    effort: np.ndarray  # in days
    complete: np.ndarray  # the site was active on every day of the occasion
    detected: np.ndarray
    unlabelled: np.ndarray  # the occasion has unlabelled media that may show the species

    def build_detection_history(
        self, *, partial_detections: bool, partial_absences: bool
    ) -> np.ndarray:
        """Return a [sites, occasions] array of 1 (detected), 0 (not detected) and NaN (unknown).

        `partial_detections` and `partial_absences` allow a 1 and a 0 in an incomplete occasion.
        """
        history = np.full(self.effort.shape, np.nan)
        allows_absence = (self.effort > 0) if partial_absences else self.complete
        history[allows_absence & ~self.unlabelled] = 0
        history[self.detected & (self.complete | partial_detections)] = 1
        return history


def divide_into_occasions(
    operation: OperationMatrix,
    occasion_days: int,
    detections: Iterable[SiteDay],
    unlabelled: Iterable[SiteDay],
) -> Occasions:
    """Return `operation` aggregated into occasions of `occasion_days`, from its first day.

    `detections` are the site-days with an event, and `unlabelled` those with unlabelled media.
    """
    effort = np.nan_to_num(operation.daily_effort).round(4)
    starts = np.arange(0, effort.shape[1], occasion_days)
    rows = {site: row for row, site in enumerate(operation.names)}

    def build_mask(site_days: Iterable[SiteDay]) -> np.ndarray:
        mask = np.zeros((len(rows), len(starts)), bool)
        for site, day in site_days:
            mask[rows[site], (day - operation.first_day).days // occasion_days] = True
        return mask

    return Occasions(
        first_days=operation.days[::occasion_days],
        effort=np.add.reduceat(effort, starts, axis=1),
        complete=np.add.reduceat(effort > 0, starts, axis=1, dtype=np.int32) == occasion_days,
        detected=build_mask(detections),
        unlabelled=build_mask(unlabelled),
    )
