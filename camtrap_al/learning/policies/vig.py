"""Vendi Information Gain in closed form, with greedy joint batch selection."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from camtrap_al.domain.errors import UserError
from camtrap_al.learning.objectness import ObjectnessHead
from camtrap_al.learning.policies.base import BatchBuilder, QueryContext, QueryResult
from camtrap_al.learning.policies.coverage import Coverage
from camtrap_al.learning.policies.local_gain import LocalGain
from camtrap_al.learning.policies.lookahead import LookAhead
from camtrap_al.learning.policies.reference import compute_gini_impurity, sample_reference
from camtrap_al.learning.policies.vendi import (
    compute_expected_hamming_kernel,
    compute_vendi_entropy,
)
from camtrap_al.learning.transformer import AUXILIARY_COUNT


def query_vig(context: QueryContext, size: int) -> QueryResult:
    """Return `size` rows, greedily selected by gain and conditioned on their predicted labels.

    The gain is summed over the species and attribute classifiers, and divided by the row's cost.
    """
    if context.q == 0:
        raise UserError(
            "At --q 0 the gain of `vig` is always zero. Use a q above 0, or --policy vig-exact."
        )
    config, batch = context.config, BatchBuilder(context.bursts, size)
    objectness = _predict_objectness(context)
    objectives = _build_objectives(context, objectness, min(size, len(context.bursts)))
    while not batch.is_full:
        allowed = np.flatnonzero(batch.allowed)
        if len(batch) + 1 == config.empty_pick_position and _needs_empty_label(context):
            allowed = allowed[[objectness[allowed].argmin()]]
        rows = np.unique(
            np.concatenate([objective.select_shortlist(allowed) for objective in objectives])
        )
        local_gains = np.sum([objective.compute_local_gains(rows) for objective in objectives], 0)
        ranked = np.argsort(-local_gains, kind="stable")
        _, first_indices = np.unique(context.bursts[rows[ranked]], return_index=True)
        finalists = ranked[np.sort(first_indices)[: config.finalist_count]]
        rows, local_gains = rows[finalists], local_gains[finalists]
        gains = np.sum([objective.compute_gains(rows) for objective in objectives], 0)
        # The two posteriors have different errors, so a pick must score well under both.
        best = (gains.clip(0) * local_gains).argmax()
        batch.add(rows[best], gains[best])
        for objective in objectives:
            objective.condition_on(rows[best])
    return batch.get_result()


def build_screening_coverage(
    context: QueryContext, relevance: np.ndarray | None = None
) -> Coverage:
    """Return a `Coverage` that ranks uncertain rows far from all labels first.

    It selects the rows whose gain is computed. `relevance` [n] weights the reference rows.
    """
    size, exponent = context.config.screen_reference_size, context.config.screen_impurity_exponent
    return Coverage(context, *_sample_uncertain_reference(context, size, exponent, relevance))


class _Objective:
    """The gain for one classifier.

    `multipliers` [n] scale each candidate's gain, and `relevance` [n] weights the reference rows.
    """

    def __init__(
        self, context: QueryContext, batch_size: int, multipliers: np.ndarray, relevance: np.ndarray
    ) -> None:
        classifier, config = context.classifier, context.config
        self._multipliers, self._shortlist_size = multipliers, config.shortlist_size
        self._screen = build_screening_coverage(context, relevance)
        labelled = classifier.features if classifier else context.features[:0]
        reference = _sample_uncertain_reference(context, config.local_reference_size, 1, relevance)
        self._local_gain = LocalGain(context.features, labelled, *reference, batch_size, config)
        self._gains = (
            VendiGain(context, relevance) if classifier and len(classifier.species) > 1 else None
        )

    def select_shortlist(self, rows: np.ndarray) -> np.ndarray:
        scores, size = self._screen.gains[rows] * self._multipliers[rows], self._shortlist_size
        return rows[np.argpartition(-scores, min(size, len(rows) - 1))[:size]]

    def compute_local_gains(self, rows: np.ndarray) -> np.ndarray:
        return self._local_gain.compute_gains(rows) * self._multipliers[rows]

    def compute_gains(self, rows: np.ndarray) -> np.ndarray:
        return (self._gains or self._local_gain).compute_gains(rows) * self._multipliers[rows]

    def condition_on(self, row: int) -> None:
        self._screen.add(row)
        self._local_gain.condition_on(row)
        if self._gains:
            self._gains.condition_on(row)


def _predict_objectness(context: QueryContext) -> np.ndarray:
    head = (
        context.classifier.objectness_head
        if context.classifier
        else ObjectnessHead.from_prior(context.inputs.shape[1], context.config)
    )
    return head.predict_proba(context.inputs).clip(1e-6)


def _needs_empty_label(context: QueryContext) -> bool:
    """Return whether to force a probably empty pick.

    The model cannot predict `empty` without such a label, and the gain ranks empty frames low.
    """
    classifier, has_auxiliary = context.classifier, bool(context.inputs[:, -AUXILIARY_COUNT:].any())
    max_labels = context.config.max_empty_search_labels
    return has_auxiliary and (
        not classifier or (classifier.empty_class is None and len(classifier.labels) < max_labels)
    )


def _build_objectives(
    context: QueryContext, objectness: np.ndarray, batch_size: int
) -> list[_Objective]:
    """Return one objective per classifier. Frames with low `objectness` [n] are discounted."""
    _, bursts = np.unique(context.bursts, return_inverse=True)
    max_objectness = np.zeros(len(bursts), np.float32)
    np.maximum.at(max_objectness, bursts, objectness)
    costs = 1 if context.costs is None else context.costs
    species_objective = _Objective(
        context, batch_size, objectness / max_objectness[bursts] / costs, np.ones(len(bursts))
    )
    attribute_contexts = (
        replace(context, classifier=classifier) for classifier in context.attribute_classifiers
    )
    return [
        species_objective,
        *(
            _Objective(attribute_context, batch_size, objectness / costs, objectness)
            for attribute_context in attribute_contexts
        ),
    ]


def _sample_uncertain_reference(
    context: QueryContext, size: int, exponent: float, relevance: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return about `size` reference rows, and weights scaled by impurity to the `exponent`."""
    logits = _compute_pool_logits(context)
    rows, weights = sample_reference(
        logits, context.bursts, context.seed, size, context.config, relevance
    )
    return rows, weights * compute_gini_impurity(logits[:, rows]).clip(0) ** exponent


