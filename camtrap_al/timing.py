"""Log the duration of a stage of work."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def log_duration(logger: logging.Logger, stage: str) -> Iterator[None]:
    """Log the wall time of `stage` to `logger` at debug level. It also works as a decorator."""
    start_time = time.perf_counter()
    try:
        yield
    finally:
        logger.debug("%s took %.3f s", stage, time.perf_counter() - start_time)
