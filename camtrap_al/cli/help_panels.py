"""Plain-text `--help` that groups options and commands by their `rich_help_panel`.

Typer applies panels only in its Rich renderer, which is slow to import and reads help as markup.
"""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

HelpRow = tuple[str, str]  # (name, description)


def group_parameter_rows(context: Any) -> dict[str, list[HelpRow]]:
    """Return the help rows of the parameters of `context.command`, by panel title."""
    panels: dict[str, list[HelpRow]] = defaultdict(list, {"Arguments": [], "Options": []})
    for parameter in context.command.get_params(context):
        if row := parameter.get_help_record(context):
            default_title = "Arguments" if parameter.param_type_name == "argument" else "Options"
            panels[parameter.rich_help_panel or default_title].append(row)
    return {title: rows for title, rows in panels.items() if rows}


def group_command_rows(group: Any) -> dict[str, list[HelpRow]]:
    """Return the name and the first help line of each subcommand of `group`, by panel title."""
    panels = defaultdict(list)
    for name, command in group.commands.items():
        summary = (command.help or "").partition("\n")[0]
        panels[command.rich_help_panel or "Commands"].append((name, summary))
    return panels


def _write_panels(formatter: Any, panels: dict[str, list[HelpRow]]) -> None:
    for title, rows in panels.items():
        with formatter.section(title):
            formatter.write_dl(rows)


class PanelCommand(TyperCommand):
    """A command whose help has a section for each panel of options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments and options of `ctx.command` to `formatter`."""
        _write_panels(formatter, group_parameter_rows(ctx))


class PanelGroup(TyperGroup):
    """A group whose help has a section for each panel of subcommands."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write the subcommands to `formatter`, with names padded to align across panels."""
        width = max(map(len, self.commands))
        panels = {
            title: [(name.ljust(width), summary) for name, summary in rows]
            for title, rows in group_command_rows(self).items()
        }
        _write_panels(formatter, panels)
