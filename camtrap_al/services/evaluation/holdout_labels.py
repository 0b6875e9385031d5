"""Load the random sample of held-out labels, the only labels that estimates may use."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, HoldoutUnit, Scope
from camtrap_al.services.holdout import merge_duplicate_bursts
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.statistics.finishing.burst_predictions import find_empty_class, predict_bursts
from camtrap_al.statistics.metrics import Outcomes, compare_predictions
from camtrap_al.statistics.sampling import (
    compute_annotation_order,
    compute_sample_weights,
    get_random_sample_mask,
)
from camtrap_al.storage.labels import Label
from camtrap_al.storage.media import Catalog, Role
from camtrap_al.storage.project import Project

if TYPE_CHECKING:
    from camtrap_al.learning.learner import Learner


@dataclass(frozen=True)
class HoldoutLabels:
    """The random sample of the holdout. The first five fields have one entry per sampled photo."""

    rows: np.ndarray  # of the catalog
    species: list[frozenset[str]]  # empty for `unknown`
    weights: np.ndarray
    clusters: np.ndarray
    has_burst_scope: np.ndarray  # the label names the burst's animals, which the frame may lack
    holdout_mask: np.ndarray  # over the catalog: all held-out photos, labelled or not
    skipped_count: int  # requested, and skipped by the labeller
    non_random_count: int  # held-out labels outside the random sample
    unsampled_ingestions: np.ndarray  # ingestions that should have samples but have none yet

    @property
    def is_identified(self) -> np.ndarray:
        """The mask of the sampled photos whose label is not `unknown`."""
        return np.array([bool(species) for species in self.species], bool)

    def build_presence_matrix(self, names: Sequence[str]) -> np.ndarray:
        """Return the mask [photos, len(names)] of the species of `names` that each photo has."""
        cells = [name in species for species in self.species for name in names]
        return np.array(cells, bool).reshape(len(self.species), len(names))

    def compute_outcomes(
        self, snapshot: Snapshot, model: Learner, other_names: Iterable[str] = ()
    ) -> tuple[list[str], Outcomes]:
        """Return the class names and the outcomes of `model` on the sample.

        The names are the model's classes, followed by the other labelled species and `other_names`.
        """
        untrained = set(other_names).union(*self.species) - {*model.species, UNKNOWN}
        names = [*model.species, *sorted(untrained)]
        probabilities = snapshot.predict_proba(self.rows, model)
        if self.has_burst_scope.any():
            probabilities[self.has_burst_scope] = _predict_burst_probabilities(
                snapshot, model, self.rows[self.has_burst_scope]
            )
        return names, compare_predictions(self.build_presence_matrix(names), probabilities)


def load_holdout_labels(snapshot: Snapshot) -> HoldoutLabels:
    """Return the random held-out sample of `snapshot`, with its weights and clusters."""
    project = snapshot.project
    with project.read_transaction():
        holdout = project.media.load_catalog(Role.HOLDOUT)
        is_embedded = np.isin(
            holdout.ids, snapshot.catalog.ids
        )  # ingestion may be ahead of the snapshot
        holdout = Catalog(*(column[is_embedded] for column in vars(holdout).values()))
        labels = project.labels.get_current_labels(holdout.ids)
        is_requested, is_labelled = (
            holdout.get_membership_mask(project.batches.get_random_sample_ids()),
            holdout.get_membership_mask(labels),
        )
        is_skipped = holdout.get_membership_mask(_find_skipped_media(project, labels))
        bursts, clusters = _get_sampling_units(project, holdout)
    is_sampled = get_random_sample_mask(
        holdout.random_keys, holdout.bursts, is_requested, is_labelled
    )
    ingestion_sizes = np.bincount(snapshot.catalog.ingestions)
    weights = compute_sample_weights(
        holdout.random_keys, bursts, clusters, holdout.ingestions, is_sampled, ingestion_sizes
    )
    order = compute_annotation_order(
        holdout.random_keys, holdout.bursts, np.ones(len(holdout), bool)
    )
    expected_ingestions = holdout.ingestions[order[: is_sampled.sum()]]
    media_ids = holdout.ids[is_sampled].tolist()
    rows = snapshot.catalog.get_row_indices(media_ids)
    has_burst_scope = np.array(
        [_is_burst_animal_label(labels[media_id]) for media_id in media_ids], bool
    )
    has_burst_scope &= snapshot.catalog.get_multi_frame_mask()[rows]
    return HoldoutLabels(
        rows=rows,
        species=[frozenset(labels[media_id].species) - {UNKNOWN} for media_id in media_ids],
        weights=weights[is_sampled],
        clusters=clusters[is_sampled],
        has_burst_scope=has_burst_scope,
        holdout_mask=snapshot.catalog.get_membership_mask(holdout.ids),
        skipped_count=int((is_skipped & ~is_labelled).sum()),
        non_random_count=int((is_labelled & ~is_sampled).sum()),
        unsampled_ingestions=np.setdiff1d(expected_ingestions, holdout.ingestions[is_sampled]),
    )


def _is_burst_animal_label(label: Label) -> bool:
    return label.scope == Scope.BURST and label.species != (EMPTY,)


def _predict_burst_probabilities(
    snapshot: Snapshot, model: Learner, rows: np.ndarray
) -> np.ndarray:
    bursts, burst_rows = snapshot.catalog.bursts, snapshot.expand_to_bursts(rows)
    objectness = snapshot.project.embeddings.get_objectness(snapshot.catalog.ids[burst_rows])
    chunk = burst_rows, snapshot.predict_proba(burst_rows, model), objectness
    predictions = predict_bursts([chunk], bursts, find_empty_class(model.species))
    return predictions.probabilities[
        np.searchsorted(bursts[predictions.frames.first_members], bursts[rows])
    ]


def _get_sampling_units(project: Project, holdout: Catalog) -> tuple[np.ndarray, np.ndarray]:
    """Return the burst of each photo of `holdout`, and the unit in which it was held out."""
    bursts = merge_duplicate_bursts(holdout) if len(holdout) else holdout.bursts
    if project.configuration.holdout_by == HoldoutUnit.CAMERA:
        return bursts, np.unique(project.media.list_cameras(holdout.ids), return_inverse=True)[1]
    return bursts, bursts


def _find_skipped_media(project: Project, labelled_ids: Container[int]) -> set[int]:
    """Return the random samples that precede one of `labelled_ids` in their batch."""
    skipped_ids: set[int] = set()
    for media_ids in project.batches.list_random_samples_by_batch():
        last_labelled_rank = max(
            (rank for rank, media_id in enumerate(media_ids) if media_id in labelled_ids), default=0
        )
        skipped_ids.update(media_ids[:last_labelled_rank])
    return skipped_ids
