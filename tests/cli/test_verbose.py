"""The log of `--verbose`."""

import logging
import re

import pytest

from camtrap_al.cli.verbose import enable_verbose_logging


@pytest.mark.parametrize("arguments", [("--verbose", "suggest"), ("suggest", "--verbose")], ids=str)
def test_verbose_logs_on_stderr_for_one_run_only(cli, survey, arguments):
    survey.record_true_labels(survey.list_paths(held_out=False)[::6])
    verbose_result = cli(*arguments, "--json")
    default_result = cli("suggest", "--json")
    assert re.search(r"Training took \d+\.\d+ s", verbose_result.stderr)
    assert "Command suggest took" in verbose_result.stderr
    assert default_result.stderr == ""
    assert verbose_result.json == default_result.json


def test_log_record_is_one_line_without_control_characters(capsys):
    with enable_verbose_logging("status"):
        logging.getLogger("camtrap_al.storage").debug("Camera %s", "a\nError:\x1b[2J")
    assert capsys.readouterr().err.splitlines()[0].endswith("Camera a?Error:?[2J")
