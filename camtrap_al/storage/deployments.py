"""User-entered deployments, and the capture times of each camera's media."""

import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime

from camtrap_al.domain.deployment import Deployment, Outage
from camtrap_al.storage.media import parse_time
from camtrap_al.storage.state import StateKey, StateStore

# Keyed by `camera` and `started_at`, the primary key of the table `deployments`.
OutagesByDeployment = dict[str, dict[str, tuple[Outage, ...]]]
OUTAGES: StateKey[OutagesByDeployment] = StateKey("deployment_outages", OutagesByDeployment, {})


class DeploymentRepository:
    """The `deployments` table and its outages. Write inside `Project.write_transaction`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def list_deployments(self) -> list[Deployment]:
        """Return the stored deployments, with their outages."""
        outages = StateStore(self._db)[OUTAGES]
        rows = self._db.execute("SELECT * FROM deployments")
        return [
            Deployment(
                camera=camera,
                site=site,
                start=datetime.fromisoformat(start),
                end=datetime.fromisoformat(end),
                latitude=latitude,
                longitude=longitude,
                timezone=timezone,
                outages=outages.get(camera, {}).get(start, ()),
            )
            for camera, site, start, end, latitude, longitude, timezone in rows
        ]

    def replace_deployments(self, deployments: Iterable[Deployment]) -> None:
        """Store `deployments` and their outages, and delete all others."""
        self._db.execute("DELETE FROM deployments")
        outages: OutagesByDeployment = {}
        for deployment in deployments:
            start, end = deployment.start.isoformat(), deployment.end.isoformat()
            location = deployment.latitude, deployment.longitude, deployment.timezone
            self._db.execute(
                "INSERT INTO deployments VALUES (?, ?, ?, ?, ?, ?, ?)",
                (deployment.camera, deployment.site, start, end, *location),
            )
            if deployment.outages:
                outages.setdefault(deployment.camera, {})[start] = deployment.outages
        StateStore(self._db)[OUTAGES] = outages

    def get_capture_spans(self) -> dict[str, tuple[datetime, datetime] | None]:
        """Return each camera's first and last capture time, or None if it has no dated media."""
        rows = self._db.execute(
            "SELECT camera, min(taken_at), max(taken_at) FROM media WHERE copy_of ISNULL GROUP BY 1"
        )
        return {
            camera: (datetime.fromisoformat(first), datetime.fromisoformat(last)) if first else None
            for camera, first, last in rows
        }

    def list_capture_times(self, camera: str) -> list[datetime]:
        """Return the capture times of `camera` in ascending order, excluding duplicates."""
        rows = self._db.execute(
            "SELECT taken_at FROM media WHERE camera = ? AND taken_at NOT NULL "
            "AND copy_of ISNULL ORDER BY 1",
            (camera,),
        )
        return [datetime.fromisoformat(time) for (time,) in rows]

    def iter_capture_times(self) -> Iterator[tuple[str, datetime | None, str]]:
        """Yield the (camera, capture time, path) of each readable file that is not a duplicate."""
        rows = self._db.execute(
            "SELECT camera, taken_at, path FROM media WHERE problem IS NULL AND copy_of IS NULL"
        )
        return ((camera, parse_time(time), path) for camera, time, path in rows)
