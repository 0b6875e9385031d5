"""A trained model: feature transformer, species head and objectness head."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from camtrap_al.domain.annotation import EMPTY
from camtrap_al.learning.bursts import smooth_burst_probabilities
from camtrap_al.learning.config import ModelConfig
from camtrap_al.learning.embeddings import Embeddings, chunk_by_burst
from camtrap_al.learning.head import Head
from camtrap_al.learning.objectness import ObjectnessHead, apply_objectness
from camtrap_al.learning.prior import Prior
from camtrap_al.learning.transformer import AUXILIARY_COUNT, READ_CHUNK_SIZE, FeatureTransformer

MIN_PRIOR_PROBABILITY = 0.01


@dataclass(frozen=True)
class Heads:
    """The species head and the objectness head, with their class names."""

    species: tuple[str, ...]
    head: Head
    objectness_head: ObjectnessHead

    @property
    def config(self) -> ModelConfig:
        """The hyperparameters that the heads were trained with."""
        return self.head.config

    @property
    def empty_class(self) -> int | None:
        """The index of the `empty` class, or None if no label is `empty`."""
        return self.species.index(EMPTY) if EMPTY in self.species else None

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        """Return the probabilities [n, C] of `inputs`, in `species` order and per frame."""
        probabilities = self.head.predict_proba(inputs[:, :-AUXILIARY_COUNT])
        if self.empty_class is None or len(self.species) == 1:
            return probabilities
        return apply_objectness(
            probabilities, self.empty_class, self.objectness_head.predict_proba(inputs)
        )


@dataclass(frozen=True)
class Model:
    """A trained model that can be applied to another project's embeddings."""

    stages: tuple[str, ...]  # the fingerprint of each embedding stage that the model requires
    transformer: FeatureTransformer
    heads: Heads

    def is_compatible_with(self, stages: tuple[str, ...]) -> bool:
        """Return whether embeddings with the fingerprints `stages` include all required stages."""
        return stages[: len(self.stages)] == self.stages

    def predict_proba(self, embeddings: Embeddings) -> np.ndarray:
        """Return the burst-smoothed probabilities [n, C] of `embeddings` of whole bursts."""
        heads = self.heads
        probabilities = heads.predict_proba(self.transformer.transform(embeddings))
        no_labels = np.empty(0, int)
        return smooth_burst_probabilities(
            probabilities, embeddings.bursts, heads.empty_class, no_labels, no_labels, heads.config
        )

    def compute_prior(
        self, read_rows: Callable[[np.ndarray], Embeddings], bursts: np.ndarray
    ) -> Prior:
        """Return this model's predictions for a collection with `bursts` [n], as a sparse prior.

        `read_rows` returns the embeddings of the given ascending row indices.
        """
        chunks = chunk_by_burst(bursts, READ_CHUNK_SIZE)
        parts = (self.predict_proba(read_rows(rows)) for rows in chunks)
        probabilities = vstack(
            [csr_array(part * (part >= MIN_PRIOR_PROBABILITY)) for part in parts], "csr"
        )
        return Prior(self.heads.species, probabilities[np.concatenate(chunks).argsort()])
