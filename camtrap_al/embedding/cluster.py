"""Run embedding tasks on a Dask cluster whose workers mount the media at the same paths."""

import functools
import threading
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from camtrap_al.domain.embedding import EmbeddingConfig
from camtrap_al.domain.embedding_tasks import (
    INVALID_EMBEDDING_ERROR,
    EmbeddingFailure,
    EmbeddingTask,
)
from camtrap_al.domain.errors import UserError
from camtrap_al.embedding.decoding import Decoder

if TYPE_CHECKING:
    from distributed import Client

    from camtrap_al.embedding.burst_embedder import BurstEmbedder

MEDIA_PER_TASK = 16  # approximate limit on the work repeated per thread after a worker is lost
CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 600  # a batch queue may take a while to start the first worker

_embedder_lock = threading.Lock()


def require_scheduler(address: str) -> None:
    """Raise `UserError` if Dask is not installed or no scheduler responds at `address`."""
    _connect_to_scheduler(address).close()


def run_tasks(
    method: Callable[..., Any],
    batches: Iterator[list[Any]],
    config: EmbeddingConfig,
    address: str,
    device: str | None,
) -> Iterator[Any]:
    """Yield `method(embedder, batch, decoder)` for each of `batches`, in order of completion.

    The scheduler at `address` runs them with an embedder for `config` on `device`. Two batches per
    worker thread are kept in flight, also as the cluster is resized.
    """
    with _connect_to_scheduler(address) as client:
        from distributed import KilledWorker, as_completed
        from distributed.client import CancelledError

        running = as_completed(loop=client.loop)
        try:
            _wait_for_worker(client, address)
            while True:
                free_slot_count = 2 * max(sum(client.nthreads().values()), 1) - running.count()
                for batch in islice(batches, max(free_slot_count, 0)):
                    running.add(
                        client.submit(_RemoteCall(method, batch, config, device), pure=False)
                    )
                if running.is_empty():
                    return
                for future in running.next_batch():
                    results = future.result()
                    for failure in (
                        result for result in results if isinstance(result, EmbeddingFailure)
                    ):
                        _require_shared_file_access(failure)
                    yield results
        except (KilledWorker, CancelledError, OSError) as error:
            raise UserError(
                f"The cluster at {address} failed ({type(error).__name__}). See its log, and give "
                "each worker 3 GB; then run the same command again to carry on."
            ) from error


class _RemoteCall:
    """A callable that hides its arguments from Dask, which would traverse and rebuild them."""

    def __init__(
        self,
        method: Callable[..., Any],
        batch: list[Any],
        config: EmbeddingConfig,
        device: str | None,
    ) -> None:
        self.method, self.batch, self.config, self.device = method, batch, config, device

    def __call__(self) -> Any:
        try:
            with _embedder_lock:
                embedder = _get_embedder(self.config, self.device)
            return self.method(embedder, self.batch, Decoder())
        except UserError as error:
            raise UserError(f"On a cluster worker: {error}") from None


@functools.lru_cache(maxsize=1)
def _get_embedder(config: EmbeddingConfig, device: str | None) -> BurstEmbedder:
    from camtrap_al.embedding.burst_embedder import BurstEmbedder
    from camtrap_al.embedding.runtime import select_device

    return BurstEmbedder(config, select_device(device))


def _require_shared_file_access(failure: EmbeddingFailure) -> None:
    """Raise `UserError` if the file that a worker could not read is readable locally.

    A worker without the drive must abort the run, or valid media would be marked unreadable.
    """
    (local_result,) = Decoder().open_media([EmbeddingTask(0, failure.task.file)], min_side=1)
    if not isinstance(local_result, str) and failure.error != INVALID_EMBEDDING_ERROR:
        raise UserError(
            f"A cluster worker cannot read {failure.task.file} ({failure.error}), though this "
            "machine can. Mount the photo folder at the same path on every worker."
        )


def _connect_to_scheduler(address: str) -> Client:
    try:
        from distributed import Client
    except ImportError:
        raise UserError(
            "--scheduler needs Dask. Install it here and on the workers: pip install distributed"
        ) from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give "
            "the address that it prints, such as tcp://10.0.0.5:8786."
        ) from error


def _wait_for_worker(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise UserError(
            f"The scheduler at {address} has no workers. Start some with `dask worker {address}`."
        ) from None
