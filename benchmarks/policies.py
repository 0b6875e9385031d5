"""Compare every policy on the real datasets, with the same features, head and splits.

python -m benchmarks.policies [leaders] [own] [shared] [discovery] [paper]

Runs are cached under benchmarks/.cache, so a second invocation only prints.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from benchmarks import datasets, peer_policies
from benchmarks.peer_policies import compute_geometric_mean, format_label_count, print_table
from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.simulation import runner
from camtrap_al.simulation.dataset import SimulationDataset
from camtrap_al.simulation.replay import Run
from camtrap_al.simulation.results import LearningCurves, MeanAndError
from camtrap_al.simulation.settings import Campaign, StudyDesign

SETTINGS = StudyDesign(
    batch=20, budget=300, repeats=len(peer_policies.SPLIT_SEEDS), seed=peer_policies.SPLIT_SEEDS[0]
)
PAPER_BASELINES = ("entropy", "mean-std", "bald", "batchbald")
# vig-exact refits thousands of times a round, and committee-kl picks what bald picks.
BUILTIN_POLICIES = [name for name in PolicyName if name not in ("vig-exact", "committee-kl")]
ALL_POLICIES = (*BUILTIN_POLICIES, *peer_policies.POLICIES)
TOP_POLICIES = ("vig", *peer_policies.VIG_ABLATIONS, "uherding", "MaxHerding")
# Ten splits cannot separate these, so they get forty more, which tuning must not use either.
EXTENDED_SETTINGS = replace(SETTINGS, repeats=40, seed=76_000)
FIVE_SPECIES = ("agouti", "collared_peccary", "ocelot", "paca", "red_brocket_deer")

Runs = Mapping[str, list[Run]]  # by policy


def run_policies(
    dataset: SimulationDataset,
    names: Sequence[str],
    settings: StudyDesign = SETTINGS,
    shared_cold_start: PolicyName | None = None,
    config: ModelConfig = DEFAULT_CONFIG,
) -> Runs:
    """Return the runs of each policy in `names` on `dataset`, with a learner that uses `config`.

    `shared_cold_start`, if given, selects the first batch of every policy.
    """

    def get_cold_start_policy(name: str) -> str:
        if name in peer_policies.POLICIES:
            has_cold_start = name in (
                *peer_policies.COLD_START_STRATEGIES,
                *peer_policies.VIG_ABLATIONS,
            )
            return name if has_cold_start else PolicyName.RANDOM
        return PolicyName(name).cold_start_policy

    campaigns = [
        Campaign(name, shared_cold_start or get_cold_start_policy(name), settings.batch)
        for name in names
    ]
    runs = runner.run_campaigns(
        dataset,
        settings,
        campaigns,
        peer_policies.RUNS_DIRECTORY,
        external_policies=peer_policies.POLICIES,
        config=config,
    )
    return {campaign.policy: repeats for campaign, repeats in runs.items()}


def compare_policies(
    title: str,
    shared_cold_start: PolicyName | None,
    names: Sequence[str] = ALL_POLICIES,
    settings: StudyDesign = SETTINGS,
) -> None:
    """Print the mean macro-F1 of the policies `names` on each dataset, and their gap to `vig`."""
    runs = {
        dataset_name: run_policies(
            peer_policies.load_real_dataset(dataset_name), names, settings, shared_cold_start
        )
        for dataset_name in datasets.DATASET_NAMES
    }
    f1 = {
        dataset_name: {
            name: LearningCurves.from_runs(runs[dataset_name][name], "macro_f1") for name in names
        }
        for dataset_name in runs
    }
    f1["average"] = {
        name: LearningCurves(
            curves.label_counts,
            np.mean([f1[dataset_name][name].values for dataset_name in runs], axis=0),
        )
        for name, curves in f1[datasets.DATASET_NAMES[0]].items()
    }
    ranked = sorted(names, key=lambda name: -f1["average"][name].overall.mean)
    print_table(
        f"Mean macro-F1 over the curve, {title}",
        ["Policy", *f1, "vig's lead", "Seconds a batch"],
        (
            [
                name,
                *(f"{curves[name].overall.mean:.3f}" for curves in f1.values()),
                ""
                if name == "vig"
                else f"{f1['average']['vig'].compute_paired_difference(f1['average'][name]):+.3f}",
                f"{_compute_mean_seconds([by_policy[name] for by_policy in runs.values()]):.2f}",
            ]
            for name in ranked
        ),
    )
    print_table(
        "Against the best rival",
        ["Set", "Best rival", "vig's lead"],
        map(_format_best_difference, f1.items()),
    )
    if "random" in names:
        _print_labels_needed({dataset_name: f1[dataset_name] for dataset_name in runs})


def _compute_mean_seconds(runs_by_dataset: Sequence[list[Run]]) -> float:
    return float(np.mean([run.seconds_per_batch for runs in runs_by_dataset for run in runs]))


def _format_best_difference(item: tuple[str, Mapping[str, LearningCurves]]) -> list[str]:
    dataset_name, f1 = item
    best = max((name for name in f1 if name != "vig"), key=lambda name: f1[name].overall.mean)
    return [dataset_name, best, f"{f1['vig'].compute_paired_difference(f1[best]):+.4f}"]


def _print_labels_needed(f1: Mapping[str, Mapping[str, LearningCurves]]) -> None:
    rows = []
    for title, names in (("random", ["random"]), ("best of the paper's four", PAPER_BASELINES)):
        cells, label_counts = [], []
        for curves in f1.values():
            target, best = max((curves[name].final.mean, name) for name in names if name in curves)
            label_counts.append(curves["vig"].find_labels_to_reach(target))
            cells.append(f"{format_label_count(label_counts[-1])} ({best}, {target:.3f})")
        rows.append([title, *cells, format_label_count(compute_geometric_mean(label_counts))])
    print_table("Labels for vig to reach a 300-label macro-F1", ["Of", *f1, "Geometric mean"], rows)


def _print_discovery() -> None:
    dataset = peer_policies.load_real_dataset("california")
    pools = [dataset.split_rows(SETTINGS.test_share, seed)[0] for seed in SETTINGS.split_seeds]

    def count_labels_needed(name: str, budget: int) -> list[int | None]:
        runs = run_policies(dataset, [name], replace(SETTINGS, budget=budget))[name]
        return [_count_labels_to_discover(dataset, *pair) for pair in zip(pools, runs, strict=True)]

    rows = []
    for name in ("vig", "uherding", "entropy", "random"):
        counts = count_labels_needed(name, SETTINGS.budget)
        if None in counts:  # truncating at the budget would bias the mean
            counts = count_labels_needed(name, min(map(len, pools)))
        label_counts = np.array(
            [count or len(pool) for count, pool in zip(counts, pools, strict=True)]
        )
        rows.append(
            [
                name,
                f"{MeanAndError.from_repeats(label_counts):.0f}",
                f"{np.median(label_counts):.0f}",
            ]
        )
    title = "Labels to meet 90% of the pool's species on california"
    print_table(title, ["Policy", "Mean", "Median"], rows)


def _count_labels_to_discover(dataset: SimulationDataset, pool: np.ndarray, run: Run) -> int | None:
    target_count = int(np.ceil(0.9 * len(set(dataset.labels[pool]) - {"empty"})))
    names, first_indices = np.unique(dataset.labels[run.picks], return_index=True)
    first_indices = np.sort(first_indices[names != "empty"])
    return int(first_indices[target_count - 1]) + 1 if len(first_indices) >= target_count else None


def load_five_species() -> SimulationDataset:
    """Return the five commonest neotropical species of `missouri`, a proxy for the paper's data."""
    dataset = peer_policies.load_real_dataset("missouri")
    rows = np.flatnonzero(np.isin(dataset.labels, FIVE_SPECIES))
    files = [dataset.files[row] for row in rows]
    return SimulationDataset(
        dataset.embeddings.take_rows(rows), dataset.labels[rows], dataset.groups[rows], files
    )


