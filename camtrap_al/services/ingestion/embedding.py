"""Update a project's embeddings: embed pending media, and add missing crop embeddings."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from camtrap_al.domain.embedding import EmbeddingConfig, add_crop_stage
from camtrap_al.domain.embedding_tasks import (
    CropResult,
    CropTask,
    EmbeddingFailure,
    EmbeddingResult,
    EmbeddingTask,
)
from camtrap_al.domain.errors import UserError
from camtrap_al.services.ingestion.embedding_queue import (
    LABEL_COUNT_AT_LAST_SELECTION,
    invalidate_corrupt_frame_embeddings,
    iter_key_frames_without_crops,
    list_pending_bursts,
    select_priority_crops,
)
from camtrap_al.services.ingestion.grouping import GROUPING_STALE, publish_embeddings
from camtrap_al.services.media_root import MediaRoot
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

if TYPE_CHECKING:
    from camtrap_al.embedding.pipeline import EmbeddingPipeline

logger = logging.getLogger(__name__)


# Called with a title and a total; the context yields a function that advances the progress by one.
ProgressFactory = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

SAVE_INTERVAL_SECONDS = 3.0  # bounds the work lost if the process is killed
# Embeddings are published to other commands when their count doubles, or after the interval.
MIN_PUBLISH_COUNT = 100
PUBLISH_INTERVAL_SECONDS = 600.0
PRECOMPUTE_INPUTS_MIN_COUNT = 5000  # from this many media, model inputs are cached for `suggest`
BURSTS_PER_QUERY = 1000


@log_duration(logger, "Embedding")
def embed_pending_media(
    project: Project,
    progress: ProgressFactory,
    scheduler: str | None = None,
    device: str | None = None,
    on_message: Callable[[str], None] = lambda text: None,
    max_bursts: int | None = None,
) -> int:
    """Embed the pending media of `project`, and return how many got a frame embedding.

    `scheduler` and `device` select where the networks run. `max_bursts` limits the number of
    bursts. Missing crop embeddings are added too, but are not counted.
    """
    invalidate_corrupt_frame_embeddings(project)
    run = _EmbeddingRun(
        project,
        _try_add_crop_stage(project.embedding_config, on_message),
        progress,
        scheduler,
        device,
    )
    embedded_count = run.embed_bursts(list_pending_bursts(project)[:max_bursts])
    if run.config.close_up:
        run.add_missing_crops()
        run.add_priority_crops()
    return embedded_count


def embed_priority_crops(project_directory: Path) -> int:
    """Add crop embeddings for labelled and uncertain media, and return how many were added.

    Do nothing if the project in `project_directory` has no crop stage, has pending media, or its
    media root is unavailable.
    """
    with Project(project_directory) as project:
        if not project.embedding_config.close_up or project.inventory.count_pending_media():
            return 0
        try:
            MediaRoot(project)
        except UserError:
            return 0
        run = _EmbeddingRun(
            project, project.embedding_config, lambda title, total: nullcontext(lambda: None)
        )
        if added_count := run.add_priority_crops():
            _ = Snapshot(project).inputs
        return added_count


def _try_add_crop_stage(
    config: EmbeddingConfig, on_message: Callable[[str], None]
) -> EmbeddingConfig:
    """Return `config` with the crop stage added, if it applies and its weights are obtainable."""
    extended = add_crop_stage(config)
    if extended.close_up is None or config.close_up:
        return config
    from camtrap_al.embedding.backbone import require_weights

    on_message(
        "Adding close-ups by the large network, which names species better. Labels are kept."
    )
    try:
        require_weights(extended.close_up)
    except UserError as error:
        on_message(f"Carrying on without it. {error}")
        return config
    return extended


@dataclass
class _EmbeddingRun:
    """One run of the embedding pipeline, with incremental saves to `project`."""

    project: Project
    config: EmbeddingConfig  # stored in the project once its crop embeddings are complete
    progress: ProgressFactory
    scheduler: str | None = None
    device: str | None = None

    @cached_property
    def _pipeline(self) -> EmbeddingPipeline:
        from camtrap_al.embedding.pipeline import EmbeddingPipeline

        return EmbeddingPipeline(self.config, self.scheduler, self.device)

    def embed_bursts(self, bursts: list[list[int]]) -> int:
        """Embed `bursts`, which are lists of media ids, and return the number of successes."""
        if not bursts:
            return 0
        embedded_count, published_count, published_at = 0, 0, time.monotonic()
        initial_count = self.project.inventory.compute_totals().images
        with self.progress("Embedding", sum(map(len, bursts))) as advance:
            for results in _batch_by_time(
                self._pipeline.embed_bursts(self._iter_burst_tasks(bursts)), advance
            ):
                embedded_count += self._save_results(results)
                is_due = time.monotonic() - published_at > PUBLISH_INTERVAL_SECONDS
                if is_due or embedded_count - published_count >= max(
                    MIN_PUBLISH_COUNT, initial_count + published_count
                ):
                    self._publish_embeddings(
                        precompute_inputs=initial_count + embedded_count
                        >= PRECOMPUTE_INPUTS_MIN_COUNT
                    )
                    published_count, published_at = embedded_count, time.monotonic()
        if embedded_count > published_count:
            self._publish_embeddings()
        return embedded_count

    def add_missing_crops(self) -> None:
        """Recompute corrupt crop embeddings, and embed crops of bursts that lack the crop stage."""
        project, store = self.project, self.project.get_embedding_store(self.config)
        if corrupt_ids := store.find_corrupt_crop_embeddings().tolist():
            with project.write_transaction():
                store.delete_crop_embeddings(corrupt_ids)
            self._embed_crops(corrupt_ids)
        added_count = self._embed_crops([*iter_key_frames_without_crops(project, self.config)])
        if corrupt_ids or added_count or self.config != project.embedding_config:
            with project.write_transaction():
                project.configuration = replace(project.configuration, recipe=self.config)
                publish_embeddings(project)

    def add_priority_crops(self) -> int:
        """Embed the crops that `select_priority_crops` selects, and return how many were added."""
        media_ids, label_count = select_priority_crops(self.project)
        if added_count := self._embed_crops(media_ids):
            with self.project.write_transaction():
                self.project.state[LABEL_COUNT_AT_LAST_SELECTION] = label_count
                publish_embeddings(self.project)
        return added_count

    def _iter_burst_tasks(self, bursts: list[list[int]]) -> Iterator[list[EmbeddingTask]]:
        project, root = self.project, self.project.media_root
        for start in range(0, len(bursts), BURSTS_PER_QUERY):
            page = bursts[start : start + BURSTS_PER_QUERY]
            media_ids = [media_id for burst in page for media_id in burst]
            paths, boxes = (
                dict(project.media.iter_paths(media_ids)),
                project.detections.get_boxes(media_ids),
            )
            for burst in page:
                yield [
                    EmbeddingTask(media_id, root / paths[media_id], *boxes.get(media_id, (None, 0)))
                    for media_id in burst
                ]

    def _save_results(self, results: list[EmbeddingResult | EmbeddingFailure]) -> int:
        project, store = self.project, self.project.get_embedding_store(self.config)
        successes = [result for result in results if isinstance(result, EmbeddingResult)]
        failures = [result for result in results if isinstance(result, EmbeddingFailure)]
        if failures:
            MediaRoot(project)  # raises if the drive is disconnected, before media are marked
        with project.write_transaction():
            for result in successes:
                key_frame = result.detections[0]
                project.inventory.mark_media_embedded(
                    result.task.media_id, result.metadata, key_frame.box, key_frame.frame_number
                )
            store.save_frame_embeddings(
                [
                    (result.task.media_id, result.frame_embedding, result.detections)
                    for result in successes
                ]
            )
            store.save_crop_embeddings(
                [
                    (result.task.media_id, result.crop_embedding)
                    for result in successes
                    if result.crop_embedding is not None
                ]
            )
            if sum(
                project.inventory.mark_media_unreadable(result.task.media_id, result.error)
                for result in failures
            ):
                project.state[GROUPING_STALE] = True
        return len(successes)

    def _publish_embeddings(self, *, precompute_inputs: bool = False) -> None:
        with self.project.write_transaction():
            publish_embeddings(self.project)
        if precompute_inputs and not self.project.inventory.has_pending_reembedding():
            _ = Snapshot(self.project).inputs

    def _embed_crops(self, media_ids: list[int]) -> int:
        """Embed the crops of `media_ids`, skipping unreadable files, and return the count."""
        if not media_ids:
            return 0
        project, store = self.project, self.project.get_embedding_store(self.config)
        present_ids = set(media_ids) - MediaRoot(project).find_missing_ids(media_ids)
        detections, root, added_count = store.get_detections(present_ids), project.media_root, 0
        tasks = [
            CropTask(media_id, root / path, detections[media_id])
            for media_id, path in project.media.iter_paths(detections)
        ]
        if not tasks:
            return 0
        with self.progress("Looking closer", len(tasks)) as advance:
            for results in _batch_by_time(self._pipeline.embed_crops(tasks), advance):
                successes = [
                    (result.task.media_id, result.crop_embedding)
                    for result in results
                    if isinstance(result, CropResult)
                ]
                if len(successes) < len(results):
                    MediaRoot(project)
                with project.write_transaction():
                    store.save_crop_embeddings(successes)
                added_count += len(successes)
        return added_count


def _batch_by_time[T](results: Iterable[list[T]], advance: Callable[[], None]) -> Iterator[list[T]]:
    """Yield `results` merged into one list per `SAVE_INTERVAL_SECONDS`."""
    unsaved: list[T] = []
    saved_at = time.monotonic()
    for batch in results:
        unsaved += batch
        for _ in batch:
            advance()
        if time.monotonic() - saved_at > SAVE_INTERVAL_SECONDS:
            yield unsaved
            unsaved, saved_at = [], time.monotonic()
    if unsaved:
        yield unsaved
