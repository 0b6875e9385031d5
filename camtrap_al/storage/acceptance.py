"""Audits of the model's predictions, their certificates, and the accepted labels.

Accepted labels are stored separately from the label history and do not depend on the model.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from camtrap_al.domain.annotation import Scope
from camtrap_al.storage.database import IN_JSON_ARRAY, encode_ids


class AuditStage(StrEnum):
    """The state of an audit."""

    NEW = "new"
    SAMPLING = "asking"  # audit samples have been requested
    CLOSED = "closed"  # more samples would cost more than they save


@dataclass(frozen=True)
class StoredAudit:
    """A test of one model's predictions against `precision`, at significance level `alpha`."""

    id: int
    scope: Scope
    precision: float
    alpha: float
    fingerprint: str  # of the model
    last_edit_id: int
    stage: AuditStage


@dataclass(frozen=True)
class CertifiedClass:
    """An audit's result for one class. Except `media_count`, counts are in the audit's scope."""

    species: str
    threshold: float
    media_count: int
    accepted_count: int
    max_error_count: int  # upper bound on the errors among `accepted_count`
    sample_count: int
    error_count: int  # errors among `sample_count`


@dataclass(frozen=True)
class StoredCertificate(CertifiedClass):
    """A certified class with its database id and the parameters of its audit."""

    id: int
    audit_id: int
    class_index: int | None
    scope: Scope
    precision: float
    is_valid: bool  # False once the label of a supporting audit sample has changed


