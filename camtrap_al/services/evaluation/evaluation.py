"""Score the project's model on the holdout."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from camtrap_al.domain.errors import UserError
from camtrap_al.media.originals import OriginalFile
from camtrap_al.services.acceptance.candidates import get_confirmation_mask
from camtrap_al.services.evaluation.holdout_labels import HoldoutLabels, load_holdout_labels
from camtrap_al.services.evaluation.learning_curve import (
    LearningCurveSummary,
    compute_curve_summary,
)
from camtrap_al.services.media_root import get_original_files
from camtrap_al.services.prediction.attributes import (
    get_attribute_values,
    list_learnable_attributes,
    train_attribute_learner,
)
from camtrap_al.services.prediction.privacy import PrivacyFilter
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.statistics.evaluation import Evaluation, evaluate_outcomes
from camtrap_al.statistics.intervals import Estimate
from camtrap_al.statistics.metrics import Outcomes, compare_predictions
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Misclassification:
    """A held-out photo whose predicted class is not among its labelled species."""

    path: str
    original: OriginalFile | None  # None if it may show a person or a sensitive species
    truth: str
    predicted: str
    confidence: float
    burst: int


@dataclass(frozen=True)
class ProjectEvaluation:
    """The result of `evaluate`: metrics, misclassifications, caveats and the learning curve."""

    evaluation: Evaluation
    unit: str  # in which photos were held out: "burst" or "camera"
    unknown: int
    skipped: int
    unlabelled_holdout_count: int
    share_embedded: float
    mistakes: list[Misclassification]  # the most confident first
    attributes: list[AttributeScore]
    notes: list[str]
    outlook: LearningCurveSummary

    @property
    def basis(self) -> str:
        """A description of the sample that the metrics are based on."""
        photo_count, cluster_count = self.evaluation.photos, self.evaluation.clusters
        return (
            f"Measured on {photo_count:,} random held-out photo{'s' * (photo_count != 1)} from "
            f"{cluster_count:,} {self.unit}{'s' * (cluster_count != 1)} that the model has never "
            "seen. Figures are per photo, with 95% intervals."
        )


@log_duration(logger, "Evaluation")
def evaluate_project(project: Project) -> ProjectEvaluation:
    """Return the evaluation of the model of `project`, and store its learning curve summary.

    Raise UserError if there is no model, or no random held-out label with a species.
    """
    snapshot = Snapshot(project)
    sample = load_holdout_labels(snapshot)
    is_identified = sample.is_identified
    if snapshot.has_model and not is_identified.any():
        raise UserError(
            "No random held-out photo has a species yet, and hand-picked labels cannot measure the "
            "model. Run `camtrap-al suggest --batch 0 --holdout 50` and label those rows."
        )
    model = snapshot.require_model()
    names, outcomes = sample.compute_outcomes(snapshot, model)
    weights, clusters = sample.weights[is_identified], sample.clusters[is_identified]
    return ProjectEvaluation(
        evaluate_outcomes(
            outcomes.select_rows(is_identified), names, weights, clusters, sample.skipped_count
        ),
        unit=project.configuration.holdout_by,
        unknown=int((~is_identified).sum()),
        skipped=sample.skipped_count,
        unlabelled_holdout_count=int((sample.holdout_mask & ~snapshot.labelled).sum()),
        share_embedded=_compute_embedded_share(snapshot),
        mistakes=_list_misclassifications(snapshot, sample, names, outcomes),
        attributes=score_attributes(snapshot, sample),
        notes=_build_notes(snapshot, sample, model.species),
        outlook=compute_curve_summary(snapshot, sample),
    )


def _compute_embedded_share(snapshot: Snapshot) -> float:
    embedded_count = len(snapshot.catalog)
    return embedded_count / (embedded_count + snapshot.project.inventory.count_pending_media())


def _list_misclassifications(
    snapshot: Snapshot, sample: HoldoutLabels, names: list[str], outcomes: Outcomes
) -> list[Misclassification]:
    error_indices = np.flatnonzero(sample.is_identified & ~outcomes.is_correct)
    rows = sample.rows[error_indices]
    paths = dict(snapshot.project.media.iter_paths(snapshot.catalog.ids[rows]))
    public_files = get_original_files(
        snapshot.project, PrivacyFilter(snapshot.project, snapshot).filter_public(paths)
    )
    errors = [
        Misclassification(
            paths[media_id],
            public_files.get(media_id),
            "; ".join(sorted(sample.species[index])),
            names[outcomes.predicted[index].argmax()],
            float(outcomes.confidence[index]),
            int(snapshot.catalog.bursts[sample.rows[index]]),
        )
        for index, media_id in zip(error_indices, snapshot.catalog.ids[rows].tolist(), strict=True)
    ]
    return sorted(errors, key=lambda error: -error.confidence)


def _build_notes(
    snapshot: Snapshot, sample: HoldoutLabels, model_species: tuple[str, ...]
) -> list[str]:
    sample_species = frozenset[str]().union(*sample.species)
    untrained, untested = (
        sorted(sample_species - {*model_species}),
        sorted({*model_species} - sample_species),
    )
    unknown_count = (~sample.is_identified).sum()
    unsampled_count = np.isin(snapshot.catalog.ingestions, sample.unsampled_ingestions).sum()
    embedded_share = _compute_embedded_share(snapshot)
    confirmed_count = get_confirmation_mask(snapshot)[sample.rows].sum()
    notes = [
        (
            confirmed_count,
            f"{confirmed_count:,} of these labels were given with the model's guess in view. "
            "A wrong guess that was let through counts as right, so the figures may flatter the "
            "model.",
        ),
        (
            embedded_share < 1,
            f"{math.floor(100 * embedded_share)}% of the photos are embedded so far. They are a "
            "random part of the collection, so the rates hold for all of it, but the counts are "
            "of that part.",
        ),
        (
            sample.has_burst_scope.any(),
            "Held-out photos that have only their burst's label, and are scored by the guess for "
            f"their burst: {sample.has_burst_scope.sum():,}.",
        ),
        (
            untrained,
            f"Not yet in the training labels, and so always errors: {', '.join(untrained)}.",
        ),
        (
            untested,
            "Not among the held-out labels, which widens the intervals of the balanced and macro "
            f"figures: {', '.join(untested)}.",
        ),
        (unknown_count, f"Held-out photos labelled `unknown`, and left out: {unknown_count:,}."),
        (
            sample.skipped_count,
            f"Held-out rows that were skipped: {sample.skipped_count:,}. They widen the intervals "
            "until they have an answer, which may be `unknown`.",
        ),
        (
            sample.non_random_count,
            "Held-out labels left out, as they were picked by hand or aimed at one class: "
            f"{sample.non_random_count:,}.",
        ),
        (
            unsampled_count,
            f"Added photos that no held-out label stands for yet, and that these figures do not "
            f"describe: {unsampled_count:,}. The next `suggest` asks for some.",
        ),
    ]
    return [note for applies, note in notes if applies]


@dataclass(frozen=True)
class AttributeScore:
    """The held-out metrics of one attribute, which are None if no held-out label has it."""

    attribute: str
    n_holdout: int
    accuracy: Estimate | None = None
    macro_f1: Estimate | None = None
    commonest_share: float | None = None  # the accuracy of the majority-class baseline


def score_attributes(snapshot: Snapshot, sample: HoldoutLabels) -> list[AttributeScore]:
    """Return the metrics of each learnable attribute of `snapshot` on the held-out `sample`."""
    return [
        _score_attribute(snapshot, sample, attribute)
        for attribute in list_learnable_attributes(snapshot)
    ]


def _score_attribute(snapshot: Snapshot, sample: HoldoutLabels, attribute: str) -> AttributeScore:
    media_ids = snapshot.catalog.ids[sample.rows].tolist()
    labels = snapshot.project.labels.get_current_labels(media_ids)
    values = [
        get_attribute_values(labels[media_id], attribute) if media_id in labels else ()
        for media_id in media_ids
    ]
    has_value = np.array([bool(label_values) for label_values in values])
    if not has_value.any():
        return AttributeScore(attribute, 0)
    learner, weights = train_attribute_learner(snapshot, attribute), sample.weights[has_value]
    names = [*learner.species, *sorted(set().union(*values) - {*learner.species})]
    present = np.array(
        [[name in label_values for name in names] for label_values in values if label_values]
    )
    outcomes = compare_predictions(present, learner.predict_proba(sample.rows[has_value]))
    metrics = evaluate_outcomes(outcomes, names, weights, sample.clusters[has_value]).figures
    majority_share = float((weights @ present).max() / weights.sum())
    return AttributeScore(
        attribute, len(weights), metrics["accuracy"], metrics["macro_f1"], majority_share
    )
