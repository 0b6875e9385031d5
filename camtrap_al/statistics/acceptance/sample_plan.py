"""Allocate further audit samples so as to maximise the expected number of accepted candidates.

The plan may depend on past labels in any way: it only decides the length of the sampled prefix of
each stratum's fixed order, and the test is valid under optional stopping.
"""

from dataclasses import dataclass

import numpy as np

from camtrap_al.statistics.acceptance.certificates import (
    AuditSample,
    Certificate,
    compute_min_violating_errors,
)
from camtrap_al.statistics.acceptance.strata import ConfidenceStratum

BUDGETS = np.unique(np.geomspace(3, 5000, 48).astype(int))
SIMULATION_COUNT = 200
PRIOR_SAMPLE_SIZE = 8  # weight of the model's expected error rate, in samples
MIN_GAIN_PER_SAMPLE = 0.2  # accepted candidates, in addition to the sampled one
MAIN_GAIN_SHARE = 0.8
INITIAL_SAMPLE_COUNT = 30


@dataclass(frozen=True)
class SamplingStep:
    """Candidate `indices` to sample next, and the expected `gain` in accepted candidates."""

    class_index: int
    indices: np.ndarray
    gain: float


def plan_sampling(
    strata: list[ConfidenceStratum],
    sample: AuditSample,
    certificates: dict[int, Certificate],
    precision: float,
    min_gain_per_sample: float = MIN_GAIN_PER_SAMPLE,
) -> list[SamplingStep]:
    """Return the steps that reach `min_gain_per_sample`, in descending order of that ratio.

    `certificates` are those that `sample` already supports. No candidate is in two steps.
    """
    steps = []
    for class_index in {stratum.class_index for stratum in strata}:
        accepted_count = (
            len(certificates[class_index].accepted) if class_index in certificates else 0
        )
        options = [
            option
            for stratum in strata
            if stratum.class_index == class_index
            for option in _evaluate_budgets(stratum, sample, precision, accepted_count)
        ]
        steps += _select_greedy_steps(class_index, options, min_gain_per_sample)
    return sorted(steps, key=lambda step: -step.gain / len(step.indices))


def select_initial_samples(steps: list[SamplingStep], sample_counts: np.ndarray) -> np.ndarray:
    """Return the candidate indices at the start of each class's first step.

    `sample_counts` [C] counts the samples so far. A few samples suffice to abandon a class with
    many errors, so the limit grows geometrically.
    """
    indices_by_class: dict[int, np.ndarray] = {}
    for step in steps:
        indices_by_class.setdefault(
            step.class_index,
            step.indices[: max(INITIAL_SAMPLE_COUNT, 3 * sample_counts[step.class_index])],
        )
    return np.concatenate([np.empty(0, int), *indices_by_class.values()])


def select_main_steps(steps: list[SamplingStep]) -> list[SamplingStep]:
    """Return the prefix of one class's `steps` that yields `MAIN_GAIN_SHARE` of their gain.

    The remaining steps are needed only after an unusually high number of errors.
    """
    gains = np.cumsum([0, *(step.gain for step in steps)])
    return steps[: np.searchsorted(gains, MAIN_GAIN_SHARE * gains[-1])]


def estimate_plan_totals(steps: list[SamplingStep]) -> tuple[int, int]:
    """Return the expected number of samples and of accepted candidates for `steps`."""
    sample_count, gain = 0.0, 0.0
    for class_index in {step.class_index for step in steps}:
        class_steps = [step for step in steps if step.class_index == class_index]
        sample_count += sum(len(step.indices) for step in select_main_steps(class_steps))
        gain += sum(step.gain for step in class_steps)
    return round(sample_count), round(gain)


def list_planned_samples(steps: list[SamplingStep]) -> np.ndarray:
    """Return the candidate indices of all `steps`, in order."""
    return np.concatenate([np.empty(0, int), *(step.indices for step in steps)])


def _evaluate_budgets(
    stratum: ConfidenceStratum, sample: AuditSample, precision: float, accepted_count: int
) -> list[tuple[np.ndarray, float]]:
    """Return (indices to sample, expected gain over `accepted_count`) for each budget."""
    is_sampled, is_error = sample.is_sampled[stratum.indices], sample.is_error[stratum.indices]
    unlabelled_positions = np.flatnonzero(~sample.is_labelled[stratum.indices])
    budgets = BUDGETS[len(unlabelled_positions) - accepted_count > BUDGETS]
    rng = np.random.default_rng(0)
    prior = PRIOR_SAMPLE_SIZE * max(stratum.expected_error, (1 - precision) / 10)
    error_rates = rng.beta(
        prior + is_error.sum(),
        PRIOR_SAMPLE_SIZE - prior + (is_sampled & ~is_error).sum(),
        SIMULATION_COUNT,
    )
    new_errors = rng.binomial(budgets, error_rates[:, None])
    prefix_lengths = unlabelled_positions[budgets]
    unlabelled_counts = len(unlabelled_positions) - budgets
    violating_counts = compute_min_violating_errors(
        is_error.sum() + new_errors, unlabelled_counts, precision
    )
    passes = stratum.test.predict_rejection(
        violating_counts, prefix_lengths, np.cumsum(is_error)[prefix_lengths] + new_errors
    )
    gains = passes.mean(axis=0) * (unlabelled_counts - accepted_count)
    unlabelled_indices = stratum.indices[unlabelled_positions]
    return [
        (unlabelled_indices[:budget], float(gain))
        for budget, gain in zip(budgets, gains, strict=True)
    ]


def _select_greedy_steps(
    class_index: int, options: list[tuple[np.ndarray, float]], min_gain_per_sample: float
) -> list[SamplingStep]:
    """Return steps through one class's `options`, maximising the marginal gain per sample."""
    steps: list[SamplingStep] = []
    planned, planned_gain = np.empty(0, int), 0.0
    while larger_options := [option for option in options if len(option[0]) > len(planned)]:
        indices, gain = max(
            larger_options,
            key=lambda option: (option[1] - planned_gain) / (len(option[0]) - len(planned)),
        )
        added = indices[~np.isin(indices, planned)]
        if gain - planned_gain < min_gain_per_sample * len(added):
            break
        steps.append(SamplingStep(class_index, added, gain - planned_gain))
        planned, planned_gain = np.concatenate([planned, added]), gain
    return steps
