"""Compute and store the learning curve summary, so that `status` can show it without a model."""

from collections import defaultdict
from dataclasses import astuple, dataclass, field, replace

import numpy as np

from camtrap_al.domain.annotation import EMPTY, UNKNOWN
from camtrap_al.services.acceptance.candidates import get_confirmation_mask
from camtrap_al.services.evaluation.holdout_labels import HoldoutLabels, load_holdout_labels
from camtrap_al.services.evaluation.species_counts import estimate_species_counts
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.statistics.counts import SpeciesCount
from camtrap_al.statistics.intervals import Estimate, is_sample_sufficient
from camtrap_al.statistics.learning_curve import (
    CurvePoint,
    LearningProgress,
    Trend,
    assess_progress,
    compute_curve_sizes,
    estimate_unseen_species_probability,
)
from camtrap_al.storage.labels import Label
from camtrap_al.storage.progress import get_first_label_events
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

# Between batches, the summary is refreshed only after this much growth, to limit the latency.
REFRESH_GROWTH_FACTOR = 1.2
MAX_MEDIA_FOR_REFRESH_COUNTS = 100_000
# Increment it when the same labels would give another summary, so that a stored one is outdated.
CURVE_SUMMARY_VERSION = 3


@dataclass(frozen=True)
class LearningCurveSummary:
    """The learning curve and species estimates. The field names are stored, and are JSON keys."""

    training_labels: int
    n_holdout: int
    learning_curve: list[CurvePoint]
    trend: Trend
    accuracy_gain: Estimate | None  # from the last doubling of the labels
    advice: str
    unmet_species_chance: Estimate  # per photo
    species_met_once: list[str]  # in one burst
    counts: list[SpeciesCount]  # empty if skipped for a large collection, or if outdated
    state: list[int]  # the project's revision and last edit ID, and `CURVE_SUMMARY_VERSION`
    n_guess_in_view: int = 0  # held-out labels given while the prediction was displayed
    sufficient_sample: bool = field(init=False, default=False)  # for point estimates

    def __post_init__(self) -> None:
        sufficient = is_sample_sufficient(self.n_holdout, self.learning_curve[-1].accuracy)
        object.__setattr__(self, "sufficient_sample", sufficient)


CURVE_SUMMARY: StateKey[LearningCurveSummary | None] = StateKey(
    "outlook", LearningCurveSummary, None
)


def compute_curve_summary(
    snapshot: Snapshot, sample: HoldoutLabels, *, include_counts: bool = True
) -> LearningCurveSummary:
    """Compute, store and return the summary of `snapshot` on the held-out `sample`.

    It requires a model and a sampled label with a species. Without `include_counts`, the species
    counts are omitted.
    """
    is_identified = sample.is_identified
    weights, clusters = sample.weights[is_identified], sample.clusters[is_identified]
    sizes = compute_curve_sizes(len(snapshot.labels))
    ordered_labels = _sort_by_first_label(snapshot)
    models = [
        *(snapshot.train_on_labels(ordered_labels[:size]) for size in sizes[:-1]),
        snapshot.model,
    ]
    outcomes = [
        sample.compute_outcomes(snapshot, model)[1].select_rows(is_identified)
        for model in models
        if model
    ]
    progress = assess_progress(sizes, outcomes, weights, clusters, sample.skipped_count)
    labels = snapshot.project.labels.get_current_labels(snapshot.catalog.ids[snapshot.labelled])
    burst_counts = _count_bursts_per_species(snapshot, labels)
    present = sample.build_presence_matrix(list(burst_counts))[is_identified]
    unseen_probability = estimate_unseen_species_probability(
        present, np.array(list(burst_counts.values())), weights, clusters
    )
    # A species that no label names can only be in a photo that has no label or an `unknown` one.
    identified_count = sum(UNKNOWN not in label.species for label in labels.values())
    photo_count = len(snapshot.catalog) + snapshot.project.inventory.count_pending_media()
    max_probability = 1 - identified_count / photo_count
    summary = LearningCurveSummary(
        training_labels=len(snapshot.labels),
        n_holdout=len(weights),
        learning_curve=progress.curve,
        trend=progress.trend,
        accuracy_gain=progress.accuracy_gain,
        advice=_format_advice(progress),
        unmet_species_chance=Estimate(
            *(min(probability, max_probability) for probability in astuple(unseen_probability))
        ),
        species_met_once=sorted(
            name for name, burst_count in burst_counts.items() if burst_count == 1
        ),
        counts=estimate_species_counts(snapshot, sample, labels.values()) if include_counts else [],
        state=[snapshot.revision, snapshot.last_edit, CURVE_SUMMARY_VERSION],
        n_guess_in_view=int(get_confirmation_mask(snapshot)[sample.rows].sum()),
    )
    snapshot.project.state[CURVE_SUMMARY] = summary
    return summary


