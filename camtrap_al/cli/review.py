"""The `review` command, and its subprocess for `init --review` and `add --review`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Annotated

import typer

from camtrap_al.cli.options import AttributeNames, Precision, print_withdrawn_count
from camtrap_al.cli.status import print_next_step
from camtrap_al.cli.terminal import (
    Labeller,
    format_command,
    open_project,
    print_message,
    print_result,
)

TEAM_PANEL = "Team access"

# Embedding runs at the lowest priority, so that the review server stays responsive.
EMBEDDING_NICENESS = 19


def review(
    context: typer.Context,
    batch: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many photos to pick between trainings.")
    ] = 20,
    precision: Precision = None,
    task: AttributeNames = None,
    port: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=65535,
            help="The port on this computer. By default 8642, or any free port if that is busy.",
        ),
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's address, on stdout.")
    ] = False,
    labeller: Labeller = None,
    share: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            rich_help_panel=TEAM_PANEL,
            help="Also serve a team, at this https address. Without it, only this computer can "
            "reach the page.",
        ),
    ] = None,
    certificate: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            rich_help_panel=TEAM_PANEL,
            help="The TLS certificate for that address. Without it, a reverse proxy must add TLS.",
        ),
    ] = None,
    key: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", rich_help_panel=TEAM_PANEL, help="The certificate's private key."
        ),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="IP:PORT", rich_help_panel=TEAM_PANEL, help="Where to listen for the team."
        ),
    ] = None,
) -> None:
    """Label in the browser until the survey is finished. The model learns in the background."""
    import threading
    import webbrowser

    from camtrap_al.domain.request import FinishRequest
    from camtrap_al.services.acceptance.guarantee import require_precision, set_precision
    from camtrap_al.services.annotation.recording import get_current_user
    from camtrap_al.services.media_root import MediaRoot
    from camtrap_al.services.prediction.attributes import train_attribute_learners
    from camtrap_al.services.prediction.snapshot import Snapshot
    from camtrap_al.web.addresses import parse_share_options
    from camtrap_al.web.links import find_blocked_volunteer
    from camtrap_al.web.server import run_server

    share_config = parse_share_options(share, certificate, key, listen)
    if precision is not None:
        require_precision(precision)

    def prepare_project() -> None:
        if precision is not None:
            withdrawn_count = project.acceptance.count_accepted_media(below_precision=precision)
            set_precision(project, precision)
            print_withdrawn_count(withdrawn_count)
        if name := find_blocked_volunteer(project, default_request.labeller or ""):
            print_message(
                f"The link of {name} does not work while you label under that name. Give "
                "--labeller another, or run `camtrap-al experts add` for it if the link is yours."
            )

    def print_address(address: str, one_time_address: str) -> None:
        print_result(address)
        sys.stdout.flush()
        print_message("Label at that address. Every label is saved at once; stop with Ctrl+C.")
        if share_config:
            proxy = ""
            if not share_config.certificate_path:
                proxy = f", through a proxy to port {share_config.listen_address[1]}"
            links = format_command(context, "links add NAME")
            print_message(
                f"The team's address is {share_config.origin}{proxy}. Give each a link:",
                f"  {links}",
            )
        if not no_browser:
            # For some browsers, `webbrowser.open` blocks until they exit.
            threading.Thread(target=webbrowser.open, args=[one_time_address], daemon=True).start()

    project = open_project(context)
    MediaRoot(project)  # raises before the server starts if the media root is missing
    if task:
        train_attribute_learners(Snapshot(project), task)  # validates the names
    default_request = FinishRequest(
        size=batch,
        attributes=tuple(task or ()),
        labeller=labeller or get_current_user(),
        in_browser=True,
    )
    run_server(
        project.directory, port, share_config, default_request, prepare_project, print_address
    )
    with redirect_stdout(sys.stderr):  # stdout is reserved for the address
        print_next_step(context, project)


@contextmanager
def manage_review_process(context: typer.Context) -> Iterator[Callable[[], None]]:
    """Yield a function that starts `review` as a subprocess and lowers this process's priority.

    Call it once the media have been scanned. Leaving the context blocks until the user stops the
    subprocess, or terminates it after an exception.
    """
    import os
    import signal
    import subprocess

    processes: list[subprocess.Popen[bytes]] = []

    def start_server() -> None:
        if not processes:
            command = [sys.executable, "-m", "camtrap_al", "--project", str(context.obj), "review"]
            if context.find_root().params["verbose"]:
                command.append("--verbose")
            processes.append(subprocess.Popen(command))
            if hasattr(os, "nice"):
                os.nice(EMBEDDING_NICENESS)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM must run `finally`
    try:
        yield start_server
        start_server()
        with suppress(KeyboardInterrupt):
            processes[0].wait()
    finally:
        for server in processes:
            with suppress(subprocess.TimeoutExpired):
                server.wait(1)  # the subprocess also receives Ctrl+C
            server.terminate()
            server.wait()
