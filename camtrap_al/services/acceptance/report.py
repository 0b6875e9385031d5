"""Summarise the accepted labels and an audit's sampling plan, as `accept` reports them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from camtrap_al.domain.annotation import EMPTY, Scope
from camtrap_al.services.acceptance.audit import Audit
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.statistics.acceptance.sample_plan import SamplingStep, select_main_steps
from camtrap_al.statistics.acceptance.strata import TOTAL_ALPHA, compute_min_stratum_size
from camtrap_al.storage.acceptance import StoredCertificate

SAMPLES_PER_SHEET = 100


class ClassStatus(StrEnum):
    """Whether a class is accepted, or else the reason why it is not."""

    ACCEPTED = "accepted"
    NEEDS_SAMPLES = "needs checks"
    TOO_FEW_PHOTOS = "too few photos"
    TOO_MANY_ERRORS = "too many errors"
    LOW_CONFIDENCE = "model too unsure"
    TOO_EXPENSIVE = "not worth the checks"


@dataclass(frozen=True)
class ClassReport:
    """The audit result of one class. Counts are of photos or bursts, as the report's `scope`."""

    species: str
    standing: ClassStatus
    predicted: int  # of those unlabelled
    checked: int
    wrong: int  # of those checked
    accepted: int
    threshold: float | None
    most_wrong: int  # of those accepted
    more_checks: int  # samples that yield most of the achievable gain
    expected_gain: int  # accepted labels expected from those samples


@dataclass(frozen=True)
class Milestone:
    """The expected total of accepted labels after a cumulative number of audit samples."""

    checks: int
    expected_accepted: int


@dataclass(frozen=True)
class AcceptanceReport:
    """The result of `accept`. The field names, nested ones included, are its JSON keys."""

    scope: Scope
    precision: float
    confidence: float
    photos: int
    labelled: int  # photos
    accepted: int  # photos
    share_accepted: float  # of the photos without a human label
    remaining: int  # photos
    animals_lost_at_most: int  # photos or bursts accepted as empty that are not
    more_checks: int
    plan: list[Milestone]
    classes: list[ClassReport]

    @property
    def next_sample_count(self) -> int:
        """The number of samples to draw before planning again: about one sheet."""
        return min(self.more_checks, max(SAMPLES_PER_SHEET, self.plan[0].checks))


def build_acceptance_report(
    snapshot: Snapshot, audit: Audit, steps: list[SamplingStep]
) -> AcceptanceReport:
    """Return the report of `audit` and its planned `steps`, once its certificates are stored."""
    acceptance, scope = snapshot.project.acceptance, audit.stored.scope
    certificates = [
        certificate for certificate in acceptance.list_certificates() if certificate.is_valid
    ]
    in_scope = [certificate for certificate in certificates if certificate.scope == scope]
    names = {*audit.species, *(certificate.species for certificate in in_scope)}
    classes = [_build_class_report(name, audit, in_scope, steps) for name in names]
    accepted_count, unlabelled_count = (
        acceptance.count_accepted_media(),
        int((~snapshot.labelled).sum()),
    )
    sample_counts = np.cumsum([len(step.indices) for step in steps]).tolist()
    gains = sum(report.accepted for report in classes) + np.cumsum([step.gain for step in steps])
    return AcceptanceReport(
        scope=scope,
        precision=audit.stored.precision,
        confidence=1 - TOTAL_ALPHA,
        photos=len(snapshot.catalog),
        labelled=len(snapshot.catalog) - unlabelled_count,
        accepted=accepted_count,
        share_accepted=accepted_count / max(unlabelled_count, 1),
        remaining=unlabelled_count - accepted_count,
        animals_lost_at_most=sum(
            certificate.max_error_count
            for certificate in certificates
            if certificate.species == EMPTY
        ),
        more_checks=sample_counts[-1] if sample_counts else 0,
        plan=[
            Milestone(count, round(gain))
            for count, gain in zip(sample_counts, gains.tolist(), strict=True)
        ],
        classes=sorted(classes, key=lambda report: (-report.predicted, report.species)),
    )


def _build_class_report(
    name: str, audit: Audit, certificates: list[StoredCertificate], steps: list[SamplingStep]
) -> ClassReport:
    classes = [index for index, species in enumerate(audit.species) if species == name]
    is_predicted, sample = np.isin(audit.candidates.classes, classes), audit.sample
    class_certificates = [
        certificate for certificate in certificates if certificate.species == name
    ]
    steps = select_main_steps([step for step in steps if step.class_index in classes])
    sample_count, error_count = (
        (
            sum(certificate.sample_count for certificate in class_certificates),
            sum(certificate.error_count for certificate in class_certificates),
        )
        if class_certificates
        else (int(sample.is_sampled[is_predicted].sum()), int(sample.is_error[is_predicted].sum()))
    )
    precision = audit.stored.precision
    reasons = {
        ClassStatus.ACCEPTED: class_certificates,
        ClassStatus.NEEDS_SAMPLES: steps,
        ClassStatus.TOO_FEW_PHOTOS: (is_predicted & ~sample.is_excluded).sum()
        < compute_min_stratum_size(precision),
        ClassStatus.TOO_MANY_ERRORS: error_count > max(1, (1 - precision) * sample_count),
        ClassStatus.LOW_CONFIDENCE: all(
            stratum.class_index not in classes for stratum in audit.strata
        )
        and audit.stored.scope == Scope.PHOTO,
    }
    sizes = audit.candidates.media_ids.sizes if audit.stored.scope == Scope.PHOTO else 1
    previously_accepted = sum(
        certificate.accepted_count
        for certificate in class_certificates
        if certificate.audit_id != audit.stored.id
    )
    return ClassReport(
        species=name,
        standing=next(
            (status for status, applies in reasons.items() if applies), ClassStatus.TOO_EXPENSIVE
        ),
        predicted=previously_accepted + int((sizes * (is_predicted & ~sample.is_labelled)).sum()),
        checked=sample_count,
        wrong=error_count,
        accepted=sum(certificate.accepted_count for certificate in class_certificates),
        threshold=min((certificate.threshold for certificate in class_certificates), default=None),
        most_wrong=sum(certificate.max_error_count for certificate in class_certificates),
        more_checks=sum(len(step.indices) for step in steps),
        expected_gain=round(sum(step.gain for step in steps)),
    )
