"""Plan the cheapest next step of a survey: single tasks, audit samples or grid pages.

Planning only reads the project. `finishing.py` makes the writes that precede and follow it.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.prediction import BurstPredictions
from camtrap_al.domain.request import MAX_BATCH_SIZE, FinishRequest
from camtrap_al.services.acceptance.audit import Audit, AuditRound
from camtrap_al.services.acceptance.candidates import (
    build_burst_candidates,
    get_accepted_rare_mask,
    get_rare_species_mask,
    get_remaining_mask,
    predict_calibrated_bursts,
)
from camtrap_al.services.acceptance.guarantee import PRECISION
from camtrap_al.services.annotation.open_batches import list_open_tasks
from camtrap_al.services.prediction.attributes import train_attribute_learners
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.services.querying.progress import (
    estimate_unembedded_bursts,
    load_annotation_costs,
)
from camtrap_al.services.querying.remaining_bursts import RemainingBursts
from camtrap_al.statistics.acceptance.sample_plan import (
    estimate_plan_totals,
    select_initial_samples,
)
from camtrap_al.statistics.finishing.costs import (
    INITIAL_SINGLE_COUNT,
    LABEL_GROWTH_RATE,
    MIN_BURSTS_TO_CERTIFY,
    PAGE_SIZE,
    Workload,
    compute_confirmation_priorities,
    compute_single_task_count,
    estimate_corrections,
    estimate_default_workload,
    select_grid_pages,
)
from camtrap_al.storage.batches import AnnotationTask, Purpose

MAX_AUDIT_TASKS_PER_BATCH = 300
MAX_CERTIFIABLE_UNCERTAINTY = 0.25  # a more uncertain burst is never certified
# A new audit spends part of alpha, so its expected saving must exceed a margin, which doubles after
# each unsuccessful audit.
MIN_SAVING_SECONDS = 120
MIN_SAVING_PER_AUDIT_SECOND = 0.5


@dataclass(frozen=True)
class Plan:
    """The next step of a survey, and the changes to store before its `tasks` are displayed."""

    tasks: Sequence[AnnotationTask] = ()
    workload: Workload | None = None  # to finish the survey; None keeps the stored estimate
    awaits_embedding: bool = False  # no task is cost-effective until embedding finishes
    audit: Audit | None = None  # the audit to continue, or to open if it is a proposal
    # The candidates of `audit` that `tasks` sample.
    sample_indices: np.ndarray = field(default_factory=lambda: np.empty(0, int))


def create_plan(
    snapshot: Snapshot,
    request: FinishRequest,
    audit_round: AuditRound | None = None,
    *,
    unavailable_ids: Collection[int] = (),
    missing_ids: Collection[int] = (),
    withheld_ids: Collection[int] = (),
) -> Plan:
    """Return the plan that minimises the time to finish `snapshot`, without storing anything.

    `audit_round` is the audit in progress, if any. No task is in a burst that has one of
    `unavailable_ids` or `withheld_ids`. Bursts whose files are all in `missing_ids` come last.
    """
    planner = _Planner(snapshot, request, unavailable_ids, missing_ids, withheld_ids)
    plan = planner.plan_next_step(audit_round)
    if not plan.tasks and missing_ids and not (unavailable_ids or withheld_ids):
        return replace(plan, tasks=planner.select_missing_bursts())
    return plan


class _Planner:
    def __init__(
        self,
        snapshot: Snapshot,
        request: FinishRequest,
        unavailable_ids: Collection[int],
        missing_ids: Collection[int],
        withheld_ids: Collection[int],
    ) -> None:
        self._snapshot, self._project, self._request = snapshot, snapshot.project, request
        self._unavailable_ids = {*unavailable_ids, *withheld_ids}
        self._missing_ids, self._withheld_ids = missing_ids, withheld_ids
        self._costs = load_annotation_costs(self._project, request.labeller)
        self._precision = self._project.state[PRECISION]
        self._unembedded_count = estimate_unembedded_bursts(self._project)
        catalog = snapshot.catalog
        self._training_burst_count = len(
            np.unique(catalog.bursts[snapshot.labelled & ~catalog.held_out])
        )

    def plan_next_step(self, audit_round: AuditRound | None) -> Plan:
        """Return the plan that continues `audit_round`, or else the cheapest next step."""
        if not self._is_remaining.any():
            return Plan()
        if audit_round:
            return self._plan_audit_round(audit_round)
        useful_count, pending_count = self._count_useful_singles(), self._count_pending_singles()
        if pending_count >= useful_count > 0:
            return Plan()
        default_workload = estimate_default_workload(
            len(self._bursts), self._training_burst_count, self._costs
        )
        if (predictions := self._bursts.predictions) is None:
            max_count = useful_count - pending_count if useful_count else INITIAL_SINGLE_COUNT
            return Plan(self._select_singles(max_count), default_workload)
        proposal = self._propose_audit(predictions)
        if useful_count and (singles := self._select_singles(useful_count - pending_count)):
            # A model with few labels overestimates the workload of the final model.
            workloads = default_workload, self._estimate_workload(useful_count, proposal)
            cheapest = min(workloads, key=lambda workload: workload.estimate_seconds(self._costs))
            return Plan(singles, cheapest)
        return self._plan_pages_or_audit(predictions, proposal)

    def _plan_pages_or_audit(
        self, predictions: BurstPredictions, proposal: AuditRound | None
    ) -> Plan:
        is_available, workload = self._bursts.is_available, self._estimate_workload(0, proposal)
        is_rare = is_available & get_rare_species_mask(self._snapshot)[predictions.classes]
        is_large = len(is_available) + self._unembedded_count >= MIN_BURSTS_TO_CERTIFY
        if self._unembedded_count and (proposal or is_large):
            # One audit after embedding is cheaper, so select only bursts that it cannot accept.
            is_uncertain = predictions.uncertainties > MAX_CERTIFIABLE_UNCERTAINTY
            tasks = self._select_pages(is_rare | (is_available & is_uncertain))
            return Plan(tasks, workload, awaits_embedding=not tasks)
        if not proposal:
            return Plan(self._select_pages(is_available), workload)
        # Rare species need review in any case, and labelling them early improves their recall.
        if is_rare.sum() >= PAGE_SIZE // 2:
            return Plan(self._select_pages(is_rare), workload)
        return self._plan_audit_round(proposal)

    def select_missing_bursts(self) -> list[AnnotationTask]:
        """Return tasks for the bursts whose files are missing, to restore or label `unknown`."""
        catalog, rows = self._snapshot.catalog, np.flatnonzero(self._is_remaining)
        first_rows = rows[np.unique(catalog.bursts[rows], return_index=True)[1]]
        media_ids = catalog.ids[first_rows][: self._request.max_rows or MAX_BATCH_SIZE].tolist()
        return [
            AnnotationTask(media_id, Purpose.TRAIN, scope=Scope.BURST) for media_id in media_ids
        ]

    @cached_property
    def _is_remaining(self) -> np.ndarray:
        return get_remaining_mask(self._snapshot)

    @cached_property
    def _bursts(self) -> RemainingBursts:
        predictions = None
        if self._snapshot.model:
            is_accepted_rare = get_accepted_rare_mask(self._snapshot, self._is_remaining)
            needs_review = self._is_remaining | is_accepted_rare
            predictions = predict_calibrated_bursts(self._snapshot, needs_review)
        return RemainingBursts(
            self._snapshot,
            predictions,
            self._is_remaining,
            self._unavailable_ids,
            self._missing_ids,
        )

    def _count_useful_singles(self) -> int:
        predictions = self._bursts.predictions
        class_count = predictions.probabilities.shape[1] if predictions else 0
        uncertainty = float(predictions.uncertainties.mean()) if predictions else 0
        return compute_single_task_count(
            self._training_burst_count,
            class_count,
            len(self._bursts) + self._unembedded_count,
            uncertainty,
            self._costs,
        )

    def _count_pending_singles(self) -> int:
        """Return the number of open single tasks, as the browser prefetches its next batch."""
        return sum(
            task.purpose == Purpose.TRAIN and task.media_id in self._unavailable_ids
            for task in list_open_tasks(self._project, self._request)
            if self._request.in_browser and task.media_id not in self._withheld_ids
        )

    def _select_singles(self, max_count: int) -> list[AnnotationTask]:
        """Return up to `max_count` single tasks, by information gain per second of annotation."""
        snapshot, request, bursts = self._snapshot, self._request, self._bursts
        size = min(
            max_count, max(request.size, round(LABEL_GROWTH_RATE * self._training_burst_count))
        )
        size = min(size, request.max_rows or size)
        pool_indices = np.flatnonzero(
            bursts.is_available & ~snapshot.catalog.held_out[bursts.key_rows]
        )
        if not len(pool_indices):  # without a model, held-out bursts also need single tasks
            indices = np.flatnonzero(bursts.is_available & (bursts.predictions is None))[:size]
            return bursts.build_tasks(indices, Purpose.TRAIN)
        pool_indices = pool_indices[np.argsort(bursts.key_rows[pool_indices])]
        rows = bursts.key_rows[pool_indices]
        attribute_learners = train_attribute_learners(snapshot, request.attributes)
        result = snapshot.learner.query(
            request.policy, size, rows, request.q, self._estimate_row_costs(), attribute_learners
        )
        selected = pool_indices[np.searchsorted(rows, result.indices)]
        return bursts.build_tasks(selected, Purpose.TRAIN, result.scores)

    def _estimate_row_costs(self) -> np.ndarray | None:
        """Return the seconds for each catalog row, or None without timings by prediction."""
        costs, predictions = self._costs, self._bursts.predictions
        if predictions is None or not costs.single_by_prediction:
            return None
        species = self._snapshot.require_model().species
        class_costs = np.array(
            [costs.single_by_prediction.get(name, costs.single) for name in species]
        )
        row_costs = np.full(len(self._snapshot.catalog), costs.single)
        row_costs[self._bursts.key_rows] = class_costs[predictions.classes]
        return row_costs

    def _propose_audit(self, predictions: BurstPredictions) -> AuditRound | None:
        """Return the first round of a new audit, if certifying is cheaper than confirming."""
        snapshot, costs = self._snapshot, self._costs
        candidates = build_burst_candidates(snapshot, predictions, self._is_remaining)
        audit = Audit.propose(snapshot, candidates, Scope.BURST, self._precision, costs)
        steps = audit.plan_sampling(self._missing_ids)
        sample_count, accepted_count = estimate_plan_totals(steps)
        saving = costs.estimate_seconds(singles=-sample_count, tiles=sample_count + accepted_count)
        audit_seconds = costs.estimate_seconds(singles=sample_count)
        min_saving = MIN_SAVING_SECONDS + MIN_SAVING_PER_AUDIT_SECOND * audit_seconds
        min_saving *= 2 ** self._project.acceptance.count_unsuccessful_audits()
        return AuditRound(audit, steps) if saving > min_saving else None

    def _plan_audit_round(self, audit_round: AuditRound) -> Plan:
        audit, steps = audit_round
        workload = self._estimate_workload(0, audit_round)
        sample_counts = np.bincount(audit.candidates.classes, audit.sample.is_sampled).astype(int)
        indices = select_initial_samples(steps, sample_counts)
        indices = indices[~audit.get_candidate_mask(self._unavailable_ids)[indices]]
        indices = indices[: self._request.max_rows or MAX_AUDIT_TASKS_PER_BATCH]
        if len(indices):
            return Plan(audit.build_tasks(indices), workload, audit=audit, sample_indices=indices)
        # While the samples are pending, confirm the bursts that no certificate can cover.
        is_certifiable = np.zeros(len(audit.candidates.classes), bool)
        for stratum in audit.strata:
            is_certifiable[stratum.indices] = any(
                step.class_index == stratum.class_index for step in steps
            )
        certifiable_ids = audit.candidates.media_ids.select_groups(is_certifiable).members
        key_ids = self._snapshot.catalog.ids[self._bursts.key_rows]
        tasks = self._select_pages(self._bursts.is_available & ~np.isin(key_ids, certifiable_ids))
        return Plan(tasks, workload, audit=audit)

    def _select_pages(self, is_available: np.ndarray) -> list[AnnotationTask]:
        bursts = self._bursts
        if bursts.predictions is None:
            return []
        seed = self._project.seed + self._training_burst_count
        priorities = compute_confirmation_priorities(
            bursts.predictions.classes, bursts.predictions.uncertainties, seed
        )
        # Held-out bursts do not train the model, so they come last. An accepted burst comes first,
        # because the survey could otherwise finish without its review.
        priorities -= self._snapshot.catalog.held_out[bursts.key_rows]
        priorities[~self._is_remaining[bursts.key_rows]] = 1
        indices = np.flatnonzero(is_available)
        counts_by_name = Counter(
            label.species[0] for label in self._snapshot.labels if not label.inherited
        )
        label_counts = np.array(
            [counts_by_name[name] for name in self._snapshot.require_model().species]
        )
        selected = select_grid_pages(
            bursts.predictions.classes[indices], priorities[indices], label_counts
        )
        return bursts.build_tasks(indices[selected][: self._request.max_rows], Purpose.CONFIRM)

    def _estimate_workload(self, single_count: int, audit_round: AuditRound | None) -> Workload:
        sample_count, accepted_count = estimate_plan_totals(
            audit_round.steps if audit_round else []
        )
        predictions = self._bursts.predictions
        tile_count = max(len(self._bursts) - single_count - sample_count - accepted_count, 0)
        uncertainties = predictions.uncertainties if predictions else np.empty(0)
        corrections = estimate_corrections(
            uncertainties, tile_count, self._training_burst_count + single_count
        )
        return Workload(single_count, sample_count, tile_count, corrections)
