"""A worker process for CPU-bound tasks that would block this process's threads."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from camtrap_al.domain.errors import UserError


class WorkerProcess:
    """Runs module-level functions sequentially in one process, which keeps state between them.

    The process exits when its parent does, even if the parent is killed. If it crashes, its pending
    tasks fail with `UserError(crash_message)` and the next task starts a new process.
    """

    def __init__(self, crash_message: str, niceness: int = 0) -> None:
        self._crash_message, self._niceness = crash_message, niceness
        self._pool_lock = threading.Lock()
        self._context = multiprocessing.get_context("spawn")
        self._child_pipe, self._parent_pipe = self._context.Pipe(duplex=False)
        self._pool = self._create_pool()

    def submit[**P, T](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        """Queue `function(*args, **kwargs)` in the process and return a future for its result."""
        with self._pool_lock:
            try:
                pool_future = self._pool.submit(function, *args, **kwargs)
            except BrokenProcessPool:
                self._pool = self._create_pool()
                pool_future = self._pool.submit(function, *args, **kwargs)
        future: Future[T] = Future()
        pool_future.add_done_callback(lambda _: self._forward_result(pool_future, future))
        return future

    def close(self) -> None:
        """Terminate the process without waiting for a running task."""
        self._parent_pipe.close()
        self._pool.shutdown()
        self._child_pipe.close()

    def _create_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            1, self._context, _initialise_process, (self._child_pipe, self._niceness)
        )

    def _forward_result[T](self, pool_future: Future[T], future: Future[T]) -> None:
        error = pool_future.exception()
        with suppress(InvalidStateError):  # the caller has cancelled it
            if isinstance(error, BrokenProcessPool):
                future.set_exception(UserError(self._crash_message))
            elif error:
                future.set_exception(error)
            else:
                future.set_result(pool_future.result())


def _initialise_process(parent_pipe: Connection, niceness: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl+C and closes the pipe
    if hasattr(os, "nice"):
        os.nice(niceness)
    threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()


def _exit_with_parent(parent_pipe: Connection) -> None:
    wait([parent_pipe])  # no data is sent, so this returns only at EOF
    os._exit(0)
