"""Run a whole simulation and write its CSV files."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from camtrap_al.formats.tables.table import Cell, write_table
from camtrap_al.simulation.dataset import SimulationDataset
from camtrap_al.simulation.results import SimulationResults
from camtrap_al.simulation.runner import RunProgress, ignore_progress, run_campaigns
from camtrap_al.simulation.settings import Campaign, StudyDesign
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


CURVES_FILE_NAME = "curves.csv"
SWEEPS_FILE_NAME = "sweeps.csv"


@log_duration(logger, "Simulation")
def run_simulation(
    dataset: SimulationDataset,
    settings: StudyDesign,
    output_directory: Path,
    *,
    jobs: int | None = None,
    progress: RunProgress = ignore_progress,
) -> SimulationResults:
    """Run the campaigns of `settings`, write their curves as CSV, and return the results.

    Runs that are already saved under `output_directory` are reused.
    """
    runs = run_campaigns(
        dataset,
        settings,
        settings.campaigns,
        output_directory / "runs",
        jobs=jobs,
        progress=progress,
    )
    results = SimulationResults(dataset, settings, runs)
    _write_curves(output_directory / CURVES_FILE_NAME, results, settings.compared_campaigns)
    if sweep_campaigns := list(dict.fromkeys(settings.batch_sweep + settings.order_sweep)):
        _write_curves(output_directory / SWEEPS_FILE_NAME, results, sweep_campaigns)
    else:
        (output_directory / SWEEPS_FILE_NAME).unlink(missing_ok=True)  # stale
    return results


def _write_curves(file: Path, results: SimulationResults, campaigns: Sequence[Campaign]) -> None:
    metric_names = list(results.runs[campaigns[0]][0].curve)
    rows: Iterable[list[Cell]] = (
        [
            campaign.policy,
            repeat,
            *(round(value, 6) for value in values),
            campaign.batch_size,
            campaign.q,
        ]
        for campaign in campaigns
        for repeat, run in enumerate(results.runs[campaign])
        for values in zip(*run.curve.values(), strict=True)
    )
    write_table(file, ["policy", "repeat", *metric_names, "batch", "q"], rows)
