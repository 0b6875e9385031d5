"""In-memory campaigns on the real datasets, with the publishers' labels as the oracle."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from joblib import Memory

from benchmarks.datasets import CACHE_DIRECTORY, Dataset, load_dataset
from benchmarks.peer_policies import load_real_dataset
from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.statistics.sampling import (
    choose_holdout,
    compute_annotation_order,
    compute_sample_weights,
)

TRAINING_LABEL_COUNT = 300
BATCH_SIZE = 20
SEEDS = {PolicyName.VIG: range(10), PolicyName.RANDOM: range(10, 40)}


@dataclass(frozen=True)
class CampaignResult:
    """A dataset and its predictions after a campaign. Each array has one entry per image."""

    class_names: list[str]
    truth: np.ndarray  # indices into `class_names`
    probabilities: np.ndarray
    random_keys: np.ndarray
    bursts: np.ndarray
    clusters: np.ndarray  # the units that were held out
    held_out: np.ndarray
    trained: np.ndarray

    def select_holdout_sample(self, count: int) -> np.ndarray:
        """Return the mask of the first `count` held-out rows in sampling order, five per sheet."""
        is_sampled = np.zeros(len(self.truth), bool)
        for _ in range(count // 5):
            is_sampled[
                compute_annotation_order(
                    self.random_keys, self.bursts, self.held_out & ~is_sampled
                )[:5]
            ] = True
        return is_sampled

    def compute_sample_weights(self, sampled: np.ndarray) -> np.ndarray:
        """Return the sampling weight of each row in the mask `sampled`."""
        ingestion_ids = np.zeros(len(sampled), int)
        weights = compute_sample_weights(
            self.random_keys,
            self.bursts,
            self.clusters,
            ingestion_ids,
            sampled,
            np.bincount(ingestion_ids),
        )
        return weights[sampled]


@cache
def load_dataset_and_learner(name: str) -> tuple[Dataset, Learner]:
    """Return the dataset `name` and an untrained learner for it."""
    return load_dataset(name), Learner.from_embeddings(load_real_dataset(name).embeddings, seed=0)


@Memory(CACHE_DIRECTORY / "runs", verbose=0).cache
def run_campaign(
    name: str, seed: int, policy: PolicyName, *, by_camera: bool = False
) -> CampaignResult:
    """Draw a holdout from `seed`, label the picks of `policy`, and predict every row of `name`."""
    data, learner = load_dataset_and_learner(name)
    random_keys = np.random.default_rng([seed, len(data.paths)]).random(len(data.paths))
    clusters = np.unique(data.cameras, return_inverse=True)[1] if by_camera else learner.bursts
    held_out = choose_holdout(random_keys, clusters)
    labels: dict[int, str] = {}
    learner, is_labelled = replace(learner, seed=seed), np.zeros(len(held_out), bool)
    while len(labels) < TRAINING_LABEL_COUNT:
        rows = learner.query(
            policy, BATCH_SIZE, learner.find_candidates(BATCH_SIZE, is_labelled, held_out)
        ).indices
        is_labelled[rows] = True
        labels |= {row: str(data.labels[row]) for row in rows.tolist()}
        if policy != PolicyName.RANDOM or len(labels) >= TRAINING_LABEL_COUNT:
            learner = learner.fit(build_training_labels(labels))
    classifier = learner.classifier
    assert classifier is not None
    names, truth = np.unique(data.labels, return_inverse=True)
    probabilities = np.zeros((len(truth), len(names)))
    probabilities[:, names.searchsorted(classifier.species)] = learner.predict_proba()
    return CampaignResult(
        names.tolist(),
        truth=truth,
        probabilities=probabilities,
        random_keys=random_keys,
        bursts=learner.bursts,
        clusters=clusters,
        held_out=held_out,
        trained=np.isin(np.arange(len(random_keys)), list(labels)),
    )


def iter_campaign_results(name: str) -> Iterator[tuple[PolicyName, list[CampaignResult]]]:
    """Yield each policy with its results on the dataset `name`, one per seed."""
    for policy, seeds in SEEDS.items():
        yield policy, [run_campaign(name, seed, policy) for seed in seeds]


def pool_holdouts(results: list[CampaignResult]) -> CampaignResult:
    """Return the held-out rows of all `results` as one population with known true metrics."""

    def concatenate_holdouts(values: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate(
            [array[result.held_out] for array, result in zip(values, results, strict=True)]
        )

    offsets = np.arange(len(results)) * len(results[0].truth)
    return replace(
        results[0],
        truth=concatenate_holdouts(result.truth for result in results),
        probabilities=concatenate_holdouts(result.probabilities for result in results),
        bursts=concatenate_holdouts(
            result.bursts + offset for result, offset in zip(results, offsets, strict=True)
        ),
        clusters=concatenate_holdouts(
            result.clusters + offset for result, offset in zip(results, offsets, strict=True)
        ),
    )
