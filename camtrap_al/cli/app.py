"""The `camtrap-al` entry point: command registration, global options and error reporting."""

import errno
import io
import os
import sys
import warnings
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from camtrap_al.cli import (
    accept,
    agreement,
    attributes,
    backup,
    clock,
    deployments,
    evaluate,
    export,
    history,
    ingestion,
    label,
    links,
    model,
    report,
    review,
    simulate,
    species,
    status,
    suggest,
)
from camtrap_al.cli.help_panels import PanelCommand, PanelGroup
from camtrap_al.cli.terminal import (
    DEFAULT_PROJECT_DIRECTORY,
    format_warning,
    print_message,
    print_result,
)
from camtrap_al.domain.errors import DISK_FULL_MESSAGE, UserError

app = typer.Typer(
    cls=PanelGroup,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

# --help and docs/commands.md list the panels in this order, which follows the workflow.
COMMANDS_BY_PANEL: dict[str, list[Callable[..., None]]] = {
    "Take photos in": [ingestion.init, ingestion.add, ingestion.relink, clock.clock],
    "Label": [review.review, suggest.suggest, label.label, status.status],
    "Test and reuse the model": [evaluate.evaluate, accept.accept, simulate.simulate, model.app],
    "Get results": [deployments.deployments, export.export, report.report],
    "Correct and name": [history.history, history.undo, history.redo, species.app, attributes.app],
    "Work as a team": [agreement.agreement, agreement.app, links.app],
    "Back up": [backup.backup, backup.restore],
}
for panel, commands in COMMANDS_BY_PANEL.items():
    for command in commands:
        if isinstance(command, typer.Typer):
            app.add_typer(command, cls=PanelGroup, rich_help_panel=panel)
        else:
            app.command(cls=PanelCommand, rich_help_panel=panel)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print_result(f"camtrap-al {version('camtrap-al')}")
        raise typer.Exit


@app.callback()
def apply_global_options(
    context: typer.Context,
    project: Annotated[
        Path,
        typer.Option(
            envvar="CAMTRAP_AL_PROJECT",
            metavar="DIR",
            help="The project's folder. It may be given before or after the command.",
        ),
    ] = DEFAULT_PROJECT_DIRECTORY,
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose", help="Log the main stages, their durations and decisions on stderr."
        ),
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Label the few camera-trap photos that teach most, and let a model label the rest.

    Start with `init PHOTOS`. After that, `status` always names the next step.
    """
    context.obj = project
    if verbose:
        from camtrap_al.cli.verbose import enable_verbose_logging

        context.with_resource(enable_verbose_logging(context.invoked_subcommand))
    context.with_resource(backup.translate_database_errors(context))


def _format_error(error: Exception) -> str:
    """Return `error` as a single line for stderr."""
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return DISK_FULL_MESSAGE
        path_prefix = f"{error.filename2 or error.filename}: " if error.filename else ""
        reason = error.strerror or error
        return f"{path_prefix}{reason}. Check the path, its permissions and the drive."
    return " ".join(str(error).splitlines())


def _hoist_option(arguments: list[str], name: str, *, has_value: bool) -> list[str]:
    """Return `arguments` with the global option `name` before the command, as the parser needs."""
    for start, argument in enumerate(takewhile("--".__ne__, arguments)):
        if argument.partition("=")[0] == name:
            end = start + (2 if has_value and "=" not in argument else 1)
            if end <= len(arguments):
                return arguments[start:end] + arguments[:start] + arguments[end:]
    return arguments


def main() -> None:
    """Run the command in `sys.argv` and exit. Print usage, user and OS errors as one line."""
    warnings.formatwarning = format_warning
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows code page lacks some characters
            stream.reconfigure(errors="backslashreplace")
    try:
        arguments = _hoist_option(sys.argv[1:], "--project", has_value=True)
        arguments = _hoist_option(arguments, "--verbose", has_value=False) or ["--help"]
        sys.exit(app(arguments, prog_name="camtrap-al", standalone_mode=False))
    except typer.TyperException as error:
        command = context.command_path if (context := getattr(error, "ctx", None)) else "camtrap-al"
        print_message(f"Error: {' '.join(error.format_message().split())} See `{command} --help`.")
        sys.exit(error.exit_code)
    except (UserError, OSError) as error:
        if os.environ.get("CAMTRAP_AL_TRACEBACK"):
            raise
        print_message(f"Error: {_format_error(error)}")
        sys.exit(1)
