"""Run `camtrap-al` as a subprocess, and measure its time and memory."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

EXECUTABLE = Path(sys.executable).with_name("camtrap-al")


@dataclass(frozen=True)
class ProcessMeasurement:
    """The wall time, peak memory, output and CPU time of one process."""

    seconds: float
    peak_megabytes: float  # peak resident memory
    stdout: str
    cpu_seconds: float


def measure_process(*command: object) -> ProcessMeasurement:
    """Run `command` and return its measurement. Exit with its stderr if it fails."""
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen([*map(str, command)], stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed: {stderr.read()}")
        return ProcessMeasurement(
            seconds, usage.ru_maxrss / 1000, stdout.read(), usage.ru_utime + usage.ru_stime
        )


def measure_command(project: Path, *arguments: object) -> ProcessMeasurement:
    """Run `camtrap-al` with `arguments` on `project`, and return its measurement."""
    return measure_process(EXECUTABLE, "--project", project, *arguments)
