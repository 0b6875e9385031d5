"""An audit of a fixed set of predictions: its sample, certificates and sampling plan.

An `Audit` only reads the project. `AuditDriver` stores it and its results.
"""

from collections.abc import Collection
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from camtrap_al.domain.annotation import EMPTY, Scope
from camtrap_al.services.acceptance.candidates import AuditCandidates, get_prediction_shown_mask
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.statistics.acceptance.certificates import (
    AuditSample,
    Certificate,
    certify_strata,
    could_certify,
)
from camtrap_al.statistics.acceptance.sample_plan import (
    MIN_GAIN_PER_SAMPLE,
    SamplingStep,
    plan_sampling,
)
from camtrap_al.statistics.acceptance.strata import build_strata, compute_audit_alpha
from camtrap_al.statistics.finishing.costs import DEFAULT_COSTS, AnnotationCosts
from camtrap_al.storage.acceptance import AuditStage, CertifiedClass, StoredAudit
from camtrap_al.storage.batches import AnnotationTask, Purpose
from camtrap_al.storage.labels import Label

_PROPOSAL_ID = 0  # no stored audit has it


class AuditRound(NamedTuple):
    """An audit, and the sampling `steps` that are cost-effective given its current sample."""

    audit: Audit
    steps: list[SamplingStep]


