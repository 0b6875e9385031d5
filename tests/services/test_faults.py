"""Tests of SIGKILL, a full disk and concurrent commands, in real processes."""

import multiprocessing
import os
import random
import shutil
import signal
import sys
import time
from contextlib import contextmanager

import pytest

from camtrap_al.storage.project import Project
from tests.conftest import CliRunner
from tests.projects import write_rows
from tests.services.memory_cards import write_card

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and resource limits")

KILLS_PER_COMMAND = 50


@pytest.fixture(scope="module")
def process_context():
    """A fork server with the imports preloaded, so that kills interrupt the command itself."""
    context = multiprocessing.get_context("forkserver")
    services = ("ingestion.workflow", "querying.next_sheet", "annotation.importing", "status")
    context.set_forkserver_preload(
        [
            "tests.services.test_faults",
            "camtrap_al.cli.app",
            "camtrap_al.embedding.pipeline",
            "camtrap_al.learning.policies.vig",
            "scipy.sparse.csgraph",
            *(f"camtrap_al.services.{module}" for module in services),
        ]
    )
    return context


def run_command(project, arguments, pipe=None, max_file_size=None):
    from camtrap_al.services.ingestion import embedding

    embedding.SAVE_INTERVAL_SECONDS = 0  # many saves, as in a long run
    if max_file_size:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
    if pipe:
        pipe.send(True)
    run = CliRunner(project).run_command(*arguments)
    if pipe:
        pipe.send(run.stderr)
    os._exit(run.exit_code)


@contextmanager
def start_command(process_context, project, arguments, **limits):
    parent_pipe, child_pipe = process_context.Pipe()
    process = process_context.Process(
        target=run_command, args=(project, arguments, child_pipe), kwargs=limits
    )
    process.start()
    parent_pipe.recv()
    yield process, parent_pipe
    process.join()


def read_project_state(project_directory):
    """Return the user-visible state of the project, excluding edit timestamps."""
    with Project(project_directory) as project:
        assert project.db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        batch = project.batches.find_latest_batch()
        return {
            "photos": project.db.execute(
                "SELECT * FROM media LEFT JOIN frames ON media = id"
            ).fetchall(),
            "features": project.embeddings.read_frame_embeddings(
                project.media.load_catalog().ids
            ).tobytes(),
            "labels": {
                label.media_id: label.observations for label in project.labels.list_current_labels()
            },
            "edits": project.labels.get_last_edit_id(),
            "batch": batch and [task.media_id for task in batch.tasks],
        }


def read_labels(project_directory):
    with Project(project_directory) as project:
        return {
            label.media_id: label.observations for label in project.labels.list_current_labels()
        }


@pytest.fixture
def scenario(tmp_path, small_backbone):
    """Functions that set up a project for a command, and that copy that project."""
    root, cli = tmp_path / "photos", CliRunner(tmp_path / "before")
    write_card(root / "A", 8)

    def write_sheet(name, numbers):
        species = ["fox", "deer", "empty"]
        rows = [{"path": f"A/IMG_{n:04}.JPG", "label": species[n % 3]} for n in numbers]
        return write_rows(tmp_path / name, rows)

    def prepare_command(command):
        init = ["init", root, "--backbone", small_backbone]
        if command == "init":
            return init
        cli(*init)
        cli("label", write_sheet("confirmed.csv", range(1, 7)))
        if command == "add":
            write_card(root / "B", 6)
        if command == "label":
            return ["label", write_sheet("more.csv", range(7, 17))]
        return ["suggest", "--batch", 3] if command == "suggest" else ["add"]

    def copy_project(name):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
        if cli.project_directory.exists():
            shutil.copytree(cli.project_directory, tmp_path / name)
        return tmp_path / name

    return prepare_command, copy_project


@pytest.mark.slow
@pytest.mark.parametrize("command", ["init", "add", "label", "suggest"])
def test_rerun_after_kill_equals_uninterrupted_run(process_context, scenario, command):
    prepare_command, copy_project = scenario
    arguments, clean = prepare_command(command), copy_project("clean")
    confirmed = read_labels(clean) if clean.exists() else {}
    with start_command(process_context, clean, arguments):
        start_time = time.monotonic()
    duration = time.monotonic() - start_time
    expected = read_project_state(clean)
    rng, kill_count = random.Random(command), 0
    while kill_count < KILLS_PER_COMMAND:
        project = copy_project("killed")
        with start_command(process_context, project, arguments) as (process, _):
            process.join(rng.uniform(0, duration))
            process.kill()
        kill_count += process.exitcode == -signal.SIGKILL
        if Project.exists(project):
            assert read_labels(project) in (confirmed, expected["labels"])
        CliRunner(project)(*arguments)
        assert read_project_state(project) == expected


@pytest.mark.slow
@pytest.mark.parametrize("command", ["init", "add", "label", "suggest"])
def test_full_disk_reports_error_and_loses_no_labels(process_context, scenario, command):
    prepare_command, copy_project = scenario
    arguments, clean = prepare_command(command), copy_project("clean")
    confirmed = read_labels(clean) if clean.exists() else {}
    CliRunner(clean)(*arguments)
    expected, failure_count = read_project_state(clean), 0
    for max_file_size in (1_000, 33_000, 60_000, 150_000):
        project = copy_project("full")
        with start_command(process_context, project, arguments, max_file_size=max_file_size) as (
            process,
            pipe,
        ):
            message = pipe.recv()
        if process.exitcode:
            failure_count += 1
            assert "disk" in message.splitlines()[-1]
            assert not Project.exists(project) or read_labels(project) == confirmed
        CliRunner(project)(*arguments)
        assert read_project_state(project) == expected
    assert failure_count


def test_concurrent_commands_lose_no_labels(process_context, survey, tmp_path):
    rows = [{"path": path, "label": name} for path, name in survey.true_labels.items()][:120]
    sheets = [write_rows(tmp_path / f"{n}.csv", rows[n::6]) for n in range(6)]
    commands = [["label", file, "--vouch"] for file in sheets]  # labels may equal predictions
    commands[2:2] = [["suggest"], ["status"], ["export", "--out", tmp_path / "all.csv"]]
    running = [
        process_context.Process(target=run_command, args=(survey.project_directory, arguments))
        for arguments in commands
    ]
    for process in running:
        process.start()
    for process in running:
        process.join()
    assert [process.exitcode for process in running] == [0] * len(commands)
    assert len(read_labels(survey.project_directory)) == len(rows)
