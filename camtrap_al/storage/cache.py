"""Caches of recomputable files and arrays. File names have a checksum, to detect corruption."""

import hashlib
import logging
import os
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

logger = logging.getLogger(__name__)


BLOCK_BYTES = 1 << 20

type Arrays = Mapping[str, np.ndarray]


class FileCache:
    """A directory with the latest file of each kind, named `KIND-KEY-CHECKSUM.SUFFIX`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def find_file(self, kind: str, key: str = "*") -> Path | None:
        """Return the newest valid file with `kind` and `key` (a glob pattern), or None."""
        with suppress(OSError):
            files = self.directory.glob(f"{kind}-{key}-*")
            for file in sorted(files, key=lambda file: -file.stat().st_mtime_ns):
                if file.stem.endswith(_compute_checksum(file)):
                    logger.debug("Cache hit for %s", kind)
                    return file
        logger.debug("Cache miss for %s", kind)
        return None

    def save_file(self, kind: str, key: str, suffix: str, write: Callable[[Path], object]) -> None:
        """Cache the file that `write(path)` creates under `kind` and `key`; delete older files.

        `OSError` is ignored: a full or read-only disk only causes a cache miss later.
        """
        temporary_path = self.directory / f".{kind}.{os.getpid()}.{id(write)}{suffix}"
        with suppress(OSError):
            self.directory.mkdir(exist_ok=True)
            try:
                write(temporary_path)
                file = temporary_path.replace(
                    self.directory / f"{kind}-{key}-{_compute_checksum(temporary_path)}{suffix}"
                )
            finally:
                temporary_path.unlink(missing_ok=True)
            for outdated in set(self.directory.glob(f"{kind}[-.]*")) - {file}:
                with suppress(OSError):  # Windows cannot delete a file that is open
                    outdated.unlink()


class ArrayCache:
    """Caches one set of named NumPy arrays for each kind, under a key for their inputs.

    `mapped` names one large array of the set. It is stored in a file of its own, whose kind is that
    name, and is loaded as a read-only memory map.
    """

    def __init__(self, files: FileCache) -> None:
        self._files = files

    def load_or_compute(
        self, kind: str, key: str, compute: Callable[[], Arrays], *, mapped: str | None = None
    ) -> dict[str, np.ndarray]:
        """Return the arrays under `kind` and `key`; on a miss, cache and return `compute()`.

        An empty result is not cached.
        """
        arrays = self.load_arrays(kind, key, mapped=mapped)
        if arrays is None:
            arrays = dict(compute())
            if arrays:
                self.save_arrays(kind, key, arrays, mapped=mapped)
        return arrays

    def load_arrays(
        self, kind: str, key: str, *, mapped: str | None = None
    ) -> dict[str, np.ndarray] | None:
        """Return the arrays under `kind` and `key`, or None if a file is missing or corrupt."""
        if not (file := self._files.find_file(kind, key)):
            return None
        with np.load(file) as archive:
            arrays = dict(archive)
        if mapped:
            if not (mapped_file := self._files.find_file(mapped, key)):
                return None
            arrays[mapped] = np.load(mapped_file, mmap_mode="r")
        return arrays

    def save_arrays(
        self, kind: str, key: str, arrays: Arrays, *, mapped: str | None = None
    ) -> None:
        """Cache `arrays` under `kind` and `key`, replacing older arrays of that kind."""
        archived = {name: array for name, array in arrays.items() if name != mapped}
        self._files.save_file(kind, key, ".npz", lambda file: np.savez(file, **archived))
        if mapped:
            self._files.save_file(mapped, key, ".npy", lambda file: np.save(file, arrays[mapped]))


def compute_cache_key(*parts: object) -> str:
    """Return a 16-digit hexadecimal digest of `parts`: an array's bytes, or else the `repr`.

    An array must be a part of its own, because the `repr` of a large array omits elements.
    """
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:16]


def _compute_checksum(file: Path) -> str:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"
