"""Learning curves and per-policy results of a simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from camtrap_al.domain.policy import PolicyName
from camtrap_al.simulation.dataset import SimulationDataset
from camtrap_al.simulation.replay import Run
from camtrap_al.simulation.settings import Campaign, StudyDesign


@dataclass(frozen=True)
class MeanAndError:
    """A mean over repeats, with its standard error."""

    mean: float
    error: float | None  # the standard error; None for a single repeat

    @classmethod
    def from_repeats(cls, repeats: np.ndarray) -> MeanAndError:
        """Return the mean and standard error of `repeats`, which has one value per repeat."""
        error = float(compute_standard_error(repeats)) if len(repeats) > 1 else None
        return cls(float(repeats.mean()), error)

    def __format__(self, spec: str) -> str:
        error = "" if self.error is None else f" ± {self.error:{spec.lstrip('+')}}"
        return f"{self.mean:{spec}}{error}"


@dataclass(frozen=True)
class LearningCurves:
    """One metric of one campaign, for each repeat and round."""

    label_counts: np.ndarray  # [rounds]
    values: np.ndarray  # [repeats, rounds]

    @classmethod
    def from_runs(cls, runs: Sequence[Run], metric: str) -> LearningCurves:
        """Return the curves of `metric` in `runs`."""
        return cls(np.array(runs[0].curve["labels"]), np.array([run.curve[metric] for run in runs]))

    @property
    def mean(self) -> np.ndarray:
        """The mean over repeats [rounds]."""
        return self.values.mean(0)

    @property
    def final(self) -> MeanAndError:
        """The value after the last round."""
        return MeanAndError.from_repeats(self.values[:, -1])

    @property
    def overall(self) -> MeanAndError:
        """The mean over all rounds, which rewards learning early."""
        return MeanAndError.from_repeats(self.values.mean(1))

    def compute_paired_difference(self, other: LearningCurves) -> MeanAndError:
        """Return `overall` minus that of `other`, paired by split."""
        return MeanAndError.from_repeats((self.values - other.values).mean(1))

    def find_labels_to_reach(self, target: float) -> float | None:
        """Return the label count from which the mean curve stays at or above `target`, or None.

        The count is interpolated between rounds.
        """
        below = np.flatnonzero(self.mean < target - 1e-12)
        if len(below) == 0:
            return float(self.label_counts[0])
        if below[-1] == len(self.label_counts) - 1:
            return None
        interval = slice(below[-1], below[-1] + 2)
        return float(np.interp(target, self.mean[interval], self.label_counts[interval]))


def compute_standard_error(repeats: np.ndarray) -> np.ndarray:
    """Return the standard error of the mean over axis 0 of `repeats`, or 0 for one repeat."""
    return repeats.std(0) / np.sqrt(max(len(repeats) - 1, 1))


@dataclass(frozen=True)
class PolicyResult:
    """The summary of one policy. The field names are keys of `simulate --json`."""

    policy: str
    mean_macro_f1: MeanAndError  # over the whole curve
    difference: MeanAndError | None  # from the reference policy's mean, paired by split
    accuracy: MeanAndError  # after the last round
    macro_f1: MeanAndError
    labels_to_match: float | None  # labels needed to reach the baseline's final macro-F1
    seconds_per_batch: float


@dataclass(frozen=True)
class SimulationResults:
    """All runs of a simulation, by campaign."""

    dataset: SimulationDataset
    settings: StudyDesign
    runs: Mapping[Campaign, list[Run]]

    def get_curves(self, campaign: Campaign, metric: str) -> LearningCurves:
        """Return the learning curves of `metric` for `campaign`."""
        return LearningCurves.from_runs(self.runs[campaign], metric)

    def get_campaign(self, policy: str) -> Campaign:
        """Return the compared campaign that uses `policy`."""
        return next(
            campaign for campaign in self.settings.compared_campaigns if campaign.policy == policy
        )

    @property
    def baseline(self) -> PolicyName:
        """The policy whose final macro-F1 is the target of `labels_to_match`."""
        policies = self.settings.policies
        return (
            PolicyName.RANDOM if PolicyName.RANDOM in policies else self.settings.reference_policy
        )

    def rank_policies(self) -> list[PolicyResult]:
        """Return a summary of each compared policy, in descending order of mean macro-F1."""
        reference = self.get_curves(self.get_campaign(self.settings.reference_policy), "macro_f1")
        target = self.get_curves(self.get_campaign(self.baseline), "macro_f1").final.mean
        results = []
        for campaign in self.settings.compared_campaigns:
            f1 = self.get_curves(campaign, "macro_f1")
            results.append(
                PolicyResult(
                    campaign.policy,
                    f1.overall,
                    None
                    if campaign.policy == self.settings.reference_policy
                    else f1.compute_paired_difference(reference),
                    self.get_curves(campaign, "accuracy").final,
                    f1.final,
                    f1.find_labels_to_reach(target),
                    float(np.mean([run.seconds_per_batch for run in self.runs[campaign]])),
                )
            )
        return sorted(results, key=lambda result: -result.mean_macro_f1.mean)
