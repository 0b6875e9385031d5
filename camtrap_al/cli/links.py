"""The `links` command and its subcommands."""

from typing import Annotated

import typer

from camtrap_al.cli.terminal import (
    Labeller,
    format_command,
    open_project,
    print_message,
    print_result,
    print_table,
)

app = typer.Typer(name="links", rich_markup_mode=None)

LinkName = Annotated[str, typer.Argument(help="The name that is kept with this person's labels.")]


@app.callback(invoke_without_command=True)
def links(context: typer.Context) -> None:
    """Give each member of a team their own link to `review`, or revoke it."""
    if context.invoked_subcommand:
        return
    from camtrap_al.services.annotation.disputes import is_expert
    from camtrap_al.web.links import LINKS

    project = open_project(context)
    rows = [
        (link.name, "expert" if is_expert(project, link.name) else "volunteer", link.made_at[:10])
        for link in project.state[LINKS].values()
    ]
    if rows:
        print_table(["name", "role", "link made"], sorted(rows))
    else:
        print_result(
            "Nobody has a link. Make one with:", f"  {format_command(context, 'links add NAME')}"
        )


@app.command()
def add(context: typer.Context, name: LinkName, labeller: Labeller = None) -> None:
    """Print a new link for one person. Their earlier link stops working.

    Your own name, as --labeller gives it, is refused unless it is an expert's.
    """
    from camtrap_al.web.addresses import DEFAULT_PORT, LOOPBACK
    from camtrap_al.web.links import SHARED_ADDRESS, issue_link

    project = open_project(context)
    name, token = issue_link(project, name, labeller)
    shared_address = project.state[SHARED_ADDRESS]
    print_result(f"{shared_address or f'http://{LOOPBACK}:{DEFAULT_PORT}'}/#token={token}")
    print_message(f"Give this link to {name} alone. It cannot be shown again.")
    if not shared_address:
        print_message(
            "It works only on this computer. For others, first start `review --share ADDRESS`."
        )


@app.command()
def revoke(context: typer.Context, name: LinkName) -> None:
    """Stop one person's link from working, at once. Their labels stay."""
    from camtrap_al.web import links

    links.revoke_link(open_project(context), name)
    print_result(f"The link of {name} no longer works.")
