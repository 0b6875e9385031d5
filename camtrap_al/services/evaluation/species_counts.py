"""Estimate how many of the project's photos show each species."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, Scope
from camtrap_al.services.evaluation.holdout_labels import HoldoutLabels
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.statistics.counts import (
    SpeciesCount,
    UnlabelledPredictions,
    compute_importance_weights,
    count_species,
)
from camtrap_al.statistics.intervals import Estimate
from camtrap_al.storage.labels import Label


def estimate_species_counts(
    snapshot: Snapshot, sample: HoldoutLabels, labels: Collection[Label]
) -> list[SpeciesCount]:
    """Return the number of photos of each class, the largest first.

    `labels` are the current labels of the catalog of `snapshot`. Only the photos without one are
    estimated from the held-out `sample`, and from those with photo scope alone: a burst's label
    is no evidence of the model's error on one frame.
    """
    catalog, predictions = snapshot.catalog, snapshot.predictions
    has_burst_label = catalog.get_membership_mask(
        label.media_id for label in labels if label.scope == Scope.BURST
    )
    has_burst_label &= catalog.get_multi_frame_mask()
    rows = catalog.get_row_indices(label.media_id for label in labels).tolist()
    exact_labels: dict[int, Label] = {}
    ambiguous_labels: dict[int, Label] = {}
    for row, label in zip(rows, labels, strict=True):
        is_ambiguous = has_burst_label[row] and _may_name_absent_species(label)
        (ambiguous_labels if is_ambiguous else exact_labels)[row] = label
    exact_counts = Counter(name for label in exact_labels.values() for name in label.species)
    ambiguous_counts = _bound_ambiguous_counts(snapshot, ambiguous_labels, exact_labels)
    names, outcomes = sample.compute_outcomes(
        snapshot, snapshot.require_model(), [*exact_counts, *ambiguous_counts]
    )
    is_labelled = catalog.get_membership_mask(label.media_id for label in labels)
    unlabelled = UnlabelledPredictions(
        predictions.classes[~is_labelled],
        catalog.bursts[~is_labelled],
        is_represented=~np.isin(catalog.ingestions[~is_labelled], sample.unsampled_ingestions),
    )
    importance_weights = compute_importance_weights(
        is_labelled, catalog.held_out, sample.holdout_mask, predictions.confidences
    )
    weights = sample.weights * (importance_weights * ~has_burst_label)[sample.rows]
    labelled = np.array([exact_counts[name] for name in names])
    return count_species(
        names, labelled, unlabelled, outcomes, weights, sample.clusters, ambiguous_counts
    )


def _bound_ambiguous_counts(
    snapshot: Snapshot, ambiguous_labels: dict[int, Label], exact_labels: dict[int, Label]
) -> dict[str, Estimate]:
    """Return each class's count among the frames of `ambiguous_labels`, with hard bounds.

    Both mappings are keyed by catalog row. An ambiguous frame is empty or shows species of its
    label, and each species that a person named is in at least one frame of that burst.
    """
    predictions, bursts = snapshot.predictions, snapshot.catalog.bursts.tolist()
    predicted_counts: Counter[str] = Counter()
    max_counts: Counter[str] = Counter()
    named_in_burst: set[tuple[int, str]] = set()
    for row, label in ambiguous_labels.items():
        animals = _list_animals(label)
        max_counts.update([*animals, EMPTY])
        prediction = predictions.species[predictions.classes[row]]
        predicted_counts[prediction if prediction in (*animals, EMPTY) else animals[0]] += 1
        if not label.inherited:
            named_in_burst.update((bursts[row], name) for name in animals)
    named_in_burst.difference_update(
        (bursts[row], name) for row, label in exact_labels.items() for name in label.species
    )
    min_counts = Counter(name for _, name in named_in_burst)
    return {
        name: Estimate(max(predicted_counts[name], min_counts[name]), min_counts[name], max_count)
        for name, max_count in max_counts.items()
    }


def _may_name_absent_species(label: Label) -> bool:
    """Return whether `label`, given for a burst, may name an animal that is not in its frame."""
    return len(_list_animals(label)) > (0 if label.inherited else 1)


def _list_animals(label: Label) -> Sequence[str]:
    return [name for name in label.species if name not in (EMPTY, UNKNOWN)]
