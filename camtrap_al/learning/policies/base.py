"""The input and output types of a policy, and the batch builder that all policies use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.learning.transformer import AUXILIARY_COUNT

if TYPE_CHECKING:
    from camtrap_al.learning.classifier import Classifier


@dataclass(frozen=True)
class QueryContext:
    """The input of a policy for one round: the unlabelled pool and the current classifiers."""

    inputs: np.ndarray  # [n, d + AUXILIARY_COUNT] float32, from `FeatureTransformer.transform`
    bursts: np.ndarray  # [n] burst IDs, the same as the classifier's
    classifier: Classifier | None  # None until there is a label
    seed: int = 0
    q: float = 1.0  # order of the Vendi entropy
    costs: np.ndarray | None = None  # [n] annotation seconds; `vig` ranks by gain per second
    attribute_classifiers: tuple[Classifier, ...] = ()  # one per attribute to learn
    config: ModelConfig = DEFAULT_CONFIG

    @property
    def features(self) -> np.ndarray:
        """The pool's inputs [n, d] without the auxiliary features."""
        return self.inputs[:, :-AUXILIARY_COUNT]


class QueryResult(NamedTuple):
    """The selected row indices in selection order, and each one's score when selected."""

    indices: np.ndarray
    scores: np.ndarray

    def map_indices(self, rows: np.ndarray) -> QueryResult:
        """Return a copy whose pool indices are mapped through `rows` to collection indices."""
        return QueryResult(rows[self.indices], self.scores)


Policy = Callable[[QueryContext, int], QueryResult]


class BatchBuilder:
    """Builds a batch that takes one frame from every burst before a second from any.

    `allowed` [n] is the mask of rows that may be added next.
    """

    def __init__(self, bursts: np.ndarray, size: int) -> None:
        self._bursts = bursts
        self._size = min(size, len(bursts))
        self._scores: dict[int, float] = {}
        self.allowed = np.ones(len(bursts), dtype=bool)

    def __len__(self) -> int:
        return len(self._scores)

    @property
    def is_full(self) -> bool:
        """Whether the batch has reached `size`, or holds the whole pool."""
        return len(self) >= self._size

    def add(self, index: int, score: float) -> None:
        """Add row `index` with `score`, and disallow its burst until all bursts are used."""
        self._scores[int(index)] = float(score)
        self.allowed &= self._bursts != self._bursts[index]
        if not self.allowed.any():
            self.allowed[:] = True
            self.allowed[list(self._scores)] = False

    def add_best_row(self, scores: np.ndarray) -> int:
        """Add the allowed row with the highest of `scores` [n], and return its index."""
        rows = np.flatnonzero(self.allowed)
        best = int(rows[scores[rows].argmax()])
        self.add(best, scores[best])
        return best

    def get_result(self) -> QueryResult:
        """Return the rows added so far, with their scores."""
        return QueryResult(
            np.array(list(self._scores), dtype=int), np.array(list(self._scores.values()))
        )


def select_top_scoring(scores: np.ndarray, bursts: np.ndarray, size: int) -> QueryResult:
    """Return the `size` rows with the highest `scores` [n], spread over `bursts` [n]."""
    batch = BatchBuilder(bursts, size)
    while not batch.is_full:
        batch.add_best_row(scores)
    return batch.get_result()


def query_random(context: QueryContext, size: int) -> QueryResult:
    """Return `size` uniformly random pool rows, spread over bursts."""
    draws = np.random.default_rng(context.seed).random(len(context.features))
    return select_top_scoring(draws, context.bursts, size)
