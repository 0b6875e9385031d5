"""Measure the benefit of a starting model or external predictions over training from scratch.

python -m benchmarks.priors [saved] [outside]

The external predictions are simulated. A prior changes no pick, so each campaign is run once and
scored with and without it.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from benchmarks import datasets
from benchmarks.peer_policies import SPLIT_SEEDS, format_label_count, load_real_dataset, print_table
from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.learning.model import Model
from camtrap_al.learning.prior import Prior
from camtrap_al.learning.transformer import fit_transform_collection
from camtrap_al.simulation.dataset import SimulationDataset, merge_groups_by_burst
from camtrap_al.simulation.replay import score_predictions
from camtrap_al.simulation.results import LearningCurves

LABEL_COUNTS = (0, 20, 40, 60, 100, 200)
PRIOR_ACCURACY = 0.85  # per burst, of the accurate simulated predictions


def take_subset(dataset: SimulationDataset, rows: np.ndarray) -> SimulationDataset:
    """Return the subset of `dataset` at `rows`, without its files."""
    return SimulationDataset(
        dataset.embeddings.take_rows(rows), dataset.labels[rows], dataset.groups[rows], ()
    )


def run_campaign(learner: Learner, dataset: SimulationDataset, pool: np.ndarray) -> list[Learner]:
    """Run `vig` on the rows `pool`, and return the learner at each of `LABEL_COUNTS`."""
    learners, queried_rows = [learner], []
    for count in LABEL_COUNTS[1:]:
        candidates = np.setdiff1d(pool, queried_rows)
        queried_rows += (
            learners[-1]
            .query(PolicyName.VIG, count - len(queried_rows), candidates)
            .indices.tolist()
        )
        learners.append(
            learner.fit(build_training_labels({row: dataset.labels[row] for row in queried_rows}))
        )
    return learners


def compute_curves(
    dataset: SimulationDataset, priors: Mapping[str, Prior], seed: int
) -> dict[str, list[float]]:
    """Return the macro-F1 at each of `LABEL_COUNTS`, without a prior and with each of `priors`."""
    pool, test_rows = dataset.split_rows(0.3, seed)
    baseline_learners = run_campaign(
        Learner.from_embeddings(dataset.embeddings, seed), dataset, pool
    )

    def compute_f1(learner: Learner) -> float:
        if not learner.species:
            return 0
        return score_predictions(
            dataset.labels[test_rows], learner.species, learner.predict_proba(test_rows)
        ).macro_f1

    return {"fresh start": list(map(compute_f1, baseline_learners))} | {
        title: [
            compute_f1(replace(learner, prior=prior).fit(learner.labels))
            for learner in baseline_learners
        ]
        for title, prior in priors.items()
    }


def split_in_half(name: str, seed: int) -> tuple[SimulationDataset, SimulationDataset]:
    """Split the dataset `name` in two by camera, or by day if it has one camera."""
    dataset, cameras = load_real_dataset(name), datasets.read_column(name, "metadata", "camera")
    units = (
        dataset.groups if name == "california" else merge_groups_by_burst(cameras, dataset.bursts)
    )
    first, second = replace(dataset, groups=units).split_rows(0.5, seed)
    return take_subset(dataset, first), take_subset(dataset, second)


@cache
def train_saved_model(name: str, seed: int) -> Model:
    """Return a model trained on the first half of the dataset `name`."""
    dataset = split_in_half(name, seed)[0]
    transformer, inputs = fit_transform_collection(
        dataset.embeddings.take_rows, dataset.bursts, seed
    )
    learner = run_campaign(Learner(inputs, dataset.bursts, seed), dataset, np.arange(len(inputs)))[
        -1
    ]
    assert learner.classifier
    return Model((), transformer, learner.classifier)


def evaluate_saved_models(name: str, seed: int) -> dict[str, list[float]]:
    """Return the curves on the second half of `name`, with models from the same and another set."""
    dataset = split_in_half(name, seed)[1]
    other = "caltech_night" if name == "missouri" else "missouri"
    models = {"the other half's model": name}
    if other in datasets.DATASET_NAMES:
        models[f"a model of `{other}`"] = other
    priors = {
        title: train_saved_model(source, seed).compute_prior(
            dataset.embeddings.take_rows, dataset.bursts
        )
        for title, source in models.items()
    }
    return compute_curves(dataset, priors, seed)


def simulate_prior(dataset: SimulationDataset, accuracy: float, seed: int) -> Prior:
    """Return a top-1 prior with `accuracy` per burst, whose scores are uninformative."""
    rng = np.random.default_rng(seed)
    names, truth = np.unique(dataset.labels, return_inverse=True)
    _, bursts = np.unique(dataset.bursts, return_inverse=True)
    shifts = rng.integers(1, len(names), bursts.max() + 1) * (
        rng.random(bursts.max() + 1) > accuracy
    )
    coordinates = (np.arange(len(truth)), (truth + shifts[bursts]) % len(names))
    scores = rng.uniform(0.6, 1, len(truth))
    return Prior(tuple(names.tolist()), csr_array((scores, coordinates), (len(truth), len(names))))


def evaluate_external_predictions(name: str, seed: int) -> dict[str, list[float]]:
    """Return the curves on the dataset `name` with accurate and with random predictions."""
    dataset = load_real_dataset(name)
    accuracies = {
        f"{PRIOR_ACCURACY:.0%} right": PRIOR_ACCURACY,
        "random": 1 / len(set(dataset.labels)),
    }
    return compute_curves(
        dataset,
        {key: simulate_prior(dataset, accuracy, seed) for key, accuracy in accuracies.items()},
        seed,
    )


def print_report(title: str, evaluate: Callable[[str, int], dict[str, list[float]]]) -> None:
    """Print the mean curves that `evaluate` returns for each dataset and seed."""
    rows = []
    for name in datasets.DATASET_NAMES:
        results = [evaluate(name, seed) for seed in SPLIT_SEEDS]
        f1 = {
            key: LearningCurves(
                np.array(LABEL_COUNTS), np.array([result[key] for result in results])
            )
            for key in results[0]
        }
        target = f1["fresh start"].mean[LABEL_COUNTS.index(100)]
        for start, curve in f1.items():
            cells = [f"{value:.3f}" if value else "" for value in curve.mean]
            rows.append(
                [f"`{name}`", start, *cells, format_label_count(curve.find_labels_to_reach(target))]
            )
    print_table(
        title, ["Set", "Start", *map(str, LABEL_COUNTS), "Labels to match a fresh 100"], rows
    )


SECTIONS = {
    "saved": lambda: print_report("Macro-F1 by labels, with a saved model", evaluate_saved_models),
    "outside": lambda: print_report(
        "The same with simulated predictions", evaluate_external_predictions
    ),
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
