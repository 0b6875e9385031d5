"""Predict an attribute only for the species and values that cross-validation shows reliable."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from camtrap_al.domain.annotation import COUNT
from camtrap_al.services.prediction.attributes import (
    get_training_examples,
    list_learnable_attributes,
    train_attribute_learner,
)
from camtrap_al.services.prediction.inputs import MODEL_VERSION
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.cache import Arrays, compute_cache_key
from camtrap_al.storage.labels import Label

MIN_BURSTS_PER_VALUE = 5  # for each of at least two values, within one species
MIN_PROBABILITY = 0.7
MIN_PRECISION = 0.8
ALPHA = 0.05  # one-sided error rate of the lower bound on precision
FOLD_COUNT = 5

type Examples = Sequence[tuple[Label, tuple[str, ...]]]
type ReliableValues = Collection[tuple[str, str]]  # (species, value)


class _Sample(NamedTuple):
    """One labelled burst of one species."""

    row: int
    burst: int
    species: str
    value: str


def find_reliable_values(snapshot: Snapshot) -> dict[str, ReliableValues]:
    """Return the (species, value) pairs that may be predicted, for each attribute that has any.

    Only the training labels of `snapshot` are used.
    """
    attributes = [name for name in list_learnable_attributes(snapshot) if name != COUNT]
    return {name: pairs for name in attributes if (pairs := _load_or_validate(snapshot, name))}


def is_reliable(reliable: ReliableValues, species: str, value: str, probability: float) -> bool:
    """Return whether a prediction of `value` with `probability` may be shown for `species`."""
    return probability >= MIN_PROBABILITY and (species, value) in reliable


def predict_attributes(
    snapshot: Snapshot, species_by_id: Mapping[int, str]
) -> dict[int, dict[str, tuple[str, float]]]:
    """Return each attribute's reliable (value, probability) for the media in `species_by_id`."""
    predictions: dict[int, dict[str, tuple[str, float]]] = {
        media_id: {} for media_id in species_by_id
    }
    for attribute, reliable in find_reliable_values(snapshot).items():
        learner = train_attribute_learner(snapshot, attribute)
        probabilities = learner.predict_proba(snapshot.catalog.get_row_indices(species_by_id))
        for (media_id, species), row in zip(species_by_id.items(), probabilities, strict=True):
            prediction = learner.species[row.argmax()], float(row.max())
            if is_reliable(reliable, species, *prediction):
                predictions[media_id][attribute] = prediction
    return predictions


def _load_or_validate(snapshot: Snapshot, attribute: str) -> ReliableValues:
    examples = get_training_examples(snapshot, attribute)
    if not (samples := _select_samples(snapshot, examples)):
        return set()

    def compute_arrays() -> Arrays:
        reliable = _select_reliable_predictions(
            samples, _cross_validate(snapshot, examples, samples)
        )
        return {"pairs": np.array(sorted(reliable), str)}

    inputs = [(label.media_id, label.scope, label.inherited, values) for label, values in examples]
    kind = f"reliable_{compute_cache_key(attribute)}"
    key = compute_cache_key(
        MODEL_VERSION, snapshot.revision, len(snapshot.catalog), inputs, samples
    )
    pairs = snapshot.project.array_cache.load_or_compute(kind, key, compute_arrays)["pairs"]
    return {(species, value) for species, value in pairs.tolist()}


def _select_samples(snapshot: Snapshot, examples: Examples) -> list[_Sample]:
    """Return one directly labelled frame per burst, for species with enough of two values."""
    eligible = [
        (label, values[0])
        for label, values in examples
        if len(label.observations) == 1 and not label.inherited
    ]
    rows = snapshot.catalog.get_row_indices(label.media_id for label, _ in eligible)
    samples: dict[int, _Sample] = {}
    for row, (label, value) in zip(rows.tolist(), eligible, strict=True):
        burst = int(snapshot.catalog.bursts[row])
        samples.setdefault(burst, _Sample(row, burst, label.species[0], value))
    burst_counts = Counter((sample.species, sample.value) for sample in samples.values())
    value_counts = Counter(
        species for (species, _), count in burst_counts.items() if count >= MIN_BURSTS_PER_VALUE
    )
    return [sample for sample in samples.values() if value_counts[sample.species] > 1]


def _cross_validate(
    snapshot: Snapshot, examples: Examples, samples: Sequence[_Sample]
) -> dict[_Sample, str]:
    """Return the out-of-fold prediction of each of `samples` that reaches `MIN_PROBABILITY`."""
    stratified = sorted(samples, key=lambda sample: (sample.species, sample.value, sample.row))
    bursts = snapshot.catalog.bursts[
        snapshot.catalog.get_row_indices(label.media_id for label, _ in examples)
    ]
    predictions = {}
    for fold_index in range(FOLD_COUNT):
        fold = stratified[fold_index::FOLD_COUNT]
        in_fold = np.isin(bursts, [sample.burst for sample in fold])
        learner = snapshot.train_on_examples(
            examples[index] for index in np.flatnonzero(~in_fold).tolist()
        )
        probabilities = learner.predict_proba(np.array([sample.row for sample in fold]))
        for sample, row in zip(fold, probabilities, strict=True):
            if row.max() >= MIN_PROBABILITY:
                predictions[sample] = learner.species[row.argmax()]
    return predictions


def _select_reliable_predictions(
    samples: Sequence[_Sample], predictions: Mapping[_Sample, str]
) -> set[tuple[str, str]]:
    """Return the pairs whose precision exceeds both `MIN_PRECISION` and the value's base rate."""
    from scipy.special import betaincinv

    species_counts = Counter(sample.species for sample in samples)
    value_counts = Counter((sample.species, sample.value) for sample in samples)
    outcomes = defaultdict(list)
    for sample, value in predictions.items():
        outcomes[sample.species, value].append(value == sample.value)
    return {
        (species, value)
        for (species, value), correct in outcomes.items()
        if value_counts[species, value] >= MIN_BURSTS_PER_VALUE
        # The Clopper-Pearson lower bound, which is NaN if no prediction is correct.
        and betaincinv(sum(correct), correct.count(False) + 1, ALPHA)
        > max(MIN_PRECISION, value_counts[species, value] / species_counts[species])
    }
