"""Measure how often `accept` meets its guarantee on the real datasets, and the share accepted.

python -m benchmarks.acceptance [--names NAME]
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import typer

from benchmarks.campaigns import CampaignResult, iter_campaign_results
from benchmarks.datasets import DATASET_NAMES
from camtrap_al.domain.annotation import EMPTY
from camtrap_al.statistics.acceptance.certificates import AuditSample, Certificate, certify_strata
from camtrap_al.statistics.acceptance.sample_plan import list_planned_samples, plan_sampling
from camtrap_al.statistics.acceptance.strata import build_strata, compute_audit_alpha

HOLDOUT_ROW_COUNT = 75  # the held-out rows of fifteen default sheets
MAX_SAMPLE_COUNT = 300
SHEET_SIZE = 45
PRECISIONS = (0.8, 0.9, 0.95)


@dataclass(frozen=True)
class AuditOutcome:
    """The result of auditing one campaign."""

    accepted_count: int
    unlabelled_count: int
    photo_count: int
    violates_guarantee: bool  # in some class, at some interim test
    exceeds_empty_bound: bool  # more animals were accepted as empty than the bound allows


def iter_audit_rounds(
    predicted: np.ndarray,
    confidence: np.ndarray,
    is_error: np.ndarray,
    random_keys: np.ndarray,
    is_sampled: np.ndarray,
    is_training: np.ndarray,
    precision: float,
    sheet_size: int,
) -> Iterator[tuple[int, dict[int, Certificate]]]:
    """Yield (sample count, certificates) after each sheet, until no sample is cost-effective."""
    strata = build_strata(
        predicted, confidence, random_keys, is_training, precision, compute_audit_alpha(0)
    )
    is_sampled = is_sampled.copy()
    while True:
        sample = AuditSample(is_training | is_sampled, is_sampled, is_sampled & is_error)
        certificates = certify_strata(strata, sample, precision)
        yield int(is_sampled.sum()), certificates
        indices = list_planned_samples(plan_sampling(strata, sample, certificates, precision))[
            :sheet_size
        ]
        if not len(indices):
            return
        is_sampled[indices] = True


def run_audit(campaign: CampaignResult, precision: float) -> AuditOutcome:
    """Return the outcome of auditing `campaign` at `precision`."""
    predicted, confidence = (
        campaign.probabilities.argmax(axis=1),
        campaign.probabilities.max(axis=1),
    )
    is_error = predicted != campaign.truth
    is_sampled = campaign.select_holdout_sample(HOLDOUT_ROW_COUNT)
    violates_guarantee = exceeds_empty_bound = False
    for sample_count, certificates in iter_audit_rounds(
        predicted,
        confidence,
        is_error,
        campaign.random_keys,
        is_sampled,
        campaign.trained,
        precision,
        SHEET_SIZE,
    ):
        if sample_count > MAX_SAMPLE_COUNT:
            break
        accepted_count = sum(len(certificate.accepted) for certificate in certificates.values())
        unlabelled_count = int((~campaign.trained).sum()) - sample_count
        for class_index, certificate in certificates.items():
            violates_guarantee |= 1 - is_error[certificate.accepted].mean() < precision - 1e-9
            exceeds_empty_bound |= (
                campaign.class_names[class_index] == EMPTY
                and is_error[certificate.accepted].sum() > certificate.max_error_count
            )
    return AuditOutcome(
        accepted_count,
        unlabelled_count,
        len(is_error),
        bool(violates_guarantee),
        bool(exceeds_empty_bound),
    )


def format_row(name: str, policy: str, precision: float, outcomes: list[AuditOutcome]) -> str:
    """Return the Markdown table row that summarises `outcomes`."""
    cells = [
        name,
        policy,
        precision,
        len(outcomes),
        sum(run.accepted_count > 0 for run in outcomes),
        sum(run.violates_guarantee for run in outcomes),
        sum(run.exceeds_empty_bound for run in outcomes),
        f"{np.mean([run.accepted_count / run.unlabelled_count for run in outcomes]):.0%}",
        f"{np.mean([run.accepted_count / run.photo_count for run in outcomes]):.0%}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main(names: list[str] = list(DATASET_NAMES)) -> None:  # noqa: B006
    """Print the table for the datasets `names`."""
    print(
        "| Set | Picks | Precision | Campaigns | Accepted any | Missed the promise "
        "| Lost more animals | Share of unlabelled | Share of all |"
    )
    print("|---" * 9 + "|")
    for name in names:
        for policy, campaigns in iter_campaign_results(name):
            for precision in PRECISIONS:
                print(
                    format_row(
                        name,
                        policy,
                        precision,
                        [run_audit(campaign, precision) for campaign in campaigns],
                    )
                )


if __name__ == "__main__":
    typer.run(main)
