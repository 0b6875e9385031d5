"""The frame stage: compute an embedding, a box and an objectness score for every frame.

The stage has two passes, and a configuration uses one or both. The frame pass runs the detector
backbone on the whole frame. The crop pass runs the backbone on the detected box.

    Passes   Used by                                     Blocks of the embedding
    frame    DINOv2-S followed by the crop stage         frame class token, pooled frame patches
    both     DINOv2-S alone, or another timm model       frame class token, crop class token,
                                                         pooled crop patches
    crop     a weights file that is not DINOv2-S         crop class token
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from camtrap_al.detection.detector import Detector, DetectorOutput, Frame, run_detectors
from camtrap_al.detection.patch_detector import pool_patches, resample_objectness
from camtrap_al.domain.detection import Box
from camtrap_al.domain.embedding import EmbeddingConfig
from camtrap_al.embedding.backbone import create_runtime, load_verified_networks
from camtrap_al.embedding.decoding import Decoder
from camtrap_al.embedding.runtime import Runtime, Tokens
from camtrap_al.media.cropping import DEFAULT_DECODE_SIDE, WHOLE_FRAME, pad_to_square

FRAME_PASS_DECODE_SIDE = 336  # pixels; sufficient when there is no crop pass
MIN_INLINE_CROP_OBJECTNESS = 0.2  # below this, a shared backbone skips the frame's crop pass


class FrameOutput(NamedTuple):
    """The embedding and best detection of one frame."""

    embedding: np.ndarray  # float32 [sum(config.blocks)]
    box: Box | None
    objectness: float
    objectness_map: np.ndarray | None = None  # set if the burst may refine box and objectness


class FrameEmbedder:
    """Runs the frame stage of `config` on `device`. Thread-safe with one decoder per thread."""

    def __init__(self, config: EmbeddingConfig, device: torch.device) -> None:
        networks = load_verified_networks(config)
        self._blocks = config.blocks
        self._shares_backbone = networks.detector_backbone is networks.backbone
        self._patch_detector = networks.patch_detector
        self._frame_runtime: Runtime | None = None
        self._crop_runtime: Runtime | None = None
        if networks.detector_backbone is not None:
            assert config.scout_size is not None
            assert self._patch_detector is not None
            runtime = create_runtime(networks.detector_backbone, config.scout_size, device)
            self._frame_runtime = runtime
            self._patch_detector.to(runtime.device)
        if self._frame_runtime is None or config.has_inline_crop:
            self._crop_runtime = create_runtime(networks.backbone, config.size, device)

    @property
    def decode_side(self) -> int:
        """The minimum side, in pixels, at which frames must be decoded."""
        return DEFAULT_DECODE_SIDE if self._crop_runtime else FRAME_PASS_DECODE_SIDE

    def embed_frames(
        self, frames: Sequence[Frame], decoder: Decoder, detectors: Sequence[Detector] = ()
    ) -> list[FrameOutput]:
        """Return one output for each of `frames`, which are the open frames of `decoder`.

        The boxes of `detectors` take precedence over those of the patch detector.
        """
        tokens = None
        if self._frame_runtime:
            regions = dict.fromkeys(range(len(frames)), WHOLE_FRAME)
            tokens = self._frame_runtime(decoder.resize_regions(regions, self._frame_runtime.size))
        if self._patch_detector is not None:
            detectors = [*detectors, self._patch_detector]
        outputs = run_detectors(detectors, frames, tokens.patches if tokens else None)
        boxes, objectness = _get_best_boxes(outputs)

        if tokens is None:
            embeddings = self._embed_regions(decoder, _compute_crop_regions(frames, boxes))
            return list(map(FrameOutput, embeddings, boxes, objectness.tolist(), strict=True))
        maps = np.stack([output.objectness_map for output in outputs])
        if self._crop_runtime is None:
            embeddings = self._pool_tokens(tokens, maps)
            return list(map(FrameOutput, embeddings, boxes, objectness.tolist(), maps, strict=True))
        embeddings, objectness = self._add_crop_blocks(
            decoder, _compute_crop_regions(frames, boxes), tokens, maps, objectness
        )
        return list(map(FrameOutput, embeddings, boxes, objectness.tolist(), strict=True))

    def _embed_regions(self, decoder: Decoder, regions: dict[int, Box]) -> np.ndarray:
        """Return the class tokens [n, d] of `regions`, without contrast stretching."""
        assert self._crop_runtime is not None
        images = decoder.resize_regions(regions, self._crop_runtime.size)
        return self._crop_runtime(images).cls_token.cpu().numpy()

    def _add_crop_blocks(
        self,
        decoder: Decoder,
        regions: dict[int, Box],
        frame_tokens: Tokens,
        frame_maps: np.ndarray,
        frame_objectness: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the three-block embeddings [n, d] and the mean objectness [n] of both passes."""
        crop_blocks = np.empty((len(regions), sum(self._blocks[1:])), np.float32)
        crop_objectness, rows = frame_objectness.copy(), list(regions)
        if self._shares_backbone:  # the frame's own tokens can then substitute for a crop's
            crop_blocks[:] = self._pool_tokens(frame_tokens, frame_maps)
            rows = [row for row in rows if frame_objectness[row] >= MIN_INLINE_CROP_OBJECTNESS]
        if rows:
            crop_blocks[rows], crop_objectness[rows] = self._run_crop_pass(
                decoder, {row: regions[row] for row in rows}, frame_maps
            )
        objectness = (frame_objectness + crop_objectness) / 2
        # Scaling by objectness clusters the crops of unrelated background objects near the origin.
        crop_blocks *= objectness[:, None]
        return np.hstack([frame_tokens.cls_token.cpu().numpy(), crop_blocks]), objectness

    def _run_crop_pass(
        self, decoder: Decoder, regions: dict[int, Box], frame_maps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the crop blocks [n, d] and the peak objectness [n] of `regions`."""
        assert self._crop_runtime is not None
        assert self._patch_detector is not None
        tokens = self._crop_runtime(decoder.crop_regions(regions, self._crop_runtime.size))
        if self._shares_backbone:
            maps = self._patch_detector.predict_objectness(tokens.patches)
        else:  # the patch detector cannot score another backbone's tokens
            shape = tokens.patches.shape[1:3]
            maps = np.stack(
                [resample_objectness(frame_maps[row], regions[row], *shape) for row in regions]
            )
        return self._pool_tokens(tokens, maps), maps.max((1, 2))

    def _pool_tokens(self, tokens: Tokens, objectness_maps: np.ndarray) -> np.ndarray:
        """Return the class token joined with the last layer's objectness-weighted patch mean."""
        pooled = pool_patches(tokens.patches[..., -self._blocks[-1] :], objectness_maps)
        return torch.cat([tokens.cls_token, pooled], 1).cpu().numpy()


def _get_best_boxes(outputs: Sequence[DetectorOutput]) -> tuple[list[Box | None], np.ndarray]:
    """Return each output's best box and its confidence [n]; None and 1 if it has no box."""
    best = [output.boxes[0] if output.boxes else (None, 1.0) for output in outputs]
    return [box for box, _ in best], np.array([confidence for _, confidence in best], np.float32)


def _compute_crop_regions(frames: Sequence[Frame], boxes: Sequence[Box | None]) -> dict[int, Box]:
    """Return the padded square of each box by frame index, or the whole frame for None."""
    return {
        row: pad_to_square(box, frame.width, frame.height) if box else WHOLE_FRAME
        for row, (frame, box) in enumerate(zip(frames, boxes, strict=True))
    }
