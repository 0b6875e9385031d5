"""The `attributes` command and its `add` subcommand."""

from typing import Annotated

import typer

from camtrap_al.cli.terminal import (
    MAX_LISTED_ITEMS,
    AsJson,
    open_project,
    print_json,
    print_result,
    print_table,
)

app = typer.Typer(name="attributes", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def attributes(context: typer.Context, as_json: AsJson = False) -> None:
    """List what can be said of an animal besides its species, or add a field of your own."""
    if context.invoked_subcommand:
        return
    labels = open_project(context).labels
    values_by_name, value_counts = labels.get_attribute_choices(), labels.count_attribute_values()
    totals = {name: sum(value_counts.get(name, {}).values()) for name in values_by_name}
    if as_json:
        print_json(
            {
                name: {"values": values_by_name[name], "observations": totals[name]}
                for name in values_by_name
            }
        )
        return
    print_table(
        ["attribute", ">observations", "values"],
        (
            (
                name,
                totals[name],
                ", ".join(values[:MAX_LISTED_ITEMS])
                + ", and more" * (len(values) > MAX_LISTED_ITEMS),
            )
            for name, values in values_by_name.items()
        ),
    )


@app.command()
def add(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="A new attribute, or one that needs more values.")],
    values: Annotated[list[str] | None, typer.Argument(help="The values to offer.")] = None,
) -> None:
    """Add an attribute, which the review page offers, `label` reads and exports write."""
    from camtrap_al.services.annotation.details import declare_attribute

    name = declare_attribute(open_project(context), name, values or [])
    print_result(
        f"The attribute '{name}' is ready: in `review`, and as a column of that name in sheets."
    )
