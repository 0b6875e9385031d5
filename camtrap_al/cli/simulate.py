"""The `simulate` command."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from camtrap_al.cli.progress import show_progress
from camtrap_al.cli.terminal import (
    AsJson,
    format_count,
    open_project,
    print_json,
    print_message,
    print_result,
    print_table,
)
from camtrap_al.domain.policy import PolicyName
from camtrap_al.domain.request import LearnRequest
from camtrap_al.simulation.settings import StudyDesign

if TYPE_CHECKING:
    from camtrap_al.simulation.results import SimulationResults

SPLIT_PANEL = "Splits"


def simulate(
    context: typer.Context,
    truth: Annotated[
        Path, typer.Argument(metavar="TRUTH.csv", help="Known labels: columns path and label.")
    ],
    policy: Annotated[
        list[PolicyName] | None,
        typer.Option(
            metavar="NAME",
            help=f"A policy to compare; repeat it for more. Any of {', '.join(PolicyName)}. "
            f"By default {', '.join(StudyDesign.policies)}.",
        ),
    ] = None,
    batch: Annotated[int, typer.Option(metavar="N", help="Labels in a round.")] = StudyDesign.batch,
    budget: Annotated[
        int,
        typer.Option(metavar="N", help="Labels in all. It must fit in the pool of every split."),
    ] = StudyDesign.budget,
    repeats: Annotated[
        int,
        typer.Option(
            metavar="N",
            rich_help_panel=SPLIT_PANEL,
            help="Random splits, the same for every policy.",
        ),
    ] = StudyDesign.repeats,
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            rich_help_panel=SPLIT_PANEL,
            help="What a split keeps whole: a column of TRUTH.csv, camera, or by default burst.",
        ),
    ] = None,
    test_share: Annotated[
        float,
        typer.Option(
            metavar="SHARE",
            rich_help_panel=SPLIT_PANEL,
            help="The share of photos kept for testing, as nearly as whole groups allow.",
        ),
    ] = StudyDesign.test_share,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The folder for curves.csv and the report. By default simulation/ in the project.",
        ),
    ] = None,
    q: Annotated[float, typer.Option("--q", help="Order of the Vendi entropy.")] = StudyDesign.q,
    first_batch: Annotated[
        PolicyName | None,
        typer.Option(metavar="NAME", help="Start every policy from this one's first batch."),
    ] = None,
    sweeps: Annotated[
        bool, typer.Option(help="Also try batches of 10, 20 and 50, and other orders q.")
    ] = StudyDesign.sweeps,
    seed: Annotated[
        int,
        typer.Option(
            metavar="N",
            rich_help_panel=SPLIT_PANEL,
            help="The seed of the first split. The others count up from it.",
        ),
    ] = StudyDesign.seed,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="How many processes to use. By default one per core, up to 8."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Replay campaigns against known labels, to see what each policy would buy."""
    from camtrap_al.formats.common.sharing import describe_assumed_animals
    from camtrap_al.services.output_files import guard_overwrite
    from camtrap_al.simulation.dataset import load_simulation_dataset

    policies = tuple(policy or StudyDesign.policies)
    settings = StudyDesign(
        policies, batch, budget, repeats, test_share, q, first_batch, sweeps, seed
    )
    for name in policies:
        LearnRequest(size=batch, policy=name, q=q)  # validates the values as `suggest` does
    project = open_project(context)
    dataset, excluded_counts = load_simulation_dataset(project, truth, group_by)
    for reason, row_count in excluded_counts.items():
        print_message(f"Left out: {format_count(row_count, 'row')} {reason}.")

    from camtrap_al.reports.simulation import write_simulation_report
    from camtrap_al.simulation import study

    out = out or project.directory / "simulation"
    progress = partial(show_progress, "Simulating", unit="runs")
    species_list = project.labels.get_species_list()
    report_path = out / "report.html"
    with guard_overwrite(
        project, report_path, out / study.CURVES_FILE_NAME, out / study.SWEEPS_FILE_NAME
    ):
        results = study.run_simulation(dataset, settings, out, jobs=jobs, progress=progress)
        write_simulation_report(report_path, results, species_list.is_person_or_vehicle)
    for message in describe_assumed_animals(dataset.labels.tolist(), species_list):
        print_message(message)
    if as_json:
        summaries = [asdict(summary) for summary in results.rank_policies()]
        print_json(
            {"policies": summaries, "curves": out / study.CURVES_FILE_NAME, "report": report_path}
        )
    else:
        _print_policy_ranking(results)
        print_result(f"Open {report_path}; its figures are in {out / study.CURVES_FILE_NAME}")


def _print_policy_ranking(results: SimulationResults) -> None:
    budget = results.settings.budget
    print_table(
        [
            "policy",
            ">mean macro-F1",
            f">against {results.settings.reference_policy}",
            f">accuracy at {budget}",
            f">labels to match {results.baseline}",
        ],
        (
            (
                summary.policy,
                f"{summary.mean_macro_f1:.3f}",
                summary.difference and f"{summary.difference:+.3f}",
                f"{summary.accuracy:.3f}",
                "not reached"
                if summary.labels_to_match is None
                else f"{summary.labels_to_match:.0f}",
            )
            for summary in results.rank_policies()
        ),
    )
