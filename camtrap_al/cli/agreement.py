"""The `agreement` and `experts` commands."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from camtrap_al.cli.terminal import (
    AsJson,
    Labeller,
    format_command,
    format_count,
    open_project,
    print_json,
    print_list,
    print_result,
    print_table,
)

if TYPE_CHECKING:
    from camtrap_al.services.annotation.agreement import Agreement

app = typer.Typer(name="experts", rich_markup_mode=None)
ExpertName = Annotated[str, typer.Argument(help="The name under which the person labels.")]


def agreement(context: typer.Context, as_json: AsJson = False) -> None:
    """Say how well people agree, by person and by species, and list their disputes."""
    from camtrap_al.services.annotation.agreement import compute_team_agreement
    from camtrap_al.services.annotation.details import format_observations
    from camtrap_al.services.annotation.disputes import get_experts, list_open_disputes

    project = open_project(context)
    team, disputes = compute_team_agreement(project), list_open_disputes(project)
    paths = dict(project.media.iter_paths(dispute.media_id for dispute in disputes))
    annotations_by_path = {
        paths[dispute.media_id]: [
            (annotation.labeller, format_observations(annotation.observations))
            for annotation in dispute.labels
        ]
        for dispute in disputes
    }
    if as_json:
        dispute_objects = [
            {
                "path": path,
                "answers": [
                    {"labeller": labeller, "label": label} for labeller, label in annotations
                ],
            }
            for path, annotations in annotations_by_path.items()
        ]
        tables = {"by_person": team.by_person, "by_species": team.by_species}
        print_json(
            asdict(team.overall) | tables | {"disputes": len(disputes), "disputed": dispute_objects}
        )
        return
    if team.overall.compared:
        _, agreement_rate, kappa = _format_agreement(team.overall)
        print_result(
            f"Answered by more than one person: {team.overall.compared:,} photos or bursts."
        )
        print_result(
            f"They agree on {agreement_rate}. "
            f"Kappa is {kappa or 'undefined'} (0 is chance, 1 perfect)."
        )
        for title, rows in (("person", team.by_person), ("species", team.by_species)):
            columns = [title, ">compared", ">agreed", ">kappa"]
            print_table(columns, ([name, *_format_agreement(row)] for name, row in rows.items()))
    else:
        print_result("No photo has two people's answers yet. `suggest --for NAME` shares some out.")
    lines = [
        f"{path}: " + ", ".join(f"{labeller} says {label}" for labeller, label in annotations)
        for path, annotations in annotations_by_path.items()
    ]
    print_list(
        f"{format_count(len(lines), 'dispute')}, in which the first label stands",
        lines,
        " in --json",
    )
    if disputes and get_experts(project):
        print_result("An expert settles them in `review`, or by passing an answer to `label`.")
    elif disputes:
        print_result(
            "Next, name someone to settle them:", f"  {format_command(context, 'experts add NAME')}"
        )


def _format_agreement(row: Agreement) -> tuple[int, str, str]:
    """Return the table cells of `row`: the comparison count, the agreement rate and kappa."""
    return row.compared, f"{row.agreed:.0%}", "" if row.kappa is None else f"{row.kappa:.2f}"


@app.callback(invoke_without_command=True)
def experts(context: typer.Context, as_json: AsJson = False) -> None:
    """List the people whose answers settle disputes, or add and remove them."""
    from camtrap_al.services.annotation import disputes

    if context.invoked_subcommand:
        return
    names = sorted(disputes.get_experts(open_project(context)))
    if as_json:
        print_json(names)
    else:
        print_result(*names or ["There is no expert yet. `experts add NAME` names one."])


@app.command()
def add(context: typer.Context, name: ExpertName, labeller: Labeller = None) -> None:
    """Name an expert. Answers that they have already given now stand."""
    from camtrap_al.services.annotation.disputes import set_expert
    from camtrap_al.services.annotation.recording import get_current_user

    resolved_count = set_expert(open_project(context), name, True, labeller or get_current_user())
    print_result(
        f"{name} is an expert"
        + f", which settles {format_count(resolved_count, 'dispute')}" * bool(resolved_count)
        + "."
    )


@app.command()
def remove(context: typer.Context, name: ExpertName) -> None:
    """Make an expert an ordinary labeller again. What they have settled stays so."""
    from camtrap_al.domain.errors import UserError
    from camtrap_al.services.annotation.disputes import is_expert, set_expert

    project = open_project(context)
    if not is_expert(project, name):
        raise UserError(f"{name} is not an expert. `camtrap-al experts` lists them.")
    set_expert(project, name, False, name)
    print_result(f"{name} is no longer an expert.")
