"""Fixtures and helpers that all tests share."""

import json
import os
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# huggingface_hub's HTTP client raises OverflowError for a timeout above 24 days, so override any
# value that is inherited from the environment.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"

REPOSITORY_ROOT = Path(__file__).parent.parent
SAMPLE_DIRECTORY = REPOSITORY_ROOT / "sample_data"


@dataclass
class CommandResult:
    """The exit code and captured output of one command."""

    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        """The parsed JSON value of `stdout`."""
        return json.loads(self.stdout)


class CliRunner:
    """Runs the CLI entry point in this process, on the project in `project_directory`."""

    def __init__(self, project_directory):
        self.project_directory = project_directory

    def run_command(self, *arguments):
        """Run the command `arguments` and return its result, whatever its exit code."""
        from camtrap_al.cli.app import main

        stdout, stderr = StringIO(), StringIO()
        argv = ["camtrap-al", "--project", *map(str, (self.project_directory, *arguments))]
        with (
            patch.object(sys, "argv", argv),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
            pytest.raises(SystemExit) as exit_info,
        ):
            main()
        return CommandResult(exit_info.value.code or 0, stdout.getvalue(), stderr.getvalue())

    def __call__(self, *arguments):
        """Run the command `arguments`, assert that it succeeds, and return its result."""
        result = self.run_command(*arguments)
        assert result.exit_code == 0, result.stderr
        return result

    def expect_error(self, *arguments):
        """Run the command `arguments` and return its stderr.

        Asserts that it fails with a one-line message and leaves the database unchanged.
        """
        initial_dump = dump_database(self.project_directory)
        result = self.run_command(*arguments)
        assert result.exit_code != 0, result.stdout
        assert len(result.stderr.strip().splitlines()) == 1, result.stderr
        assert dump_database(self.project_directory) == initial_dump
        return result.stderr


def dump_database(project_directory):
    """Return the SQL dump of the project in `project_directory`, or None if there is none."""
    from camtrap_al.storage.project import Project

    if not Project.exists(project_directory):
        return None
    with Project(project_directory) as project:
        return list(project.db.iterdump())


@pytest.fixture
def cli(tmp_path):
    """A `CliRunner` for the project in `tmp_path / "project"`."""
    return CliRunner(tmp_path / "project")


@pytest.fixture
def survey(tmp_path):
    """A project of 300 media with synthetic embeddings, in the directory that `cli` uses."""
    from tests.projects import create_synthetic_survey

    return create_synthetic_survey(tmp_path)


@pytest.fixture(scope="session")
def embedded_sample(tmp_path_factory):
    """The sample survey, embedded once per session by the real backbone. Treat it as read-only."""
    project_directory = tmp_path_factory.mktemp("sample") / "project"
    CliRunner(project_directory)("init", SAMPLE_DIRECTORY / "photos", "--speed", "fast")
    return project_directory


@pytest.fixture
def sample_project(embedded_sample, tmp_path):
    """A writable copy of `embedded_sample`, in the directory that `cli` uses."""
    return Path(shutil.copytree(embedded_sample, tmp_path / "project"))


@pytest.fixture(scope="session")
def small_backbone(tmp_path_factory):
    """The weights file of a minimal timm network, for tests that embed repeatedly."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("weights") / "test_resnet.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), file)
    return file


@pytest.fixture(scope="session")
def shared_directory():
    """The directory of real images and format samples, which is outside the repository."""
    directory = REPOSITORY_ROOT.parent / "shared"
    if not directory.is_dir():
        pytest.skip("needs the real data in ../shared")
    return directory
