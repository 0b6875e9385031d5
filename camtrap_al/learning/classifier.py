"""Train the species classifier from weighted labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from camtrap_al.domain.annotation import EMPTY
from camtrap_al.learning.bursts import compute_pseudo_labels, smooth_burst_probabilities
from camtrap_al.learning.calibration import compute_out_of_fold_logits, fit_temperature
from camtrap_al.learning.config import ModelConfig
from camtrap_al.learning.dropout import append_intercept
from camtrap_al.learning.head import Head, fit_weights
from camtrap_al.learning.model import Heads
from camtrap_al.learning.objectness import ObjectnessHead
from camtrap_al.learning.transformer import AUXILIARY_COUNT

CONVERGENCE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class TrainingSet:
    """The inputs and weighted targets of the species head."""

    inputs: np.ndarray  # [m, d + 1]
    targets: np.ndarray  # [m, C + 1], label distributions times class weights
    class_weights: np.ndarray  # [C + 1], the weight of one label of each class
    seed: int
    config: ModelConfig

    @classmethod
    def from_labels(
        cls, features: np.ndarray, labels: np.ndarray, seed: int, config: ModelConfig
    ) -> TrainingSet:
        """Return the class-balanced set for `features` [m, d] and `labels` [m] covering 0..C-1."""
        class_weights = 1 / np.append(np.bincount(labels), 1) + 1 / config.class_balance_count
        class_weights = (class_weights / class_weights[labels].mean()).astype(np.float32)
        targets = np.diag(class_weights)[labels]
        return cls(append_intercept(features), targets, class_weights, seed, config)

    def with_soft_labels(self, features: np.ndarray, soft_labels: np.ndarray) -> TrainingSet:
        """Return a copy extended by `features` [k, d] with `soft_labels` [k, C or C + 1]."""
        targets = (
            soft_labels.astype(np.float32) @ np.diag(self.class_weights)[: soft_labels.shape[1]]
        )
        return replace(
            self,
            inputs=np.vstack([self.inputs, append_intercept(features)]),
            targets=np.vstack([self.targets, targets]),
        )

    def with_label(self, features: np.ndarray, label: int) -> TrainingSet:
        """Return a copy extended by one row of `features` [d] with the class index `label`."""
        return self.with_soft_labels(features[None], np.eye(len(self.class_weights))[[label]])

    def fit(self, bursts: np.ndarray) -> Head:
        """Return a fitted head, calibrated by cross-validation over `bursts` [m]."""
        inputs, targets, seed, config = self.inputs, self.targets, self.seed, self.config
        logits = compute_out_of_fold_logits(inputs, targets, bursts, seed, config)
        temperature = fit_temperature(logits[:, :-1], targets.argmax(1), config)
        return Head(fit_weights(inputs, targets, seed, config), temperature, config)

    def refit(self, head: Head) -> Head:
        """Return a head fitted to this set, warm-started from `head` and with its temperature."""
        weights = fit_weights(self.inputs, self.targets, self.seed, self.config, head.weights)
        return replace(head, weights=weights)

    def fit_to_convergence(self, head: Head) -> Head:
        """Refit `head` to the limit of float64, so that one added label has a measurable effect."""
        inputs, targets = self.inputs.astype(float), self.targets.astype(float)
        weights = fit_weights(
            inputs, targets, self.seed, self.config, head.weights, CONVERGENCE_TOLERANCE
        )
        return replace(head, weights=weights.astype(np.float32))


@dataclass(frozen=True)
class Classifier(Heads):
    """Trained heads together with their training data."""

    training_set: TrainingSet  # the labelled rows, then the pseudo-labelled rows
    inputs: np.ndarray  # [m, d + AUXILIARY_COUNT]
    labels: np.ndarray  # [m], indices into `species`
    bursts: np.ndarray  # [m]

    @classmethod
    def train(
        cls,
        inputs: np.ndarray,
        names: Sequence[str | None],
        bursts: np.ndarray,
        seed: int,
        config: ModelConfig,
    ) -> Classifier:
        """Return a classifier fitted to `inputs` [n, d + AUXILIARY_COUNT] from `bursts` [n].

        `names` [n] has each row's species, or None for an unlabelled frame of a labelled burst.
        """
        is_labelled = np.array([name is not None for name in names])
        species, labels = np.unique(
            [name for name in names if name is not None], return_inverse=True
        )
        features = inputs[is_labelled, :-AUXILIARY_COUNT]
        training_set = TrainingSet.from_labels(features, labels, seed, config)
        classifier = cls(
            tuple(species.tolist()),
            training_set.fit(bursts[is_labelled]),
            ObjectnessHead.fit(inputs[is_labelled], species[labels] != EMPTY, config),
            training_set,
            inputs[is_labelled],
            labels,
            bursts[is_labelled],
        )
        unlabelled_rows = np.random.default_rng(seed).permutation(np.flatnonzero(~is_labelled))
        rows = unlabelled_rows[: config.max_pseudo_labels]
        return classifier._with_pseudo_labels(inputs[rows], bursts[rows])

    @property
    def features(self) -> np.ndarray:
        """The labelled rows [m, d] without their auxiliary features."""
        return self.inputs[:, :-AUXILIARY_COUNT]

    def predict_burst_proba(self, inputs: np.ndarray, bursts: np.ndarray) -> np.ndarray:
        """Return the probabilities [n, C] of `inputs`, smoothed within `bursts` [n].

        `inputs` must hold whole bursts, with the same burst IDs as in training.
        """
        probabilities = self.predict_proba(inputs)
        return smooth_burst_probabilities(
            probabilities, bursts, self.empty_class, self.labels, self.bursts, self.config
        )

    def _with_pseudo_labels(self, inputs: np.ndarray, bursts: np.ndarray) -> Classifier:
        """Return a copy refitted with unlabelled burst frames, which add poses for free."""
        probabilities = self.head.predict_proba(inputs[:, :-AUXILIARY_COUNT])
        pseudo_labels = compute_pseudo_labels(
            probabilities, bursts, self.empty_class, self.labels, self.bursts
        )
        if not (has_weight := pseudo_labels.any(1)).any():
            return self
        training_set = self.training_set.with_soft_labels(
            inputs[has_weight, :-AUXILIARY_COUNT], pseudo_labels[has_weight]
        )
        return replace(self, head=training_set.refit(self.head), training_set=training_set)
