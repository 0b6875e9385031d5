"""Measure joint selection for two targets: the species, and one animal or several.

python -m benchmarks.multi_task

The second target is the number of boxes that the publishers of `missouri` drew.
"""

import numpy as np

from benchmarks import datasets
from benchmarks.peer_policies import SPLIT_SEEDS, load_real_dataset, print_table
from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.simulation.replay import score_predictions
from camtrap_al.simulation.results import MeanAndError

BATCH_SIZE = 20
ROUND_COUNT = 10


def compute_mean_f1(seed: int, is_joint: bool) -> np.ndarray:
    """Return each target's macro-F1, averaged over the rounds. `is_joint` selects for both."""
    dataset = load_real_dataset("missouri")
    box_counts = np.array([len(image_boxes) for image_boxes in datasets.read_boxes("missouri")])
    counts = np.where(box_counts > 1, "several", "one")
    has_count = (box_counts > 0) & (dataset.labels != "empty")
    pool, test_rows = dataset.split_rows(0.3, seed)
    species_learner = count_learner = Learner.from_embeddings(dataset.embeddings, seed)
    queried_rows, curve = [], []
    for _ in range(ROUND_COUNT):
        candidates, attribute_learners = (
            np.setdiff1d(pool, queried_rows),
            [count_learner] if is_joint else [],
        )
        queried_rows += species_learner.query(
            PolicyName.VIG, BATCH_SIZE, candidates, attribute_learners=attribute_learners
        ).indices.tolist()
        species_learner = species_learner.fit(
            build_training_labels({row: dataset.labels[row] for row in queried_rows})
        )
        count_learner = count_learner.fit(
            build_training_labels({row: counts[row] for row in queried_rows if has_count[row]})
        )
        targets = (
            (species_learner, dataset.labels, test_rows),
            (count_learner, counts, test_rows[has_count[test_rows]]),
        )
        curve.append(
            [
                score_predictions(
                    truth[rows], learner.species, learner.predict_proba(rows)
                ).macro_f1
                for learner, truth, rows in targets
            ]
        )
    return np.mean(curve, axis=0)


def main() -> None:
    """Print the scores of species-only and joint selection, and their paired difference."""
    species_only, joint = (
        np.array([compute_mean_f1(seed, is_joint) for seed in SPLIT_SEEDS])
        for is_joint in (False, True)
    )
    print_table(
        f"Mean macro-F1 from {BATCH_SIZE} to {BATCH_SIZE * ROUND_COUNT} labels on missouri",
        ["Picking for", "Species", "One or several", "Mean of both"],
        (
            [
                title,
                *(f"{MeanAndError.from_repeats(values):{spec}}" for values in (*f1.T, f1.mean(1))),
            ]
            for title, f1, spec in (
                ("the species", species_only, ".3f"),
                ("both", joint, ".3f"),
                ("paired difference", joint - species_only, "+.3f"),
            )
        ),
    )


if __name__ == "__main__":
    main()
