"""Run a whole survey on the sample, in a new `demo-project/`: python -m sample_data.demo"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

SAMPLE_DIRECTORY = Path(__file__).parent
PROJECT = Path("demo-project")
MAX_SHEETS = 20


def run_module(*arguments: object, stdout: int | None = None) -> bytes:
    """Run `python -m` with `arguments`, and return its output if `stdout` is a pipe."""
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=stdout).stdout


def run_command(*arguments: object, stdout: int | None = None) -> bytes:
    """Run camtrap-al with `arguments` on the demo project, and return as `run_module` does."""
    return run_module("camtrap_al", "--project", PROJECT, *arguments, stdout=stdout)


def main() -> None:
    """Label the sample from its answer file, and write the labels and the report."""
    shutil.rmtree(PROJECT, ignore_errors=True)
    run_command("init", SAMPLE_DIRECTORY / "photos", "--speed", "fast")
    sheet = PROJECT / "sheet.csv"
    for _ in range(MAX_SHEETS):
        run_command("suggest", "--finish", "--out", sheet)
        run_module("sample_data.answer", sheet)
        run_command("label", sheet)
        if json.loads(run_command("status", "--json", stdout=subprocess.PIPE))["finished"]:
            break
    else:
        sys.exit(f"The survey is not finished after {MAX_SHEETS} sheets.")
    run_command("deployments", SAMPLE_DIRECTORY / "deployments.csv")
    run_command("export", "--out", PROJECT / "labels.csv")
    run_command("report", "--out", PROJECT / "report.html")
    run_command("status")


if __name__ == "__main__":
    main()
