"""The `label` command."""

import gc
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from camtrap_al.cli.status import print_next_step
from camtrap_al.cli.terminal import (
    MAX_LISTED_ITEMS,
    AsJson,
    Labeller,
    format_count,
    open_project,
    print_json,
    print_message,
    print_result,
)
from camtrap_al.formats.common.label_file import LabelFormat, ReadOptions

if TYPE_CHECKING:
    from camtrap_al.services.annotation.importing import ImportSummary

PARSING_PANEL = "Reading the file"
VALIDATION_PANEL = "Overriding validation"


def label(
    context: typer.Context,
    file: Annotated[
        Path,
        typer.Argument(
            help="A filled sheet (CSV or Excel), another tool's labels, or a folder of photos."
        ),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and summarise the file, but record nothing.")
    ] = False,
    format: Annotated[
        LabelFormat | None,
        typer.Option(
            rich_help_panel=PARSING_PANEL,
            help="The kind of file, if it is not recognised. `tags` reads the keywords in a "
            "folder of photos.",
        ),
    ] = None,
    path_column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            rich_help_panel=PARSING_PANEL,
            help="The column that holds the photos' paths.",
        ),
    ] = None,
    species_column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            rich_help_panel=PARSING_PANEL,
            help="The column, or heading of tags, that holds the species.",
        ),
    ] = None,
    attribute: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            rich_help_panel=PARSING_PANEL,
            help="Keep this column as an attribute. Repeat it for more.",
        ),
    ] = None,
    skip_missing: Annotated[
        bool,
        typer.Option(
            "--skip-missing",
            rich_help_panel=VALIDATION_PANEL,
            help="Leave out rows for photos that are not in the project.",
        ),
    ] = False,
    new_species: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            rich_help_panel=VALIDATION_PANEL,
            help="Take this new name as written, although it looks like a typo. Repeat it for "
            "more.",
        ),
    ] = None,
    vouch: Annotated[
        bool,
        typer.Option(
            "--vouch",
            rich_help_panel=VALIDATION_PANEL,
            help="State that a person gave every label, although they look like a model's guesses.",
        ),
    ] = False,
    labeller: Labeller = None,
    as_json: AsJson = False,
) -> None:
    """Record the labels in a file: all of them, or none if any row is wrong."""
    from camtrap_al.services.annotation.importing import import_labels

    # Rows have no reference cycles, and garbage collection takes 20% of a large import's time.
    gc.disable()
    context.call_on_close(gc.enable)
    project = open_project(context)
    options = ReadOptions(
        format, path_column, species_column, tuple(attribute or ()), vouched=vouch
    )
    result = import_labels(
        project, file, options, labeller=labeller, new_species=new_species or (),
        skip_missing=skip_missing, dry_run=dry_run,
    )  # fmt: skip
    for message in result.notes:
        print_message(message)
    if as_json:
        row_counts = {
            "unfilled": result.unfilled_row_count,
            "machine_rows": result.machine_row_count,
        }
        skipped_counts = {
            "outdated": len(result.outdated_rows),
            "missing": result.missing_row_count,
        }
        print_json(asdict(result.outcome) | row_counts | skipped_counts | {"dry_run": dry_run})
        return
    _print_import_summary(result, dry_run)
    if result.outcome.edit:
        print_next_step(context, project)


def _print_import_summary(result: ImportSummary, dry_run: bool) -> None:
    outcome = result.outcome
    count_text = format_count(outcome.added + outcome.changed, "label")
    print_result(f"Dry run: would record {count_text}." if dry_run else f"Recorded {count_text}.")
    if outcome.species:
        print_result(
            "  " + ", ".join(f"{name} {count:,}" for name, count in outcome.species.items())
        )
    if outcome.new_species:
        print_result(f"New species: {', '.join(outcome.new_species)}.")
    for count, description in (
        (outcome.covered, "Frames covered by the answer for their burst"),
        (outcome.changed, "Corrections of an earlier label, which stays in the history"),
        (outcome.details_dropped, "Corrections that drop the old species' count or attributes"),
        (outcome.held_out, "Held out, so never trained on"),
        (outcome.unchanged, "Already labelled so"),
        (result.unfilled_row_count, "Unfilled rows, which stay open"),
        (result.missing_row_count, "Rows for photos that are not in the project, left out"),
        (result.machine_row_count, "A model's labels, passed over"),
    ):
        if count:
            print_result(f"{description}: {count:,}.")
    if outdated := result.outdated_rows:
        locations = ", ".join(outdated[:MAX_LISTED_ITEMS])
        if len(outdated) > MAX_LISTED_ITEMS:
            locations += ", and more"
        print_result(
            f"Corrected since these rows were written, so passed over: {len(outdated):,} "
            f"({locations}). To go back to such a label, correct it in a new export or in "
            "`review`; if it was undone, use `redo`."
        )
    if outcome.unsettled:
        print_result(
            f"Disputes that stay open: {outcome.unsettled:,}. Only an expert settles one, by "
            "giving the species, count or attribute on which the answers differ."
        )
    if outcome.disputed:
        print_result(
            f"Disputes with another person's label, which stands meanwhile: {outcome.disputed:,}. "
            "`camtrap-al agreement` lists them, and an expert's answer settles them."
        )
