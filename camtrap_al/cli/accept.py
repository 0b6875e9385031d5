"""The `accept` command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from camtrap_al.cli.status import print_next_step
from camtrap_al.cli.suggest import ShowPeople, print_sheet
from camtrap_al.cli.terminal import (
    AsJson,
    format_command,
    format_count,
    open_project,
    print_json,
    print_result,
    print_table,
)
from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.errors import UserError

if TYPE_CHECKING:
    from camtrap_al.services.acceptance.report import AcceptanceReport, ClassReport


def accept(
    context: typer.Context,
    precision: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            help="The share of accepted labels that must be right, in every class. "
            "By default the last one used, at first 0.95.",
        ),
    ] = None,
    per: Annotated[
        Scope | None,
        typer.Option(
            help="Check and accept whole bursts, or single photos. By default as last time; "
            "at first by photo."
        ),
    ] = None,
    audit_size: Annotated[
        int | None,
        typer.Option(
            "--draw",
            metavar="N",
            help="Write a sheet of up to N further random checks, where they help most.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="That sheet. By default in the project.")
    ] = None,
    revoke: Annotated[
        bool,
        typer.Option(
            "--revoke", help="Withdraw all accepted labels. People's labels are unchanged."
        ),
    ] = False,
    show_people: ShowPeople = False,
    as_json: AsJson = False,
) -> None:
    """Accept the model's labels where random checks certify their precision."""
    from camtrap_al.services.acceptance.guarantee import describe_guarantee
    from camtrap_al.services.querying.accept import accept_labels, revoke_acceptance

    if revoke and any(option is not None for option in (precision, per, audit_size, out)):
        raise UserError("--revoke only withdraws the acceptance. Leave out the other options.")
    project = open_project(context)
    if revoke:
        revoked_count = revoke_acceptance(project)
        if as_json:
            print_json({"revoked": revoked_count})
        else:
            print_result(
                f"Withdrew {format_count(revoked_count, 'accepted label')}. "
                "People's labels are unchanged."
            )
        return
    previous_certificates = [
        certificate
        for certificate in project.acceptance.list_certificates()
        if certificate.is_valid
    ]
    report, sheet = accept_labels(project, precision, per, audit_size, out, show_people)
    if as_json:
        print_json(asdict(report) | {"sheet": sheet and sheet.file})
        return
    if replaced_count := sum(
        certificate.media_count
        for certificate in previous_certificates
        if certificate.precision < report.precision
    ):
        print_result(
            f"This replaces the {format_count(replaced_count, 'label')} "
            "accepted at a lower precision."
        )
    _print_report(report, describe_guarantee(project))
    if sheet:
        print_sheet(context, sheet)
        print_result(f"After that, run `{format_command(context, 'accept')}` again.")
        return
    if report.plan:
        _print_sample_plan(context, report)
    print_next_step(context, project)


def _print_report(report: AcceptanceReport, guarantee: list[str]) -> None:
    """Print a row for each predicted class of `report`, and the guarantee if any was accepted."""
    if report.labelled == report.photos:
        print_result("There is nothing to accept: every photo has a person's label.")
        return
    print_table(
        ["guess", f">unlabelled {report.scope}s", ">checks", ">wrong", ">accepted", ""],
        (
            (row.species, f"{row.predicted:,}", f"{row.checked:,}", f"{row.wrong:,}",
             f"{row.accepted:,}", _format_class_status(row).replace("photo", report.scope))
            for row in report.classes
            if row.predicted
        ),
    )  # fmt: skip
    if report.accepted:
        fraction_text = f"{report.share_accepted:.0%} of the unlabelled photos"
        print_result(
            f"Accepted {format_count(report.accepted, 'label')}, {fraction_text}.", *guarantee
        )
    else:
        precision_text = f"{100 * report.precision:g}%"
        print_result(
            f"Accepted nothing: the checks do not show that any class is {precision_text} right."
        )


def _format_class_status(class_report: ClassReport) -> str:
    if class_report.accepted:
        return f"at most {class_report.most_wrong:,} wrong"
    return (
        f"check {class_report.more_checks:,} more"
        if class_report.more_checks
        else class_report.standing
    )


def _print_sample_plan(context: typer.Context, report: AcceptanceReport) -> None:
    """Print the expected number of accepted labels at each doubling of the audit sample size."""
    steps = {step.checks.bit_length(): step for step in report.plan}.values()
    rows = [(f"{step.checks:,}", f"{step.expected_accepted:,}") for step in steps]
    print_result()
    columns = [">more checks", f">{report.scope}s expected to be accepted"]
    print_table(columns, rows, "What more checks would buy")
    print_result(
        f"`{format_command(context, f'accept --draw {report.next_sample_count}')}` asks for them."
    )
