"""The progress display, in a terminal and in a log file."""

import io
import sys
from contextlib import redirect_stderr
from types import SimpleNamespace

from camtrap_al.cli import progress
from camtrap_al.cli.terminal import print_message, print_result


class TerminalStream(io.StringIO):
    """A text buffer that reports itself as a terminal."""

    def isatty(self):
        return True


def test_plain_lines_are_rate_limited(monkeypatch, capsys):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(progress, "time", clock)
    with progress.show_progress("Embedding", 1000) as advance:
        for index in range(1, 1001):
            clock.seconds = index / 20
            advance()
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert stderr.splitlines() == [
        "Embedding: 0/1,000 photos",
        "Embedding: 600/1,000 photos, 20.0/s, 0:00:20 left",
        "Embedding: 1,000/1,000 photos, 20.0/s",
    ]


def test_bar_keeps_messages_literal_and_results_on_stdout(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    with redirect_stderr(TerminalStream()) as terminal:
        with progress.show_progress("Embedding", 2) as advance:
            advance()
            print_message("cam[/b]")
            print_result("result")
            advance()
        assert sys.stderr is terminal
    assert "2/2" in terminal.getvalue() and "cam[/b]" in terminal.getvalue()
    assert capsys.readouterr().out == "result\n"
