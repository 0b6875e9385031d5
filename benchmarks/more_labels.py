"""Measure accuracy by label count, with and without the objectness head.

python -m benchmarks.more_labels

The same picks are scored with both heads, and with the species head deciding on `empty` as well.
"""

import numpy as np

from benchmarks import datasets, peer_policies
from benchmarks.policies import SETTINGS, run_policies
from camtrap_al.domain.annotation import EMPTY
from camtrap_al.learning.bursts import smooth_burst_probabilities
from camtrap_al.learning.learner import build_training_labels
from camtrap_al.learning.transformer import AUXILIARY_COUNT
from camtrap_al.simulation.replay import Run, Split

LABEL_COUNTS = (40, 100, 200, 300)
HEADS = ("species head alone", "both heads")
FRAME_SUBSETS = ("all", "empty", "with an animal")


def compute_accuracies(split: Split, run: Run, label_count: int) -> list[list[float]]:
    """Return the accuracies [HEADS, FRAME_SUBSETS] after the first `label_count` picks of `run`."""
    rows = np.searchsorted(split.pool_rows, run.picks[:label_count])
    classifier = split.learner.fit(
        build_training_labels({row: split.pool_labels[row] for row in rows})
    ).classifier
    assert classifier is not None
    species_head_only = smooth_burst_probabilities(
        classifier.head.predict_proba(split.test_inputs[:, :-AUXILIARY_COUNT]),
        split.test_bursts,
        classifier.empty_class,
        classifier.labels,
        classifier.bursts,
        classifier.config,
    )
    is_empty = split.test_labels == EMPTY
    correct_masks = (
        np.array(classifier.species)[probabilities.argmax(1)] == split.test_labels
        for probabilities in (
            species_head_only,
            classifier.predict_burst_proba(split.test_inputs, split.test_bursts),
        )
    )
    return [
        [is_correct.mean(), is_correct[is_empty].mean(), is_correct[~is_empty].mean()]
        for is_correct in correct_masks
    ]


def print_report(name: str) -> None:
    """Print the accuracy table for the dataset `name`."""
    dataset, rows = peer_policies.load_real_dataset(name), []
    splits = [
        Split.from_dataset(dataset, SETTINGS.test_share, seed) for seed in SETTINGS.split_seeds
    ]
    for policy, runs in run_policies(dataset, [peer_policies.SCREEN_ONLY, "vig"]).items():
        split_runs = list(zip(splits, runs, strict=True))
        means = np.mean(
            [
                [compute_accuracies(*pair, label_count) for label_count in LABEL_COUNTS]
                for pair in split_runs
            ],
            axis=0,
        )
        rows += [
            [
                policy,
                heads,
                frames,
                *(f"{value:.3f}" for value in means[:, head_index, subset_index]),
            ]
            for head_index, heads in enumerate(HEADS)
            for subset_index, frames in enumerate(FRAME_SUBSETS)
        ]
    peer_policies.print_table(
        f"Accuracy on {name} by labels", ["Picks", "Model", "Frames", *map(str, LABEL_COUNTS)], rows
    )


if __name__ == "__main__":
    for name in datasets.DATASET_NAMES:
        if EMPTY in datasets.read_column(name, "truth", "label"):
            print_report(name)
