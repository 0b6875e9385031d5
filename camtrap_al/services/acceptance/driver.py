"""The life cycle of audits, shared by `accept` and the planner's guided path."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from camtrap_al.domain.annotation import Scope
from camtrap_al.services.acceptance.audit import Audit, AuditRound
from camtrap_al.services.acceptance.candidates import (
    AuditCandidates,
    build_burst_candidates,
    build_photo_candidates,
    get_remaining_mask,
    predict_calibrated_bursts,
)
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.statistics.finishing.costs import AnnotationCosts
from camtrap_al.storage.acceptance import AuditStage, CertifiedClass, StoredAudit
from camtrap_al.storage.media import Role


class AuditDriver:
    """Opens, resumes and closes the audits of `snapshot`, and stores their certificates.

    `continue_audit` is the entry point for the planner, which decides itself whether a new audit
    is cost-effective. `ensure_audit` is the one for `accept`, which always needs an audit.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._project = snapshot, snapshot.project
        self._acceptance = snapshot.project.acceptance

    def continue_audit(
        self, precision: float, costs: AnnotationCosts, missing_ids: Collection[int] = ()
    ) -> AuditRound | None:
        """Accept labels certified by the open burst audit at `precision`; return its next round.

        An audit is in progress if it is sampling or has an invalid certificate. It is closed, and
        the result is None, once no sample is worth its `costs`. Samples with a photo in
        `missing_ids` count as errors.
        """
        stored = self._find_latest_audit(Scope.BURST, precision)
        if not stored or not (stored.stage == AuditStage.SAMPLING or self._is_invalidated(stored)):
            return None
        if not (audit := self._resume_audit(stored, costs)):
            return None
        if steps := audit.plan_sampling(missing_ids):
            return AuditRound(audit, steps)
        self._set_stage(audit, AuditStage.CLOSED)
        return None

    def ensure_audit(
        self, scope: Scope | None, precision: float, costs: AnnotationCosts
    ) -> AuditRound:
        """Accept labels certified by an audit at `scope` and `precision`; return its next round.

        The latest audit is resumed if it has the current model, or is sampling bursts and still
        has samples worth their `costs`. Otherwise a new one is opened. `scope` defaults to that of
        the latest audit.
        """
        if scope is None:
            latest = self._acceptance.find_latest_audit()
            scope = latest.scope if latest else Scope.PHOTO
        audit_round = self._reuse_audit(scope, precision, costs)
        if audit_round is None:
            candidates = self._build_candidates(scope)
            audit = Audit.propose(self._snapshot, candidates, scope, precision, costs)
            self.open_audit(audit)
            self._store_certificates(audit)  # held-out labels may already certify a class
            audit_round = AuditRound(audit, audit.plan_sampling())
        if scope == Scope.PHOTO:
            self._set_stage(audit_round.audit, AuditStage.NEW)  # until samples are reserved
        return audit_round

    def open_audit(self, audit: Audit) -> None:
        """Store the proposed `audit` and its candidates, and delete all invalid certificates."""
        with self._project.write_transaction():
            certificates = self._acceptance.list_certificates()
            self._acceptance.delete_certificates(
                certificate.id for certificate in certificates if not certificate.is_valid
            )
            audit.stored = self._acceptance.open_audit(audit.stored)
            audit.candidates.save(self._project, audit.stored)

    def reserve_samples(self, audit: Audit, indices: np.ndarray) -> None:
        """Remove the candidates of `audit` at `indices` from the pool, and spend its alpha."""
        catalog = self._snapshot.catalog
        media_ids = catalog.ids[audit.get_catalog_mask(indices) & ~catalog.held_out]
        with self._project.write_transaction():
            self._project.media.set_role(media_ids, Role.AUDIT)
            self._set_stage(audit, AuditStage.SAMPLING)
            # Alpha is spent even if the audit is abandoned, or only successes would count.
            self._acceptance.mark_audit_tested(audit.stored.id)

    def _reuse_audit(
        self, scope: Scope, precision: float, costs: AnnotationCosts
    ) -> AuditRound | None:
        if not (stored := self._find_latest_audit(scope, precision)):
            return None
        is_same_model = stored.fingerprint == self._snapshot.fingerprint
        is_sampling = scope == Scope.BURST and stored.stage == AuditStage.SAMPLING
        if not (is_same_model or is_sampling) or not (audit := self._resume_audit(stored, costs)):
            return None
        steps = audit.plan_sampling()
        return AuditRound(audit, steps) if is_same_model or steps else None

    def _find_latest_audit(self, scope: Scope, precision: float) -> StoredAudit | None:
        """Return the latest audit if it has this `scope` and `precision`."""
        stored = self._acceptance.find_latest_audit()
        is_match = stored and (stored.scope, stored.precision) == (scope, precision)
        return stored if is_match else None

    def _is_invalidated(self, stored: StoredAudit) -> bool:
        return any(
            certificate.audit_id == stored.id and not certificate.is_valid
            for certificate in self._acceptance.list_certificates()
        )

    def _resume_audit(self, stored: StoredAudit, costs: AnnotationCosts) -> Audit | None:
        """Load and return `stored`, and store its certificates. Return None if it is not cached."""
        if audit := Audit.resume(self._snapshot, stored, costs):
            self._store_certificates(audit)
        return audit

    def _build_candidates(self, scope: Scope) -> AuditCandidates:
        snapshot = self._snapshot
        if scope == Scope.PHOTO:
            return build_photo_candidates(snapshot)
        is_remaining = get_remaining_mask(snapshot)
        # A finished survey has no candidates, but prediction needs a non-empty mask.
        mask = is_remaining if is_remaining.any() else ~is_remaining
        predictions = predict_calibrated_bursts(snapshot, mask)
        return build_burst_candidates(snapshot, predictions, is_remaining)

    def _store_certificates(self, audit: Audit) -> None:
        """Store each certificate of `audit` unless a valid stored one is at least as strong."""
        acceptance, audit_id = self._acceptance, audit.stored.id
        with self._project.write_transaction():
            if audit.is_testable:
                acceptance.mark_audit_tested(audit_id)
            stored_by_class = {
                certificate.class_index: certificate
                for certificate in acceptance.list_certificates()
                if certificate.audit_id == audit_id
            }
            for class_index in audit.certificates:
                summary = audit.summarise_certificate(class_index)
                if stored := stored_by_class.get(class_index):
                    if stored.is_valid and not _is_stronger(summary, stored):
                        continue
                    acceptance.delete_certificates([stored.id])
                labels = audit.list_accepted_labels(class_index)
                evidence = audit.list_evidence(class_index)
                acceptance.add_certificate(audit_id, class_index, summary, labels, evidence)

    def _set_stage(self, audit: Audit, stage: AuditStage) -> None:
        self._acceptance.set_stage(audit.stored.id, stage)
        audit.stored = replace(audit.stored, stage=stage)


def _is_stronger(first: CertifiedClass, second: CertifiedClass) -> bool:
    """Return whether `first` has a lower threshold than `second`, or the same and more samples."""
    return (first.threshold, -first.sample_count) < (second.threshold, -second.sample_count)
