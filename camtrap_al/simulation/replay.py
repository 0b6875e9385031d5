"""Replay one campaign on one split, with the true labels as the oracle."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.learning.policies.base import Policy, select_top_scoring
from camtrap_al.learning.policies.vendi import compute_vendi_entropy
from camtrap_al.learning.transformer import fit_transform_collection
from camtrap_al.simulation.dataset import SimulationDataset
from camtrap_al.simulation.settings import Campaign
from camtrap_al.statistics.metrics import Metrics, compare_predictions, compute_metrics

EXAMPLE_COUNT = 5


class ExamplePrediction(NamedTuple):
    """The final model's prediction for one test row."""

    row: int  # index into the dataset
    predicted: str
    confidence: float


@dataclass(frozen=True)
class Run:
    """The outcome of one campaign on one split."""

    curve: dict[str, list[int | float]]  # each metric after each round
    picks: list[int]  # dataset rows, in labelling order
    best: list[ExamplePrediction]
    worst: list[ExamplePrediction]
    seconds_per_batch: float  # CPU time of the queries


@dataclass(frozen=True)
class Split:
    """A dataset's pool and test set, with a feature transformer fitted to the pool only."""

    seed: int
    learner: Learner  # untrained, over the pool
    pool_rows: np.ndarray
    pool_labels: np.ndarray
    test_rows: np.ndarray
    test_inputs: np.ndarray
    test_bursts: np.ndarray
    test_labels: np.ndarray

    @classmethod
    def from_dataset(
        cls,
        dataset: SimulationDataset,
        test_share: float,
        seed: int,
        config: ModelConfig = DEFAULT_CONFIG,
    ) -> Split:
        """Return a random split of `dataset` with about `test_share` of it in the test set."""
        pool_rows, test_rows = dataset.split_rows(test_share, seed)
        return cls.from_rows(dataset, pool_rows, test_rows, seed, config)

    @classmethod
    def from_rows(
        cls,
        dataset: SimulationDataset,
        pool_rows: np.ndarray,
        test_rows: np.ndarray,
        seed: int,
        config: ModelConfig = DEFAULT_CONFIG,
    ) -> Split:
        """Return the split of `dataset` into the ascending `pool_rows` and `test_rows`."""
        pool = dataset.embeddings.take_rows(pool_rows)
        transformer, inputs = fit_transform_collection(pool.take_rows, pool.bursts, seed, config)
        duplicate_keys = (
            None if dataset.duplicate_keys is None else dataset.duplicate_keys[pool_rows]
        )
        return cls(
            seed,
            Learner(inputs, pool.bursts, seed, duplicate_keys, config=config),
            pool_rows,
            dataset.labels[pool_rows],
            test_rows,
            transformer.transform(dataset.embeddings.take_rows(test_rows)),
            dataset.bursts[test_rows],
            dataset.labels[test_rows],
        )


def replay_campaign(
    split: Split, campaign: Campaign, budget: int, external_policies: Mapping[str, Policy]
) -> Run:
    """Query, label, train and test until `budget` pool rows are labelled, and return the run.

    `external_policies` maps further names that `campaign` may use to their functions.
    """
    labels: dict[int, str] = {}
    rounds: list[dict[str, float]] = []
    learner, seconds = split.learner, 0.0
    is_labelled = np.zeros(len(split.pool_rows), bool)
    while len(labels) < budget:
        name = campaign.policy if labels else campaign.cold_start_policy
        size = min(campaign.batch_size, budget - len(labels))
        start_time = time.process_time()
        result = learner.query(
            external_policies.get(name) or PolicyName(name),
            size,
            learner.find_candidates(size, is_labelled),
            campaign.q,
        )
        seconds += time.process_time() - start_time
        is_labelled[result.indices] = True
        labels |= {row: str(split.pool_labels[row]) for row in result.indices.tolist()}
        learner = learner.fit(build_training_labels(labels))
        classifier = learner.classifier
        assert classifier is not None
        probabilities = classifier.predict_burst_proba(split.test_inputs, split.test_bursts)
        metrics = score_predictions(split.test_labels, classifier.species, probabilities)
        rounds.append(
            {"labels": len(labels), **asdict(metrics), **_measure_diversity(split, list(labels))}
        )
    assert classifier is not None
    return Run(
        {name: [measures[name] for measures in rounds] for name in rounds[0]},
        split.pool_rows[list(labels)].tolist(),
        *_select_examples(split, classifier.species, probabilities),
        seconds / len(rounds),
    )


def score_predictions(
    truth: np.ndarray, species: Sequence[str], probabilities: np.ndarray
) -> Metrics:
    """Return the metrics of `probabilities` [n, C] over `species` against the names `truth` [n].

    `truth` may contain names that are not in `species`.
    """
    names, codes = np.unique(truth, return_inverse=True)
    columns = {name: index for index, name in enumerate(dict.fromkeys([*species, *names]))}
    return compute_metrics(
        compare_predictions(np.array([columns[name] for name in names])[codes], probabilities)
    )


def _measure_diversity(split: Split, selected_rows: list[int]) -> dict[str, float]:
    """Return the diversity of `selected_rows`, by label and by the features' cosine kernel."""
    counts = np.unique(split.pool_labels[selected_rows], return_counts=True)[1]
    features = split.learner.get_features(np.array(selected_rows)).astype(float)
    count, width = features.shape
    # F F' and F' F have the same non-zero eigenvalues, so the smaller matrix is used.
    kernel = features @ features.T if count <= width else features.T @ features * (width / count)
    return {
        "species_met": len(counts),
        "label_entropy": float(entr(counts / count).sum()),
        "vendi_score": float(np.exp(compute_vendi_entropy(kernel, 1))),
    }


def _select_examples(
    split: Split, species: Sequence[str], probabilities: np.ndarray
) -> tuple[list[ExamplePrediction], list[ExamplePrediction]]:
    """Return the test predictions with the highest and the lowest true-class margin."""
    is_true_class = split.test_labels[:, None] == np.array(species)
    margins = (probabilities * is_true_class).sum(1) - (probabilities * ~is_true_class).max(1)

    def select_top(scores: np.ndarray) -> list[ExamplePrediction]:
        return [
            ExamplePrediction(
                int(split.test_rows[index]),
                species[probabilities[index].argmax()],
                float(probabilities[index].max()),
            )
            for index in select_top_scoring(scores, split.test_bursts, EXAMPLE_COUNT).indices
        ]

    return select_top(margins), select_top(-margins)
