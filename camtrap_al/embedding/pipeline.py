"""Stream media through the embedders, on local threads or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import cached_property
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import torch

from camtrap_al.domain.embedding import EmbeddingConfig
from camtrap_al.domain.embedding_tasks import (
    CropResult,
    CropTask,
    EmbeddingFailure,
    EmbeddingResult,
    EmbeddingTask,
)
from camtrap_al.domain.errors import UserError
from camtrap_al.embedding import cluster
from camtrap_al.embedding.burst_embedder import BurstEmbedder
from camtrap_al.embedding.crop_selection import split_burst
from camtrap_al.embedding.decoding import Decoder, ProcessDecoder
from camtrap_al.embedding.runtime import select_device
from camtrap_al.embedding.torch_runtime import GPU_BATCH_SIZE

EXTRA_IO_THREADS = 2  # keep the cores busy while other threads block on reads
MAX_THREADS = 20  # each holds decoded images, so this bounds memory
MEDIA_PER_GPU_TASK = 6 * GPU_BATCH_SIZE  # their crops fill about one GPU batch


class EmbeddingPipeline:
    """Runs embedding tasks in parallel, on `device` or on the cluster of `scheduler`.

    Each task has one result, in no fixed order. An unreadable file gives an `EmbeddingFailure` and
    raises no exception.
    """

    def __init__(
        self, config: EmbeddingConfig, scheduler: str | None = None, device: str | None = None
    ) -> None:
        self._config, self._scheduler, self._device_name = config, scheduler, device

    def embed_bursts(
        self, bursts: Iterable[Sequence[EmbeddingTask]]
    ) -> Iterator[list[EmbeddingResult | EmbeddingFailure]]:
        """Yield lists of results for `bursts`. Each list has whole bursts or burst segments."""
        segments = (segment for burst in bursts for segment in split_burst(burst))
        return self._run_batches(
            BurstEmbedder.embed_bursts,
            _batch_by_size(segments, len, self._get_batch_size(MEDIA_PER_GPU_TASK)),
        )

    def embed_crops(
        self, tasks: Iterable[CropTask]
    ) -> Iterator[list[CropResult | EmbeddingFailure]]:
        """Yield lists of results for the crop `tasks`."""
        batches = _batch_by_size(tasks, lambda task: 1, self._get_batch_size(GPU_BATCH_SIZE))
        return self._run_batches(BurstEmbedder.embed_crops, batches)

    @cached_property
    def _device(self) -> torch.device:
        return select_device(self._device_name)

    @cached_property
    def _embedder(self) -> BurstEmbedder:
        return BurstEmbedder(self._config, self._device)

    def _get_batch_size(self, gpu_batch_size: int) -> int:
        if self._scheduler:
            return cluster.MEDIA_PER_TASK
        return 1 if self._device.type == "cpu" else gpu_batch_size

    def _run_batches[T](
        self, method: Callable[..., T], batches: Iterator[list[Any]]
    ) -> Iterator[T]:
        if self._scheduler:
            return cluster.run_tasks(
                method, batches, self._config, self._scheduler, self._device_name
            )
        return self._run_locally(method, batches)

    def _run_locally[T](
        self, method: Callable[..., T], batches: Iterator[list[Any]]
    ) -> Iterator[T]:
        embedder, core_count = self._embedder, torch.get_num_threads()
        thread_count = min(core_count + EXTRA_IO_THREADS, MAX_THREADS)
        decoders: SimpleQueue[Decoder] = SimpleQueue()
        for _ in range(thread_count):
            decoders.put(Decoder() if self._device.type == "cpu" else ProcessDecoder())

        def run_batch(batch: list[Any]) -> T:
            decoder = decoders.get()
            try:
                return method(embedder, batch, decoder)
            finally:
                decoders.put(decoder)

        pool = ThreadPoolExecutor(thread_count)
        torch.set_num_threads(1)  # parallelism across images is faster than within one image
        try:
            running = {pool.submit(run_batch, batch) for batch in islice(batches, 2 * thread_count)}
            while running:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                running |= {pool.submit(run_batch, batch) for batch in islice(batches, len(done))}
                for future in done:
                    yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(core_count)
            while not decoders.empty():
                decoders.get().close()


def embed_file(file: Path, config: EmbeddingConfig) -> EmbeddingResult:
    """Return the embeddings of `file` under `config`, with a crop regardless of objectness.

    The file need not belong to a project. Raise `UserError` if it cannot be embedded.
    """
    embedder, decoder = BurstEmbedder(config, select_device("cpu")), Decoder()
    (result,) = embedder.embed_bursts([[EmbeddingTask(0, file)]], decoder, crop_all=True)
    if isinstance(result, EmbeddingFailure):
        raise UserError(f"{file} cannot be used as an example: {result.error}.")
    return result


def _batch_by_size[T](
    items: Iterable[T], get_size: Callable[[T], int], min_size: int
) -> Iterator[list[T]]:
    """Yield consecutive batches of `items` of total size `min_size` or more, then the remainder."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + get_size(item)) >= min_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
