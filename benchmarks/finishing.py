"""Measure the annotation time to finish each real dataset with `suggest --finish`.

python -m benchmarks.finishing [--names NAME] [--projects DIRECTORY]

Times use the default annotation costs. The simulated labeller gives the publishers' labels.
"""

import math
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

from benchmarks.datasets import CACHE_DIRECTORY, DATA_DIRECTORY, DATASET_NAMES, create_project
from camtrap_al.domain.annotation import EMPTY
from camtrap_al.services.holdout import update_holdout
from camtrap_al.statistics.finishing.costs import DEFAULT_COSTS, PAGE_SIZE
from camtrap_al.storage.media import Role
from camtrap_al.storage.project import Project
from tests.conftest import CliRunner
from tests.projects import read_rows

ProjectsDirectoryOption = Annotated[
    Path, typer.Option(help="Where the embedded projects are kept.")
]


@dataclass
class FinishingRun:
    """The work done in one run. `row_counts` is by purpose."""

    burst_count: int
    row_counts: Counter[str] = field(default_factory=Counter)
    correction_count: int = 0
    sheet_count: int = 0
    page_count: int = 0  # grid pages, each with one predicted class
    time_estimates: list[tuple[float, float]] = field(
        default_factory=list
    )  # (seconds elapsed, seconds remaining)
    exported_rows: list[dict[str, str]] = field(
        default_factory=list
    )  # one row per burst, with `truth`

    @property
    def seconds(self) -> float:
        """The total annotation time at the default costs."""
        tiles = self.row_counts["confirm"]
        return DEFAULT_COSTS.estimate_seconds(
            self.row_counts.total() - tiles, tiles, self.correction_count
        )

    @property
    def accuracy(self) -> float:
        """The share of the exported bursts whose species equal the ground truth."""
        return float(
            np.mean(
                [
                    _parse_species(row["label"]) == _parse_species(row["truth"])
                    for row in self.exported_rows
                ]
            )
        )


def _parse_species(cell: str) -> set[str]:
    return set(cell.split("; "))


def get_burst_truth(cli: CliRunner, truth: dict[str, str]) -> dict[str, str]:
    """Return the species of each path's whole burst, given the per-photo `truth`."""
    with Project(cli.project_directory) as project:
        catalog = project.media.load_catalog()
        paths = dict(project.media.iter_paths(catalog.ids))
    burst_by_path = {
        paths[media_id]: burst for media_id, burst in zip(catalog.ids, catalog.bursts, strict=True)
    }
    species = defaultdict(set)
    for path, burst in burst_by_path.items():
        species[burst] |= {truth[path]} - {EMPTY}
    return {
        path: "; ".join(sorted(species[burst])) or EMPTY for path, burst in burst_by_path.items()
    }


def finish_survey(cli: CliRunner, truth: dict[str, str]) -> FinishingRun:
    """Run `suggest --finish` and `label` with `truth` until finished, and return the run."""
    burst_truth, directory = get_burst_truth(cli, truth), cli.project_directory.parent
    status = cli("status", "--json").json
    result = FinishingRun(status["bursts"])
    while not status["finished"]:
        cli("suggest", "--finish", "--out", directory / "sheet.csv")
        rows = [
            row | {"label": burst_truth[row["path"]]} for row in read_rows(directory / "sheet.csv")
        ]
        result.time_estimates.append(
            (result.seconds, 60 * cli("status", "--json").json["minutes_left"])
        )
        # Write only the columns required of an external script, even if there is no row.
        lines = (f"{row['path']},{row['label']},{row['scope']}\n" for row in rows)
        (directory / "sheet.csv").write_text("path,label,scope\n" + "".join(lines), "utf-8")
        cli("label", directory / "sheet.csv")
        result.sheet_count += bool(rows)
        result.row_counts.update(row["purpose"] for row in rows)
        confirmed = [row for row in rows if row["purpose"] == "confirm"]
        counts_by_prediction = Counter(row["guess"] for row in confirmed)
        result.page_count += sum(
            math.ceil(tiles / PAGE_SIZE) for tiles in counts_by_prediction.values()
        )
        result.correction_count += sum(
            _parse_species(row["guess"]) != _parse_species(row["label"]) for row in confirmed
        )
        status = cli("status", "--json").json
        assert rows or status["finished"], "no rows were selected, but the survey is unfinished"
    cli("export", "--out", directory / "labels.csv")
    bursts = {row["burst"]: row for row in read_rows(directory / "labels.csv")}
    result.exported_rows = [row | {"truth": burst_truth[row["path"]]} for row in bursts.values()]
    return result


def reseed_project(directory: Path, seed: int) -> None:
    """Give the project in `directory` a new `seed` and holdout, without embedding again."""
    with Project(directory) as project, project.write_transaction():
        project.configuration = replace(project.configuration, seed=seed)
        ids = project.media.load_catalog().ids
        keys = np.random.default_rng(seed).random(len(ids)).tolist()
        project.db.executemany(
            "UPDATE media SET random_key = ? WHERE id = ?", zip(keys, ids.tolist(), strict=True)
        )
        project.media.set_role(ids, Role.POOL)
        update_holdout(project, regrouped=True, unread_count=0)


def ensure_embedded_project(projects: Path, name: str) -> Path:
    """Return the project of dataset `name` under `projects`, creating it if needed.

    Callers must work on a copy.
    """
    directory = projects / f"{name}.balanced"
    if not Project.exists(directory):
        create_project(name, "balanced", directory)
    return directory


def main(
    projects: ProjectsDirectoryOption = CACHE_DIRECTORY / "projects",
    names: list[str] = list(DATASET_NAMES),  # noqa: B006
    first_seed: int = 100,
    seeds: int = 5,
) -> None:
    """Print the table for the datasets `names`, averaged over `seeds` runs."""
    print(
        "| Set | Bursts | By hand | With the plan | Share | Worst run | Single answers | Tiles "
        "| Corrected | Pages | Sheets | Bursts right | Foretold after the first sheet |\n"
        + "|---" * 13
        + "|"
    )
    for name in names:
        runs = []
        truth = {
            row["path"]: row["label"] for row in read_rows(DATA_DIRECTORY / name / "truth.csv")
        }
        for seed in range(first_seed, first_seed + seeds):
            with TemporaryDirectory() as temporary_directory:
                directory = shutil.copytree(
                    ensure_embedded_project(projects, name), Path(temporary_directory) / "project"
                )
                reseed_project(directory, seed)
                runs.append(finish_survey(CliRunner(directory), truth))
        manual_seconds = DEFAULT_COSTS.estimate_seconds(runs[0].burst_count)
        means = np.mean(
            [
                (
                    run.seconds,
                    run.row_counts.total() - run.row_counts["confirm"],
                    run.row_counts["confirm"],
                    run.correction_count,
                    run.page_count,
                    run.sheet_count,
                    run.accuracy,
                    sum(run.time_estimates[1]),
                )
                for run in runs
            ],
            axis=0,
        )
        cells = [
            f"`{name}`",
            f"{runs[0].burst_count:,}",
            f"{manual_seconds:,.0f} s",
            f"{means[0]:,.0f} s",
            f"{means[0] / manual_seconds:.1%}",
            f"{max(run.seconds for run in runs) / manual_seconds:.1%}",
            *(f"{mean:,.0f}" for mean in means[1:6]),
            f"{means[6]:.0%}",
            f"{means[7]:,.0f} s",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
