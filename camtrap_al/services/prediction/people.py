"""Score media for containing a person or a vehicle, independently of the species head.

The species head predicts one class per image, so it would miss a person next to a dog.
"""

import numpy as np

from camtrap_al.domain.annotation import LabelType
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.cache import Arrays, compute_cache_key

PERSON_SCORE_THRESHOLD = 0.5
MIN_NEGATIVE_BURSTS = 10  # labelled bursts that are required to train a head
MIN_DETECTION_SAMPLE = 20
CHUNK_SIZE = 16_384


def compute_people_scores(snapshot: Snapshot) -> np.ndarray:
    """Return the higher of the person and vehicle scores [n] for each row of the catalog."""
    return np.maximum(
        _compute_type_scores(snapshot, LabelType.PERSON),
        _compute_type_scores(snapshot, LabelType.VEHICLE),
    )


def find_suspected_people(snapshot: Snapshot) -> list[int]:
    """Return the media IDs whose people score reaches `PERSON_SCORE_THRESHOLD`."""
    return snapshot.catalog.ids[compute_people_scores(snapshot) >= PERSON_SCORE_THRESHOLD].tolist()


def _compute_type_scores(snapshot: Snapshot, label_type: LabelType) -> np.ndarray:
    """Return 1 where a training label or a detection has `label_type`, else a head's score.

    A burst labelled `dog` may still contain a person, so a detection overrides its label.
    """
    catalog, project = snapshot.catalog, snapshot.project
    species_list = project.labels.get_species_list()
    direct_labels = [label for label in snapshot.labels if not label.inherited]
    is_labelled = catalog.get_membership_mask(
        label.media_id
        for label in direct_labels
        if label_type in map(species_list.get_type, label.species)
    )
    is_detected = catalog.get_membership_mask(project.detections.list_detected_ids(label_type))
    is_positive = is_labelled | is_detected
    is_negative = catalog.get_membership_mask(label.media_id for label in direct_labels)
    is_negative &= ~np.isin(catalog.bursts, catalog.bursts[is_positive])
    if not is_positive.any() or len(np.unique(catalog.bursts[is_negative])) < MIN_NEGATIVE_BURSTS:
        return is_positive.astype(np.float32)
    # Subsample the detections, so that thousands of them do not outweigh the labels.
    detected_rows = np.flatnonzero(is_detected)
    detected_rows = detected_rows[np.argsort(catalog.random_keys[detected_rows])][
        : max(MIN_DETECTION_SAMPLE, is_negative.sum())
    ]
    rows = np.union1d(np.flatnonzero(is_labelled | is_negative), detected_rows)
    return np.maximum(
        _compute_head_scores(snapshot, label_type, rows, is_positive[rows]), is_positive
    )


def _compute_head_scores(
    snapshot: Snapshot, label_type: LabelType, rows: np.ndarray, is_present: np.ndarray
) -> np.ndarray:
    def compute_arrays() -> Arrays:
        from camtrap_al.learning.screening import fit_for_recall

        inputs, bursts = snapshot.inputs, snapshot.catalog.bursts
        head = fit_for_recall(inputs[rows].astype(np.float32), is_present, bursts[rows])
        chunks = np.array_split(inputs, len(inputs) // CHUNK_SIZE + 1)
        scores = [head.predict_proba(chunk.astype(np.float32)) for chunk in chunks]
        return {"scores": np.concatenate(scores)}

    key = compute_cache_key(snapshot.key, rows, is_present)
    return snapshot.project.array_cache.load_or_compute(label_type, key, compute_arrays)["scores"]
