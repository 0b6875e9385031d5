"""Atomic and durable file writes."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

# Called with the complete temporary file just before `write_atomically` renames it.
pre_replace_hook: ContextVar[Callable[[Path], None]] = ContextVar(
    "before_replace", default=lambda temporary_path: None
)


def sync_to_disk(descriptor: int) -> None:
    """Block until the content of the file `descriptor` is on persistent storage."""
    os.fsync(descriptor)
    if sys.platform == "darwin":  # macOS's fsync does not flush the drive's write cache
        import fcntl

        with suppress(OSError):  # network and some external drives lack F_FULLFSYNC
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path that is synced and renamed to `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as stream:
            sync_to_disk(stream.fileno())
        pre_replace_hook.get()(temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
