"""Aggregate the class probabilities of frames into one prediction per burst."""

from collections.abc import Iterable

import numpy as np

from camtrap_al.domain.annotation import EMPTY
from camtrap_al.domain.prediction import BurstPredictions
from camtrap_al.domain.row_grouping import Grouping

QUALITY_EXPONENT = 3  # frames of high quality dominate the vote
MIN_SECOND_SPECIES_PROBABILITY = 0.8  # in any one frame
MIN_OBJECTNESS = 0.5
MIN_VISIT_GAP = 3  # consecutive empty frames
MAX_RARE_SHARE = 0.015  # of the predictions; allows for an overpredicted species under 1%
MIN_RARE_PROBABILITY = 0.02  # for a rare species' top-ranked bursts to be reviewed
EXTRA_RARE_BURST_COUNT = 24  # in addition to twice the number of bursts predicted as the species

PRIOR_SAMPLE_SIZE = 16  # weight of the model's uncertainties in each class, in audit samples
TIE_BREAK_WEIGHT = 0.05  # of the original uncertainty, which preserves the ranking


def find_empty_class(species: tuple[str, ...]) -> int | None:
    """Return the index of the class `EMPTY` in `species`, or None."""
    return species.index(EMPTY) if EMPTY in species else None


def predict_bursts(
    chunks: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]],
    bursts: np.ndarray,
    empty_index: int | None,
) -> BurstPredictions:
    """Return the predictions for the bursts in `chunks`.

    Each chunk is (rows [n] of whole bursts, probabilities [n, C], objectness [n]). `bursts` maps
    every row to its burst, and `empty_index` is the index of the empty class, if any.
    """
    parts = [
        _predict_chunk(rows, probabilities, objectness, bursts[rows], empty_index)
        for rows, probabilities, objectness in chunks
    ]
    members, sizes, *other_fields = map(np.concatenate, zip(*parts, strict=True))
    return BurstPredictions(Grouping(members, sizes), *other_fields)


def _predict_chunk(
    rows: np.ndarray,
    probabilities: np.ndarray,
    objectness: np.ndarray,
    bursts: np.ndarray,
    empty_index: int | None,
) -> tuple[np.ndarray, ...]:
    frames = Grouping.from_keys(bursts, rows)
    rows, animal_scores = rows[frames.members], probabilities[frames.members].astype(float)
    if empty_index is not None:
        animal_scores[:, empty_index] = 0
    # Objectness is needed because a model without an empty class predicts an animal everywhere.
    objectness = objectness[frames.members]
    animal_probability, quality = animal_scores.sum(axis=1), animal_scores.max(axis=1) * objectness
    # A burst contains an animal if any frame does. Its frames vote for the species by quality.
    votes = frames.reduce(np.add, animal_scores * quality[:, None] ** QUALITY_EXPONENT) + 1e-300
    burst_animal_probability = frames.reduce(np.maximum, animal_probability)
    burst_probabilities = (
        votes / votes.sum(axis=1, keepdims=True) * burst_animal_probability[:, None]
    )
    top_classes = burst_probabilities.argmax(axis=1)
    if empty_index is not None:
        burst_probabilities[:, empty_index] = 1 - burst_animal_probability
    indices, burst_indices = np.arange(len(rows)), frames.broadcast(np.arange(len(frames)))
    ranked_frames = Grouping.from_keys(
        burst_indices, -animal_scores[indices, top_classes[burst_indices]] * objectness
    )
    animal_scores[indices, top_classes[burst_indices]] = 0
    animal_scores[objectness < MIN_OBJECTNESS] = 0
    runner_up_frames = Grouping.from_keys(burst_indices, -animal_scores.max(axis=1)).first_members
    has_second_species = (
        animal_scores[runner_up_frames].max(axis=1) >= MIN_SECOND_SPECIES_PROBABILITY
    )
    second_visits = _find_second_visit(
        frames, animal_probability * (objectness >= MIN_OBJECTNESS), ranked_frames.first_members
    )
    second_frames = np.where(has_second_species, runner_up_frames, second_visits)
    return (
        rows[ranked_frames.members],
        frames.sizes,
        burst_probabilities.astype(np.float32),
        np.where(has_second_species, animal_scores[runner_up_frames].argmax(axis=1), -1),
        np.where(second_frames < 0, -1, rows[second_frames]),
        burst_probabilities.argmax(axis=1),
        1 - burst_probabilities.max(axis=1),
    )


