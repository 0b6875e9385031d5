"""Another model's predictions as a prior, weighted by their agreement with the labels.

The other model's class c maps to the project's species y with probability

    (n[c, y] + strength * belief[c, y]) / (n[c] + strength)

where n counts labelled bursts. Under `belief`, c is the species of the same name with probability
`trust`, and is otherwise uninformative. `trust` and `strength` are averaged over a grid, weighted
by leave-one-out likelihood. The labels therefore align differing class names, and an uninformative
model quickly loses its weight.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import softmax

from camtrap_al.domain.annotation import EMPTY
from camtrap_al.learning.config import ModelConfig
from camtrap_al.learning.objectness import apply_objectness

MAX_FUSION_LABELS = 3000


@dataclass(frozen=True)
class Prior:
    """Another model's sparse class probabilities for every row of a collection."""

    names: tuple[str, ...]
    probabilities: csr_array  # [n, len(names)]; a row may sum to less than 1

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the class names and the CSR components of `probabilities`, by name."""
        matrix = self.probabilities
        return {
            "names": np.array(self.names),
            "data": matrix.data,
            "indices": matrix.indices,
            "indptr": matrix.indptr,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Prior:
        """Return the prior whose `to_arrays` gave `arrays`."""
        names, indptr = tuple(arrays["names"].tolist()), arrays["indptr"]
        shape = len(indptr) - 1, len(names)
        return cls(names, csr_array((arrays["data"], arrays["indices"], indptr), shape))

    def with_names(self, names: Sequence[str] | np.ndarray) -> Prior:
        """Return a copy whose classes are called `names`. Classes with equal names are merged."""
        merged, columns = np.unique(names, return_inverse=True)
        merge_matrix = csr_array(np.eye(len(merged), dtype=np.float32)[columns])
        return Prior(tuple(merged.tolist()), self.probabilities @ merge_matrix)

    @staticmethod
    def from_average(priors: Sequence[Prior]) -> Prior:
        """Return the mean of `priors`, matching their classes by name."""
        stacked = hstack([prior.probabilities for prior in priors], "csr")
        probabilities = stacked / np.float32(len(priors))
        names = tuple(name for prior in priors for name in prior.names)
        return Prior(names, probabilities).with_names(names)


@dataclass(frozen=True)
class PriorFusion:
    """Combines a prior's probabilities with those of the project's own heads."""

    species: tuple[str, ...]  # the labelled classes and those that only the prior has
    labelled_classes: np.ndarray  # [C], the index in `species` of each class of the heads
    class_mapping: np.ndarray  # [P, len(species)], p(species | prior class)
    base_rates: np.ndarray  # [len(species)], used for the mass that the prior leaves unassigned
    # The heads' `empty` class, if the prior has none and so cannot predict objectness.
    local_empty_class: int | None
    config: ModelConfig

    @classmethod
    def fit(
        cls,
        prior: Prior,
        examples: Sequence[tuple[int, str]],
        bursts: np.ndarray,
        config: ModelConfig,
    ) -> PriorFusion:
        """Return the fusion of `prior` fitted to (row, species) `examples`, which may be empty.

        Each species counts once per burst in `bursts` [n].
        """
        labelled_names = sorted({name for _, name in examples})
        species = np.array(sorted({*labelled_names, *prior.names}))
        is_same_name = np.array(prior.names)[:, None] == species
        if not labelled_names:
            base_rates = (prior.probabilities.sum(0) + 1) @ is_same_name
            return cls(
                tuple(species.tolist()),
                np.empty(0, int),
                is_same_name * 1.0,
                base_rates / base_rates.sum(),
                None,
                config,
            )
        distinct = {(bursts[row], name): row for row, name in reversed(examples)}
        step = len(distinct) // MAX_FUSION_LABELS + 1
        external = prior.probabilities[list(distinct.values())[::step]].toarray()
        labels = species.searchsorted([name for _, name in distinct][::step])
        one_hot = np.eye(len(species))[labels]
        base_rates = one_hot.sum(0) + np.isin(species, labelled_names)
        base_rates /= base_rates.sum()
        counts, is_unlabelled = external.T @ one_hot, ~np.isin(prior.names, labelled_names)
        totals = counts.sum(1)
        # Any model recognises empty frames, so only animal labels are evidence for `trust`.
        is_animal = species[labels] != EMPTY
        log_posteriors, mappings = [], []
        for trust, strength in product(config.trust_grid, config.strength_grid):
            capped = min(strength, config.max_unlabelled_strength)
            strengths = np.where(is_unlabelled & (trust > 0), capped, strength)
            beliefs = trust * is_same_name + (1 - trust) * base_rates
            weights = counts + strengths[:, None] * beliefs
            mappings.append(weights / (totals + strengths)[:, None])
            leave_one_out = (weights.T[labels] - external) / (totals + strengths - external)
            probabilities = (
                np.vecdot(external, leave_one_out)
                + (1 - external.sum(1)).clip(0) * base_rates[labels]
            )
            log_likelihood = np.log(probabilities[is_animal].clip(1e-6)).sum()
            log_posteriors.append(log_likelihood + config.trust_log_prior * trust)
        mapping = np.tensordot(softmax(log_posteriors), mappings, 1)
        is_mapped = mapping.max(0) >= config.min_mapping_probability
        is_retained = np.isin(species, labelled_names) | is_mapped
        names = species[is_retained]
        maps_to_empty = mapping[:, species == EMPTY] > config.empty_mapping_threshold
        has_empty_class = EMPTY in prior.names or maps_to_empty.any()
        local_empty_class = (
            labelled_names.index(EMPTY)
            if EMPTY in labelled_names and len(labelled_names) > 1 and not has_empty_class
            else None
        )
        labelled_classes = names.searchsorted(labelled_names)
        return cls(
            tuple(names.tolist()),
            labelled_classes,
            mapping[:, is_retained],
            base_rates[is_retained],
            local_empty_class,
            config,
        )

    def predict_proba(self, external: csr_array, local: np.ndarray | None) -> np.ndarray:
        """Return the fused probabilities [n, len(species)].

        `external` [n, P] has the prior's rows, and `local` [n, C] the heads' probabilities, if any.
        """
        missing_mass = (1 - external.sum(1)).clip(0)[:, None]
        probabilities = external @ self.class_mapping + missing_mass * self.base_rates + 1e-12
        if local is not None:
            labelled_mass = probabilities[:, self.labelled_classes]
            likelihood_ratios = labelled_mass / self.base_rates[self.labelled_classes]
            joint = local * likelihood_ratios**self.config.prior_exponent + 1e-30
            probabilities[:, self.labelled_classes] = (
                joint * (labelled_mass.sum(1) / joint.sum(1))[:, None]
            )
            if self.local_empty_class is not None:
                objectness = 1 - local[:, self.local_empty_class]
                probabilities = apply_objectness(
                    probabilities, self.labelled_classes[self.local_empty_class], objectness
                )
        return (probabilities / probabilities.sum(1, keepdims=True)).astype(np.float32)
