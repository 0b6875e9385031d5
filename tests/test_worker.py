"""Task execution, crash recovery and shutdown of `WorkerProcess`."""

import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from camtrap_al.domain.errors import UserError
from camtrap_al.worker import WorkerProcess


@pytest.fixture
def worker():
    with closing(WorkerProcess("It stopped.")) as worker_process:
        yield worker_process


def test_tasks_share_process_and_propagate_exceptions(worker):
    worker_pid = worker.submit(os.getpid).result()
    with pytest.raises(ValueError, match="fox"):
        worker.submit(int, "fox").result()
    assert worker.submit(os.getpid).result() == worker_pid != os.getpid()


def test_crash_fails_task_and_next_task_restarts_process(worker):
    with pytest.raises(UserError, match="It stopped"):
        worker.submit(os._exit, 1).result()
    assert worker.submit(abs, -2).result() == 2


def test_close_terminates_running_task(worker):
    worker_pid = worker.submit(os.getpid).result()
    future = worker.submit(time.sleep, 3600)
    worker.close()
    assert isinstance(future.exception(), UserError)
    assert not psutil.pid_exists(worker_pid)


def test_process_exits_when_parent_is_killed():
    script = (
        "import os, time; from camtrap_al.worker import WorkerProcess\n"
        "worker = WorkerProcess('')\n"
        "print(worker.submit(os.getpid).result(), flush=True)\n"
        "worker.submit(time.sleep, 3600).result()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        parent.kill()
        parent.communicate(timeout=60)  # the pipe stays open until the worker exits
