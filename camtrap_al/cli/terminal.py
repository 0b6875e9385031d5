"""Helpers for all commands: opening the project, and sanitised terminal output."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from camtrap_al.domain.errors import UserError

if TYPE_CHECKING:
    from camtrap_al.storage.project import Project

DEFAULT_PROJECT_DIRECTORY = Path("camtrap-project")
MAX_LISTED_ITEMS = 10

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Labeller = Annotated[
    str | None,
    typer.Option(
        envvar="CAMTRAP_AL_LABELLER",
        metavar="NAME",
        help="Your name, for the history. By default your login name.",
    ),
]

# Control characters, line separators and bidirectional overrides: with these, a file or species
# name could move the cursor, forge a line of output or reverse the text after it.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def open_project(context: typer.Context) -> Project:
    """Return the project that --project names. It is backed up and closed with `context`."""
    from camtrap_al.services.ingestion.grouping import refresh_clock_warnings
    from camtrap_al.storage.auto_backup import run_auto_backup
    from camtrap_al.storage.project import Project

    project = context.with_resource(Project(context.obj))
    context.with_resource(run_auto_backup(project.directory, project.db, print_message))
    refresh_clock_warnings(project)
    return project


def require_html_path(option: str, file: Path | None) -> None:
    """Raise `UserError`, naming `option`, unless `file` is None or the path of an HTML file."""
    if file and (file.is_dir() or file.suffix.lower() not in (".html", ".htm")):
        raise UserError(f"{option} {file}: the report is a web page. Give a name ending in .html.")


def format_command(context: typer.Context, command: str) -> str:
    """Return the command line that runs `command` on the project of `context`."""
    if context.obj == DEFAULT_PROJECT_DIRECTORY:
        return f"camtrap-al {command}"
    return f"camtrap-al --project {quote_argument(context.obj)} {command}"


def quote_argument(argument: object) -> str:
    """Return `argument` quoted for the shell of this platform."""
    if sys.platform == "win32":
        from subprocess import list2cmdline

        return list2cmdline([str(argument)])
    from shlex import quote

    return quote(str(argument))


def _replace_control_characters(text: object) -> str:
    return _CONTROL_CHARACTERS.sub("?", str(text))


def print_result(*lines: str) -> None:
    """Print each of `lines` on stdout, replacing control characters."""
    print(*map(_replace_control_characters, lines), sep="\n")


def print_message(*lines: str) -> None:
    """Print each of `lines` on stderr, replacing control characters."""
    print(*map(_replace_control_characters, lines), sep="\n", file=sys.stderr)


def format_warning(message: Warning | str, *_: object, **__: object) -> str:
    """Return `message` as one printable line. Libraries quote users' text in their warnings."""
    return f"Warning: {_replace_control_characters(message)}\n"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, which is pluralised unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_list(title: str, lines: Sequence[str], overflow_hint: str = "") -> None:
    """Print `title` and the first `MAX_LISTED_ITEMS` of `lines`, or nothing if `lines` is empty.

    `overflow_hint` is appended to the count of omitted lines.
    """
    if lines:
        print_result(f"{title}:")
        for line in lines[:MAX_LISTED_ITEMS]:
            print_result(f"  {line}")
        if len(lines) > MAX_LISTED_ITEMS:
            print_result(f"  and {len(lines) - MAX_LISTED_ITEMS:,} more{overflow_hint}")


def print_json(value: Any) -> None:
    """Print `value` as JSON on stdout, converting dataclasses, arrays and paths."""

    def serialise_item(item: Any) -> Any:
        if is_dataclass(item) and not isinstance(item, type):
            return asdict(item)
        return item.tolist() if hasattr(item, "tolist") else str(item)

    print(json.dumps(value, default=serialise_item, indent=2, allow_nan=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print `rows` as a table on stdout, without interpreting markup in the cells.

    A column is right-aligned if its name in `columns` starts with `>`.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(title) if title else None, title_justify="left", box=box.SIMPLE_HEAD)
    for name in columns:
        justify: Any = "right" if name.startswith(">") else "left"
        table.add_column(
            Text(_replace_control_characters(name.removeprefix(">"))),
            justify=justify,
            overflow="fold",
        )
    for row in rows:
        table.add_row(
            *(Text(_replace_control_characters("" if cell is None else cell)) for cell in row)
        )
    Console(width=None if sys.stdout.isatty() else 240).print(table)
