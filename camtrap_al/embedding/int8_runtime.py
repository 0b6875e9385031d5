"""Run DINOv2 on the CPU in 8-bit precision, from a cached ONNX graph."""

import functools
import mmap
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from filelock import FileLock

from camtrap_al.atomic import write_atomically
from camtrap_al.domain.embedding import EMBEDDING_VERSION
from camtrap_al.embedding.downloads import get_cache_directory
from camtrap_al.embedding.runtime import CPU, Tokens
from camtrap_al.embedding.torch_runtime import copy_with_input_size


class Int8Runtime:
    """A `Runtime` that uses one core per call, so that concurrent threads do not contend."""

    def __init__(self, graph: Path | bytes, size: int) -> None:
        self.size = size
        self.device = CPU
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, images: np.ndarray) -> Tokens:
        """Return the tokens of `images`, uint8 [n, size, size, 3]."""
        outputs = [self._session.run(None, {"picture": image}) for image in images]
        return Tokens(*(torch.from_numpy(np.stack(part)) for part in zip(*outputs, strict=True)))


def get_or_build_graph(
    load_network: Callable[[], torch.nn.Module],
    digest: str,
    size: int,
    layers: tuple[int, ...] = (),
) -> Path | bytes:
    """Return the cached graph file for `digest`, `size` and `layers`, building it if needed.

    `load_network` is called only if no valid file is cached. If the cache is not writable, the
    serialised graph is returned instead.
    """

    @functools.cache
    def build_graph() -> bytes:
        from camtrap_al.embedding.int8_graph import build_int8_graph

        return build_int8_graph(copy_with_input_size(load_network(), size), size, layers)

    try:
        return _get_cached_graph_file(
            build_graph, "_".join(map(str, (digest, size, *layers, EMBEDDING_VERSION)))
        )
    except OSError:  # a shared cache may be read-only, or a disk full
        return build_graph()


def _get_cached_graph_file(build_graph: Callable[[], bytes], stem: str) -> Path:
    """Return the cache file named by `stem` and its checksum, writing it if absent or corrupt."""
    directory = get_cache_directory()

    def find_valid_file() -> Path | None:
        files = (file for file in directory.glob(f"{stem}-*.onnx") if file.stat().st_size)
        return next(
            (file for file in files if file.stem == f"{stem}-{_compute_checksum(file)}"), None
        )

    if file := find_valid_file():
        return file
    with FileLock(directory / f"{stem}.lock"):  # the workers of a cluster start together
        if not (file := find_valid_file()):
            file = directory / f"{stem}-{zlib.crc32(build_graph())}.onnx"
            with write_atomically(file) as temporary_path:
                temporary_path.write_bytes(build_graph())
    return file


def _compute_checksum(file: Path) -> int:
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return zlib.crc32(data)
