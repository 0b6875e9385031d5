"""Read the metadata that determine each file's camera, timestamp and burst, before embedding."""

import logging
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from camtrap_al.domain.annotation import HoldoutUnit
from camtrap_al.media.bursts import find_shots_needing_signatures
from camtrap_al.media.headers import read_header
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.media.originals import read_current_metadata
from camtrap_al.media.parallel import read_files
from camtrap_al.services.holdout import compute_random_key
from camtrap_al.services.ingestion.cameras import assign_cameras
from camtrap_al.services.ingestion.embedding import ProgressFactory
from camtrap_al.services.ingestion.grouping import GROUPING_STALE
from camtrap_al.services.ingestion.timestamps import read_info_bars, update_inferred_timestamps
from camtrap_al.services.media_root import MediaRoot
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


FILES_PER_TRANSACTION = 1000
INITIAL_RUN_COUNT = 40
INITIAL_RUN_LENGTH = 30  # files


def sample_initial_media(project: Project) -> set[int] | None:
    """Return the ids of random runs of unread media to ingest first, or None for all media."""
    if project.configuration.holdout_by == HoldoutUnit.CAMERA:
        return None  # labelling must wait until holdout cameras are sampled from all cameras
    unread = project.grouping.list_unread_ids()
    # A duplicate inherits its original's random key, so existing media must be read first.
    if (
        len(unread) <= 2 * INITIAL_RUN_COUNT * INITIAL_RUN_LENGTH
        or project.inventory.has_embedded_without_header()
    ):
        return None
    starts = random.Random(project.seed).sample(
        range(0, len(unread), INITIAL_RUN_LENGTH), INITIAL_RUN_COUNT
    )
    return {media_id for start in starts for media_id in unread[start : start + INITIAL_RUN_LENGTH]}


@log_duration(logger, "Reading metadata")
def read_media_metadata(
    project: Project, progress: ProgressFactory, media_ids: set[int] | None = None
) -> None:
    """Read the headers, info bars and signatures that `project` lacks, and assign cameras.

    `media_ids` restricts the files whose headers and info bars are read. Each step saves
    incrementally, so an interrupted call can be resumed.
    """
    _read_headers(project, progress, media_ids)
    assign_cameras(project, media_ids)
    read_info_bars(project, progress, media_ids)
    if project.state[GROUPING_STALE]:
        update_inferred_timestamps(project)
        _read_signatures(project, progress)


def _read_headers(project: Project, progress: ProgressFactory, media_ids: set[int] | None) -> None:
    inventory, seed = project.inventory, project.seed
    unread = [
        file
        for file in inventory.list_unread_headers()
        if media_ids is None or file[0] in media_ids
    ]
    if not unread:
        return
    keys = inventory.get_keys_by_quick_digest()
    for page in _read_in_pages(
        project, "Reading", [file[1] for file in unread], read_header, progress
    ):
        headers, errors = [], []
        for index, header in page:
            media_id, _, stored_key = unread[index]
            if isinstance(header, UnreadableMediaError):
                if stored_key is None:
                    errors.append((media_id, str(header)))
                continue
            digest = header.quick_digest
            key = keys.setdefault(digest, stored_key or compute_random_key(digest, seed))
            headers.append((media_id, header, stored_key or key))
        with project.write_transaction():
            inventory.record_headers(headers)
            changed = [inventory.mark_media_unreadable(*error) for error in errors]
            if headers or any(changed):
                project.state[GROUPING_STALE] = True


def _read_signatures(project: Project, progress: ProgressFactory) -> None:
    """Read the signatures of media whose burst neither timestamps nor sequence ids determine."""
    media_ids, paths = [], []
    for camera_shots in project.grouping.iter_camera_shots():
        for index in find_shots_needing_signatures(camera_shots.shots):
            if camera_shots.shots[index].signature is None:
                media_ids.append(camera_shots.ids[index])
                paths.append(camera_shots.shots[index].path)
    for page in _read_in_pages(project, "Comparing", paths, read_current_metadata, progress):
        with project.write_transaction():
            project.inventory.record_signatures(
                (media_ids[index], result.signature)
                for index, result in page
                if not isinstance(result, Exception)
            )


def _read_in_pages[T](
    project: Project,
    title: str,
    paths: Sequence[str],
    read_file: Callable[[Path], T],
    progress: ProgressFactory,
) -> Iterator[list[tuple[int, T | UnreadableMediaError]]]:
    """Yield pages of (index, result of `read_file`) for `paths`, in order."""
    if not paths:
        return
    with progress(title, len(paths)) as advance:
        results = enumerate(read_files(read_file, project.media_root, paths))
        while page := list(islice(results, FILES_PER_TRANSACTION)):
            if any(isinstance(result, UnreadableMediaError) for _, result in page):
                MediaRoot(project)  # raises if the drive is disconnected, before media are marked
            yield page
            for _ in page:
                advance()
