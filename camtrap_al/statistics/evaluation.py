"""Per-photo metrics of the model on the held-out sample, with confidence intervals."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from camtrap_al.statistics.intervals import (
    Estimate,
    Resampler,
    allocate_pseudo_clusters,
    is_sample_sufficient,
)
from camtrap_al.statistics.metrics import MAX_LOSS, Outcomes, compute_metrics, divide_or_zero


@dataclass(frozen=True)
class SpeciesScores:
    """The metrics of one species. A rate is None if its denominator is zero."""

    species: str
    photos: int
    precision: Estimate | None
    recall: Estimate | None
    f1: Estimate


@dataclass(frozen=True)
class Confusion:
    """One cell of the confusion matrix.

    `predicted` is None in the extra column for the further species of a photo that has several.
    """

    truth: str
    predicted: str | None
    photos: float  # weighted as precision and recall are; the weights sum to the sample size
    sampled_photos: int  # unweighted


@dataclass(frozen=True)
class Evaluation:
    """The metrics of a held-out sample of `photos` photos in `clusters` clusters."""

    photos: int
    clusters: int
    figures: dict[str, Estimate]  # by the field names of `Metrics`
    species: list[SpeciesScores]
    confusions: list[Confusion]  # every cell that is not zero, largest first

    @property
    def sufficient_sample(self) -> bool:
        """Whether the sample supports point estimates."""
        return is_sample_sufficient(self.photos, self.figures["accuracy"])


def evaluate_outcomes(
    outcomes: Outcomes,
    names: Sequence[str],
    weights: np.ndarray,
    clusters: np.ndarray,
    skipped_count: int = 0,
) -> Evaluation:
    """Return the evaluation of `outcomes` for n >= 1 photos and the classes `names`.

    `weights` and `clusters` have shape [n]. Labellers skip difficult photos, so `skipped_count`
    widens each interval to cover both extremes: all incorrect and all correct.
    """
    resampler = Resampler(weights, clusters)
    replicates = _resample_metrics(outcomes, resampler)
    skipped_share = skipped_count / (skipped_count + len(weights))
    metrics = {}
    for name, value in asdict(compute_metrics(outcomes, weights)).items():
        lows, highs = replicates[name]
        scale = MAX_LOSS if name == "cross_entropy" else 1.0
        metrics[name] = Estimate.from_replicates(value, scale * lows, scale * highs).widen_interval(
            skipped_share, scale
        )
    return Evaluation(
        photos=len(weights),
        clusters=resampler.cluster_count,
        figures=metrics,
        species=_score_species(outcomes, names, resampler),
        confusions=_compute_confusions(outcomes, names, weights),
    )


def _resample_metrics(
    outcomes: Outcomes, resampler: Resampler
) -> dict[str, tuple[np.ndarray, ...]]:
    """Return low and high replicates of each metric, with the loss scaled to [0, 1].

    A class absent from the sample enters the macro averages as 0 in the low replicates and 1 in the
    high ones. The limits then hold for the whole collection, although a small sample omits the
    rarest classes.
    """
    true_positives, present, predicted = (
        1.0 * outcomes.true_positives,
        1.0 * outcomes.present,
        1.0 * outcomes.predicted,
    )
    ones = np.ones((len(true_positives), 1))
    replicates = {
        "accuracy": resampler.resample_rates(outcomes.is_correct[:, None], ones),
        "cross_entropy": resampler.resample_rates(outcomes.loss[:, None] / MAX_LOSS, ones),
    }
    support = resampler.resample_totals(present)
    shares = support / support.sum(axis=1, keepdims=True)
    for name, numerator, denominator in [
        ("precision", true_positives, predicted),
        ("recall", true_positives, present),
        ("f1", true_positives, (present + predicted) / 2),
    ]:
        lows, highs = resampler.resample_rates(
            numerator, denominator, allocate_pseudo_clusters(np.ones(true_positives.shape[1]))
        )
        replicates[f"macro_{name}"] = lows.mean(axis=1), highs.mean(axis=1)
        lows, highs = resampler.resample_rates(
            numerator, denominator, allocate_pseudo_clusters(1.0 * present.any(axis=0))
        )
        replicates[f"weighted_{name}"] = (shares * lows).sum(axis=1), (shares * highs).sum(axis=1)
    replicates["weighted_recall"] = resampler.resample_rates(
        true_positives.sum(axis=1, keepdims=True), present.sum(axis=1, keepdims=True)
    )
    return {**replicates, "balanced_accuracy": replicates["macro_recall"]}


def _score_species(
    outcomes: Outcomes, names: Sequence[str], resampler: Resampler
) -> list[SpeciesScores]:
    rows = [
        SpeciesScores(
            species=name,
            photos=int(present.sum()),
            precision=resampler.estimate_rate(true_positives, predicted)
            if predicted.any()
            else None,
            recall=resampler.estimate_rate(true_positives, present) if present.any() else None,
            f1=resampler.estimate_rate(true_positives, (1.0 * present + predicted) / 2),
        )
        for name, true_positives, present, predicted in zip(
            names, outcomes.true_positives.T, outcomes.present.T, outcomes.predicted.T, strict=True
        )
        if present.any() or predicted.any()
    ]
    return sorted(rows, key=lambda row: (-row.photos, row.species))


def _compute_confusions(
    outcomes: Outcomes, names: Sequence[str], weights: np.ndarray
) -> list[Confusion]:
    """Return the nonzero cells of the confusion matrix, the largest first.

    The diagonal divided by the row sum is the recall, and divided by the column sum the precision.

    A photo counts in full in the row of each of its species, but only once in the column of its
    prediction: for the species predicted if that is present, else in equal parts for all of them.
    """
    matched = np.where(outcomes.is_correct[:, None], outcomes.true_positives, outcomes.present)
    shares = divide_or_zero(1.0 * matched, matched.sum(axis=1, keepdims=True))
    remainders = outcomes.present - shares
    scaled_weights = weights / weights.mean()
    weighted = np.column_stack(
        [(shares.T * scaled_weights) @ outcomes.predicted, scaled_weights @ remainders]
    )
    sampled = np.column_stack(
        [matched.T.astype(int) @ outcomes.predicted, (remainders > 0).sum(axis=0)]
    )
    column_names = [*names, None]
    cells = [
        Confusion(
            names[row],
            column_names[column],
            round(float(weighted[row, column]), 9),  # equal weights give whole numbers
            int(sampled[row, column]),
        )
        for row, column in np.argwhere(sampled).tolist()
    ]
    return sorted(cells, key=lambda cell: -cell.photos)
