"""Deployments: the site, period and outages of each camera."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

ONE_SECOND = timedelta(seconds=1)
_get_start = attrgetter("start")


def expand_to_whole_days(first_day: date, last_day: date) -> tuple[datetime, datetime]:
    """Return the first second of `first_day` and the last second of `last_day`."""
    return datetime.combine(first_day, time.min), datetime.combine(last_day, time(23, 59, 59))


@dataclass(frozen=True)
class Outage:
    """A period of a deployment in which the camera did not work. Both limits are inclusive."""

    start: datetime
    end: datetime


class Deployment(NamedTuple):
    """One camera at one site from `start` to `end`. It is active except during `outages`."""

    camera: str
    site: str
    start: datetime  # naive, in camera time
    end: datetime  # inclusive
    latitude: float | None = None
    longitude: float | None = None
    timezone: str | None = None  # of the camera's clock: `Europe/Berlin` or `+02:00`
    stated: bool = True  # False if the period is inferred from the camera's media timestamps
    outages: tuple[Outage, ...] = ()  # sorted and disjoint; they may extend past a changed limit

    @property
    def zone(self) -> tzinfo | None:
        """The parsed `timezone`, or None if it is not set."""
        if not self.timezone:
            return None
        if self.timezone[0] in "+-":
            return datetime.strptime(self.timezone, "%z").tzinfo
        return ZoneInfo(self.timezone)

    def to_clock_time(self, timestamp: datetime) -> datetime:
        """Return `timestamp` as a naive time on the camera's clock."""
        if timestamp.tzinfo and self.timezone:
            timestamp = timestamp.astimezone(self.zone)
        return timestamp.replace(tzinfo=None)

    def clip_outages(self) -> list[Outage]:
        """Return the parts of `outages` that lie between `start` and `end`."""
        return [
            Outage(max(outage.start, self.start), min(outage.end, self.end))
            for outage in self.outages
            if outage.start <= self.end and outage.end >= self.start
        ]

    def split_at_outages(self) -> list[Deployment]:
        """Return one deployment without outages for each active period, which may be none."""
        outages = self.clip_outages()
        starts = [self.start, *(outage.end + ONE_SECOND for outage in outages)]
        ends = [*(outage.start - ONE_SECOND for outage in outages), self.end]
        return [
            self._replace(start=start, end=end, outages=())
            for start, end in zip(starts, ends, strict=True)
            if start <= end
        ]

    def is_in_outage(self, timestamp: datetime) -> bool:
        """Return whether one of `outages` contains `timestamp`."""
        started_count = bisect_right(self.outages, timestamp, key=_get_start)
        return started_count > 0 and timestamp <= self.outages[started_count - 1].end


class DeploymentIndex:
    """A survey's deployments, indexed by camera and by site.

    The deployments of one camera are sorted by start and do not overlap.
    """

    def __init__(self, deployments: Iterable[Deployment] = ()) -> None:
        self.by_camera: dict[str, list[Deployment]] = {}
        self.by_site: dict[str, list[Deployment]] = defaultdict(list)
        for deployment in sorted(deployments, key=attrgetter("camera", "start")):
            self.by_camera.setdefault(deployment.camera, []).append(deployment)
            self.by_site[deployment.site].append(deployment)
        self.by_site = dict(sorted(self.by_site.items()))

    def __iter__(self) -> Iterator[Deployment]:
        return (deployment for group in self.by_camera.values() for deployment in group)

    def __bool__(self) -> bool:
        return bool(self.by_camera)

    def split_at_outages(self) -> DeploymentIndex:
        """Return the active periods as deployments. A camera or site with none is omitted."""
        return DeploymentIndex(
            period for deployment in self for period in deployment.split_at_outages()
        )

    def find_active(self, camera: str, time: datetime) -> Deployment | None:
        """Return the deployment in which `camera` was active at `time`, or None."""
        deployment = self._find_containing_deployment(camera, time)
        return None if deployment is None or deployment.is_in_outage(time) else deployment

    def is_in_outage(self, camera: str, time: datetime) -> bool:
        """Return whether `time` lies within an outage of one of the deployments of `camera`."""
        deployment = self._find_containing_deployment(camera, time)
        return deployment is not None and deployment.is_in_outage(time)

    def _find_containing_deployment(self, camera: str, time: datetime) -> Deployment | None:
        deployments = self.by_camera.get(camera, ())
        started_count = bisect_right(deployments, time, key=_get_start)
        return (
            deployments[started_count - 1]
            if started_count and time <= deployments[started_count - 1].end
            else None
        )

    def find_nearest_deployment(self, camera: str, time: datetime | None) -> Deployment | None:
        """Return the deployment of `camera` that contains `time`, or else the closest one."""
        deployments = self.by_camera.get(camera)
        if not deployments or time is None or len(deployments) == 1:
            return deployments[0] if deployments else None
        return self._find_containing_deployment(camera, time) or min(
            deployments, key=lambda deployment: max(deployment.start - time, time - deployment.end)
        )

    def get_site(self, camera: str, time: datetime | None) -> str:
        """Return the site of `camera` at `time`, or `camera` itself if it has no deployment."""
        deployment = self.find_nearest_deployment(camera, time)
        return deployment.site if deployment else camera

    def get_coordinates(self, site: str) -> tuple[float, float] | None:
        """Return the first (latitude, longitude) among the deployments of `site`, or None."""
        for deployment in self.by_site[site]:
            if deployment.latitude is not None and deployment.longitude is not None:
                return deployment.latitude, deployment.longitude
        return None
