"""End-to-end tests of the `camtrap-al` executable."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from sample_data.answer import fill_sheet
from tests.conftest import REPOSITORY_ROOT, SAMPLE_DIRECTORY
from tests.projects import read_rows, write_rows


def run_process(*command, **options):
    """Run `command`, assert that it succeeds, and return the completed process."""
    process = subprocess.run([*map(str, command)], capture_output=True, **options)
    assert process.returncode == 0, process.stderr.decode(errors="replace")
    return process


@pytest.mark.slow
def test_labelling_loop_reaches_accuracy_with_real_backbone(cli, sample_project, tmp_path):
    sheet = tmp_path / "sheet.csv"
    for _ in range(3):
        cli("suggest", "--holdout", 10, "--out", sheet)
        fill_sheet(sheet)
        cli("label", sheet)
    assert cli("evaluate", "--json").json["n_holdout"] == 30
    cli("export", "--format", "csv", "--out", tmp_path / "all.csv")
    truth = {row["path"]: row["label"] for row in read_rows(SAMPLE_DIRECTORY / "answers.csv")}
    rows = read_rows(tmp_path / "all.csv")
    is_correct = [row["label"] == truth[row["path"]] for row in rows if row["source"] == "model"]
    assert len(is_correct) == len(truth) - 90
    assert sum(is_correct) / len(is_correct) > 0.8


def test_lightweight_commands_do_not_import_torch_or_scipy(cli, survey, tmp_path):
    survey.record_true_labels(
        survey.list_paths(held_out=False)[::6] + survey.list_paths(held_out=True)
    )
    cli("evaluate")
    sheet = write_rows(tmp_path / "sheet.csv", [{"path": "cam01/IMG_00001.JPG", "label": "wolf"}])
    for command in (["--help"], ["suggest", "--help"], ["label", sheet], ["status"]):
        program = [sys.executable, "-X", "importtime", "-m", "camtrap_al"]
        imports = run_process(
            *program, "--project", survey.project_directory, *command
        ).stderr.decode()
        assert "camtrap_al.cli.app" in imports
        assert not re.search(r"\| +(torch|scipy)$", imports, re.MULTILINE)


def test_unencodable_name_is_printed_with_backslash_escapes(survey, tmp_path):
    sheet = write_rows(tmp_path / "sheet.csv", [{"path": "cam01/IMG_00001.JPG", "label": "狐[/b]"}])
    environment = os.environ | {
        "PYTHONIOENCODING": "cp1252",
        "CAMTRAP_AL_PROJECT": str(survey.project_directory),
    }
    for command in (["label", sheet, "--new-species", "狐[/b]"], ["status"], ["species"]):
        assert (
            b"\\u72d0[/b]"
            in run_process(sys.executable, "-m", "camtrap_al", *command, env=environment).stdout
        )


def test_project_option_is_accepted_after_command(survey):
    for option in (
        ["--project", survey.project_directory],
        [f"--project={survey.project_directory}"],
    ):
        assert (
            b"300 photos"
            in run_process(sys.executable, "-m", "camtrap_al", "status", *option).stdout
        )


def test_invalid_option_value_prints_one_line_error(cli, survey):
    assert "--help" in cli.expect_error("suggest", "--policy", "best")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_labelling_workflow(source, tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(REPOSITORY_ROOT / "camtrap_al", checkout / "camtrap_al")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY_ROOT / name, checkout)
    pip, pip_options = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation"]
    if source == "wheel":
        run_process(*pip, "wheel", *pip_options, "--wheel-dir", tmp_path, checkout)
        (package,) = tmp_path.glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
            run_process("git", *step, cwd=checkout)
        package = f"git+{checkout.as_uri()}"

    # A fresh environment that shares the dependencies, but not the editable install.
    venv_directory = tmp_path / "venv"
    venv.create(venv_directory)
    path_variables = {"base": venv_directory, "platbase": venv_directory}
    packages, scripts = (
        Path(sysconfig.get_path(name, "venv", path_variables)) for name in ("purelib", "scripts")
    )
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    install_command = scripts / "python", "-m", "pip", "install", "--ignore-installed"
    run_process(*install_command, *pip_options, package, cwd=venv_directory)
    shutil.rmtree(checkout, ignore_errors=True)
    import_result = run_process(
        scripts / "python", "-c", "import camtrap_al as c; print(c.__file__)", cwd=venv_directory
    )
    assert Path(import_result.stdout.decode().strip()).is_relative_to(venv_directory)

    for file in sorted((SAMPLE_DIRECTORY / "photos").rglob("*.JPG"))[::12]:
        copy = tmp_path / "photos" / file.relative_to(SAMPLE_DIRECTORY / "photos")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    program = scripts / "camtrap-al"
    run_process(program, "init", "photos", "--speed", "fast", cwd=tmp_path)
    run_process(program, "suggest", "--batch", 8, "--out", "sheet.csv", cwd=tmp_path)
    fill_sheet(tmp_path / "sheet.csv")
    run_process(program, "label", "sheet.csv", cwd=tmp_path)
    run_process(program, "evaluate", "--report", "report.html", cwd=tmp_path)
    run_process(program, "export", "--format", "csv", "--out", "all.csv", cwd=tmp_path)
    assert {row["source"] for row in read_rows(tmp_path / "all.csv")} == {"human", "model"}
