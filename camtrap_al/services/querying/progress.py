"""Estimate the remaining work of a survey, without a model and quickly at any collection size."""

import math
from dataclasses import astuple, dataclass
from enum import StrEnum

from camtrap_al.services.annotation.disputes import list_open_disputes
from camtrap_al.services.ingestion.grouping import GROUPING_STALE, TOTALS
from camtrap_al.statistics.finishing.costs import (
    AnnotationCosts,
    Workload,
    estimate_default_workload,
    fit_annotation_costs,
)
from camtrap_al.storage.progress import count_labelled_media, count_remaining_bursts
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

# In a larger collection, the remaining bursts are estimated from photo counts until near the end.
MAX_MEDIA_FOR_EXACT_COUNT = 50_000
MAX_SHARE_FOR_EXACT_COUNT = 0.002


class Stage(StrEnum):
    """The kind of work that the survey needs next."""

    EMBEDDING = "embedding"
    TRAIN = "train"
    CHECK = "check"
    CONFIRM = "confirm"
    FINISHED = "finished"


STAGE_MESSAGES = {
    Stage.EMBEDDING: "Nothing is worth asking until more photos are embedded. Take a break.",
    Stage.TRAIN: "Name a few bursts, so that the model learns your species.",
    Stage.CHECK: "Name some random bursts. If the model agrees, you need not look at the rest.",
    Stage.CONFIRM: "Confirm the model's guesses, and correct those that are wrong.",
    Stage.FINISHED: "The survey is finished: every burst is confirmed by a person or certified.",
}


@dataclass(frozen=True)
class RemainingWorkEstimate:
    """The workload that the planner last estimated. The field names are stored."""

    work: Workload
    bursts_left: int
    awaits_embedding: bool = False  # no task is cost-effective until embedding finishes


REMAINING_WORK: StateKey[RemainingWorkEstimate | None] = StateKey(
    "forecast", RemainingWorkEstimate | None, None
)


@dataclass(frozen=True)
class Progress:
    """The stage of a survey and its remaining work."""

    finished: bool
    minutes_left: float
    bursts: int
    bursts_left: int  # neither fully labelled nor accepted
    stage: Stage
    disputes: int  # counted only once the survey is finished

    @property
    def sentence(self) -> str:
        """The description of the stage for the user."""
        dispute_message = (
            f" People differ on {self.disputes:,} of them, which an expert should settle."
        )
        return STAGE_MESSAGES[self.stage] + (dispute_message if self.disputes else "")


def load_annotation_costs(project: Project, labeller: str | None = None) -> AnnotationCosts:
    """Return the costs fitted to the recent timings of `labeller`, or of all labellers."""
    return fit_annotation_costs(project.timings.list_recent_timings(labeller))


def get_progress(project: Project, labeller: str | None = None) -> Progress:
    """Return the progress of `project`, at the speed of `labeller` or else of all labellers."""
    with project.read_transaction():
        totals = project.state[TOTALS] or project.inventory.compute_totals()
        unembedded_count = estimate_unembedded_bursts(project)
        is_ingesting = unembedded_count or project.state[GROUPING_STALE] or not project.revision
        remaining_count, label_count = (
            estimate_remaining_bursts(project),
            count_labelled_media(project.db),
        )
        costs, estimate = load_annotation_costs(project, labeller), project.state[REMAINING_WORK]
    estimate = estimate or RemainingWorkEstimate(Workload(), 0)
    workload = estimate.work.subtract_annotations(max(estimate.bursts_left - remaining_count, 0))
    unplanned_count = max(remaining_count - estimate.bursts_left, 0) + unembedded_count
    if remaining_count and not workload.estimate_seconds(costs):
        # The planned audit samples are labelled, but their certificates are not stored yet.
        unplanned_count = unplanned_count or min(remaining_count, round(estimate.work.checks))
    unplanned_workload = estimate_default_workload(unplanned_count, label_count, costs)
    workload = Workload(*map(sum, zip(astuple(workload), astuple(unplanned_workload), strict=True)))
    stages = {
        Stage.FINISHED: not remaining_count and not is_ingesting,
        Stage.EMBEDDING: not remaining_count or (unembedded_count and estimate.awaits_embedding),
        Stage.TRAIN: workload.singles,
        Stage.CHECK: workload.checks,
    }
    stage = next((candidate for candidate, applies in stages.items() if applies), Stage.CONFIRM)
    finished = stage == Stage.FINISHED
    minutes = 0 if finished else max(round(workload.estimate_seconds(costs) / 60, 1), 0.1)
    dispute_count = len(list_open_disputes(project)) if finished else 0
    return Progress(finished, minutes, totals.bursts, remaining_count, stage, dispute_count)


def estimate_unembedded_bursts(project: Project) -> int:
    """Return the unembedded burst count of `project`, estimated from the mean burst size."""
    if not (pending_count := project.inventory.count_pending_media()):
        return 0
    totals = project.state[TOTALS] or project.inventory.compute_totals()
    return math.ceil(pending_count * (totals.bursts + 1) / (totals.images + 3))


def estimate_remaining_bursts(project: Project) -> int:
    """Return the number of bursts of `project` that are neither fully labelled nor accepted.

    It is approximate above `MAX_MEDIA_FOR_EXACT_COUNT` photos, until few remain.
    """
    totals = project.state[TOTALS] or project.inventory.compute_totals()
    if totals.images > MAX_MEDIA_FOR_EXACT_COUNT:
        share = (
            1
            - (count_labelled_media(project.db) + project.acceptance.count_accepted_media())
            / totals.images
        )
        if share > MAX_SHARE_FOR_EXACT_COUNT:
            return round(share * totals.bursts)
    return count_remaining_bursts(project.db)