def run_paper_protocol() -> None:
    """Print the results under the paper's protocol: an 80/20 split and batches of 20."""
    five_species = load_five_species()
    row_ids = np.arange(len(five_species.labels))
    without_bursts = replace(five_species.embeddings, bursts=row_ids, crops=None)
    settings = replace(SETTINGS, budget=160, test_share=0.2)
    for title, dataset in (
        (
            "by image, bursts unknown",
            replace(five_species, groups=row_ids, embeddings=without_bursts),
        ),
        ("by sequence", five_species),
    ):
        runs = run_policies(dataset, ["vig", *PAPER_BASELINES, "random"], settings)
        header = ["Policy", "Accuracy at 20", "at 40", "at 80", "at 160", "Precision", "F1"]
        print_table(
            f"{len(row_ids)} frames of five species, split {title}",
            [*header, "Cross-entropy", "Vendi score"],
            ([name, *_format_paper_cells(repeats)] for name, repeats in runs.items()),
        )


def _format_paper_cells(runs: list[Run]) -> list[str]:
    accuracy = LearningCurves.from_runs(runs, "accuracy").values
    final_metrics = ("macro_precision", "macro_f1", "cross_entropy", "vendi_score")
    return [
        *(
            f"{MeanAndError.from_repeats(accuracy[:, labels // 20 - 1]):.3f}"
            for labels in (20, 40, 80, 160)
        ),
        *(f"{LearningCurves.from_runs(runs, metric).final.mean:.3f}" for metric in final_metrics),
    ]


SECTIONS = {
    "leaders": lambda: compare_policies(
        "the leading policies, on more splits", None, TOP_POLICIES, EXTENDED_SETTINGS
    ),
    "own": lambda: compare_policies("each policy from its own first batch", None),
    "shared": lambda: compare_policies("all from vig's first batch", PolicyName.VIG),
    "discovery": _print_discovery,
    "paper": run_paper_protocol,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
