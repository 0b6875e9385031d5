"""Determine the command to recommend next, which other commands print when they finish."""

from pathlib import Path
from typing import NamedTuple

from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.services.annotation.disputes import get_experts, list_open_disputes
from camtrap_al.services.annotation.open_batches import list_pending_tasks
from camtrap_al.services.ingestion.grouping import GROUPING_STALE
from camtrap_al.services.media_root import MediaRoot
from camtrap_al.services.querying.progress import Progress, Stage
from camtrap_al.storage.acceptance import AuditStage
from camtrap_al.storage.batches import Batch
from camtrap_al.storage.project import Project, lock_ingestion

_STAGE_REASONS = {
    Stage.TRAIN: "name a few bursts for the model to learn from",
    Stage.CHECK: "answer the checks that may spare you the rest",
    Stage.CONFIRM: "confirm the model's guesses",
}


class NextStep(NamedTuple):
    """The arguments of the recommended command, and the reason to run it."""

    command: list[str]
    reason: str


def is_media_root_available(project: Project) -> bool:
    """Return whether the media directory of `project` is accessible."""
    try:
        MediaRoot(project)
    except UserError:
        return False
    return True


def _is_ingestion_running(project: Project) -> bool:
    """Return whether another process holds the ingestion lock of `project`."""
    try:
        with lock_ingestion(project.directory):
            return False
    except UserError, OSError:
        return True


def _get_dispute_step(project: Project, dispute_count: int) -> NextStep:
    description = f"the labels on which people differ ({dispute_count:,})"
    if not (experts := get_experts(project)):
        return NextStep(["experts", "add", "NAME"], f"name an expert to settle {description}")
    return NextStep(
        ["suggest", "--disputes", "--for", min(experts)], f"have an expert settle {description}"
    )


def _find_sheet_file(project: Project, batch: Batch) -> Path | None:
    """Return the existing sheet file of `batch`, allowing for a moved project, or None."""
    if not batch.sheet:
        return None
    paths = [Path(batch.sheet)]
    default_path = batch.get_default_sheet_path(project.directory.resolve())
    if paths[0].parts[-2:] == default_path.parts[-2:]:
        paths.insert(0, default_path)
    return next(filter(Path.is_file, paths), None)


def get_next_step(project: Project, is_root_available: bool, progress: Progress) -> NextStep:
    """Return the next step for `project`, given its `progress` and `is_root_available`."""
    if progress.disputes and is_root_available:
        disputed_ids = {dispute.media_id for dispute in list_open_disputes(project)}
        if available_ids := disputed_ids - MediaRoot(project).find_missing_ids(disputed_ids):
            return _get_dispute_step(project, len(available_ids))
        reason = f"export the labels (left in dispute, with a missing file: {len(disputed_ids):,})"
        return NextStep(["export", "--out", "labels.csv"], reason)
    if progress.finished and not progress.disputes:
        reason = "export the labels (for rates and charts, use `deployments` and then `report`)"
        return NextStep(["export", "--out", "labels.csv"], reason)
    if not is_root_available:
        reason = "the photos are not there: plug in the drive, or follow them"
        return NextStep(["relink", "FOLDER"], reason)
    if progress.stage == Stage.EMBEDDING:
        if _is_ingestion_running(project):
            return NextStep(["status"], "wait while another command embeds more photos")
        return NextStep(["add"], "carry on embedding")
    for batch in reversed(project.batches.list_open_batches()):
        sheet = _find_sheet_file(project, batch)
        if sheet and (row_count := len(list_pending_tasks(project, batch))):
            return NextStep(
                ["label", str(sheet)], f"fill in and record the open rows ({row_count:,})"
            )
    audit = project.acceptance.find_latest_audit()
    if audit and (audit.scope, audit.stage) == (Scope.PHOTO, AuditStage.SAMPLING):
        return NextStep(["accept"], "see what the checks that you asked for certify")
    is_incomplete = project.inventory.count_pending_media() or project.state[GROUPING_STALE]
    if is_incomplete and not _is_ingestion_running(project):
        return NextStep(
            ["add"], "carry on embedding (`suggest --finish` and `review` work meanwhile)"
        )
    reason = f"{_STAGE_REASONS[progress.stage]} (or use `review`, in the browser)"
    return NextStep(["suggest", "--finish"], reason)
