"""The `species` command and its subcommands."""

from typing import Annotated

import typer

from camtrap_al.cli.terminal import (
    AsJson,
    Labeller,
    format_count,
    open_project,
    print_json,
    print_result,
    print_table,
)
from camtrap_al.domain.annotation import EMPTY, UNKNOWN, LabelType

app = typer.Typer(name="species", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def species(context: typer.Context, as_json: AsJson = False) -> None:
    """List the species met, rename or merge them, or say what a name stands for."""
    if context.invoked_subcommand:
        return
    labels = open_project(context).labels
    counts, species_list = labels.count_labels_by_species().most_common(), labels.get_species_list()
    if as_json:
        print_json(dict(counts))
    else:
        print_table(
            ["species", ">labelled photos", "type", "sensitive"],
            (
                (name, count, species_list.get_type(name), "yes" * species_list.is_sensitive(name))
                for name, count in counts
            ),
        )


@app.command()
def rename(
    context: typer.Context,
    old: Annotated[str, typer.Argument(help="The name in use.")],
    new: Annotated[str, typer.Argument(help="A name not in use, or a new spelling.")],
    labeller: Labeller = None,
) -> None:
    """Give a species another name on every photo."""
    from camtrap_al.services.annotation.recording import get_current_user
    from camtrap_al.services.annotation.species_edits import rename_species

    media_count = rename_species(open_project(context), old, new, labeller or get_current_user())
    print_result(f"Renamed on {format_count(media_count, 'photo')}; `undo` reverses it.")


@app.command()
def merge(
    context: typer.Context,
    names: Annotated[list[str], typer.Argument(help="The species to give up.")],
    into: Annotated[str, typer.Argument(help="The species to keep.")],
    labeller: Labeller = None,
) -> None:
    """Join species under the last name given."""
    from camtrap_al.services.annotation.recording import get_current_user
    from camtrap_al.services.annotation.species_edits import merge_species

    media_count = merge_species(open_project(context), names, into, labeller or get_current_user())
    print_result(f"Merged on {format_count(media_count, 'photo')}; `undo` reverses it.")


@app.command("type")
def set_species_type(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The name, whether or not it is in use yet.")],
    type: Annotated[LabelType, typer.Argument(case_sensitive=False, help="What it stands for.")],
    labeller: Labeller = None,
) -> None:
    """Say that a name stands for an animal, a person, a vehicle, a blank or an unknown."""
    from camtrap_al.services.annotation.recording import get_current_user
    from camtrap_al.services.annotation.species_edits import set_type

    name = set_type(open_project(context), name, type, labeller or get_current_user())
    if type in (LabelType.BLANK, LabelType.UNKNOWN):
        canonical_name = EMPTY if type == LabelType.BLANK else UNKNOWN
        print_result(
            f"'{name}' now means '{canonical_name}', in the labels so far and in those to come."
        )
    else:
        print_result(f"'{name}' is of the type {type} in every export and report.")


@app.command()
def sensitive(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The species, whether or not it has been met yet.")],
    off: Annotated[bool, typer.Option("--off", help="Take the mark away.")] = False,
) -> None:
    """Mark a species whose places must not be shared."""
    from camtrap_al.services.annotation.species_edits import set_sensitive

    name = set_sensitive(open_project(context), name, not off)
    print_result(f"'{name}' is {'no longer ' * off}marked as sensitive.")