def refresh_curve_summary(snapshot: Snapshot) -> None:
    """Recompute the stored summary if the label count of `snapshot` has changed enough."""
    stored = load_curve_summary(snapshot.project)
    previous_count = stored.training_labels if stored else 0
    if (
        snapshot.labels
        and not previous_count <= len(snapshot.labels) < REFRESH_GROWTH_FACTOR * previous_count
    ):
        sample = load_holdout_labels(snapshot)
        if sample.is_identified.any():
            include_counts = len(snapshot.catalog) <= MAX_MEDIA_FOR_REFRESH_COUNTS
            compute_curve_summary(snapshot, sample, include_counts=include_counts)


def load_curve_summary(project: Project) -> LearningCurveSummary | None:
    """Return the stored summary of `project`, or None.

    An outdated one has no `counts`, because later labels may contradict them.
    """
    summary = project.state[CURVE_SUMMARY]
    return (
        replace(summary, counts=[])
        if summary and not is_summary_current(summary, project)
        else summary
    )


def is_summary_current(summary: LearningCurveSummary, project: Project) -> bool:
    """Return whether `summary` was computed from the current state of `project`."""
    return summary.state == [
        project.revision,
        project.labels.get_last_edit_id(),
        CURVE_SUMMARY_VERSION,
    ]


def _sort_by_first_label(snapshot: Snapshot) -> list[Label]:
    """Return the training labels in the order in which their photos were first labelled.

    A later edit of a label, such as a count or a correction, does not change its index.
    """
    first_events = get_first_label_events(snapshot.project.db)
    # Another process may have undone a label since `snapshot` was read.
    return sorted(
        snapshot.labels, key=lambda label: first_events.get(label.media_id, label.event_id)
    )


def _format_advice(progress: LearningProgress) -> str:
    gain = progress.accuracy_gain
    if gain is None:
        return "Too early to tell whether more labelling pays: keep labelling."
    conclusion = {
        Trend.RISING: f"More labelling {'still' if gain.low > 0 else 'probably still'} pays",
        Trend.UNCLEAR: "The held-out labels cannot tell yet whether more labelling pays",
        Trend.FLAT: "More training labels pay little",
    }[progress.trend]
    previous, latest = progress.curve[-2:]
    return (
        f"{conclusion}: going from {previous.labels:,} to {latest.labels:,} labels changed "
        f"accuracy by {100 * gain.value:+z.0f} points "
        f"({100 * gain.low:+z.0f} to {100 * gain.high:+z.0f}) "
        f"and macro-F1 by {100 * (latest.macro_f1 - previous.macro_f1):+z.0f}."
    )


def _count_bursts_per_species(snapshot: Snapshot, labels: dict[int, Label]) -> dict[str, int]:
    catalog = snapshot.catalog
    bursts = defaultdict(set)
    for label, burst in zip(
        labels.values(), catalog.bursts[catalog.get_row_indices(labels)], strict=True
    ):
        for name in {*label.species} - {EMPTY, UNKNOWN}:
            bursts[name].add(burst)
    return {name: len(burst_ids) for name, burst_ids in bursts.items()}
