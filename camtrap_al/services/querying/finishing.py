"""Run one step of finishing a survey: update the accepted labels, plan, and apply the plan."""

from collections.abc import Collection

from camtrap_al.domain.request import FinishRequest
from camtrap_al.services.acceptance.audit import AuditRound
from camtrap_al.services.acceptance.driver import AuditDriver
from camtrap_al.services.acceptance.guarantee import PRECISION, set_precision
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.services.querying.planner import Plan, create_plan
from camtrap_al.services.querying.progress import (
    REMAINING_WORK,
    RemainingWorkEstimate,
    estimate_remaining_bursts,
    load_annotation_costs,
)
from camtrap_al.storage.batches import AnnotationTask


def advance_survey(
    snapshot: Snapshot,
    request: FinishRequest,
    unavailable_ids: Collection[int],
    missing_ids: Collection[int],
    withheld_ids: Collection[int],
) -> list[AnnotationTask]:
    """Plan the next step of `snapshot`, store its effects, and return its tasks.

    See `create_plan` for the three collections of media IDs.
    """
    audit_round = update_acceptance(snapshot, request, missing_ids)
    plan = create_plan(
        snapshot,
        request,
        audit_round,
        unavailable_ids=unavailable_ids,
        missing_ids=missing_ids,
        withheld_ids=withheld_ids,
    )
    apply_plan(snapshot, plan)
    return list(plan.tasks)


def update_acceptance(
    snapshot: Snapshot, request: FinishRequest, missing_ids: Collection[int] = ()
) -> AuditRound | None:
    """Apply the precision of `request`, and accept the labels that the open audit certifies.

    Return the next round of that audit, or None if there is none. Call this before `create_plan`,
    which treats only the stored labels as accepted.
    """
    project = snapshot.project
    if request.precision is not None:
        set_precision(project, request.precision)
    costs = load_annotation_costs(project, request.labeller)
    return AuditDriver(snapshot).continue_audit(project.state[PRECISION], costs, missing_ids)


def apply_plan(snapshot: Snapshot, plan: Plan) -> None:
    """Store the audit, audit samples and workload of `plan`, which was created from `snapshot`."""
    project, driver = snapshot.project, AuditDriver(snapshot)
    if plan.audit and plan.audit.is_proposal:
        driver.open_audit(plan.audit)
    if plan.audit and len(plan.sample_indices):
        driver.reserve_samples(plan.audit, plan.sample_indices)
    if plan.workload:
        project.state[REMAINING_WORK] = RemainingWorkEstimate(
            plan.workload, estimate_remaining_bursts(project), plan.awaits_embedding
        )