def _compute_pool_logits(context: QueryContext) -> np.ndarray:
    if context.classifier is None or len(context.classifier.species) < 2:  # uniform uncertainty
        return np.zeros((2, len(context.bursts)), np.float32)
    return context.classifier.head.compute_logits(context.features) / context.config.vig_temperature


class VendiGain:
    """The Vendi information gain of each pool row, updated as fantasy labels are added."""

    def __init__(self, context: QueryContext, relevance: np.ndarray | None = None) -> None:
        assert context.classifier is not None
        head, config = context.classifier.head, context.config
        self._q, self._temperature = context.q, config.vig_temperature
        logits = _compute_pool_logits(context)
        rows, self._weights = sample_reference(
            logits, context.bursts, context.seed, config.reference_size, config, relevance
        )
        self._lookahead = LookAhead(context, rows)
        sample_count = head.config.masks_per_cycle
        sampled = head.sample_logits(context.features[rows], sample_count, context.seed)
        self._dropout_noise = sampled - head.compute_logits(context.features[rows])

    def compute_gains(self, rows: np.ndarray) -> np.ndarray:
        """Return the expected decrease in Vendi entropy from labelling each of `rows`.

        The entropy before labelling is that of the mixture of the outcomes, as for an exact
        posterior. Using the head's current predictions would reward labels that only increase its
        confidence.
        """
        lookahead, temperature = self._lookahead, self._temperature
        label_logits, shifts = lookahead.compute_logit_shifts(rows)
        label_probabilities = softmax(label_logits.astype(float) / temperature, -1)
        logits = self._dropout_noise + lookahead.weights.T @ lookahead.reference.T
        outcomes = softmax(logits / temperature + shifts[:, :, None] / temperature, -2)
        # With many labels, most gains are smaller than the rounding error of float32.
        outcomes = outcomes.astype(float)
        mixture = np.einsum("my,my...->m...", label_probabilities, outcomes)
        expected_entropy = np.vecdot(label_probabilities, self._compute_entropy(outcomes))
        return self._compute_entropy(mixture) - expected_entropy

    def condition_on(self, row: int) -> None:
        """Update the look-ahead as if `row` had its most probable label."""
        self._lookahead.condition_on(row)

    def _compute_entropy(self, probabilities: np.ndarray) -> np.ndarray:
        return compute_vendi_entropy(
            compute_expected_hamming_kernel(probabilities, self._weights), self._q
        )
