"""Import a project's deployments, and resolve them from the database, a sheet or timestamps."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from camtrap_al.domain.deployment import Deployment, DeploymentIndex, expand_to_whole_days
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.camtrap_dp.sheets import find_sheet_file
from camtrap_al.formats.common.text import format_truncated_list
from camtrap_al.formats.deployments.sheet import (
    CameraNameResolver,
    find_ignored_columns,
    is_unfilled,
    read_deployments,
)
from camtrap_al.media.clocks import MIN_CLOCK_JUMP, ClockFault
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.services.ingestion.grouping import get_clock_warnings
from camtrap_al.storage.deployments import DeploymentRepository
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

# The digest of the project's deployments sheet at the last `import_deployments`.
SUPERSEDED_SHEET_DIGEST = StateKey("superseded_deployments_sheet", str, "")


@dataclass(frozen=True)
class ResolvedDeployments:
    """The deployments in effect, with notes on the assumptions made to resolve them."""

    deployments: DeploymentIndex
    cameras: list[str]  # every camera with media or a deployment
    reset_clock_cameras: set[str]  # cameras with an uncorrected clock reset
    notes: list[str]

    def clear_invalid_timestamp(self, record: MediaRecord) -> MediaRecord:
        """Return `record`, without its timestamp if a clock reset has made that unreliable.

        That is the case if its camera's clock was reset and it lies in no active period.
        """
        camera, time = record.camera, record.taken_at
        if (
            time
            and camera in self.reset_clock_cameras
            and not self.deployments.find_active(camera, time)
        ):
            return record._replace(taken_at=None)
        return record


@dataclass(frozen=True)
class ExcludedMedia:
    """The paths, by camera, of the media that lie in no active period."""

    outside_deployments: dict[str, list[str]]
    in_outages: dict[str, list[str]]


def get_sheets_directory(project: Project) -> Path:
    """Return the default directory of the Camtrap DP sheets of `project`."""
    return project.directory / "survey"


def import_deployments(project: Project, file: Path) -> None:
    """Replace the deployments of `project` with the deployments in `file`."""
    repository = DeploymentRepository(project.db)
    deployments = read_deployments(file, repository.get_capture_spans())
    with project.write_transaction():
        repository.replace_deployments(deployments)
        project.state[SUPERSEDED_SHEET_DIGEST] = _compute_hex_digest(
            find_sheet_file(get_sheets_directory(project), "deployments")
        )


def describe_ignored_columns(file: Path) -> list[str]:
    """Return a note that names every ignored column of the deployment table `file`, or no note."""
    if headers := ", ".join(f"'{header}'" for header in find_ignored_columns(file)):
        return [
            f"Ignored columns of {file}: {headers}. Outages are read only from columns named "
            "like Problem1_from and Problem1_to."
        ]
    return []


def resolve_deployments(
    project: Project, sheets_directory: Path | None = None
) -> ResolvedDeployments:
    """Return the deployments in effect for `project`.

    A filled Camtrap DP sheet overrides the stored deployments if `sheets_directory` is given or the
    sheet has changed since they were imported. A camera without a deployment gets one that spans
    the days of its media.
    """
    repository = DeploymentRepository(project.db)
    spans = repository.get_capture_spans()
    sheet = find_sheet_file(sheets_directory or get_sheets_directory(project), "deployments")
    is_superseded = (
        not sheets_directory
        and _compute_hex_digest(sheet) == project.state[SUPERSEDED_SHEET_DIGEST]
    )
    notes = []
    if sheet.exists() and not is_superseded and not is_unfilled(sheet):
        stated = read_deployments(sheet, spans)
        notes.append(f"The deployments are those in {sheet}.")
        notes += describe_ignored_columns(sheet)
    else:
        resolve_camera = CameraNameResolver(spans)
        stated = [
            deployment._replace(camera=resolve_camera(deployment.camera))
            for deployment in repository.list_deployments()
        ]
    if not any(spans.values()):
        stated = []
    listed = {deployment.camera for deployment in stated}
    reset_cameras = {
        warning.camera
        for warning in get_clock_warnings(project)
        if warning.fault == ClockFault.RESET
    }
    unlisted = {camera: span for camera, span in spans.items() if span and camera not in listed}
    inferred = [
        Deployment(camera, camera, *expand_to_whole_days(first.date(), last.date()), stated=False)
        for camera, span in unlisted.items()
        for first, last in (
            _split_at_clock_jumps(repository.list_capture_times(camera))
            if camera in reset_cameras
            else [span]
        )
    ]
    if inferred:
        camera_text = f" for {format_truncated_list([*unlisted])}" if stated else ""
        notes.append(
            f"There are no deployments{camera_text}, so each camera is taken to have run from "
            "the day of its first photo to that of its last. "
            "Enter the true dates with `camtrap-al deployments FILE`."
        )
    if reset_cameras:
        notes.append(
            f"Cameras whose clock was reset, so that some of their times are wrong: "
            f"{format_truncated_list(sorted(reset_cameras))}. Correct them with `camtrap-al clock`."
        )
    if without_media := sorted(listed - spans.keys()):
        notes.append(
            f"Cameras with no photo in the project are taken to have seen nothing: "
            f"{format_truncated_list(without_media)}. "
            "If their cards are still to come, add those first."
        )
    # Effort without dated media would be counted as false absences.
    if undated := [camera for camera, span in spans.items() if span is None]:
        notes.append(f"Cameras with no dated photo, left out: {format_truncated_list(undated)}.")
    usable = [deployment for deployment in stated if deployment.camera not in undated]
    return ResolvedDeployments(
        DeploymentIndex([*usable, *inferred]), sorted({*spans, *listed}), reset_cameras, notes
    )


def find_excluded_media(project: Project, deployments: DeploymentIndex) -> ExcludedMedia:
    """Return the dated media of `project` that lie in no active period of `deployments`."""
    excluded = ExcludedMedia({}, {})
    for camera, time, path in DeploymentRepository(project.db).iter_capture_times():
        if time and not deployments.find_active(camera, time):
            in_outage = deployments.is_in_outage(camera, time)
            paths_by_camera = excluded.in_outages if in_outage else excluded.outside_deployments
            paths_by_camera.setdefault(camera, []).append(path)
    return excluded


def _split_at_clock_jumps(times: list[datetime]) -> Iterator[tuple[datetime, datetime]]:
    """Return the (first, last) of each run of the sorted `times` that has no clock jump.

    The gap between a clock's factory date and the true date must not count as effort.
    """
    jumps = [
        index for index in range(1, len(times)) if times[index] - times[index - 1] > MIN_CLOCK_JUMP
    ]
    return ((times[start], times[stop - 1]) for start, stop in pairwise([0, *jumps, len(times)]))


def _compute_hex_digest(file: Path) -> str:
    return (compute_file_digest(file) or b"").hex()
