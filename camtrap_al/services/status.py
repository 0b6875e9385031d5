"""Summarise a project and its next step, without a model and quickly at any collection size."""

from dataclasses import dataclass

from camtrap_al.services.acceptance.guarantee import describe_guarantee
from camtrap_al.services.annotation.open_batches import list_open_tasks
from camtrap_al.services.evaluation.learning_curve import (
    LearningCurveSummary,
    is_summary_current,
    load_curve_summary,
)
from camtrap_al.services.ingestion.grouping import TOTALS, ClockWarning, get_clock_warnings
from camtrap_al.services.querying.next_step import get_next_step, is_media_root_available
from camtrap_al.services.querying.progress import get_progress
from camtrap_al.storage.media import Role
from camtrap_al.storage.project import Project


@dataclass(frozen=True)
class Status:
    """The result of `status`. The field names are its JSON keys."""

    photo_folder: str
    photos_found: bool
    backbone: str
    speed: str
    images: int  # read and embedded
    unreadable: int
    waiting: int  # to be embedded
    clips: int
    copies: int
    cameras: int
    bursts: int
    reserved: int  # photos in the holdout
    labelled: int
    labelled_train: int
    labelled_holdout: int
    open_rows: int
    accepted: int
    acceptance_stale: bool  # a certificate is invalid, because its audit samples changed
    promise: list[str]
    finished: bool
    minutes_left: float
    bursts_left: int
    outlook: LearningCurveSummary | None  # stored by the last command that trained a model
    outlook_current: bool
    species: dict[str, int]
    unreadable_photos: dict[str, str]
    clocks: list[ClockWarning]
    next_command: list[str]
    next_reason: str


def get_status(project: Project) -> Status:
    """Return the status of `project`, read in one transaction."""
    with project.read_transaction():
        totals = project.state[TOTALS] or project.inventory.compute_totals()
        label_counts = project.labels.count_labels_by_role()
        unreadable = {
            media.path: media.problem or "" for media in project.media.list_unreadable_media()
        }
        pending_count = project.inventory.count_pending_media()
        open_task_count = len(list_open_tasks(project))
        survey_progress = get_progress(project)
        is_root_available = is_media_root_available(project)
        summary = load_curve_summary(project)
        command, reason = get_next_step(project, is_root_available, survey_progress)
        return Status(
            photo_folder=str(project.media_root),
            photos_found=is_root_available,
            backbone=project.embedding_config.backbone,
            speed=project.embedding_config.speed,
            images=totals.images,
            cameras=totals.cameras,
            bursts=totals.bursts,
            reserved=totals.holdout,
            unreadable=len(unreadable),
            waiting=pending_count,
            clips=totals.clips,
            copies=totals.copies,
            labelled=label_counts.total(),
            labelled_train=label_counts[Role.POOL],
            labelled_holdout=label_counts.total() - label_counts[Role.POOL],
            open_rows=open_task_count,
            accepted=project.acceptance.count_accepted_media(),
            acceptance_stale=any(
                not certificate.is_valid for certificate in project.acceptance.list_certificates()
            ),
            promise=describe_guarantee(project),
            finished=survey_progress.finished,
            minutes_left=survey_progress.minutes_left,
            bursts_left=survey_progress.bursts_left,
            outlook=summary,
            outlook_current=bool(summary and is_summary_current(summary, project)),
            species=dict(project.labels.count_labels_by_species().most_common()),
            unreadable_photos=unreadable,
            clocks=get_clock_warnings(project),
            next_command=command,
            next_reason=reason,
        )
