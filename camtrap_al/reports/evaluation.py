"""The self-contained HTML report of `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from camtrap_al.reports import evaluation_tables as tables
from camtrap_al.reports.charts import create_chart
from camtrap_al.reports.page import load_thumbnail_uri, write_page
from camtrap_al.statistics.evaluation import Evaluation, SpeciesScores
from camtrap_al.statistics.learning_curve import CurvePoint

if TYPE_CHECKING:
    from camtrap_al.services.evaluation.evaluation import Misclassification, ProjectEvaluation

MAX_IMAGES = 36
MAX_IMAGE_SIDE = 640
MAX_MATRIX_SPECIES = 60


class ConfusionMatrix(NamedTuple):
    """Weighted media counts by label (rows) and prediction (columns), starting with `species`."""

    species: list[SpeciesScores]
    row_names: list[str]
    column_names: list[str]
    cells: list[list[float]]


def write_evaluation_report(result: ProjectEvaluation, target: Path, *, finished: bool) -> None:
    """Write `result` as HTML to `target`, omitting the labelling advice if `finished`."""
    evaluation, summary = result.evaluation, result.outlook
    mistakes_by_burst: dict[int, Misclassification] = {}
    for mistake in result.mistakes:
        mistakes_by_burst.setdefault(mistake.burst, mistake)
    write_page(
        target,
        "evaluation.html",
        result=result,
        evaluation=evaluation,
        summary=summary,
        finished=finished,
        tables=tables,
        learning_curve_uri=_render_learning_curve(summary.learning_curve)
        if evaluation.sufficient_sample
        else None,
        matrix=_build_matrix(evaluation),
        burst_count=len(mistakes_by_burst),
        mistake_images=[
            (mistake, mistake.original and load_thumbnail_uri(mistake.original, MAX_IMAGE_SIDE))
            for mistake in list(mistakes_by_burst.values())[:MAX_IMAGES]
        ],
    )


def _build_matrix(evaluation: Evaluation) -> ConfusionMatrix:
    """Return the matrix of `evaluation`. Classes beyond the limit share one row and one column."""
    species = evaluation.species[:MAX_MATRIX_SPECIES]
    indices = {scores.species: index for index, scores in enumerate(species)}
    row_names = [*indices, *["(other classes)"] * (len(species) < len(evaluation.species))]
    has_extra_column = any(cell.predicted is None for cell in evaluation.confusions)
    column_names = [*row_names, *["(several species)"] * has_extra_column]
    cells = np.zeros((len(row_names), len(column_names)))
    for cell in evaluation.confusions:
        column = -1 if cell.predicted is None else indices.get(cell.predicted, len(species))
        cells[indices.get(cell.truth, len(species)), column] += cell.photos
    return ConfusionMatrix(species, row_names, column_names, cells.tolist())


def _render_learning_curve(curve: list[CurvePoint]) -> str:
    """Return the data URI of a chart of accuracy and macro-F1 at each point of `curve`."""
    label_counts = [point.labels for point in curve]
    accuracy, low, high = np.transpose(
        [(point.accuracy.value, point.accuracy.low, point.accuracy.high) for point in curve]
    )
    with create_chart(6.0, 3.8) as chart:
        axes = chart.axes
        error_bars = [accuracy - low, high - accuracy]
        axes.errorbar(
            label_counts,
            accuracy,
            error_bars,
            marker="o",
            capsize=3,
            label="accuracy, 95% interval",
        )
        axes.plot(label_counts, [point.macro_f1 for point in curve], "s--", label="macro-F1")
        axes.set(
            xscale="log" if label_counts[0] else "linear", xlabel="training labels", ylim=(0, 1.02)
        )
        axes.set_xticks(label_counts, [f"{count:,}" for count in label_counts])
        axes.minorticks_off()
        axes.grid(True)
        axes.legend(loc="lower right")
    return chart.uri
