"""Strata, certificates and the sampling plan, on simulated predictions."""

import numpy as np
import pytest

from camtrap_al.statistics.acceptance.certificates import (
    AuditSample,
    certify_strata,
    get_audit_sample_mask,
)
from camtrap_al.statistics.acceptance.sample_plan import list_planned_samples, plan_sampling
from camtrap_al.statistics.acceptance.strata import TOTAL_ALPHA, build_strata


class SimulatedCandidates:
    """Classes of the given `sizes`, with the error probability `error(class, confidence)`."""

    def __init__(self, sizes, error, precision=0.9, seed=0, uncertainty=0.02):
        rng = np.random.default_rng(seed)
        self.predicted = np.repeat(np.arange(len(sizes)), sizes)
        count = len(self.predicted)
        self.confidence = 1 - rng.beta(0.3, 0.3 / uncertainty - 0.3, count)
        self.is_error = rng.random(count) < error(self.predicted, self.confidence)
        self.random_keys = rng.random(count)
        self.precision = precision
        self.set_excluded(np.zeros(count, bool))

    def set_excluded(self, is_excluded):
        self.is_excluded = is_excluded
        self.strata = build_strata(
            self.predicted, self.confidence, self.random_keys, is_excluded, self.precision
        )

    def build_sample(self, is_sampled):
        return AuditSample(is_sampled | self.is_excluded, is_sampled, is_sampled & self.is_error)

    def certify_sample(self, is_sampled):
        return certify_strata(self.strata, self.build_sample(is_sampled), self.precision)

    def plan_steps(self, is_sampled):
        return plan_sampling(
            self.strata,
            self.build_sample(is_sampled),
            self.certify_sample(is_sampled),
            self.precision,
        )


def compute_calibrated_error(_, confidence):
    return 1 - confidence


def test_strata_alphas_sum_to_total_alpha():
    strata = SimulatedCandidates(
        [5000, 900, 300, 20], compute_calibrated_error, uncertainty=0.1
    ).strata

    assert sum(stratum.test.alpha for stratum in strata) == pytest.approx(TOTAL_ALPHA)
    assert {stratum.class_index for stratum in strata} == {0, 1, 2}


def test_empty_sample_certifies_nothing():
    assert not SimulatedCandidates([5000], compute_calibrated_error).certify_sample(
        np.zeros(5000, bool)
    )


def test_classes_are_certified_independently():
    candidates = SimulatedCandidates([9000, 1000], lambda species, _: 0.3 * species)

    assert list(candidates.certify_sample(candidates.random_keys < 0.1)) == [0]


def test_low_confidence_candidates_are_not_accepted():
    candidates = SimulatedCandidates([20_000], compute_calibrated_error, uncertainty=0.2)

    (certificate,) = candidates.certify_sample(candidates.random_keys < 0.05).values()

    assert candidates.is_error.mean() > 0.1 > candidates.is_error[certificate.accepted].mean()
    assert len(certificate.accepted) > 10_000
    assert (candidates.random_keys[certificate.accepted] >= 0.05).all()
    accepted = len(certificate.accepted)
    assert (
        candidates.is_error[certificate.accepted].sum()
        <= certificate.max_error_count
        <= 0.1 * accepted
    )


def test_non_random_sample_certifies_nothing():
    candidates = SimulatedCandidates([20_000], lambda *_: 0.15)

    assert not candidates.certify_sample((candidates.random_keys < 0.1) & ~candidates.is_error)
    assert not candidates.certify_sample(candidates.random_keys > 0.5)


@pytest.mark.parametrize(("old", "new", "certified"), [(0, 0.12, False), (0.3, 0.03, True)])
def test_fully_labelled_season_does_not_affect_certification(old, new, certified):
    last_season = np.arange(40_000) < 20_000
    candidates = SimulatedCandidates([40_000], lambda *_: np.where(last_season, old, new))
    held_out = candidates.random_keys < 0.05
    labelled = last_season | held_out
    is_sampled = get_audit_sample_mask(labelled, held_out)
    candidates.set_excluded(labelled & ~is_sampled)

    assert bool(candidates.certify_sample(is_sampled)) == certified


def test_guarantee_holds_under_interim_tests_at_borderline_precision():
    """Small classes are the worst case: each correct sample raises the error rate of the rest."""
    violation_count = accepted = 0
    for seed in range(150):
        candidates = SimulatedCandidates([250] * 3, lambda *_: 0.09, seed=seed)
        certificates = [
            certificate
            for depth in np.arange(0.1, 0.9, 0.05)
            for certificate in candidates.certify_sample(candidates.random_keys < depth).values()
        ]
        accepted += bool(certificates)
        violation_count += any(
            candidates.is_error[certificate.accepted].mean() > 0.1 for certificate in certificates
        )

    assert violation_count <= 150 * TOTAL_ALPHA
    assert accepted >= 10


def test_planned_gain_matches_accepted_count():
    expected_gains, accepted_counts = [], []
    for seed in range(12):
        candidates = SimulatedCandidates([6000, 2000], compute_calibrated_error, seed=seed)
        is_sampled = np.zeros(8000, bool)
        steps = candidates.plan_steps(is_sampled)[:4]
        is_sampled[list_planned_samples(steps)] = True
        expected_gains.append(sum(step.gain for step in steps))
        accepted_counts.append(
            sum(
                len(certificate.accepted)
                for certificate in candidates.certify_sample(is_sampled).values()
            )
        )

    assert np.mean(accepted_counts) == pytest.approx(np.mean(expected_gains), rel=0.25)
    assert np.mean(accepted_counts) > 4000


def test_plan_prioritises_large_class_and_abandons_inaccurate_class():
    candidates = SimulatedCandidates([1000, 20_000, 3000], lambda species, _: 0.4 * (species == 2))
    is_sampled = (candidates.predicted == 2) & (candidates.random_keys < 0.02)

    steps = candidates.plan_steps(is_sampled)

    assert steps[0].class_index == 1
    assert {step.class_index for step in steps} == {0, 1}
    indices = list_planned_samples(steps)
    assert len(set(indices)) == len(indices)
