"""Train a project's model on its training labels, and predict with it.

Only pool labels are read here, so no held-out label can affect a model or a query. SciPy is
imported lazily, when a model is first needed.
"""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from camtrap_al.domain.annotation import UNKNOWN
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.prediction import TopPredictions
from camtrap_al.learning.bursts import expand_to_bursts
from camtrap_al.services.prediction.inputs import MODEL_VERSION, load_model_inputs
from camtrap_al.services.prediction.priors import get_prior_state, load_prior
from camtrap_al.storage.labels import Label
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

if TYPE_CHECKING:
    from camtrap_al.learning.learner import Learner
    from camtrap_al.learning.prior import Prior
    from camtrap_al.learning.transformer import FeatureTransformer

logger = logging.getLogger(__name__)


def list_training_labels(project: Project) -> list[Label]:
    """Return the current pool labels of `project` other than `unknown`, oldest first."""
    return [
        label
        for label in project.labels.list_current_labels(held_out=False)
        if label.species != (UNKNOWN,)
    ]


def compute_model_fingerprint(project: Project) -> str:
    """Return a digest that changes whenever the model would, without loading model or catalog."""
    labels = sorted(
        (label.media_id, label.species, label.scope, label.inherited)
        for label in list_training_labels(project)
    )
    state = (MODEL_VERSION, project.revision, labels, get_prior_state(project))
    return hashlib.sha256(repr(state).encode()).hexdigest()[:16]


class Snapshot:
    """A consistent read-only view of a project, whose model is trained on demand.

    Arrays and `rows` parameters are indexed like `catalog`. `labels` are the training labels, and
    `labelled` is the mask of rows with any label, held out or not.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        with project.read_transaction():
            _require_embeddings(project)
            self.revision = project.revision
            self.last_edit = project.labels.get_last_edit_id()
            self.catalog = project.media.load_catalog()
            self.fingerprint = compute_model_fingerprint(project)
            self._has_prior = bool(get_prior_state(project))
            labels = list_training_labels(project)
            self.labelled = self.catalog.get_membership_mask(
                label.media_id for label in project.labels.list_current_labels()
            )
        readable = np.isin([label.media_id for label in labels], self.catalog.ids)
        self.labels = [
            label for label, is_readable in zip(labels, readable, strict=True) if is_readable
        ]
        self.key = f"{self.fingerprint}{len(self.catalog)}"  # the cache key of the model's outputs

    @cached_property
    def _transformer_and_inputs(self) -> tuple[FeatureTransformer, np.ndarray]:
        version = f"{MODEL_VERSION} {self.revision} {self.project.embedding_config.stages}"
        return load_model_inputs(self.project, self.catalog, version)

    @property
    def transformer(self) -> FeatureTransformer:
        """The feature transformer fitted to the catalog."""
        return self._transformer_and_inputs[0]

    @property
    def inputs(self) -> np.ndarray:
        """The model inputs [n, d + AUXILIARY_COUNT] of the catalog, as float16."""
        return self._transformer_and_inputs[1]

    def get_features(self, rows: np.ndarray) -> np.ndarray:
        """Return the features [len(rows), d] of the catalog's `rows`."""
        return self._untrained_learner.get_features(rows)

    @cached_property
    def _untrained_learner(self) -> Learner:
        from camtrap_al.learning.learner import Learner

        catalog = self.catalog
        return Learner(self.inputs, catalog.bursts, self.project.seed, catalog.random_keys)

    @cached_property
    def _prior(self) -> Prior | None:
        names = {name for label in self.labels for name in label.species}
        return load_prior(self.project, self.catalog, names) if self._has_prior else None

    @cached_property
    def learner(self) -> Learner:
        """The learner trained on `labels`, with the project's prior."""
        return self.train_on_examples(
            ((label, label.species) for label in self.labels), self._prior
        )

    @property
    def has_model(self) -> bool:
        """Whether a label, a starting model or external predictions make predicting possible."""
        return bool(self.labels or self._prior)

    @property
    def model(self) -> Learner | None:
        """The `learner`, or None if it cannot predict."""
        return self.learner if self.has_model else None

    def require_model(self) -> Learner:
        """Return `model`, or raise `UserError` if there is none."""
        if self.model is None:
            raise UserError(
                "There is no training label yet. Run `camtrap-al suggest --finish`, fill in the "
                "sheet and pass it to `camtrap-al label`."
            )
        return self.model

    def train_on_labels(self, labels: Sequence[Label]) -> Learner | None:
        """Return a learner trained on a subset of `self.labels`, or None if it cannot predict."""
        learner = self.train_on_examples(((label, label.species) for label in labels), self._prior)
        return learner if learner.species else None

    @log_duration(logger, "Training")
    def train_on_examples(
        self, examples: Iterable[tuple[Label, tuple[str, ...]]], prior: Prior | None = None
    ) -> Learner:
        """Return a learner trained on `examples`, pairs of a training label and its classes."""
        from camtrap_al.learning.learner import TrainingLabel

        examples = list(examples)
        logger.debug(
            "Training on %d labels, %s a prior", len(examples), "with" if prior else "without"
        )
        rows = self.catalog.get_row_indices(label.media_id for label, _ in examples).tolist()
        return replace(self._untrained_learner, prior=prior).fit(
            TrainingLabel(row, classes, label.scope, label.inherited)
            for row, (label, classes) in zip(rows, examples, strict=True)
        )

    def expand_to_bursts(self, rows: np.ndarray) -> np.ndarray:
        """Return the ascending indices of all rows that share a burst with `rows`."""
        return expand_to_bursts(self.catalog.bursts, rows)

    def predict_proba(self, rows: np.ndarray, model: Learner | None = None) -> np.ndarray:
        """Return the probabilities [len(rows), C] from `model`, by default the current one."""
        return (model or self.require_model()).predict_proba(rows)

    def predict_in_chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield row indices [k] and probabilities [k, C] for the whole bursts of `rows`."""
        return self.require_model().predict_in_chunks(rows)

    @cached_property
    def predictions(self) -> TopPredictions:
        """The top prediction of every row, cached on disk so that later commands skip training."""
        return load_or_predict(self.project, "predictions", self.key, self.require_model)

    def publish_predictions(self) -> None:
        """Save `predictions` to `project.predictions`, so that SQL queries can join them."""
        table = self.project.predictions
        if not table.is_saved(self.key):
            predictions = self.predictions if self.has_model else None
            table.save_predictions(self.key, self.catalog.ids, predictions)


def load_or_predict(
    project: Project, kind: str, key: str, train_learner: Callable[[], Learner]
) -> TopPredictions:
    """Return the predictions cached under `kind` and `key`; on a miss, call `train_learner`."""
    arrays = project.array_cache.load_or_compute(
        kind, key, lambda: train_learner().predict().to_arrays()
    )
    return TopPredictions.from_arrays(arrays)


def _require_embeddings(project: Project) -> None:
    if not project.revision or project.inventory.has_pending_reembedding():
        raise UserError(
            "The photos are not all embedded yet. If no other command is at it, "
            "run `camtrap-al add` to carry on."
        )
