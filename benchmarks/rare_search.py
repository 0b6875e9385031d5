"""Measure rare-species discovery: by search from one example, and by `vig` in a million rows.

python -m benchmarks.rare_search [ROW_COUNT]
"""

import sys

import numpy as np

from benchmarks import peer_policies
from camtrap_al.learning.embeddings import Embeddings
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.learning.policies.coverage import query_herding
from camtrap_al.learning.policies.vig import query_vig
from camtrap_al.learning.search import query_similar, query_species
from camtrap_al.learning.transformer import FeatureTransformer
from camtrap_al.simulation.dataset import SimulationDataset

BATCH_SIZE = 20
SEARCH_SPECIES = ("fox", "canid", "wild_pig")
RARE_SPECIES = (*SEARCH_SPECIES, "black_bear", "mountain_lion")
INVERSE_PREVALENCE = 5000
BUDGET = 400
NOISE_SCALE = 0.5  # of each feature's standard deviation


def measure_search_precision(
    dataset: SimulationDataset, untrained: Learner, species: str
) -> list[str]:
    """Return a table row of search precision for `species` on other days, over all examples."""
    first_batch = query_herding(
        untrained.build_query_context(np.arange(len(untrained.bursts))), BATCH_SIZE
    ).indices
    other_labels = {
        row: dataset.labels[row] for row in first_batch if dataset.labels[row] != species
    }
    rates = []
    for example in np.flatnonzero(dataset.labels == species):
        is_match = (dataset.labels == species) & (dataset.groups != dataset.groups[example])
        rates.append([is_match.sum() / (len(is_match) - 1)])
        for labels in ({example: species}, other_labels | {example: species}):
            rows = np.delete(np.arange(len(is_match)), list(labels))
            context = untrained.fit(build_training_labels(labels)).build_query_context(rows)
            rates[-1].append(
                is_match[rows[query_species(context, BATCH_SIZE, species).indices]].mean()
            )
        rates[-1].append(
            is_match[
                rows[query_similar(context, BATCH_SIZE, untrained.get_features(example)).indices]
            ].mean()
        )
    base_rate, *precisions = np.mean(rates, axis=0)
    return [
        species,
        f"{base_rate:.2%}",
        *(f"{precision:.1%} ({precision / base_rate:.1f}x)" for precision in precisions),
    ]


def measure_discovery(dataset: SimulationDataset, species: str, row_count: int) -> list[str]:
    """Return a table row for `vig` on `row_count` noisy copies of frames, with `species` rare."""
    rng = np.random.default_rng(0)
    sources = rng.choice(np.flatnonzero(dataset.labels != species), row_count)
    rare_rows = rng.choice(row_count, row_count // INVERSE_PREVALENCE, replace=False)
    sources[rare_rows] = rng.choice(np.flatnonzero(dataset.labels == species), len(rare_rows))
    # Projected features are narrower than embeddings, so a million rows fit in memory.
    features = FeatureTransformer.fit(dataset.embeddings).project(dataset.embeddings)[sources]
    features += NOISE_SCALE * features.std(0) * rng.standard_normal(features.shape, np.float32)
    learner = Learner.from_embeddings(
        Embeddings(features, features.shape[1:], np.arange(row_count)), seed=0
    )
    labelled, retained_counts = np.empty(0, int), []
    while len(labelled) < BUDGET and not np.isin(labelled, rare_rows).any():
        rows = learner.subsample_pool(np.delete(np.arange(row_count), labelled))
        retained_counts.append(np.isin(rows, rare_rows).sum())
        labelled = np.concatenate(
            [labelled, rows[query_vig(learner.build_query_context(rows), BATCH_SIZE).indices]]
        )
        learner = learner.fit(
            build_training_labels({row: dataset.labels[sources[row]] for row in labelled})
        )
    hit_indices = np.flatnonzero(np.isin(labelled, rare_rows))
    return [
        species,
        f"{np.mean(retained_counts[1:] or retained_counts):.0f} of {len(rare_rows)}",
        str(hit_indices[0] + 1) if len(hit_indices) else f"over {BUDGET}",
    ]


def main(row_count: int = 1_000_000) -> None:
    """Print the search and discovery tables for `california`."""
    dataset = peer_policies.load_real_dataset("california")
    untrained = Learner.from_embeddings(dataset.embeddings, seed=0)
    peer_policies.print_table(
        f"Share of the first {BATCH_SIZE} picks that show the species on other days",
        ["Species", "Random", "--find, one label", "--find, after a first batch", "--like"],
        (measure_search_precision(dataset, untrained, species) for species in SEARCH_SPECIES),
    )
    peer_policies.print_table(
        f"A species of 1 in {INVERSE_PREVALENCE:,} among {row_count:,} photos",
        ["Species", "Its photos in a working pool", "Labels until vig meets it"],
        (measure_discovery(dataset, species, row_count) for species in RARE_SPECIES),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
