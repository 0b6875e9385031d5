"""The `accept` command: store the certified labels, and request further audit samples."""

import logging
from pathlib import Path

from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import ChecksRequest
from camtrap_al.services.acceptance.driver import AuditDriver
from camtrap_al.services.acceptance.guarantee import PRECISION, require_precision, set_precision
from camtrap_al.services.acceptance.report import AcceptanceReport, build_acceptance_report
from camtrap_al.services.evaluation.learning_curve import refresh_curve_summary
from camtrap_al.services.media_root import MediaRoot
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.services.querying.progress import REMAINING_WORK, load_annotation_costs
from camtrap_al.services.querying.sheets import (
    Sheet,
    attach_contact_sheets,
    create_sheet,
    require_writable_target,
)
from camtrap_al.statistics.acceptance.sample_plan import list_planned_samples
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


@log_duration(logger, "Acceptance")
def accept_labels(
    project: Project,
    precision: float | None = None,
    scope: Scope | None = None,
    sample_count: int | None = None,
    output_file: Path | None = None,
    show_people: bool = False,
) -> tuple[AcceptanceReport, Sheet | None]:
    """Accept the labels certified at `precision`, and return the report and any new sheet.

    `precision` and `scope` default to the last ones used. With `sample_count`, a sheet of at most
    that many audit samples is written to `output_file`.
    """
    precision = project.state[PRECISION] if precision is None else precision
    require_precision(precision)
    if sample_count is not None and sample_count < 1:
        raise UserError("--draw must be 1 or more.")
    if output_file and not sample_count:
        raise UserError("--out names the sheet of checks. Add --draw N, or leave it out.")
    require_writable_target(project, output_file)
    media_root = MediaRoot(project) if sample_count else None
    snapshot = Snapshot(project)
    snapshot.predictions  # noqa: B018 (predict before taking the write lock)
    driver, sheet = AuditDriver(snapshot), None
    with project.write_transaction():
        set_precision(project, precision)
        audit, steps = driver.ensure_audit(scope, precision, load_annotation_costs(project))
        project.state[REMAINING_WORK] = None
        if media_root and len(indices := list_planned_samples(steps)):
            missing_ids = media_root.find_missing_ids(
                audit.candidates.media_ids.first_members[indices]
            )
            indices = indices[~audit.get_candidate_mask(missing_ids)[indices]][:sample_count]
            if len(indices):
                driver.reserve_samples(audit, indices)
                tasks = audit.build_tasks(indices)
                sheet = create_sheet(project, ChecksRequest(), tasks, output_file)
        report = build_acceptance_report(snapshot, audit, steps)
    refresh_curve_summary(snapshot)
    return report, attach_contact_sheets(project, sheet, snapshot, show_people) if sheet else None


def revoke_acceptance(project: Project) -> int:
    """Delete all accepted labels of `project`, and return their number."""
    with project.write_transaction():
        revoked_count = project.acceptance.count_accepted_media()
        project.acceptance.revoke_all_certificates()
        project.state[REMAINING_WORK] = None
    return revoked_count
