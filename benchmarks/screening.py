"""Measure the screening head for people and vehicles, using each species as a proxy in turn.

python -m benchmarks.screening

The real datasets contain no people, so this measures the threshold, not the recall on people.
"""

import numpy as np

from benchmarks import datasets, peer_policies
from benchmarks.policies import SETTINGS, run_policies
from camtrap_al.domain.annotation import EMPTY
from camtrap_al.learning.learner import build_training_labels
from camtrap_al.learning.screening import fit_for_recall
from camtrap_al.services.prediction.people import PERSON_SCORE_THRESHOLD
from camtrap_al.simulation.replay import Run, Split

LABEL_COUNT = 100


def compute_rates(split: Split, run: Run) -> list[tuple[float, float, float]]:
    """Return three rates for each labelled species.

    They are the recall of the species head, the recall with screening, and the false-positive rate.
    """
    rows = np.searchsorted(split.pool_rows, run.picks[:LABEL_COUNT])
    labels, learner = split.pool_labels[rows], split.learner
    classifier = learner.fit(build_training_labels(dict(zip(rows, labels, strict=True)))).classifier
    assert classifier is not None
    predicted = np.array(classifier.species)[
        classifier.predict_burst_proba(split.test_inputs, split.test_bursts).argmax(1)
    ]
    rates = []
    for name in sorted(set(labels) & set(split.test_labels) - {EMPTY}):
        is_present = labels == name
        training_rows = rows[
            is_present | ~np.isin(learner.bursts[rows], learner.bursts[rows[is_present]])
        ]
        head = fit_for_recall(
            learner.inputs[training_rows].astype(np.float32),
            split.pool_labels[training_rows] == name,
            learner.bursts[training_rows],
        )
        is_predicted, is_positive = predicted == name, split.test_labels == name
        is_flagged = is_predicted | (
            head.predict_proba(split.test_inputs) >= PERSON_SCORE_THRESHOLD
        )
        rates.append(
            (
                is_predicted[is_positive].mean(),
                is_flagged[is_positive].mean(),
                is_flagged[~is_positive].mean(),
            )
        )
    return rates


def build_table_row(name: str) -> list[str]:
    """Return the rates on the dataset `name`, averaged over species and splits, as table cells."""
    dataset = peer_policies.load_real_dataset(name)
    splits = (
        Split.from_dataset(dataset, SETTINGS.test_share, seed) for seed in SETTINGS.split_seeds
    )
    split_runs = zip(splits, run_policies(dataset, ["vig"])["vig"], strict=True)
    means = np.mean([species for pair in split_runs for species in compute_rates(*pair)], axis=0)
    return [f"`{name}`", *(f"{rate:.0%}" for rate in means)]


if __name__ == "__main__":
    peer_policies.print_table(
        f"Frames of one species after {LABEL_COUNT} labels, averaged over species and splits",
        ["Set", "Found by the guess", "By the guess or its own head", "Other frames flagged"],
        map(build_table_row, datasets.DATASET_NAMES),
    )
