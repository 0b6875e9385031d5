"""Measure the coverage of the 95% intervals of `evaluate` on the real datasets.

python -m benchmarks.coverage [--names NAME]
"""

from collections import defaultdict
from dataclasses import asdict, replace

import numpy as np
import typer

from benchmarks.campaigns import CampaignResult, iter_campaign_results, pool_holdouts, run_campaign
from benchmarks.datasets import DATASET_NAMES
from camtrap_al.domain.policy import PolicyName
from camtrap_al.statistics.counts import (
    UnlabelledPredictions,
    compute_importance_weights,
    count_species,
)
from camtrap_al.statistics.evaluation import evaluate_outcomes
from camtrap_al.statistics.intervals import Estimate
from camtrap_al.statistics.metrics import compare_predictions, compute_metrics
from camtrap_al.statistics.sampling import choose_holdout

SAMPLE_SIZES = (5, 75, 200)
MAX_RARE_SHARE = 0.02  # of the photos
COLUMNS = {
    "Counts, common": "common",
    "Counts, rare": "rare",
    "Width, of all photos": "count width",
    "Count's error": "error",
    "Uncorrected count's error": "raw error",
    "Counts, half the cards labelled": "after cards",
    "Counts, doubtful half labelled": "after review",
    "Accuracy": "accuracy",
    "Width": "accuracy width",
    "Macro-F1": "macro_f1",
    "Weighted F1": "weighted_f1",
    "Cross-entropy": "cross_entropy",
}


def is_covered(estimate: Estimate, truth: float) -> bool:
    """Return whether the interval of `estimate` contains `truth`."""
    return estimate.low <= truth <= estimate.high


def run_count_trials(
    campaign: CampaignResult, sample_size: int, also_labelled: np.ndarray | bool = False
) -> dict[str, list[float]]:
    """Return the coverage, error and width of each species count, by table column."""
    sampled = campaign.select_holdout_sample(sample_size)
    is_unlabelled = ~(campaign.trained | sampled | also_labelled)
    importance_weights = compute_importance_weights(
        ~is_unlabelled, campaign.held_out, campaign.held_out, campaign.probabilities.max(axis=1)
    )
    present = campaign.truth[:, None] == np.arange(len(campaign.class_names))
    probabilities = campaign.probabilities[is_unlabelled]
    counts = count_species(
        campaign.class_names,
        present[~is_unlabelled].sum(axis=0),
        UnlabelledPredictions(
            probabilities.argmax(axis=1),
            campaign.bursts[is_unlabelled],
            np.ones(is_unlabelled.sum(), bool),
        ),
        compare_predictions(present[sampled], campaign.probabilities[sampled]),
        campaign.compute_sample_weights(sampled) * importance_weights[sampled],
        campaign.clusters[sampled],
    )
    trials = defaultdict(list)
    for count in counts:
        truth = present[:, campaign.class_names.index(count.species)].sum()
        trials["rare" if truth < MAX_RARE_SHARE * len(is_unlabelled) else "common"].append(
            is_covered(count.photos, truth)
        )
        trials["error"].append(abs(count.photos.value - truth))
        trials["raw error"].append(abs(count.labelled + count.predicted - truth))
        trials["count width"].append((count.photos.high - count.photos.low) / len(is_unlabelled))
    return trials


def run_late_count_trials(campaign: CampaignResult, sample_size: int) -> dict[str, list[float]]:
    """Return the coverage with half the photos labelled: the first, or the least confident."""
    confidence = campaign.probabilities.max(axis=1)
    halves = {
        "after cards": np.arange(len(confidence)) < len(confidence) / 2,
        "after review": confidence < np.median(confidence),
    }
    trials_by_half = {
        name: run_count_trials(campaign, sample_size, half) for name, half in halves.items()
    }
    return {name: trials["common"] + trials["rare"] for name, trials in trials_by_half.items()}


def run_metric_trials(
    collection: CampaignResult, reference: CampaignResult, sample_size: int, seed: int
) -> dict[str, list[float]]:
    """Return each metric's coverage on a holdout of `collection` as large as in `reference`."""
    random_keys = np.random.default_rng(seed).random(len(collection.truth))
    held_out = choose_holdout(
        random_keys,
        collection.clusters,
        max_group_count=len({*reference.clusters[reference.held_out]}),
    )
    collection = replace(collection, random_keys=random_keys, held_out=held_out)
    sampled = collection.select_holdout_sample(sample_size)
    outcomes = compare_predictions(collection.truth, collection.probabilities)
    truth = asdict(compute_metrics(outcomes))
    metrics = evaluate_outcomes(
        outcomes.select_rows(sampled),
        collection.class_names,
        collection.compute_sample_weights(sampled),
        collection.clusters[sampled],
    ).figures
    trials: dict[str, list[float]] = {
        name: [is_covered(metrics[name], truth[name])] for name in truth
    }
    return trials | {"accuracy width": [metrics["accuracy"].high - metrics["accuracy"].low]}


def print_coverage_rows(name: str, campaigns: list[CampaignResult]) -> None:
    """Print one table row per sample size for `campaigns`."""
    collection = pool_holdouts(campaigns)
    for sample_size in SAMPLE_SIZES:
        trials = defaultdict(list)
        for seed, campaign in enumerate(campaigns):
            campaign_trials = run_count_trials(campaign, sample_size) | run_late_count_trials(
                campaign, sample_size
            )
            campaign_trials |= run_metric_trials(collection, campaign, sample_size, seed)
            for column, values in campaign_trials.items():
                trials[column] += values
        cells = [
            format(np.mean(trials[key]), ".2f" if "error" in key else ".1%") if trials[key] else "-"
            for key in COLUMNS.values()
        ]
        print(f"| {name} | {len(campaigns)} | {sample_size} | {' | '.join(cells)} |", flush=True)


def main(names: list[str] = list(DATASET_NAMES)) -> None:  # noqa: B006
    """Print the table for the datasets `names`."""
    print(f"| Set | Campaigns | Held out | {' | '.join(COLUMNS)} |")
    print("|---" * (3 + len(COLUMNS)) + "|")
    for name in names:
        print_coverage_rows(
            f"`{name}`",
            [campaign for _, campaigns in iter_campaign_results(name) for campaign in campaigns],
        )
    if (name := "caltech_night") in names:
        by_camera = [
            run_campaign(name, seed, PolicyName.RANDOM, by_camera=True) for seed in range(40)
        ]
        print_coverage_rows(f"`{name}`, by camera", by_camera)


if __name__ == "__main__":
    typer.run(main)
