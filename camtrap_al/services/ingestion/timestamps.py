"""Infer timestamps for media without an EXIF time, from info bars, file names or clip headers."""

import os
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from camtrap_al.media.timestamp_inference import infer_timestamps
from camtrap_al.media.timestamp_text import DateOrder
from camtrap_al.services.ingestion.embedding import ProgressFactory
from camtrap_al.services.ingestion.grouping import DATE_WARNINGS, GROUPING_STALE, ClockWarning
from camtrap_al.services.media_root import MediaRoot
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

FILES_PER_TASK = 200  # each task searches for the bar once
MAX_THREADS = 8

# The date orders that the user has set, by camera.
DATE_ORDERS: StateKey[dict[str, DateOrder]] = StateKey("date_orders", dict[str, DateOrder], {})


def read_info_bars(
    project: Project, progress: ProgressFactory, media_ids: Container[int] | None
) -> None:
    """Read the unread info bars of `project`, restricted to `media_ids` unless that is None.

    Each file is attempted once. Its signature is stored too, since the image is already decoded.
    """
    files_by_camera = (
        [file for file in files if media_ids is None or file[0] in media_ids]
        for files in project.capture_times.list_unread_info_bars()
    )
    tasks = [
        files[start : start + FILES_PER_TASK]
        for files in files_by_camera
        for start in range(0, len(files), FILES_PER_TASK)
    ]
    if not tasks:
        return
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS))
    try:
        with progress("Reading info bars", sum(map(len, tasks))) as advance:
            results = pool.map(partial(_read_camera_info_bars, project.media_root), tasks)
            for task, readings in zip(tasks, results, strict=True):
                if len(readings) < len(task):
                    MediaRoot(project)  # raises if the drive is disconnected
                timestamps = (
                    (media_id, readings[media_id][0] if media_id in readings else None)
                    for media_id, _ in task
                )
                with project.write_transaction():
                    project.capture_times.record_bar_timestamps(timestamps)
                    project.inventory.record_signatures(
                        (media_id, readings[media_id][1]) for media_id in readings
                    )
                    project.state[GROUPING_STALE] = True
                for _ in task:
                    advance()
    finally:
        pool.shutdown(cancel_futures=True)


def update_inferred_timestamps(project: Project) -> None:
    """Infer and store the timestamps of the media of `project` that have no EXIF time.

    Whole cameras are recomputed, because new media may disambiguate the date order.
    """
    orders, times, warnings = project.state[DATE_ORDERS], [], []
    for camera, media_ids, evidence in project.capture_times.iter_timestamp_evidence():
        inference = infer_timestamps(evidence, orders.get(camera))
        for index, media_id in enumerate(media_ids):
            time, source = inference.times.get(index, (None, None))
            times.append((media_id, time, source))
        if ambiguous := [evidence[index] for index in inference.ambiguous_indices]:
            first, last = ambiguous[0].shot.path, ambiguous[-1].shot.path
            date = (ambiguous[0].bar_timestamp or first).partition(" ")[0]
            text = (
                f"day and month cannot be told apart in {date} "
                f"({len(ambiguous):,} without a time); "
                "give `clock` the camera and --date-order day-first or month-first"
            )
            warnings.append(ClockWarning(camera, "date order", text, first, last))
    with project.write_transaction():
        project.capture_times.record_inferred_times(times)
        project.state[DATE_WARNINGS] = warnings


def _read_camera_info_bars(
    root: Path, files: list[tuple[int, str]]
) -> dict[int, tuple[str | None, bytes]]:
    """Return (timestamp text, signature) by media id for the readable `files` of one camera."""
    from camtrap_al.media.info_bar import read_bar_timestamps

    readings = read_bar_timestamps([root / path for _, path in files])
    return {files[index][0]: readings[index] for index in readings}
