"""The crop stage: embed the detected animal with the large network.

A crop embedding has two blocks: the class token, and the patch tokens pooled around the centre.
"""

from collections.abc import Sequence

import numpy as np
import torch

from camtrap_al.domain.embedding import CropEmbeddingConfig
from camtrap_al.domain.embedding_tasks import (
    INVALID_EMBEDDING_ERROR,
    CropResult,
    CropTask,
    EmbeddingFailure,
    is_valid_embedding,
)
from camtrap_al.embedding.backbone import create_crop_runtime
from camtrap_al.embedding.decoding import Decoder

MAX_CROPS_PER_CLIP = 2  # frames whose crop embeddings are averaged
CENTRE_WEIGHT_STD = 0.2  # of the Gaussian pooling weights, as a fraction of the crop's side


class CropEmbedder:
    """Embeds crops from a file and its detections alone, so it can run at any later time."""

    def __init__(self, config: CropEmbeddingConfig, device: torch.device) -> None:
        self._runtime = create_crop_runtime(config, device)

    def embed_crops(
        self, tasks: Sequence[CropTask], decoder: Decoder
    ) -> list[CropResult | EmbeddingFailure]:
        """Return one result for each of `tasks`, whose files `decoder` reads."""
        requests = [(task.file, task.detections[:MAX_CROPS_PER_CLIP]) for task in tasks]
        decoded = list(
            zip(tasks, decoder.crop_detections(requests, self._runtime.size), strict=True)
        )
        results: list[CropResult | EmbeddingFailure] = [
            EmbeddingFailure(task, error) for task, error in decoded if isinstance(error, str)
        ]
        if readable := [(task, crops) for task, crops in decoded if not isinstance(crops, str)]:
            embeddings = self._embed_images(np.concatenate([crops for _, crops in readable]))
            ends = np.cumsum([len(crops) for _, crops in readable])
            for (task, _), rows in zip(readable, np.split(embeddings, ends[:-1]), strict=True):
                results.append(_average_crops(task, rows))
        return results

    def _embed_images(self, images: np.ndarray) -> np.ndarray:
        cls_token, patches = self._runtime(images)
        side = patches.shape[1]
        offsets = (torch.arange(side).to(patches) + 0.5) / side - 0.5
        weights = (-((offsets / CENTRE_WEIGHT_STD) ** 2) / 2).softmax(0)
        pooled = torch.einsum("r,c,nrcd->nd", weights, weights, patches)
        return torch.cat([cls_token, pooled], 1).cpu().numpy()


def _average_crops(task: CropTask, embeddings: np.ndarray) -> CropResult | EmbeddingFailure:
    """Return the objectness-weighted mean of `embeddings` [crops, d], or a failure if invalid."""
    weights = [detection.objectness + 1e-6 for detection in task.detections[:MAX_CROPS_PER_CLIP]]
    embedding = np.average(embeddings, 0, weights).astype(np.float16)
    if not is_valid_embedding(embedding):
        return EmbeddingFailure(task, INVALID_EMBEDDING_ERROR)
    return CropResult(task, embedding)
