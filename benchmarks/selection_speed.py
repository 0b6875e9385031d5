"""Time the selection of 20 of 100,000 rows: vig against scikit-activeml's Badge and BatchBALD.

python -m benchmarks.selection_speed [ROW_COUNT]

All use the same synthetic features and the same trained head, and training is not timed.
vig's time includes subsampling the pool.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
from skactiveml.pool import Badge, BatchBALD

from benchmarks.peer_policies import HeadClassifier, print_table
from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.embeddings import Embeddings
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.learning.policies.uncertainty import SAMPLE_COUNT

BLOCKS = (384, 384, 384)
SPECIES_COUNT = 20
LABEL_COUNT = 300
BATCH_SIZE = 20


def measure_median_seconds(function: Callable[[], object], repeats: int) -> float:
    """Return the median wall time of `repeats` calls of `function`."""
    times = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_time)
    return float(np.median(times))


def main(row_count: int = 100_000) -> None:
    """Print each policy's selection time on a pool of `row_count` rows."""
    rng = np.random.default_rng(0)
    species = rng.integers(SPECIES_COUNT, size=row_count)
    centres = 0.15 * rng.standard_normal((SPECIES_COUNT, sum(BLOCKS)), np.float32)
    values = (centres[species] + rng.standard_normal((row_count, sum(BLOCKS)), np.float32)).astype(
        "f2"
    )
    untrained = Learner.from_embeddings(
        Embeddings(values, BLOCKS, np.arange(row_count) // 3), seed=0
    )
    labelled = rng.choice(row_count, LABEL_COUNT, replace=False).tolist()
    learner = untrained.fit(
        build_training_labels({row: f"species {species[row]:02}" for row in labelled})
    )
    x, y = untrained.get_features(), np.full(row_count, np.nan)
    y[labelled] = species[labelled]
    head = HeadClassifier(learner.classifier.head, 0).fit(x, y)
    unlabelled = np.delete(np.arange(row_count), labelled)
    batchbald = BatchBALD(
        sample_predictions_method_name="sample_proba",
        sample_predictions_dict={"n_samples": SAMPLE_COUNT},
        random_state=0,
    )
    times = {
        "vig": measure_median_seconds(
            lambda: learner.query(PolicyName.VIG, BATCH_SIZE, unlabelled), 3
        ),
        "scikit-activeml Badge": measure_median_seconds(
            lambda: Badge(random_state=0).query(x, y, head, fit_clf=False, batch_size=BATCH_SIZE), 1
        ),
        "scikit-activeml BatchBALD": measure_median_seconds(
            lambda: batchbald.query(x, y, head, fit_ensemble=False, batch_size=BATCH_SIZE), 1
        ),
    }
    print_table(
        f"Picking {BATCH_SIZE} of {row_count:,} photos, "
        f"with {LABEL_COUNT} labels of {SPECIES_COUNT} species",
        ["Policy", "Seconds", "Times vig's"],
        (
            [name, f"{seconds:.2f}", f"{seconds / times['vig']:.1f}"]
            for name, seconds in times.items()
        ),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
