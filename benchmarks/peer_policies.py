"""scikit-activeml's best strategies as policies, and helpers shared by the policy benchmarks."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from inspect import signature

import numpy as np
from joblib import cpu_count
from skactiveml import pool
from skactiveml.base import SingleAnnotatorPoolQueryStrategy, SkactivemlClassifier

from benchmarks import datasets
from camtrap_al.learning.embeddings import CropEmbeddings, Embeddings
from camtrap_al.learning.head import Head
from camtrap_al.learning.policies.base import BatchBuilder, QueryContext, QueryResult
from camtrap_al.learning.policies.vig import build_screening_coverage, query_vig
from camtrap_al.simulation.dataset import SimulationDataset, merge_groups_by_burst

RUNS_DIRECTORY = datasets.CACHE_DIRECTORY / "runs"
SPLIT_SEEDS = range(75_000, 75_010)  # tuning must never use these
JOB_COUNT = cpu_count(only_physical_cores=True)  # set LOKY_MAX_CPU_COUNT for fewer
STRATEGIES = ("Badge", "DropQuery", "MaxHerding", "TypiClust", "Falcun")
COLD_START_STRATEGIES = ("DropQuery", "MaxHerding", "TypiClust")  # the others start at random

# scikit-activeml warns whenever a classifier is used before the first label.
warnings.filterwarnings("ignore", message=".*'base_estimator' could not be fitted")


def create_strategy(name: str, seed: int) -> SingleAnnotatorPoolQueryStrategy:
    """Return the scikit-activeml strategy `name`, with this benchmark's options."""
    options = {
        "DropQuery": {"cluster_algo_dict": {"random_state": seed}},
        "MaxHerding": {"metric_dict": {"gamma": 1}},
        "TypiClust": {"k": 20},
        "UncertaintySampling": {"method": "margin_sampling"},
    }
    return getattr(pool, name)(random_state=seed, **options.get(name, {}))


def query_strategy(
    name: str, seed: int, x: np.ndarray, y: np.ndarray, classifier: SkactivemlClassifier, size: int
) -> np.ndarray:
    """Return the `size` rows that strategy `name` selects from those of `x` whose `y` is NaN."""
    strategy = create_strategy(name, seed)
    needs_classifier = "clf" in signature(strategy.query).parameters
    options = {"clf": classifier, "fit_clf": False} if needs_classifier else {}
    return np.asarray(strategy.query(x, y, batch_size=size, **options))


class HeadClassifier(SkactivemlClassifier):
    """Adapts a trained head to scikit-activeml. Without a head, its probabilities are uniform."""

    def __init__(self, head: Head | None, random_state: int) -> None:
        super().__init__(classes=range(head.class_count if head else 2), random_state=random_state)
        self.head = head

    def fit(self, x: np.ndarray, y: np.ndarray) -> HeadClassifier:
        """Validate `x` and `y`, and return self. The head is not refitted."""
        self._validate_data(x, y)
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Return the probabilities [n, C] of the features `x` [n, d]."""
        if self.head is None:
            return np.full((len(x), 2), 0.5)
        probabilities = self.head.predict_proba(x.astype(np.float32)).astype(float)
        return probabilities / probabilities.sum(1, keepdims=True)

    def sample_proba(self, x: np.ndarray, n_samples: int) -> np.ndarray:
        """Return the probabilities [n_samples, n, C] of `x` [n, d] under dropout."""
        assert self.head is not None
        return self.head.sample_probabilities(x.astype(np.float32), n_samples, self.random_state)


def query_peer_strategy(name: str, context: QueryContext, size: int) -> QueryResult:
    """Run strategy `name` as a policy, on the features and the head of `context`."""
    seed, classifier = context.seed % 2**31, context.classifier
    x, y = context.features, np.full(len(context.features), np.nan)
    if classifier:
        x, y = np.vstack([x, classifier.features]), np.concatenate([y, classifier.labels])
    head = classifier.head if classifier and len(classifier.species) > 1 else None
    rows = query_strategy(name, seed, x, y, HeadClassifier(head, seed).fit(x, y), size)
    return QueryResult(rows, np.zeros(len(rows)))


def query_screen_only(context: QueryContext, size: int) -> QueryResult:
    """Return `size` rows selected by `vig`'s screening coverage alone, without the gain."""
    coverage, batch = build_screening_coverage(context), BatchBuilder(context.bursts, size)
    while not batch.is_full:
        coverage.add(batch.add_best_row(coverage.gains))
    return batch.get_result()


def query_single_shortlist(context: QueryContext, size: int) -> QueryResult:
    """Return `vig`'s batch with a shortlist of one: no gain, but objectness weighting remains."""
    return query_vig(replace(context, config=replace(context.config, shortlist_size=1)), size)


SCREEN_ONLY = "screen alone"
VIG_ABLATIONS = {SCREEN_ONLY: query_screen_only, "shortlist of one": query_single_shortlist}
POLICIES = {name: partial(query_peer_strategy, name) for name in STRATEGIES} | VIG_ABLATIONS


@cache
def load_real_dataset(name: str, variant: str = "balanced") -> SimulationDataset:
    """Return the dataset `name` as `init --metadata` and `simulate --group-by group` load it."""
    data = datasets.load_dataset(name, variant)
    assert data.bursts is not None
    crops = None
    if data.crop_blocks:
        crops = CropEmbeddings(data.crop_rows, data.crop_embeddings, data.crop_blocks)
    embeddings = Embeddings(
        data.features, data.blocks, data.bursts, data.objectness, crops, data.frame_differences
    )
    groups = merge_groups_by_burst(data.groups, data.bursts)
    return SimulationDataset(embeddings, data.labels, groups, [None] * len(groups))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `title`, then `header` and `rows` as a Markdown table."""
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compute_geometric_mean(counts: Sequence[float | None]) -> float | None:
    """Return the geometric mean of `counts`, or None if any of them is None."""
    return None if None in counts else float(np.exp(np.log(np.array(counts)).mean()))


def format_label_count(count: float | None) -> str:
    """Return `count` rounded to an integer, or "not reached" for None."""
    return "not reached" if count is None else f"{count:.0f}"
