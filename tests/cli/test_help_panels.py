"""The panels of `--help`, and the command reference that is generated from them."""

import re
import runpy
import subprocess
import sys

import pytest
import typer

from camtrap_al.cli.app import COMMANDS_BY_PANEL, app
from tests.conftest import REPOSITORY_ROOT

COMMANDS = typer.main.get_command(app).commands


def test_root_help_lists_each_command_once_in_ordered_panels(cli):
    text = cli("--help").stdout
    assert re.findall(r"^(\w.*):$", text, re.MULTILINE) == ["Options", *COMMANDS_BY_PANEL]
    names = re.findall(r"^  (\w+)  ", text, re.MULTILINE)
    assert sorted(names) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_help_lists_every_option(cli, name):
    text = cli(name, "--help").stdout
    options = [
        parameter.opts[0]
        for parameter in COMMANDS[name].params
        if parameter.param_type_name == "option"
    ]
    assert sorted(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)) == sorted(options)


def test_option_is_listed_under_its_panel(cli):
    default_panel, team_panel = cli("review", "--help").stdout.split("Team access:")
    assert "--port" in default_panel and "--listen" in team_panel


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "camtrap_al", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "camtrap_al.cli.app" in imports
    assert not re.search(r"\| +(PIL|logging|numpy|rich)$", imports, re.MULTILINE)


def test_command_reference_is_current():
    generator = runpy.run_path(str(REPOSITORY_ROOT / "docs/generate_commands.py"))
    page = generator["OUTPUT_PATH"].read_text(encoding="utf-8")
    assert page == generator["render_page"](), "Run `python docs/generate_commands.py`."