def _find_second_visit(
    frames: Grouping, animal_probability: np.ndarray, key_frames: np.ndarray
) -> np.ndarray:
    """Return each burst's best frame that empty frames separate from its key frame, or -1."""
    is_present = animal_probability > 0.5
    last_present = np.maximum.accumulate(np.where(is_present, np.arange(len(is_present)), -1))
    gap = np.arange(len(is_present)) - np.append(-1, last_present[:-1]) - 1
    visit = np.cumsum(is_present & (gap >= MIN_VISIT_GAP))
    is_other_visit = is_present & (visit != frames.broadcast(visit[key_frames]))
    best_frames = Grouping.from_keys(
        frames.broadcast(np.arange(len(frames))), -animal_probability * is_other_visit
    ).first_members
    return np.where(is_other_visit[best_frames], best_frames, -1)


def get_rare_class_mask(counts: np.ndarray, empty_index: int | None) -> np.ndarray:
    """Return the mask [C] of rare species, given the predicted photo `counts` [C]."""
    return np.asarray(
        (counts < MAX_RARE_SHARE * counts.sum()) & (np.arange(len(counts)) != empty_index)
    )


def get_manual_review_mask(predictions: BurstPredictions, is_rare: np.ndarray) -> np.ndarray:
    """Return the mask [B] of the bursts of `predictions` that must not be accepted automatically.

    They have two species, or may contain a class of the mask `is_rare` [C].
    """
    needs_review = (predictions.second_classes >= 0) | is_rare[predictions.classes]
    for class_index in np.flatnonzero(is_rare):
        probabilities = predictions.probabilities[:, class_index]
        plausible_bursts = np.flatnonzero(probabilities >= MIN_RARE_PROBABILITY)
        max_burst_count = (
            2 * np.count_nonzero(predictions.classes == class_index) + EXTRA_RARE_BURST_COUNT
        )
        needs_review[
            plausible_bursts[np.argsort(-probabilities[plausible_bursts])][:max_burst_count]
        ] = True
    return np.asarray(needs_review)


def recalibrate_uncertainties(
    classes: np.ndarray,
    uncertainties: np.ndarray,
    sample_classes: np.ndarray,
    sample_uncertainties: np.ndarray,
    is_error: np.ndarray,
) -> np.ndarray:
    """Return `uncertainties` [B], calibrated by isotonic regression within each of `classes`.

    `sample_classes`, `sample_uncertainties` and `is_error` describe the audited bursts.
    """
    from scipy.optimize import isotonic_regression

    calibrated = uncertainties.astype(float)
    for class_index in np.intersect1d(classes, sample_classes):
        in_class, sample_in_class = classes == class_index, sample_classes == class_index
        pseudo_samples = np.quantile(
            uncertainties[in_class], (np.arange(PRIOR_SAMPLE_SIZE) + 0.5) / PRIOR_SAMPLE_SIZE
        )
        x, y = (
            np.append(sample_uncertainties[sample_in_class], pseudo_samples),
            np.append(is_error[sample_in_class], pseudo_samples),
        )
        order = np.argsort(x, kind="stable")
        fitted = np.interp(uncertainties[in_class], x[order], isotonic_regression(y[order]).x)
        calibrated[in_class] = (1 - TIE_BREAK_WEIGHT) * fitted + TIE_BREAK_WEIGHT * uncertainties[
            in_class
        ]
    return calibrated
