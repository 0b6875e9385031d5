"""Measure the rank correlation between `vig`'s closed form and converged refits of the head.

python -m benchmarks.vig_agreement

Each fantasy label of each candidate gets `vig-exact`'s refit. The refitted heads are then scored
in two ways, both free of the noise of drawn labels: as `vig` scores, with its masks and its sample
of the pool, and as the paper does, over the whole pool.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax
from scipy.stats import spearmanr

from benchmarks import datasets, peer_policies
from camtrap_al.learning.head import Head
from camtrap_al.learning.learner import build_training_labels
from camtrap_al.learning.policies.base import QueryContext
from camtrap_al.learning.policies.reference import sample_reference
from camtrap_al.learning.policies.vendi import (
    compute_expected_hamming_kernel,
    compute_vendi_entropy,
)
from camtrap_al.learning.policies.vig import VendiGain
from camtrap_al.simulation.replay import Split, replay_campaign
from camtrap_al.simulation.settings import Campaign

LABEL_COUNTS = (40, 150, 400)
CANDIDATE_COUNT = 60
SPLIT_SEEDS = range(3)
PAPER_MASK_COUNT = 16


@dataclass(frozen=True)
class Fantasy:
    """The logits of a candidate's most probable labels, and the head refitted with each."""

    logits: np.ndarray
    heads: list[Head]  # one refit per label


def compute_rank_agreement(context: QueryContext, candidates: np.ndarray) -> tuple[float, float]:
    """Return Spearman's rho between `vig` and refits on `candidates`, under two objectives.

    The first is `vig`'s own objective, and the second is the paper's.
    """
    assert context.classifier is not None
    config = context.config
    features, trained_head, training_set = (
        context.features,
        context.classifier.head,
        context.classifier.training_set,
    )
    head = training_set.fit_to_convergence(trained_head)
    fantasies = []
    for row_features in features[candidates]:
        logits = head.compute_logits(row_features[None])[:, 0].astype(float)
        labels = np.argsort(-logits)[: config.fantasy_count]
        heads = [
            training_set.with_label(row_features, label).fit_to_convergence(head)
            for label in labels
        ]
        fantasies.append(Fantasy(logits[labels], heads))

    def compute_entropy(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return compute_vendi_entropy(
            compute_expected_hamming_kernel(probabilities, weights), context.q
        )

    pool_logits = trained_head.compute_logits(features) / config.vig_temperature
    rows, weights = sample_reference(
        pool_logits, context.bursts, context.seed, config.reference_size, config
    )

    def compute_vig_gain(fantasy: Fantasy) -> float:
        label_probabilities = softmax(fantasy.logits / config.vig_temperature)
        logits = [
            refit.sample_logits(features[rows], config.masks_per_cycle, context.seed)
            for refit in fantasy.heads
        ]
        after = softmax(np.array(logits, float) / config.vig_temperature, -2)
        mixture = np.tensordot(label_probabilities, after, 1)
        return float(
            compute_entropy(mixture, weights)
            - (label_probabilities * compute_entropy(after, weights)).sum()
        )

    def compute_paper_gain(fantasy: Fantasy) -> float:
        """Return the gain without the current entropy, which is equal for all candidates."""
        logits = [
            refit.sample_logits(features, PAPER_MASK_COUNT, context.seed) for refit in fantasy.heads
        ]
        uniform_weights = np.ones(len(features)) / len(features)
        after = compute_entropy(softmax(np.array(logits, float), -2), uniform_weights)
        return -float((softmax(fantasy.logits) * after).sum())

    correlate_with_vig = partial(spearmanr, VendiGain(context).compute_gains(candidates))
    vig_result, paper_result = (
        correlate_with_vig(list(map(gain, fantasies)))
        for gain in (compute_vig_gain, compute_paper_gain)
    )
    return vig_result.statistic, paper_result.statistic


def measure_campaign_agreement(split: Split) -> list[tuple[float, float]]:
    """Return the agreement on random candidates at each of `LABEL_COUNTS` in a `vig` campaign."""
    campaign = replay_campaign(split, Campaign("vig", "vig", 20), max(LABEL_COUNTS), {})
    selected_rows, untrained = np.searchsorted(split.pool_rows, campaign.picks), split.learner
    results = []
    for label_count in LABEL_COUNTS:
        learner = untrained.fit(
            build_training_labels(
                {row: split.pool_labels[row] for row in selected_rows[:label_count]}
            )
        )
        rows = np.delete(np.arange(len(untrained.bursts)), selected_rows[:label_count])
        candidates = np.random.default_rng(split.seed).permutation(len(rows))[:CANDIDATE_COUNT]
        results.append(compute_rank_agreement(learner.build_query_context(rows), candidates))
    return results


def main() -> None:
    """Print the correlations for each dataset."""
    correlations = {}  # [splits, labels, 2]
    for name in datasets.DATASET_NAMES:
        splits = (
            Split.from_dataset(peer_policies.load_real_dataset(name), 0.3, seed)
            for seed in SPLIT_SEEDS
        )
        correlations[name] = np.array([measure_campaign_agreement(split) for split in splits])
    for column, objective in enumerate(("vig's", "the paper's")):
        peer_policies.print_table(
            f"Spearman's correlation with real refits under {objective} objective: mean (least)",
            ["Set", *(f"{label_count} labels" for label_count in LABEL_COUNTS)],
            (
                [name, *(f"{rho.mean():.2f} ({rho.min():.2f})" for rho in values[..., column].T)]
                for name, values in correlations.items()
            ),
        )


if __name__ == "__main__":
    main()
