"""The `evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from camtrap_al.cli.status import print_learning_curve_summary, print_next_step
from camtrap_al.cli.terminal import (
    AsJson,
    open_project,
    print_json,
    print_message,
    print_result,
    print_table,
    require_html_path,
)

if TYPE_CHECKING:
    from camtrap_al.services.evaluation.evaluation import ProjectEvaluation

MAX_LISTED_CONFUSIONS = 10


def evaluate(
    context: typer.Context,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help="Also write a self-contained page with the learning curve, the confusions and "
            "pictures of the mistakes.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure the model on the random held-out photos, and say whether more labelling pays."""
    from camtrap_al.services.evaluation.evaluation import evaluate_project
    from camtrap_al.services.output_files import guard_overwrite, require_replaceable_files
    from camtrap_al.services.querying.progress import get_progress

    require_html_path("--report", report)
    project = open_project(context)
    if report:
        require_replaceable_files(project, report)
    result = evaluate_project(project)
    finished = get_progress(project).finished
    if report:
        from camtrap_al.formats.common.sharing import describe_assumed_animals
        from camtrap_al.reports.evaluation import write_evaluation_report

        with guard_overwrite(project, report):
            write_evaluation_report(result, report, finished=finished)
        for message in describe_assumed_animals(
            project.labels.get_species_names(), project.labels.get_species_list()
        ):
            print_message(message)
    if as_json:
        print_json(_build_json_object(result))
    else:
        _print_evaluation(result)
        if not finished:
            print_learning_curve_summary(result.outlook)
        print_next_step(context, project)
    if report:
        print_message(f"Wrote {report}")


def _print_evaluation(result: ProjectEvaluation) -> None:
    from camtrap_al.reports import evaluation_tables as tables

    evaluation = result.evaluation
    headline = tables.format_headline(result)
    for line in (headline, result.basis, *result.notes, ""):
        print_result(line)
    print_table(*tables.build_metrics_table(evaluation))
    print_table(*tables.build_species_table(evaluation))
    if (confusions := tables.build_confusions_table(evaluation, MAX_LISTED_CONFUSIONS)).rows:
        print_table(*confusions)
    if result.attributes:
        print_table(*tables.build_attributes_table(result.attributes))


def _build_json_object(result: ProjectEvaluation) -> dict[str, Any]:
    """Return the object that `evaluate --json` prints for `result`."""
    evaluation = result.evaluation
    metrics: dict[str, Any] = {}
    for name, estimate in evaluation.figures.items():
        metrics |= {name: estimate.value, f"{name}_interval": [estimate.low, estimate.high]}
    return {
        "n_holdout": evaluation.photos,
        "sufficient_sample": evaluation.sufficient_sample,
        "n_clusters": evaluation.clusters,
        "n_unknown": result.unknown,
        "n_skipped": result.skipped,
        "share_embedded": result.share_embedded,
        "holdout_by": result.unit,
        **metrics,
        "species": evaluation.species,
        "confusions": evaluation.confusions,
        "attributes": result.attributes,
        "outlook": result.outlook,
        "notes": result.notes,
    }
