"""The threads and processes behind the routes. A save waits only for the dispatcher's thread."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import Request
from camtrap_al.storage.media_index import MediaIndex
from camtrap_al.storage.project import Project
from camtrap_al.web import jobs
from camtrap_al.web.browsing import BrowseQuery, list_recent_edits, serialise_search_result
from camtrap_al.web.dispatcher import Dispatcher
from camtrap_al.web.permissions import MediaPermissions, User
from camtrap_al.worker import WorkerProcess

WORKER_STOPPED_MESSAGE = "The process that trains the model stopped, perhaps for lack of memory."
NICENESS = 5
CROP_EMBEDDING_NICENESS = 15
ANNOTATIONS_PER_CROP_EMBEDDING_RUN = 20


class Services:
    """Owns the dispatcher, the media index and the worker processes."""

    def __init__(self, project_directory: Path, default_request: Request, stack: ExitStack) -> None:
        """Start the threads and processes, which stop when `stack` closes."""
        self.project_directory = project_directory
        # Each worker reads this when it imports NumPy. The other cores serve requests.
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))
        self._dispatcher_thread, project = stack.enter_context(
            _start_project_thread(project_directory)
        )
        self._browse_thread, self._browse_project = stack.enter_context(
            _start_project_thread(project_directory)
        )
        self.model_worker = stack.enter_context(
            closing(WorkerProcess(WORKER_STOPPED_MESSAGE, NICENESS))
        )
        statistics_runner = stack.enter_context(
            closing(WorkerProcess(WORKER_STOPPED_MESSAGE, NICENESS))
        )
        self.permissions = MediaPermissions()
        self.dispatcher = self.submit_to_dispatcher(
            Dispatcher,
            project,
            self.model_worker,
            statistics_runner,
            self.permissions,
            default_request,
        ).result()
        self._index = MediaIndex(self._browse_project)
        self._prepare_index()
        self._crop_worker = stack.enter_context(
            closing(WorkerProcess(WORKER_STOPPED_MESSAGE, CROP_EMBEDDING_NICENESS))
        )
        self._stop_event = threading.Event()
        stack.callback(self._stop_event.set)
        if self._browse_thread.submit(
            lambda: self._browse_project.embedding_config.close_up
        ).result():
            threading.Thread(target=self._run_crop_embedding_loop, daemon=True).start()

    def _prepare_index(self) -> None:
        with suppress(RuntimeError):  # the server is stopping
            self._browse_thread.submit(self._index.warm_cache)

    def _run_crop_embedding_loop(self) -> None:
        """Embed crops of newly labelled and uncertain media, in a low-priority process."""
        count_at_last_run = -ANNOTATIONS_PER_CROP_EMBEDDING_RUN
        while not self._stop_event.wait(1):
            annotation_count = self.dispatcher.annotation_count
            if annotation_count - count_at_last_run >= ANNOTATIONS_PER_CROP_EMBEDDING_RUN:
                count_at_last_run = annotation_count
                # A failure is tolerable: without crop embeddings, accuracy is only slightly lower.
                with suppress(UserError, RuntimeError):
                    if self._crop_worker.submit(jobs.embed_crops, self.project_directory).result():
                        self._prepare_index()

    def submit_to_dispatcher[T](self, action: Callable[..., T], *arguments: object) -> Future[T]:
        """Schedule `action(*arguments)` on the dispatcher's thread, and return its future."""
        return self._dispatcher_thread.submit(action, *arguments)

    def search_media(self, query: BrowseQuery) -> Future[dict[str, Any]]:
        """Return a future of the page of results for `query`."""
        return self._browse_thread.submit(
            lambda: serialise_search_result(
                self._index.search_media(query, query.offset, query.tile_count)
            )
        )

    def get_filter_choices(self) -> Future[dict[str, list[str]]]:
        """Return a future of the camera and labeller names that a search can filter by."""
        return self._browse_thread.submit(self._index.get_filter_choices)

    def refresh_predictions(self) -> Future[None]:
        """Return the future of a job that updates the predictions. Searches run concurrently."""
        future = self.model_worker.submit(jobs.publish_predictions, self.project_directory)
        future.add_done_callback(lambda _: self._prepare_index())
        return future

    def list_recent_edits(self, user: User) -> Future[list[dict[str, Any]]]:
        """Return a future of the recent edits that `user` may see."""
        return self._browse_thread.submit(self._list_visible_edits, user)

    def _list_visible_edits(self, user: User) -> list[dict[str, Any]]:
        """Return the recent edits for `user`, each with only the media IDs visible to `user`."""
        rows = list_recent_edits(self._browse_project, user)
        media_ids = (media_id for row in rows for media_id in row["mediaIds"])
        visible_ids = self.permissions.find_visible_ids(self._browse_project, user, media_ids)
        return [
            row
            | {"mediaIds": [media_id for media_id in row["mediaIds"] if media_id in visible_ids]}
            for row in rows
        ]


@contextmanager
def _start_project_thread(project_directory: Path) -> Iterator[tuple[ThreadPoolExecutor, Project]]:
    """Yield a single-thread executor and a project opened on it, as SQLite requires."""
    with ThreadPoolExecutor(1) as executor:
        project = executor.submit(Project, project_directory).result()
        try:
            yield executor, project
        finally:
            executor.submit(project.__exit__)
