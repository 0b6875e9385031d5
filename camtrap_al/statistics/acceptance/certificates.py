"""Decide which predictions an audit sample certifies.

The guarantee: with probability at least 1 - TOTAL_ALPHA, simultaneously for all classes and under
any number of interim tests, at least `precision` of the accepted photos of a class contain that
species. Labelled photos keep their human labels, so the guarantee covers the unlabelled members of
a stratum.
"""

from dataclasses import dataclass, replace

import numpy as np

from camtrap_al.statistics.acceptance.strata import ConfidenceStratum
from camtrap_al.statistics.counts import compute_local_unlabelled_share


@dataclass(frozen=True)
class AuditSample:
    """The label status of the audit candidates, as masks of shape [n]."""

    is_labelled: np.ndarray
    is_sampled: np.ndarray  # see `get_audit_sample_mask`
    is_error: np.ndarray  # sampled, and the predicted species is absent

    @property
    def is_excluded(self) -> np.ndarray:
        """The mask of the labelled candidates that count neither as correct nor as errors."""
        return self.is_labelled & ~self.is_sampled


@dataclass(frozen=True)
class Certificate:
    """A stratum that passed its test, and the candidates that it accepts."""

    stratum: ConfidenceStratum
    accepted: np.ndarray  # indices of the unlabelled candidates of the stratum
    max_error_count: int  # upper bound among `accepted`, under the same guarantee


def get_audit_sample_mask(labelled: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Return the mask [n] of the labels that count as audit samples.

    These are the `labelled` and `held_out` photos that have unlabelled neighbours. Errors in a
    fully labelled run of photos are not representative of the unlabelled photos.
    """
    return labelled & held_out & (compute_local_unlabelled_share(labelled, held_out) > 0)


def certify_strata(
    strata: list[ConfidenceStratum], sample: AuditSample, precision: float
) -> dict[int, Certificate]:
    """Return the certificate of the largest of `strata` that passes, by class index."""
    certificates: dict[int, Certificate] = {}
    for stratum in reversed(strata):
        if stratum.class_index not in certificates and (
            certificate := _test_stratum(stratum, sample, precision)
        ):
            certificates[stratum.class_index] = certificate
    return certificates


def could_certify(strata: list[ConfidenceStratum], sample: AuditSample, precision: float) -> bool:
    """Return whether `sample` would certify one of `strata` if it contained no error."""
    return bool(
        certify_strata(strata, replace(sample, is_error=np.zeros_like(sample.is_error)), precision)
    )


def compute_min_violating_errors(
    known_errors: np.ndarray, unlabelled_count: np.ndarray, precision: float
) -> np.ndarray:
    """Return the smallest error count of a whole stratum that violates `precision`.

    The guarantee covers its `unlabelled_count` members, and `known_errors` are among the others.
    """
    return np.asarray(known_errors + np.floor((1 - precision) * unlabelled_count + 1e-9) + 1)


def _test_stratum(
    stratum: ConfidenceStratum, sample: AuditSample, precision: float
) -> Certificate | None:
    is_labelled, is_error = sample.is_labelled[stratum.indices], sample.is_error[stratum.indices]
    known_errors, unlabelled_count = is_error.sum(), (~is_labelled).sum()
    # An unlabelled candidate counts as an error, so skipping difficult ones cannot help. Beyond
    # twice the label count, the test can no longer reject.
    worst_case = (is_error | ~is_labelled)[: 2 * is_labelled.sum()]
    violating_count = int(compute_min_violating_errors(known_errors, unlabelled_count, precision))
    if not unlabelled_count or not stratum.test.rejects_error_count(violating_count, worst_case):
        return None
    max_error_count = max(0, stratum.test.compute_error_bound(worst_case) - int(known_errors))
    return Certificate(stratum, stratum.indices[~is_labelled], max_error_count)
