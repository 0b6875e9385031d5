"""Compare the defaults with baselines built from standard libraries.

python -m benchmarks.against_peer [PEER ...]

A peer is a timm network, logistic regression and a scikit-activeml strategy. Its scaling, penalty,
class weights and strategy are the best for each set, selected on some of the test sets that it is
scored on, which biases the comparison in its favour.
"""

import argparse
from itertools import product
from typing import NamedTuple

import numpy as np
from joblib import Memory, Parallel, delayed
from skactiveml.classifier import SklearnClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks import datasets, peer_policies
from benchmarks.peer_policies import format_label_count, print_table
from benchmarks.policies import SETTINGS, run_policies
from camtrap_al.simulation.replay import score_predictions
from camtrap_al.simulation.results import LearningCurves

STRATEGIES = (*peer_policies.STRATEGIES, "UncertaintySampling", "CoreSet", "RandomSampling")
TUNING_SPLIT_COUNT = 3
FRAME_EMBEDDING_PEER = "first-look"  # reuses the project's frame embeddings
PEERS = {
    FRAME_EMBEDDING_PEER: "DINOv2-S, whole frames, from our first look",
    "peer": "DINOv2-S, whole frames",
    "large-frames": "DINOv2-L, whole frames",
    "large-boxes": "DINOv2-L, given boxes",
}


class RegressionConfig(NamedTuple):
    """The hyperparameters of a peer's logistic regression."""

    standardised: bool  # each feature, before the rows are scaled to unit length
    c: float
    class_weight: str | None

    def __str__(self) -> str:
        scaling = "standardised, " if self.standardised else ""
        return f"{scaling}C = {self.c:g}, {self.class_weight or 'unweighted'}"


C_GRID = (0.1, 1, 10, 100, 1000, 10_000)
REGRESSION_CONFIGS = [
    RegressionConfig(*values) for values in product((False, True), C_GRID, (None, "balanced"))
]


class RowSpanLogisticRegression(LogisticRegression):
    """An equivalent but faster fit: under an L2 penalty the weights lie in the span of the rows."""

    def fit(
        self, X: np.ndarray, y: np.ndarray, sample_weight: None = None
    ) -> RowSpanLogisticRegression:
        """Fit in an orthonormal basis of the rows of `X`, map the weights back and return self."""
        basis = np.linalg.qr(X.T).Q
        super().fit(X @ basis, y)
        self.coef_, self.n_features_in_ = self.coef_ @ basis.T, X.shape[1]
        return self


@Memory(peer_policies.RUNS_DIRECTORY, verbose=0).cache
def run_peer_campaign(
    features: np.ndarray,
    labels: np.ndarray,
    split: tuple[np.ndarray, np.ndarray],
    regression: tuple[bool, float, str | None],
    strategy: str,
    batch_size: int,
    seed: int,
) -> list[float]:
    """Return the macro-F1 after each round of one campaign with `strategy` and `regression`."""
    (pool, test_rows), (standardised, c, class_weight) = split, regression
    features = features.astype(np.float32)
    if standardised:
        features = StandardScaler().fit(features[pool]).transform(features)
    features = normalize(features)
    species, truth = np.unique(labels[pool], return_inverse=True)
    x, y = features[pool], np.full(len(pool), np.nan)
    estimator = RowSpanLogisticRegression(alpha=1 / c, class_weight=class_weight, max_iter=1000)
    model = SklearnClassifier(estimator, classes=range(len(species)), random_state=seed)
    model.fit(x, y)
    curve = []
    for label_count in range(0, SETTINGS.budget, batch_size):
        name = (
            strategy
            if label_count or strategy in peer_policies.COLD_START_STRATEGIES
            else "RandomSampling"
        )
        rows = peer_policies.query_strategy(
            name, seed * SETTINGS.budget + label_count, x, y, model, batch_size
        )
        y[rows] = truth[rows]
        probabilities = model.fit(x, y).predict_proba(features[test_rows])
        curve.append(score_predictions(labels[test_rows], species.tolist(), probabilities).macro_f1)
    return curve


def load_peer_features(name: str, peer: str) -> np.ndarray:
    """Return the features [n, d] that `peer` uses for the dataset `name`."""
    if peer != FRAME_EMBEDDING_PEER:
        return datasets.load_dataset(name, peer).features
    dataset = datasets.load_dataset(name)
    return dataset.features[:, : dataset.blocks[0]]


def tune_peer(name: str, peer: str) -> tuple[np.ndarray, str, RegressionConfig]:
    """Return the macro-F1 [splits, rounds], strategy and regression with the best final score."""
    dataset, features = peer_policies.load_real_dataset(name), load_peer_features(name, peer)
    splits = [
        (dataset.split_rows(SETTINGS.test_share, seed), seed) for seed in SETTINGS.split_seeds
    ]

    def run_splits(
        regression: RegressionConfig, strategy: str, batch_size: int, split_count: int | None
    ) -> np.ndarray:
        tasks = (
            delayed(run_peer_campaign)(
                features, dataset.labels, split, (*regression,), strategy, batch_size, seed
            )
            for split, seed in splits[:split_count]
        )
        return np.array(Parallel(peer_policies.JOB_COUNT)(tasks))

    regression = max(
        REGRESSION_CONFIGS,
        key=lambda config: run_splits(
            config, "RandomSampling", SETTINGS.budget, TUNING_SPLIT_COUNT
        ).mean(),
    )
    strategy = max(
        STRATEGIES,
        key=lambda candidate: run_splits(regression, candidate, SETTINGS.batch, TUNING_SPLIT_COUNT)[
            :, -1
        ].mean(),
    )
    return run_splits(regression, strategy, SETTINGS.batch, None), strategy, regression


def compare_with_peer(peer: str, name: str) -> list[object]:
    """Return the table row that compares `vig` with `peer` on the dataset `name`."""
    values, strategy, regression = tune_peer(name, peer)
    vig_curves = LearningCurves.from_runs(
        run_policies(peer_policies.load_real_dataset(name), ["vig"])["vig"], "macro_f1"
    )
    peer_curves = LearningCurves(vig_curves.label_counts, values)
    return [
        PEERS[peer],
        f"`{name}`",
        f"{strategy}; {regression}",
        *(f"{peer_curves.mean[index]:.3f}" for index in (1, -1)),
        f"{vig_curves.final.mean:.3f}",
        f"{vig_curves.compute_paired_difference(peer_curves):+.3f}",
        format_label_count(vig_curves.find_labels_to_reach(peer_curves.final.mean)),
    ]


def main() -> None:
    """Print the comparison for the peers on the command line, by default all."""
    parser = argparse.ArgumentParser()
    parser.add_argument("peers", nargs="*", choices=PEERS)
    options = parser.parse_args()
    pairs = [
        (peer, name)
        for peer, name in product(options.peers or PEERS, datasets.DATASET_NAMES)
        if peer != "large-boxes" or (datasets.DATA_DIRECTORY / name / "detections.json").exists()
    ]
    header = ["Peer", "Set", "Its best settings", "Peer at 40", "Peer at 300", "Ours at 300"]
    print_table(
        "Macro-F1 against the peers",
        [*header, "Our mean lead", "Our labels to match its 300"],
        (compare_with_peer(*pair) for pair in pairs),
    )


if __name__ == "__main__":
    main()