class AcceptanceRepository:
    """Audits, certificates and accepted labels. Write inside `Project.write_transaction`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def find_latest_audit(self) -> StoredAudit | None:
        """Return the most recent audit, or None if there is none."""
        row = self._db.execute(
            "SELECT id, scope, precision, risk, fingerprint, last_edit, stage FROM audits "
            "ORDER BY id DESC LIMIT 1"
        ).fetchone()
        return row and StoredAudit(row[0], Scope(row[1]), *row[2:6], AuditStage(row[6]))  # type: ignore[call-arg]

    def count_unsuccessful_audits(self) -> int:
        """Return the number of audits closed since the last one that issued a certificate."""
        return self._db.execute(
            "SELECT count(*) FROM audits WHERE stage = 'closed' "
            "AND id > (SELECT coalesce(max(audit), 0) FROM certificates)"
        ).fetchone()[0]

    def count_tested_audits(self) -> int:
        """Return the number of audits that have spent their `alpha`."""
        return self._db.execute("SELECT count(*) FROM audits WHERE tested").fetchone()[0]

    def open_audit(self, audit: StoredAudit) -> StoredAudit:
        """Insert `audit` and return a copy with its assigned id."""
        (audit_id,) = self._db.execute(
            "INSERT INTO audits (scope, precision, risk, fingerprint, last_edit) "
            "VALUES (:scope, :precision, :alpha, :fingerprint, :last_edit_id) RETURNING id",
            vars(audit),
        ).fetchone()
        return replace(audit, id=audit_id)

    def set_stage(self, audit_id: int, stage: AuditStage) -> None:
        """Set the stage of the audit `audit_id` to `stage`."""
        self._db.execute("UPDATE audits SET stage = ? WHERE id = ?", (stage, audit_id))

    def mark_audit_tested(self, audit_id: int) -> None:
        """Record that the audit `audit_id` has spent its `alpha`."""
        self._db.execute("UPDATE audits SET tested = 1 WHERE id = ?", (audit_id,))

    def list_certificates(self) -> list[StoredCertificate]:
        """Return all certificates in order of id, with renames applied to their species."""
        rows = self._db.execute(
            """SELECT latest.species, threshold, photos, accepted, most_wrong, checked, wrong,
                      certificate, audit, class, scope, precision, standing
               FROM certificates_now AS latest JOIN certificates ON certificates.id = certificate
               JOIN audits ON audits.id = audit ORDER BY certificate"""
        )
        return [
            StoredCertificate(*row, Scope(scope), precision, bool(is_valid))  # type: ignore[call-arg]
            for *row, scope, precision, is_valid in rows
        ]

    def add_certificate(
        self,
        audit_id: int,
        class_index: int,
        result: CertifiedClass,
        labels: Iterable[tuple[int, float]],
        samples: Iterable[tuple[int, bool, bool]],
    ) -> None:
        """Store `result` as the certificate of `class_index` in the audit `audit_id`.

        `labels` has the (media id, confidence) of each accepted file. `samples` has, for each audit
        sample, the media id, whether its annotation agreed with the prediction, and whether that
        file itself contains the species.
        """
        (certificate_id,) = self._db.execute(
            "INSERT INTO certificates VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            (audit_id, class_index, *vars(result).values()),
        ).fetchone()
        self._db.executemany(
            f"REPLACE INTO accepted_labels VALUES (?, {certificate_id}, ?)", labels
        )
        self._db.executemany(
            f"INSERT INTO certificate_checks VALUES ({certificate_id}, ?, ?, ?)", samples
        )

    def delete_certificates(self, certificate_ids: Iterable[int]) -> None:
        """Delete `certificate_ids` with their accepted labels and audit samples."""
        if ids := list(certificate_ids):
            for table in ("accepted_labels", "certificate_checks"):
                self._db.execute(
                    f"DELETE FROM {table} WHERE certificate {IN_JSON_ARRAY}", (encode_ids(ids),)
                )
            self._db.execute(
                f"DELETE FROM certificates WHERE id {IN_JSON_ARRAY}", (encode_ids(ids),)
            )

    def revoke_all_certificates(self) -> None:
        """Delete all certificates and accepted labels, and close all audits."""
        for table in ("accepted_labels", "certificate_checks", "certificates"):
            self._db.execute(f"DELETE FROM {table}")
        self._db.execute("UPDATE audits SET stage = 'closed'")  # their alpha remains spent

    def iter_accepted_labels(self) -> Iterator[tuple[int, str, float, Scope]]:
        """Yield (media id, species, confidence, scope), including media with a human label."""
        valid_certificates = {
            certificate.id: certificate
            for certificate in self.list_certificates()
            if certificate.is_valid
        }
        rows = self._db.execute(
            "SELECT * FROM accepted_labels WHERE media NOT IN (SELECT media FROM contradicted)"
        )
        for media_id, certificate_id, confidence in rows:
            if certificate := valid_certificates.get(certificate_id):
                yield media_id, certificate.species, confidence, certificate.scope

    def get_accepted_labels(self, media_ids: Iterable[int]) -> dict[int, tuple[str, float]]:
        """Return the accepted (species, confidence) of each of `media_ids` that has one."""
        rows = self._db.execute(
            f"SELECT media, species, confidence FROM accepted WHERE media {IN_JSON_ARRAY}",
            (encode_ids(media_ids),),
        )
        return {media_id: (species, confidence) for media_id, species, confidence in rows}

    def list_accepted_ids(self) -> np.ndarray:
        """Return the ids of the media with a valid accepted label."""
        return self._select_ids("SELECT media FROM accepted")

    def list_audit_sample_ids(self) -> np.ndarray:
        """Return the media ids of the audit samples of all valid certificates."""
        return self._select_ids(
            "SELECT media FROM certificates_now JOIN certificate_checks USING (certificate) "
            "WHERE standing"
        )

    def count_accepted_media(self, below_precision: float = 1) -> int:
        """Return the number of accepted media without a human label, without scanning them.

        Only certificates whose precision is less than `below_precision` are counted.
        """
        certificates = [
            certificate
            for certificate in self.list_certificates()
            if certificate.is_valid and certificate.precision < below_precision
        ]
        if not certificates:
            return 0
        (overridden_count,) = self._db.execute(
            "SELECT count(*) FROM (SELECT media FROM labels UNION SELECT media FROM contradicted) "
            f"CROSS JOIN accepted_labels USING (media) WHERE certificate {IN_JSON_ARRAY}",
            (encode_ids(certificate.id for certificate in certificates),),
        ).fetchone()
        return sum(certificate.media_count for certificate in certificates) - overridden_count

    def _select_ids(self, query: str) -> np.ndarray:
        return np.fromiter((media_id for (media_id,) in self._db.execute(query)), np.int64)
