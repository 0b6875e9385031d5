"""The HTML report of `simulate`, which reproduces the charts and tables of the VIG paper."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from camtrap_al.reports.charts import Line, render_line_chart
from camtrap_al.reports.page import load_thumbnail_uri, write_page
from camtrap_al.simulation.replay import ExamplePrediction
from camtrap_al.simulation.results import SimulationResults, compute_standard_error
from camtrap_al.simulation.settings import Campaign
from camtrap_al.statistics.metrics import MAX_LOSS

MAX_ACCURACY_LEVELS = 6
_AXIS_TITLES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "species_met": "Classes met",
    "label_entropy": "Entropy of the picks' labels (nats)",
    "vendi_score": "Vendi score of the picks",
}


def write_simulation_report(
    target: Path, results: SimulationResults, is_private: Callable[[str], bool] = lambda _: False
) -> None:
    """Write `results` as HTML to `target`.

    An example image is omitted if `is_private` returns True for its predicted name.
    """
    settings, dataset = results.settings, results.dataset
    first_run = results.runs[results.get_campaign(settings.reference_policy)][0]
    test_sizes = [
        len(dataset.split_rows(settings.test_share, seed)[1]) for seed in settings.split_seeds
    ]
    by_policy = {campaign.policy: campaign for campaign in settings.compared_campaigns}
    by_batch = {f"batch {campaign.batch_size}": campaign for campaign in settings.batch_sweep}
    by_order = {f"q = {campaign.q:g}": campaign for campaign in settings.order_sweep}
    write_page(
        target,
        "simulation.html",
        results=results,
        settings=settings,
        ranking=results.rank_policies(),
        worst_loss=MAX_LOSS,
        media_count=len(dataset.labels),
        class_count=len(np.unique(dataset.labels)),
        group_count=len(np.unique(dataset.groups)),
        test_size=round(np.mean(test_sizes)),
        has_burst_leakage=_has_burst_leakage(results),
        levels=_choose_accuracy_levels(results),
        by_policy=by_policy,
        by_batch=by_batch,
        by_order=by_order,
        learning_charts=_render_charts(results, by_policy, ("accuracy", "macro_f1")),
        diversity_charts=_render_charts(
            results, by_policy, ("label_entropy", "vendi_score", "species_met")
        ),
        batch_charts=_render_charts(results, by_batch, ("accuracy", "macro_f1")),
        order_charts=_render_charts(results, by_order, ("accuracy", "macro_f1")),
        best_examples=_load_example_images(results, first_run.best, is_private),
        worst_examples=_load_example_images(results, first_run.worst, is_private),
    )


def _render_charts(
    results: SimulationResults, campaigns: dict[str, Campaign], metrics: Sequence[str]
) -> dict[str, str]:
    """Return a chart's data URI for each of `metrics`, by title. Empty without `campaigns`."""

    def build_lines(metric: str) -> list[Line]:
        named_curves = (
            (name, results.get_curves(campaign, metric)) for name, campaign in campaigns.items()
        )
        return [
            Line(
                name, curves.label_counts, curves.mean, compute_standard_error(curves.values), style
            )
            for style, (name, curves) in enumerate(named_curves)
        ]

    return {
        _AXIS_TITLES[metric]: render_line_chart(build_lines(metric), "Labels", _AXIS_TITLES[metric])
        for metric in metrics
        if campaigns
    }


def _choose_accuracy_levels(results: SimulationResults) -> list[float]:
    """Return evenly spaced, rounded accuracies within the range of the mean curves."""
    means = [
        results.get_curves(campaign, "accuracy").mean
        for campaign in results.settings.compared_campaigns
    ]
    lowest, highest = 100 * np.min(means), 100 * np.max(means)
    step = next(
        step for step in (1, 2, 5, 10, 20) if highest - lowest <= step * MAX_ACCURACY_LEVELS
    )
    max_level = int(highest // step * step)
    return [level / 100 for level in range(max_level, min(int(lowest), max_level - 1), -step)][::-1]


def _has_burst_leakage(results: SimulationResults) -> bool:
    """Return whether the first split has frames of one burst in both the pool and the test set."""
    dataset, settings = results.dataset, results.settings
    pool_rows, test_rows = dataset.split_rows(settings.test_share, settings.seed)
    return bool(np.isin(dataset.bursts[test_rows], dataset.bursts[pool_rows]).any())


def _load_example_images(
    results: SimulationResults,
    examples: Sequence[ExamplePrediction],
    is_private: Callable[[str], bool],
) -> list[dict[str, object]]:
    files, labels = results.dataset.files, results.dataset.labels
    return [
        {
            "uri": load_thumbnail_uri(original),
            "name": "/".join(original.file.parts[-2:]),
            "truth": labels[example.row],
            "predicted": example.predicted,
            "confidence": example.confidence,
        }
        for example in examples
        if (original := files[example.row]) and not is_private(example.predicted)
    ]
