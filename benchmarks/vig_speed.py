"""Time one `vig` batch against one `vig-exact` pass over the pool.

python -m benchmarks.vig_speed [CANDIDATE_COUNT]

The pool has the paper's size and number of species: real features of five species of `missouri`,
repeated with noise. `vig-exact` scores some candidates, and its time is scaled up to the pool.
"""

import sys

import numpy as np

from benchmarks.peer_policies import print_table
from benchmarks.policies import load_five_species
from benchmarks.selection_speed import measure_median_seconds
from camtrap_al.learning.embeddings import Embeddings
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.learning.policies.vig import query_vig
from camtrap_al.learning.policies.vig_exact import compute_exact_gains

POOL_SIZE = 5785
LABEL_COUNTS = (40, 150, 500)
BATCH_SIZE = 20
NOISE_SCALE = 0.5  # of each feature's standard deviation


def main(candidate_count: int = 200) -> None:
    """Print both times, extrapolating that of `vig-exact` from `candidate_count` rows."""
    rng, dataset = np.random.default_rng(0), load_five_species()
    sources = rng.integers(len(dataset.labels), size=POOL_SIZE + max(LABEL_COUNTS))
    features = Learner.from_embeddings(dataset.embeddings, seed=0).get_features()[sources]
    features += NOISE_SCALE * features.std(0) * rng.standard_normal(features.shape, np.float32)
    learner = Learner.from_embeddings(
        Embeddings(features, features.shape[1:], np.arange(len(features))), seed=0
    )

    def measure_times(label_count: int) -> list[object]:
        labels = {
            row: dataset.labels[sources[row]] for row in range(POOL_SIZE, POOL_SIZE + label_count)
        }
        context = learner.fit(build_training_labels(labels)).build_query_context(
            np.arange(POOL_SIZE)
        )
        vig_seconds = measure_median_seconds(lambda: query_vig(context, BATCH_SIZE), 5)
        exact_seconds = (
            measure_median_seconds(lambda: compute_exact_gains(context, range(candidate_count)), 1)
            * POOL_SIZE
            / candidate_count
        )
        return [
            label_count,
            f"{vig_seconds:.2f}",
            f"{exact_seconds:.0f}",
            f"{exact_seconds / vig_seconds:,.0f}",
        ]

    print_table(
        f"Seconds on a pool of {POOL_SIZE:,}",
        ["Labels", f"vig picks {BATCH_SIZE}", "vig-exact scores the pool", "Ratio"],
        map(measure_times, LABEL_COUNTS),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
