"""The Python API: queries and predictions from features and labels."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.policy import PolicyName
from camtrap_al.domain.prediction import Predictions
from camtrap_al.learning.embeddings import Embeddings
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.learning.policies.base import QueryResult


def suggest(
    features: ArrayLike,
    labels: Iterable[str | None],
    *,
    batch: int = 20,
    policy: str = PolicyName.VIG,
    q: float = 1.0,
    bursts: ArrayLike | None = None,
    blocks: Sequence[int] | None = None,
    seed: int = 0,
) -> QueryResult:
    """Return the `batch` unlabelled rows of `features` [n, width] that `policy` ranks first.

    `labels` [n] has a name for each labelled row and None for the rest. Rows with equal values in
    `bursts` [n] are near duplicates. `blocks` are the widths of concatenated embeddings, and `q` is
    the order of the Vendi entropy. Raises `UserError` for an invalid argument.
    """
    if policy not in list(PolicyName):
        raise UserError(f"There is no policy '{policy}'. Choose from {', '.join(PolicyName)}.")
    if batch < 0:
        raise UserError(f"batch is {batch}, but must not be negative.")
    learner, labelled_rows = _train_learner(features, labels, bursts, blocks, seed)
    candidates = np.delete(np.arange(len(learner.bursts)), labelled_rows)
    return learner.query(PolicyName(policy), batch, candidates, q)


def predict(
    features: ArrayLike,
    labels: Iterable[str | None],
    *,
    bursts: ArrayLike | None = None,
    blocks: Sequence[int] | None = None,
    seed: int = 0,
) -> Predictions:
    """Return every row's probabilities under the model that `suggest` fits to the same arguments.

    Raises `UserError` for an invalid argument, or if `labels` has no species.
    """
    learner, _ = _train_learner(features, labels, bursts, blocks, seed)
    if learner.classifier is None:
        raise UserError("No row has a species yet. Label the rows that `suggest` picks first.")
    return Predictions(learner.classifier.species, learner.predict_proba())


def _train_learner(
    features: ArrayLike,
    labels: Iterable[str | None],
    bursts: ArrayLike | None,
    blocks: Sequence[int] | None,
    seed: int,
) -> tuple[Learner, list[int]]:
    """Validate the arguments, and return the trained learner and the labelled row indices."""
    matrix, names = np.ascontiguousarray(features), list(labels)
    if (
        matrix.ndim != 2
        or matrix.size == 0
        or matrix.dtype.kind not in "fiub"
        or not np.isfinite(matrix).all()
    ):
        raise UserError("features must be a matrix of finite numbers, with one row per photo.")
    burst_keys = np.asarray(range(len(matrix)) if bursts is None else bursts, object)
    if len(names) != len(matrix) or burst_keys.shape != (len(matrix),):
        raise UserError(f"labels and bursts need one entry for each of the {len(matrix):,} rows.")
    blocks = matrix.shape[1:] if blocks is None else blocks
    if min(blocks, default=0) < 1 or seed < 0:
        raise UserError(
            f"blocks must be widths of 1 or more, and seed must not be negative. "
            f"Got blocks={tuple(blocks)} and seed={seed}."
        )
    if sum(blocks) != matrix.shape[1]:
        raise UserError(
            f"blocks add up to {sum(blocks)}, but a row has {matrix.shape[1]} features."
        )
    names_by_row = {row: str(name) for row, name in enumerate(names) if _is_label(row, name)}
    learner = Learner.from_embeddings(
        Embeddings(matrix, tuple(blocks), _number_bursts(burst_keys)), seed
    )
    return learner.fit(build_training_labels(names_by_row)), list(names_by_row)


def _number_bursts(bursts: np.ndarray) -> np.ndarray:
    """Return the first row index of each row's burst. A missing value is a one-row burst."""
    first_rows: dict[object, int] = {}
    return np.array(
        [
            row if _is_missing(burst) else first_rows.setdefault(burst, row)
            for row, burst in enumerate(bursts)
        ]
    )


def _is_missing(value: object) -> bool:
    """Return whether `value` is None, an empty string or NaN, which is pandas' missing value."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or (isinstance(value, str) and not value)


def _is_label(row: int, name: object) -> bool:
    if _is_missing(name):
        return False
    if not isinstance(name, str):
        raise UserError(f"labels[{row}] is {name!r}. Give a name as text, or None if unlabelled.")
    return True
