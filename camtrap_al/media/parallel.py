"""Read files in worker processes. Tag parsing is pure Python, so threads would not scale."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.worker import WorkerProcess

MIN_PARALLEL_FILES = 3000
MAX_PROCESSES = 4
FILES_PER_TASK = 200

_WORKER_STOPPED_MESSAGE = (
    "A process that reads photos was stopped. Run the same command again to carry on."
)


def read_files[T](
    read: Callable[[Path], T], root: Path, paths: Sequence[str]
) -> Iterator[T | UnreadableMediaError]:
    """Yield the result of `read`, or its `UnreadableMediaError`, for each of `paths` in order.

    `paths` are relative to `root`. `read` must be a module-level function, so that it can be
    pickled.
    """
    tasks = (
        paths[start : start + FILES_PER_TASK] for start in range(0, len(paths), FILES_PER_TASK)
    )
    if len(paths) < MIN_PARALLEL_FILES:
        for task in tasks:
            yield from _read_chunk(read, root, task)
        return
    with ExitStack() as stack:
        worker_count = min(os.cpu_count() or 1, MAX_PROCESSES)
        workers = [
            stack.enter_context(closing(WorkerProcess(_WORKER_STOPPED_MESSAGE)))
            for _ in range(worker_count)
        ]
        pending: deque[Future[list[T | UnreadableMediaError]]] = deque()
        for worker, task in zip(cycle(workers), tasks):
            pending.append(worker.submit(_read_chunk, read, root, task))
            if len(pending) > 4 * worker_count:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _read_chunk[T](
    read: Callable[[Path], T], root: Path, paths: Sequence[str]
) -> list[T | UnreadableMediaError]:
    results: list[T | UnreadableMediaError] = []
    for path in paths:
        try:
            results.append(read(root / path))
        except UnreadableMediaError as error:
            # A new exception has no traceback, which would keep stack frames alive.
            results.append(UnreadableMediaError(str(error)))
    return results
