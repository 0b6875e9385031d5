"""Evaluation results as text, shared by the terminal output and the HTML report."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from camtrap_al.statistics.counts import SpeciesCount
from camtrap_al.statistics.evaluation import Confusion, Evaluation
from camtrap_al.statistics.intervals import MIN_SAMPLE_SIZE, Estimate, is_sample_sufficient

if TYPE_CHECKING:
    from camtrap_al.services.evaluation.evaluation import AttributeScore, ProjectEvaluation
    from camtrap_al.services.evaluation.learning_curve import LearningCurveSummary

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_precision": "Precision, macro",
    "macro_recall": "Recall, macro",
    "macro_f1": "F1, macro",
    "weighted_precision": "Precision, weighted",
    "weighted_recall": "Recall, weighted",
    "weighted_f1": "F1, weighted",
    "cross_entropy": "Cross-entropy (nats)",
}
COUNTS_NOTE = (
    "A frame that has only its burst's label is labelled, but not confirmed. It is predicted as "
    "that species or as empty, and the interval allows for both."
)


class TextTable(NamedTuple):
    """A titled table of formatted cells."""

    columns: list[str]  # a leading > marks a right-aligned column
    rows: list[list[str]]
    title: str


def format_interval(estimate: Estimate, format_spec: str = ".2f") -> str:
    """Return the interval of `estimate` as `low to high`, formatted with `format_spec`."""
    return f"{estimate.low:{format_spec}} to {estimate.high:{format_spec}}"


def format_estimate(estimate: Estimate | None, show_value: bool) -> str:
    """Return the interval of `estimate`, preceded by its value if `show_value`."""
    if estimate is None:
        return "-"
    if not show_value:
        return format_interval(estimate)
    return f"{estimate.value:.2f} ({estimate.low:.2f}-{estimate.high:.2f})"


def format_headline(result: ProjectEvaluation) -> str:
    """Return the accuracy in `result` as a sentence, or why the sample is too small for one."""
    evaluation, label_count = result.evaluation, result.outlook.training_labels
    accuracy = evaluation.figures["accuracy"]
    if evaluation.sufficient_sample:
        return (
            f"Trained on {label_count:,} labelled photo{'s' * (label_count != 1)}, the model is "
            f"right for {accuracy.value:.0%} of photos ({format_interval(accuracy, '.0%')})."
        )
    if evaluation.photos < MIN_SAMPLE_SIZE:
        reason = f"{MIN_SAMPLE_SIZE} held-out labels are required, not {evaluation.photos:,}"
    elif result.skipped >= evaluation.photos / 4:
        reason = f"{result.skipped:,} held-out rows were skipped"
    else:
        reason = f"the held-out labels come from too few {result.unit}s"
    headline = f"Accuracy cannot be stated: {reason}. Only intervals are shown."
    if result.unlabelled_holdout_count:
        headline += " `camtrap-al suggest --batch 0 --holdout 50` asks for more held-out labels."
    return headline


def build_metrics_table(evaluation: Evaluation) -> TextTable:
    """Return the overall metrics of `evaluation`."""
    show_value = evaluation.sufficient_sample
    rows = [
        [
            METRIC_TITLES[name],
            f"{estimate.value:.3f}" if show_value else "-",
            format_interval(estimate),
        ]
        for name, estimate in evaluation.figures.items()
    ]
    return TextTable(["measure", ">per photo", ">95% interval"], rows, "Overall")


def build_species_table(evaluation: Evaluation) -> TextTable:
    """Return the precision, recall and F1 of each species in `evaluation`."""
    rows = [
        [
            scores.species,
            f"{scores.photos:,}",
            *(
                format_estimate(estimate, evaluation.sufficient_sample)
                for estimate in (scores.precision, scores.recall, scores.f1)
            ),
        ]
        for scores in evaluation.species
    ]
    return TextTable(["species", ">photos", ">precision", ">recall", ">F1"], rows, "By species")


def build_confusions_table(evaluation: Evaluation, max_rows: int) -> TextTable:
    """Return the `max_rows` largest errors in `evaluation`, each with its loss of recall."""
    row_sums: dict[str, float] = defaultdict(float)
    for cell in evaluation.confusions:
        row_sums[cell.truth] += cell.photos

    def format_row(cell: Confusion) -> list[str]:
        recall_lost = f"{cell.photos / row_sums[cell.truth]:.2f}"
        return [
            cell.truth,
            cell.predicted or "(several species in the photo)",
            f"{cell.sampled_photos:,}",
            recall_lost if evaluation.sufficient_sample else "-",
        ]

    errors = [cell for cell in evaluation.confusions if cell.truth != cell.predicted]
    columns = ["labelled", "taken for", ">photos", ">recall lost (weighted)"]
    return TextTable(columns, list(map(format_row, errors[:max_rows])), "Commonest confusions")


def build_attributes_table(scores: list[AttributeScore]) -> TextTable:
    """Return a table of the accuracy and macro-F1 of each attribute in `scores`."""
    rows = []
    for score in scores:
        show_value = bool(score.accuracy and is_sample_sufficient(score.n_holdout, score.accuracy))
        rows.append(
            [
                score.attribute,
                f"{score.n_holdout:,}",
                format_estimate(score.accuracy, show_value),
                f"{score.commonest_share:.2f}" if show_value else "-",
                format_estimate(score.macro_f1, show_value),
            ]
        )
    columns = ["attribute", ">photos", ">accuracy", ">always the commonest", ">macro-F1"]
    return TextTable(columns, rows, "Attributes")


def build_learning_curve_table(summary: LearningCurveSummary) -> TextTable:
    """Return a table of the accuracy and macro-F1 at each training set size in `summary`."""
    rows = [
        [
            f"{point.labels:,}",
            format_estimate(point.accuracy, summary.sufficient_sample),
            f"{point.macro_f1:.2f}" if summary.sufficient_sample else "-",
        ]
        for point in summary.learning_curve
    ]
    return TextTable([">training labels", ">accuracy", ">macro-F1"], rows, "Learning curve")


def build_counts_table(counts: list[SpeciesCount]) -> TextTable:
    """Return a table of the labelled, predicted and corrected totals in `counts`."""
    rows = [
        [
            count.species,
            f"{count.labelled:,}",
            f"{count.predicted:,}",
            f"{count.photos.value:,.0f}",
            format_interval(count.photos, ",.0f"),
        ]
        for count in counts
    ]
    columns = ["species", ">confirmed", ">+ predicted", ">corrected total", ">95% interval"]
    return TextTable(columns, rows, "Photos per species, corrected for the model's errors")


def format_unobserved_species(summary: LearningCurveSummary) -> str:
    """Return the probability of an unobserved species, and the singletons in `summary`, as text."""
    probability = summary.unmet_species_chance
    if probability.high == 0:
        text = "Every photo has a label, so none holds a species not yet met."
    elif summary.sufficient_sample:
        text = (
            f"Chance that a photo shows a species not yet met: {probability.value:.1%} "
            f"({format_interval(probability, '.1%')})."
        )
    else:
        interval = format_interval(probability, ".1%")
        text = f"Chance that a photo shows a species not yet met: {interval}."
    if names := ", ".join(summary.species_met_once):
        text += f" Met in one burst only, which hints at more in the area: {names}."
    return text
