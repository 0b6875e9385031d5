"""Build the predictions that an audit tests, which stay fixed for the duration of the audit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.prediction import BurstPredictions
from camtrap_al.domain.row_grouping import Grouping
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.statistics.acceptance.certificates import get_audit_sample_mask
from camtrap_al.statistics.finishing.burst_predictions import (
    find_empty_class,
    get_manual_review_mask,
    get_rare_class_mask,
    predict_bursts,
    recalibrate_uncertainties,
)
from camtrap_al.storage.acceptance import StoredAudit
from camtrap_al.storage.batches import Purpose
from camtrap_al.storage.media import Role
from camtrap_al.storage.project import Project


@dataclass(frozen=True)
class AuditCandidates:
    """The units of an audit: one entry per burst, or per photo with its identical copies."""

    species: tuple[str, ...]
    media_ids: Grouping  # of each candidate, the photo to display first
    classes: np.ndarray
    confidences: np.ndarray
    random_keys: np.ndarray
    is_excluded: np.ndarray  # labelled before the audit, and not counted as a sample

    def save(self, project: Project, audit: StoredAudit) -> None:
        """Write these candidates of `audit` to the cache of `project`."""
        # An audit in progress reads these keys after an upgrade, so they must not change.
        arrays = {
            "species": np.array(self.species),
            "photos": self.media_ids.members,
            "sizes": self.media_ids.sizes,
            "classes": self.classes,
            "confidences": self.confidences,
            "random_keys": self.random_keys,
            "settled": self.is_excluded,
        }
        project.array_cache.save_arrays("audit", _get_cache_key(audit), arrays)

    @classmethod
    def load(cls, project: Project, audit: StoredAudit) -> AuditCandidates | None:
        """Return the candidates of `audit` from the cache of `project`, or None if absent."""
        arrays = project.array_cache.load_arrays("audit", _get_cache_key(audit))
        if arrays is None:
            return None
        return cls(
            tuple(arrays["species"].tolist()),
            Grouping(arrays["photos"], arrays["sizes"]),
            *(arrays[name] for name in ("classes", "confidences", "random_keys", "settled")),
        )


def _get_cache_key(audit: StoredAudit) -> str:
    return f"{audit.id}{audit.scope}{audit.last_edit_id}{audit.fingerprint}"


def build_photo_candidates(snapshot: Snapshot) -> AuditCandidates:
    """Return a candidate for each photo of `snapshot` that no certificate covers.

    They use the random keys of the holdout, so held-out labels count as audit samples.
    """
    catalog, predictions = snapshot.catalog, snapshot.predictions
    acceptance = snapshot.project.acceptance
    is_sampled = get_audit_sample_mask(snapshot.labelled, catalog.held_out)
    is_sampled &= ~get_confirmation_mask(snapshot)
    is_training = snapshot.labelled & ~catalog.held_out
    copies = Grouping.from_keys(catalog.random_keys, ~is_training, ~snapshot.labelled)
    has_same_class = predictions.classes[copies.members] == copies.broadcast(
        predictions.classes[copies.first_members]
    )
    copies = Grouping(
        copies.members[has_same_class], copies.reduce(np.add, has_same_class.astype(int))
    )
    is_covered = np.isin(
        catalog.ids, np.append(acceptance.list_accepted_ids(), acceptance.list_audit_sample_ids())
    )
    copies = copies.select_groups(~copies.any(is_covered[copies.members]))
    rows = copies.first_members
    return AuditCandidates(
        predictions.species,
        Grouping(catalog.ids[copies.members], copies.sizes),
        predictions.classes[rows],
        predictions.confidences[rows],
        catalog.random_keys[rows],
        (snapshot.labelled & ~is_sampled)[rows],
    )


def build_burst_candidates(
    snapshot: Snapshot, predictions: BurstPredictions, is_remaining: np.ndarray
) -> AuditCandidates:
    """Return the eligible bursts of `predictions` as candidates, in a new random order.

    A burst is eligible if all its frames are in the catalog mask `is_remaining`, it needs no manual
    review, and its prediction was never displayed, which would prevent a blind annotation.
    """
    species, catalog = snapshot.require_model().species, snapshot.catalog
    is_eligible = predictions.frames.all(
        (is_remaining & ~get_prediction_shown_mask(snapshot))[predictions.frames.members]
    )
    is_eligible &= ~get_manual_review_mask(predictions, get_rare_species_mask(snapshot))
    frames, classes = (
        predictions.frames.select_groups(is_eligible),
        predictions.classes[is_eligible],
    )
    rng = np.random.default_rng([snapshot.project.seed, snapshot.last_edit])
    return AuditCandidates(
        species,
        Grouping(catalog.ids[frames.members], frames.sizes),
        classes,
        1 - predictions.uncertainties[is_eligible],
        rng.random(len(classes)),
        np.zeros(len(classes), bool),
    )


def get_rare_species_mask(snapshot: Snapshot) -> np.ndarray:
    """Return the mask of the model's classes that are rare in the whole of `snapshot`.

    Among the remaining photos alone, a rare species would appear common once the empty photos are
    accepted.
    """
    predictions = snapshot.predictions
    counts = np.bincount(predictions.classes, minlength=len(predictions.species))
    return get_rare_class_mask(counts, find_empty_class(predictions.species))


def get_accepted_rare_mask(snapshot: Snapshot, is_remaining: np.ndarray) -> np.ndarray:
    """Return the catalog mask of accepted photos now predicted as a different, rare species.

    `is_remaining` is the catalog mask of the photos that are neither labelled nor accepted.
    """
    is_accepted = ~is_remaining & ~snapshot.labelled
    if not is_accepted.any():
        return is_accepted
    predictions = snapshot.predictions
    is_suspect = (
        is_accepted
        & get_rare_species_mask(snapshot)[predictions.classes]
        & (predictions.confidences > 0.5)
    )
    rows = np.flatnonzero(is_suspect)
    accepted_labels = snapshot.project.acceptance.get_accepted_labels(snapshot.catalog.ids[rows])
    is_suspect[rows] = [
        accepted_labels.get(media_id, ("",))[0] != predictions.species[class_index]
        for media_id, class_index in zip(
            snapshot.catalog.ids[rows].tolist(), predictions.classes[rows], strict=True
        )
    ]
    return np.asarray(is_suspect)


def get_confirmation_mask(snapshot: Snapshot) -> np.ndarray:
    """Return the catalog mask of the bursts of `snapshot` that had a confirmation task."""
    tasks = snapshot.project.batches.list_tasks(Purpose.CONFIRM)
    return _get_burst_mask(snapshot, (task.media_id for task in tasks))


def get_prediction_shown_mask(snapshot: Snapshot) -> np.ndarray:
    """Return the catalog mask of the bursts whose prediction was displayed in any task.

    An audit of bursts samples the pool as well, so every task purpose counts.
    """
    return _get_burst_mask(snapshot, snapshot.project.batches.get_ids_shown_with_prediction())


def _get_burst_mask(snapshot: Snapshot, media_ids: Iterable[int]) -> np.ndarray:
    catalog = snapshot.catalog
    return np.isin(catalog.bursts, catalog.bursts[catalog.get_membership_mask(media_ids)])


def get_remaining_mask(snapshot: Snapshot) -> np.ndarray:
    """Return the catalog mask of the photos of `snapshot` with no human or accepted label."""
    return ~snapshot.labelled & ~np.isin(
        snapshot.catalog.ids, snapshot.project.acceptance.list_accepted_ids()
    )


def predict_calibrated_bursts(snapshot: Snapshot, mask: np.ndarray) -> BurstPredictions:
    """Return the predictions for the bursts of the non-empty catalog `mask`.

    Earlier audit samples from outside the holdout calibrate the uncertainties. That affects only
    the strata and priorities: no label counts as a sample in two audits of bursts.
    """
    project, species = snapshot.project, snapshot.require_model().species
    predictions = _predict_bursts(snapshot, mask)
    requested_ids = {
        task.media_id
        for task in project.batches.list_tasks(Purpose.AUDIT)
        if task.scope == Scope.BURST
    }
    labels = project.labels.get_current_labels(
        requested_ids.intersection(project.media.list_ids_by_role(Role.AUDIT))
    )
    if not (is_sampled := snapshot.catalog.get_membership_mask(labels)).any():
        return predictions
    sample = _predict_bursts(snapshot, is_sampled)
    sample_ids = sample.frames.reduce(
        np.maximum, (snapshot.catalog.ids * is_sampled)[sample.frames.members]
    )
    pairs = zip(sample_ids.tolist(), sample.classes, strict=True)
    is_error = np.array(
        [labels[media_id].species != (species[class_index],) for media_id, class_index in pairs]
    )
    uncertainties = recalibrate_uncertainties(
        predictions.classes,
        predictions.uncertainties,
        sample.classes,
        sample.uncertainties,
        is_error,
    )
    return replace(predictions, uncertainties=uncertainties)


def _predict_bursts(snapshot: Snapshot, mask: np.ndarray) -> BurstPredictions:
    chunks = (
        (
            rows,
            probabilities,
            snapshot.project.embeddings.get_objectness(snapshot.catalog.ids[rows]),
        )
        for rows, probabilities in snapshot.predict_in_chunks(np.flatnonzero(mask))
    )
    return predict_bursts(
        chunks, snapshot.catalog.bursts, find_empty_class(snapshot.require_model().species)
    )
