"""Decode media and hold their frames between network passes, in this process or a worker.

The threads of one Python process cannot saturate a GPU, so GPU runs decode in worker processes,
which never import torch.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from camtrap_al.domain.detection import Box, Detection
from camtrap_al.domain.embedding_tasks import EmbeddingTask
from camtrap_al.domain.media import ImageMetadata
from camtrap_al.media.cropping import DecodedFrame, DecodedStill
from camtrap_al.media.file_names import is_clip
from camtrap_al.media.frame_difference import THUMBNAIL_SIDE
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.worker import WorkerProcess


class DecodedMedia(NamedTuple):
    """The metadata of a decoded file, and a thumbnail of each of its sampled frames."""

    metadata: ImageMetadata
    thumbnails: dict[int, np.ndarray]  # by frame number


class Decoder:
    """Holds decoded frames for one thread. An unreadable file gives an error message string."""

    def open_media(self, tasks: Sequence[EmbeddingTask], min_side: int) -> list[DecodedMedia | str]:
        """Decode the files of `tasks` at `min_side` pixels or more, and return a result for each.

        The frames of the readable files replace the open frames, and are indexed from 0.
        """
        self._frames: list[DecodedFrame] = []
        results: list[DecodedMedia | str] = []
        for task in tasks:
            try:
                metadata, frames = _decode_sampled_frames(task, min_side)
            except UnreadableMediaError as error:
                results.append(str(error))
            else:
                self._frames += frames.values()
                thumbnails = {
                    number: frame.create_thumbnail(THUMBNAIL_SIDE)
                    for number, frame in frames.items()
                }
                results.append(DecodedMedia(metadata, thumbnails))
        return results

    def retain_frames(self, indices: list[int]) -> None:
        """Keep only the open frames at `indices`, and reindex them from 0."""
        self._frames = [self._frames[index] for index in indices]

    def resize_regions(self, regions: dict[int, Box], size: int) -> np.ndarray:
        """Return `regions`, keyed by open frame index, as uint8 [n, size, size, 3]."""
        return np.stack(
            [self._frames[index].resize_region(region, size) for index, region in regions.items()]
        )

    def crop_regions(self, regions: dict[int, Box], size: int) -> np.ndarray:
        """Return `regions` as `resize_regions` does, with the contrast stretched."""
        return np.stack(
            [self._frames[index].crop_region(region, size) for index, region in regions.items()]
        )

    def crop_detections(
        self, requests: Sequence[tuple[Path, Sequence[Detection]]], size: int
    ) -> list[np.ndarray | str]:
        """Return the crops, uint8 [k, size, size, 3], of each (file, detections) in `requests`.

        Each file is read again; the open frames are not used.
        """
        results: list[np.ndarray | str] = []
        for file, detections in requests:
            try:
                pairs = zip(
                    _decode_numbered_frames(
                        file, [detection.frame_number for detection in detections]
                    ),
                    detections,
                    strict=True,
                )
                results.append(
                    np.stack(
                        [frame.crop_detection(detection.box, size) for frame, detection in pairs]
                    )
                )
            except UnreadableMediaError as error:
                results.append(str(error))
        return results

    def close(self) -> None:
        """Release the open frames."""
        self._frames = []


def _decode_sampled_frames(
    task: EmbeddingTask, min_side: int
) -> tuple[ImageMetadata, dict[int, DecodedFrame]]:
    if not is_clip(task.file.name):
        still = DecodedStill(task.file, min_side)
        return still.metadata, {0: still}
    from camtrap_al.media.video_sampling import sample_clip  # FFmpeg is slow to load

    metadata, frames = sample_clip(task.file, [task.frame] if task.box else [], min_side)
    frames.sort(key=lambda frame: -frame.motion)  # motion breaks ties in frame quality
    return metadata, {frame.number: DecodedFrame(frame.image) for frame in frames}


def _decode_numbered_frames(file: Path, numbers: list[int]) -> list[DecodedFrame]:
    if not is_clip(file.name):
        return [DecodedStill(file)]
    from camtrap_al.media.video import read_frames

    return [DecodedFrame(image) for image in read_frames(file, numbers)]


class ProcessDecoder(Decoder):
    """A `Decoder` that forwards each call to a worker process."""

    def __init__(self) -> None:
        self._worker = WorkerProcess(
            "A process that decodes photos was stopped, perhaps for lack of memory. "
            "Run the same command again to carry on."
        )

    def open_media(self, tasks: Sequence[EmbeddingTask], min_side: int) -> list[DecodedMedia | str]:
        return self._call_worker("open_media", tasks, min_side)

    def retain_frames(self, indices: list[int]) -> None:
        self._call_worker("retain_frames", indices)

    def resize_regions(self, regions: dict[int, Box], size: int) -> np.ndarray:
        return self._call_worker("resize_regions", regions, size)

    def crop_regions(self, regions: dict[int, Box], size: int) -> np.ndarray:
        return self._call_worker("crop_regions", regions, size)

    def crop_detections(
        self, requests: Sequence[tuple[Path, Sequence[Detection]]], size: int
    ) -> list[np.ndarray | str]:
        return self._call_worker("crop_detections", requests, size)

    def close(self) -> None:
        self._worker.close()

    def _call_worker(self, method_name: str, *arguments: Any) -> Any:
        return self._worker.submit(_call_decoder, method_name, *arguments).result()


_worker_decoder = Decoder()


def _call_decoder(method_name: str, *arguments: Any) -> Any:
    return getattr(_worker_decoder, method_name)(*arguments)
