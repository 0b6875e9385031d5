"""Progress on stderr: a live bar in a terminal, and an occasional plain line elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from functools import partial

from camtrap_al.cli.terminal import print_message

PLAIN_INTERVAL_SECONDS = 30
# Results arrive in batches, so a short window would make the rate and remaining time oscillate.
RATE_WINDOW_SECONDS = 300


def show_progress(
    title: str, total: int, unit: str = "photos"
) -> AbstractContextManager[Callable[[], None]]:
    """Return a context manager whose value advances a display of `total` steps by one step."""
    show = _show_bar if sys.stderr.isatty() else _show_lines
    return show(title, total, unit)


@contextmanager
def _show_bar(title: str, total: int, unit: str) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, ProgressColumn, Task, TimeRemainingColumn
    from rich.text import Text

    class RateColumn(ProgressColumn):
        def render(self, task: Task) -> Text:
            """Return the current rate of `task`, or nothing until it is known."""
            return Text(f"{task.speed:,.1f} {unit}/s" if task.speed else "")

    with Progress(
        "{task.description}",
        BarColumn(),
        "{task.completed:,}/{task.total:,}",
        RateColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True, soft_wrap=True),
        refresh_per_second=4,
        speed_estimate_period=RATE_WINDOW_SECONDS,
        redirect_stdout=False,  # results must stay on stdout, which may be a pipe
    ) as progress:
        yield partial(progress.advance, progress.add_task(title, total=total))


@contextmanager
def _show_lines(title: str, total: int, unit: str) -> Iterator[Callable[[], None]]:
    """Print a line on entry, on exit, and at most every `PLAIN_INTERVAL_SECONDS` in between."""
    start_time = last_print_time = time.monotonic()
    completed_count = 0

    def print_line() -> None:
        nonlocal last_print_time
        last_print_time = time.monotonic()
        line = f"{title}: {completed_count:,}/{total:,} {unit}"
        if completed_count and (elapsed_seconds := last_print_time - start_time):
            rate = completed_count / elapsed_seconds
            line += f", {rate:,.1f}/s"
            if completed_count < total:
                line += f", {timedelta(seconds=round((total - completed_count) / rate))} left"
        print_message(line)

    def advance() -> None:
        nonlocal completed_count
        completed_count += 1
        if time.monotonic() - last_print_time >= PLAIN_INTERVAL_SECONDS:
            print_line()

    print_line()
    try:
        yield advance
    finally:
        print_line()
