"""Run both stages on whole bursts: embed every frame, then the crops of the key frames."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch

from camtrap_al.detection.detector import Frame
from camtrap_al.detection.imported import ImportedBoxDetector
from camtrap_al.detection.patch_detector import find_peak_box
from camtrap_al.domain.detection import Detection, compute_frame_quality
from camtrap_al.domain.embedding import EmbeddingConfig
from camtrap_al.domain.embedding_tasks import (
    INVALID_EMBEDDING_ERROR,
    CropResult,
    CropTask,
    EmbeddingFailure,
    EmbeddingResult,
    EmbeddingTask,
    is_valid_embedding,
)
from camtrap_al.embedding.crop_embedder import CropEmbedder
from camtrap_al.embedding.crop_selection import select_frames_to_crop
from camtrap_al.embedding.decoding import DecodedMedia, Decoder
from camtrap_al.embedding.frame_embedder import FrameEmbedder, FrameOutput
from camtrap_al.embedding.torch_runtime import get_batch_size
from camtrap_al.media.frame_difference import (
    NearDuplicateIndex,
    compute_min_differences,
    suppress_background,
)

type _FrameKey = tuple[int, int]  # media id and frame number


class _EmbeddedMedia(NamedTuple):
    task: EmbeddingTask
    decoded: DecodedMedia
    outputs: dict[int, FrameOutput]  # by frame number


class BurstEmbedder:
    """Runs the stages of `config` on `device`. Thread-safe if each thread has its own decoder."""

    def __init__(self, config: EmbeddingConfig, device: torch.device) -> None:
        self._config, self._batch_size = config, get_batch_size(device)
        self._frame_embedder = FrameEmbedder(config, device)
        self._crop_embedder = CropEmbedder(config.close_up, device) if config.close_up else None

    def embed_bursts(
        self, bursts: Sequence[Sequence[EmbeddingTask]], decoder: Decoder, *, crop_all: bool = False
    ) -> list[EmbeddingResult | EmbeddingFailure]:
        """Return one result for each task in `bursts`. The media ids must be distinct.

        With `crop_all`, every file gets a crop embedding instead of only the key frames.
        """
        results: dict[int, EmbeddingResult | EmbeddingFailure] = {}
        embedded: dict[int, _EmbeddedMedia] = {}
        for media in self._embed_frames(bursts, decoder):
            if isinstance(media, EmbeddingFailure):
                results[media.task.media_id] = media
            else:
                embedded[media.task.media_id] = media
        selected: dict[int, EmbeddingResult] = {}
        for tasks in bursts:
            burst = _build_burst_results(
                [embedded[task.media_id] for task in tasks if task.media_id in embedded]
            )
            results |= {result.task.media_id: result for result in burst}
            key_frames = burst if crop_all else self._select_key_frames(burst)
            selected |= {result.task.media_id: result for result in key_frames}
        crop_tasks = [
            CropTask(media_id, result.task.file, result.detections)
            for media_id, result in selected.items()
        ]
        for crop_result in self.embed_crops(crop_tasks, decoder):
            result = selected[crop_result.task.media_id]
            results[result.task.media_id] = (
                replace(result, crop_embedding=crop_result.crop_embedding)
                if isinstance(crop_result, CropResult)
                else EmbeddingFailure(result.task, crop_result.error)
            )
        return list(results.values())

    def embed_crops(
        self, tasks: Sequence[CropTask], decoder: Decoder
    ) -> list[CropResult | EmbeddingFailure]:
        """Return one result for each of `tasks`, or an empty list if there is no crop stage."""
        if not self._crop_embedder or not tasks:
            return []
        return self._crop_embedder.embed_crops(tasks, decoder)

    def _embed_frames(
        self, bursts: Sequence[Sequence[EmbeddingTask]], decoder: Decoder
    ) -> Iterator[_EmbeddedMedia | EmbeddingFailure]:
        """Yield the frame outputs of each file. Near duplicates in a burst share one output."""
        burst_indices = {task: index for index, burst in enumerate(bursts) for task in burst}
        boxes = {(task.media_id, task.frame): [task.box] for task in burst_indices if task.box}
        detectors = [ImportedBoxDetector(boxes)]
        duplicate_index: NearDuplicateIndex[_FrameKey] = NearDuplicateIndex()
        outputs: dict[_FrameKey, FrameOutput] = {}
        for tasks in batched(burst_indices, self._batch_size, strict=False):
            decode_results = decoder.open_media(tasks, self._frame_embedder.decode_side)
            readable = []
            for task, decoded in zip(tasks, decode_results, strict=True):
                if isinstance(decoded, str):
                    yield EmbeddingFailure(task, decoded)
                else:
                    readable.append((task, decoded))
            source_keys: dict[_FrameKey, _FrameKey] = {}
            frames: dict[_FrameKey, Frame] = {}
            for task, (metadata, thumbnails) in readable:
                scene = burst_indices[task], metadata.width, metadata.height
                for number, thumbnail in thumbnails.items():
                    key = task.media_id, number
                    source_keys[key] = (
                        key
                        if key in boxes
                        else duplicate_index.find_or_add_frame(key, thumbnail, scene)
                    )
                    if source_keys[key] == key:
                        frames[key] = Frame(
                            task.media_id, task.file, number, metadata.width, metadata.height
                        )
            if frames:
                decoder.retain_frames([row for row, key in enumerate(source_keys) if key in frames])
                batch_outputs = self._frame_embedder.embed_frames(
                    [*frames.values()], decoder, detectors
                )
                outputs |= zip(frames, batch_outputs, strict=True)
            for task, decoded in readable:
                media_outputs = {
                    number: outputs[source_keys[task.media_id, number]]
                    for number in decoded.thumbnails
                }
                if all(is_valid_embedding(output.embedding) for output in media_outputs.values()):
                    yield _EmbeddedMedia(task, decoded, media_outputs)
                else:
                    yield EmbeddingFailure(task, INVALID_EMBEDDING_ERROR)

    def _select_key_frames(self, burst: list[EmbeddingResult]) -> list[EmbeddingResult]:
        if not burst or not self._crop_embedder:
            return []
        distinct = [*{result.metadata.digest: result for result in burst}.values()]
        detections = [result.detections[0] for result in distinct]
        embeddings = np.stack([result.frame_embedding for result in distinct])
        indices = select_frames_to_crop(detections, embeddings, self._config)
        return [distinct[index] for index in indices]


def _build_burst_results(burst: list[_EmbeddedMedia]) -> list[EmbeddingResult]:
    """Return the result of each file of `burst`. A clip gets the embedding of its key frame."""
    results, refined = [], _refine_detections(burst)
    for task, (metadata, _), outputs in burst:
        detections = [refined[metadata.digest, number] for number in outputs]
        detections.sort(key=compute_frame_quality, reverse=True)
        if task.box and task.frame in outputs:  # an imported box takes precedence
            detection = refined[metadata.digest, task.frame]
            objectness = outputs[task.frame].objectness
            detections = [detection._replace(box=task.box, objectness=objectness)]
        embedding = outputs[detections[0].frame_number].embedding.astype(np.float16)
        results.append(EmbeddingResult(task, metadata, embedding, tuple(detections)))
    return results


def _refine_detections(burst: list[_EmbeddedMedia]) -> dict[tuple[bytes, int], Detection]:
    """Return each frame's detection after comparison with the other frames of `burst`.

    Keys are (file digest, frame number), so that no file is compared with its own copy. A camera's
    clips and stills have different fields of view, so each image size is processed separately.
    """
    frames_by_size: dict[tuple[int, int], dict] = defaultdict(dict)
    for _, (metadata, thumbnails), outputs in burst:
        for number, thumbnail in thumbnails.items():
            frames = frames_by_size[metadata.width, metadata.height]
            frames[metadata.digest, number] = outputs[number], thumbnail
    detections = {}
    for frames in frames_by_size.values():
        frame_outputs, frame_thumbnails = zip(*frames.values(), strict=True)
        thumbnail_stack = np.stack(frame_thumbnails)
        peaks = [(output.box, output.objectness) for output in frame_outputs]
        if frame_outputs[0].objectness_map is not None:
            maps = np.stack([output.objectness_map for output in frame_outputs])
            peaks = [
                (find_peak_box(foreground), float(foreground.max()))
                for foreground in suppress_background(maps, thumbnail_stack)
            ]
        differences = compute_min_differences(thumbnail_stack)
        for key, (box, objectness), difference in zip(frames, peaks, differences, strict=True):
            detections[key] = Detection(key[1], box, objectness, difference)
    return detections