class Audit:
    """An audit of `candidates` on a snapshot. It is a proposal until it is stored."""

    def __init__(
        self,
        snapshot: Snapshot,
        candidates: AuditCandidates,
        stored: StoredAudit,
        costs: AnnotationCosts,
    ) -> None:
        self._snapshot, self._project = snapshot, snapshot.project
        self.candidates, self.stored = candidates, stored
        is_burst_scope = stored.scope == Scope.BURST
        self._min_gain_per_sample = (
            costs.break_even_tile_count if is_burst_scope else MIN_GAIN_PER_SAMPLE
        )
        keys = candidates.random_keys.copy()
        keys[self._is_excluded] += 1  # after all candidates that can still be sampled
        self.strata = build_strata(
            candidates.classes,
            candidates.confidences,
            keys,
            candidates.is_excluded,
            stored.precision,
            stored.alpha,
            # Default costs, because the strata must be identical at every interim test.
            DEFAULT_COSTS.break_even_tile_count if is_burst_scope else 0,
        )

    @classmethod
    def propose(
        cls,
        snapshot: Snapshot,
        candidates: AuditCandidates,
        scope: Scope,
        precision: float,
        costs: AnnotationCosts,
    ) -> Audit:
        """Return a new, unstored audit of `candidates` at `precision`, with the next alpha."""
        alpha = compute_audit_alpha(snapshot.project.acceptance.count_tested_audits())
        parameters = scope, precision, alpha, snapshot.fingerprint, snapshot.last_edit
        stored = StoredAudit(_PROPOSAL_ID, *parameters, AuditStage.NEW)
        return cls(snapshot, candidates, stored, costs)

    @classmethod
    def resume(
        cls, snapshot: Snapshot, stored: StoredAudit, costs: AnnotationCosts
    ) -> Audit | None:
        """Return the audit `stored`, or None if its candidates are no longer cached."""
        candidates = AuditCandidates.load(snapshot.project, stored)
        return cls(snapshot, candidates, stored, costs) if candidates else None

    @property
    def is_proposal(self) -> bool:
        """Whether this audit is not stored yet."""
        return self.stored.id == _PROPOSAL_ID

    @cached_property
    def species(self) -> list[str]:
        """The current name of each class, after any renames since the audit was opened."""
        names = list(self.candidates.species)
        for edit_id, renames in self._project.labels.get_renames().items():
            if edit_id > self.stored.last_edit_id:
                names = [renames.get(name, name) for name in names]
        return names

    @cached_property
    def _has_label(self) -> np.ndarray:
        snapshot = self._snapshot
        return np.isin(self.candidates.media_ids.members, snapshot.catalog.ids[snapshot.labelled])

    @cached_property
    def _is_annotated(self) -> np.ndarray:
        media_ids = self.candidates.media_ids
        reduce_mask = media_ids.all if self.stored.scope == Scope.BURST else media_ids.any
        return reduce_mask(self._has_label) & ~self.candidates.is_excluded

    @cached_property
    def _prediction_was_shown(self) -> np.ndarray:
        """The mask of the bursts that were annotated with a prediction displayed."""
        if self.stored.scope != Scope.BURST or not self._is_annotated.any():
            return np.zeros_like(self._is_annotated)
        return self._is_annotated & self.get_candidate_mask(
            self._snapshot.catalog.ids[get_prediction_shown_mask(self._snapshot)]
        )

    @cached_property
    def _is_excluded(self) -> np.ndarray:
        """The mask of those bursts that do not count as samples.

        One that was requested as a sample counts as an error, or skipping it would bias the test.
        """
        audit_tasks = (
            self._project.batches.list_tasks(Purpose.AUDIT)
            if self._prediction_was_shown.any()
            else ()
        )
        return self._prediction_was_shown & ~self.get_candidate_mask(
            [task.media_id for task in audit_tasks]
        )

    @cached_property
    def _labels_by_candidate(self) -> dict[int, list[Label]]:
        indices = np.flatnonzero(self._is_annotated)
        id_lists = self.candidates.media_ids.list_members(indices)
        labels = self._project.labels.get_current_labels(
            media_id for media_ids in id_lists for media_id in media_ids
        )
        return {
            candidate: [labels[media_id] for media_id in media_ids if media_id in labels]
            for candidate, media_ids in zip(indices.tolist(), id_lists, strict=True)
        }

    @cached_property
    def sample(self) -> AuditSample:
        """The label status of each candidate."""
        is_error = np.zeros(len(self._is_annotated), bool)
        for candidate, labels in self._labels_by_candidate.items():
            predicted = self.species[self.candidates.classes[candidate]]
            observed = {name for label in labels for name in label.species}
            if self.stored.scope == Scope.BURST:  # a second species would be lost
                is_error[candidate] = (observed - {EMPTY} or observed) != {predicted}
            else:
                is_error[candidate] = predicted not in observed
        is_sampled = self._is_annotated & ~self._is_excluded
        is_error = (is_error | self._prediction_was_shown) & is_sampled
        return AuditSample(self._is_annotated | self.candidates.is_excluded, is_sampled, is_error)

    @cached_property
    def certificates(self) -> dict[int, Certificate]:
        """The certificates that `sample` supports, by class index."""
        return certify_strata(self.strata, self.sample, self.stored.precision)

    def plan_sampling(self, missing_ids: Collection[int] = ()) -> list[SamplingStep]:
        """Return the cost-effective sampling steps, the highest gain per sample first.

        An unlabelled candidate with a photo in `missing_ids` counts as an error.
        """
        sample = self.sample
        is_missing = self.get_candidate_mask(missing_ids) & ~sample.is_labelled
        sample = AuditSample(
            sample.is_labelled | is_missing,
            sample.is_sampled | is_missing,
            sample.is_error | is_missing,
        )
        precision = self.stored.precision
        return plan_sampling(
            self.strata, sample, self.certificates, precision, self._min_gain_per_sample
        )

    def get_candidate_mask(self, media_ids: Collection[int] | np.ndarray) -> np.ndarray:
        """Return the mask of the candidates that contain any of `media_ids`."""
        return self.candidates.media_ids.any(
            np.isin(self.candidates.media_ids.members, list(media_ids))
        )

    @property
    def is_testable(self) -> bool:
        """Whether `sample` is large enough to certify a stratum, so that alpha is spent."""
        precision = self.stored.precision
        return bool(self.certificates) or could_certify(self.strata, self.sample, precision)

    def summarise_certificate(self, class_index: int) -> CertifiedClass:
        """Return the counts to store for the certificate of `class_index`."""
        certificate = self.certificates[class_index]
        media_count = int(self.candidates.media_ids.sizes[certificate.accepted].sum())
        accepted_count = (
            len(certificate.accepted) if self.stored.scope == Scope.BURST else media_count
        )
        return CertifiedClass(
            self.candidates.species[class_index],
            certificate.stratum.threshold,
            media_count,
            accepted_count,
            max_error_count=-(
                -certificate.max_error_count * accepted_count // len(certificate.accepted)
            ),
            sample_count=int(self.sample.is_sampled[certificate.stratum.indices].sum()),
            error_count=int(self.sample.is_error[certificate.stratum.indices].sum()),
        )

    def list_accepted_labels(self, class_index: int) -> list[tuple[int, float]]:
        """Return the (media ID, confidence) pairs that the certificate of `class_index` accepts."""
        is_accepted = np.zeros(len(self.candidates.classes), bool)
        is_accepted[self.certificates[class_index].accepted] = True
        media_ids = self.candidates.media_ids.select_groups(is_accepted)
        confidences = media_ids.broadcast(self.candidates.confidences[is_accepted])
        return sorted(zip(media_ids.members.tolist(), confidences.tolist(), strict=True))

    def list_evidence(self, class_index: int) -> list[tuple[int, bool, bool]]:
        """Return the labels that support the certificate of `class_index`.

        Each is (media ID, its sample is correct, this photo itself is labelled as the class).
        """
        indices = self.certificates[class_index].stratum.indices
        return [
            (
                label.media_id,
                is_correct,
                is_correct and self.species[class_index] in label.species and not label.inherited,
            )
            for candidate in indices[self.sample.is_sampled[indices]].tolist()
            for is_correct in [not self.sample.is_error[candidate]]
            for label in self._labels_by_candidate[candidate]
        ]

    def build_tasks(self, indices: np.ndarray) -> list[AnnotationTask]:
        """Return a task without a prediction for each of the candidates at `indices`."""
        # Random-key order interleaves the classes. The tasks are not `at_random`: they target
        # specific classes, and would bias `evaluate`.
        ordered = indices[np.argsort(self.candidates.random_keys[indices])]
        is_labelled = self.get_catalog_mask(indices) & self._snapshot.labelled
        labelled_ids = set(self._snapshot.catalog.ids[is_labelled].tolist())
        tasks = []
        for media_ids in self.candidates.media_ids.list_members(ordered):
            media_id = next(media_id for media_id in media_ids if media_id not in labelled_ids)
            tasks.append(AnnotationTask(media_id, Purpose.AUDIT, scope=self.stored.scope))
        return tasks

    def get_catalog_mask(self, indices: np.ndarray) -> np.ndarray:
        """Return the catalog mask of the photos of the candidates at `indices`."""
        id_lists = self.candidates.media_ids.list_members(indices)
        return self._snapshot.catalog.get_membership_mask(chain.from_iterable(id_lists))
