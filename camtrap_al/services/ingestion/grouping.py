"""Derive duplicates, bursts, the holdout and clock warnings from media metadata."""

import logging
from dataclasses import dataclass

import numpy as np

from camtrap_al.media.bursts import find_bursts
from camtrap_al.media.clocks import find_clock_problems
from camtrap_al.media.sequences import count_invalid_sequence_ids
from camtrap_al.services.holdout import compute_random_key, update_holdout
from camtrap_al.storage.groups import CameraShots
from camtrap_al.storage.inventory import MediaTotals
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import REVISION, StateKey
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClockWarning:
    """A suspected clock error in a range of one camera's media. The fields are serialised."""

    camera: str
    fault: str
    text: str
    first_path: str
    last_path: str


# Set by every change to media metadata, and cleared by `regroup_media`.
GROUPING_STALE = StateKey("unsettled", bool, False)
CLOCK_WARNINGS: StateKey[list[ClockWarning]] = StateKey("clocks", list[ClockWarning], [])
# Warnings of an ambiguous date order, which regrouping copies into `CLOCK_WARNINGS`.
DATE_WARNINGS: StateKey[list[ClockWarning]] = StateKey("date_notes", list[ClockWarning], [])
CLOCK_WARNINGS_STALE = StateKey("clocks_stale", bool, False)  # set by the migration to format 4
TOTALS: StateKey[MediaTotals | None] = StateKey("totals", MediaTotals, None)
REJECTED_SEQUENCE_COUNT = StateKey("doubted_sequences", int, 0)


@log_duration(logger, "Grouping into cameras and bursts")
def regroup_media(project: Project) -> None:
    """Recompute the duplicates, bursts, holdout and clock warnings of `project`, if stale."""
    if not project.state[GROUPING_STALE] and not project.grouping.has_unassigned_media():
        return
    with project.write_transaction():
        seed = project.seed
        project.grouping.set_random_keys(
            (media_id, compute_random_key(digest, seed))
            for media_id, digest in project.grouping.list_media_without_random_key()
        )
        project.grouping.mark_duplicates()
    # The slow part runs outside the write transaction, so that it does not block labelling.
    bursts, warnings, rejected_count = [], [], 0
    unread_ids = np.array(project.grouping.list_unread_ids(), int)
    for camera_shots in project.grouping.iter_camera_shots():
        bursts.append(_compute_burst_pairs(camera_shots))
        rejected_count += count_invalid_sequence_ids(camera_shots.shots)
        warnings += _build_clock_warnings(camera_shots)
    pairs = np.concatenate([np.empty((0, 2), int), *bursts])
    # A burst adjacent to an unread file may include that file, so it is deferred.
    incomplete_bursts = pairs[np.isin(pairs[:, 0], [unread_ids - 1, unread_ids + 1]), 1]
    pairs = pairs[~np.isin(pairs[:, 1], incomplete_bursts)]
    with project.write_transaction():
        regrouped_count = project.grouping.set_bursts(pairs.tolist())
        if len(pairs):
            update_holdout(project, regrouped=regrouped_count > 0, unread_count=len(unread_ids))
        project.state[CLOCK_WARNINGS] = project.state[DATE_WARNINGS] + warnings
        project.state[REJECTED_SEQUENCE_COUNT] = rejected_count
        project.state[GROUPING_STALE] = False
        publish_embeddings(project)


def publish_embeddings(project: Project) -> None:
    """Make the embedded media of `project` visible to other commands.

    Call inside `write_transaction`.
    """
    project.grouping.assign_planned_bursts()
    totals = project.state[TOTALS] = project.inventory.compute_totals()
    if totals.images:
        project.state[REVISION] = project.revision + 1


def _compute_burst_pairs(camera_shots: CameraShots) -> np.ndarray:
    """Return (media id, burst id) rows. A burst's id is its first media id, which is stable."""
    _, first_indices, burst_indices = np.unique(
        find_bursts(camera_shots.shots), return_index=True, return_inverse=True
    )
    bursts = dict(
        zip(
            camera_shots.ids,
            np.array(camera_shots.ids)[first_indices][burst_indices].tolist(),
            strict=True,
        )
    )
    bursts |= {copy: bursts[original] for copy, original in camera_shots.copies.items()}
    return np.array([*bursts.items()])


def _build_clock_warnings(camera_shots: CameraShots) -> list[ClockWarning]:
    return [
        ClockWarning(
            camera_shots.camera, problem.fault, str(problem), problem.first_path, problem.last_path
        )
        for problem in find_clock_problems(camera_shots.shots)
    ]


def refresh_clock_warnings(project: Project) -> None:
    """Recompute the clock warnings of `project` if they are stale, without reading media files."""
    if not project.state[CLOCK_WARNINGS_STALE]:
        return
    with project.write_transaction():
        warnings = [
            warning
            for shots in project.grouping.iter_camera_shots()
            for warning in _build_clock_warnings(shots)
        ]
        project.state[CLOCK_WARNINGS] = project.state[DATE_WARNINGS] + warnings
        project.state[CLOCK_WARNINGS_STALE] = False


def get_clock_warnings(project: Project) -> list[ClockWarning]:
    """Return the stored clock warnings of `project`."""
    return project.state[CLOCK_WARNINGS]
