"""Run any timm network in torch: half precision on a GPU, float32 on the CPU."""

import copy
import math
import threading
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from timm.layers import PatchEmbed
from timm.models import VisionTransformer
from torch import Tensor

from camtrap_al.domain.errors import UserError
from camtrap_al.embedding.runtime import CPU, Tokens
from camtrap_al.embedding.weights import get_pretrained_config

GPU_BATCH_SIZE = 32

_gpu_lock = threading.Lock()  # torch's MPS backend is not thread-safe


def get_batch_size(device: torch.device) -> int:
    """Return the number of images per forward pass on `device`."""
    return 1 if device.type == "cpu" else GPU_BATCH_SIZE


def get_dtype(device: torch.device) -> torch.dtype:
    """Return the floating-point type for inference on `device`."""
    return torch.float32 if device.type == "cpu" else torch.float16


def get_nearest_input_size(network: torch.nn.Module, requested_size: int) -> int:
    """Return the input side nearest to `requested_size` that `network` supports."""
    if patch_size := _get_patch_size(network):
        return round(requested_size / patch_size) * patch_size
    pretrained_config = get_pretrained_config(network)
    return (
        pretrained_config["input_size"][-1]
        if pretrained_config.get("fixed_input_size")
        else requested_size
    )


def copy_with_input_size(network: torch.nn.Module, size: int) -> torch.nn.Module:
    """Return a copy of `network` with its position embeddings, if any, resampled for `size`.

    The copy shares all other weights, which take 1.2 GB for DINOv2-L.
    """
    shared_parameters = {
        id(parameter): torch.nn.Parameter(parameter.data, False)
        for parameter in network.parameters()
    }
    network = copy.deepcopy(network, shared_parameters)
    if isinstance(network, VisionTransformer) and _get_patch_size(network):
        network.set_input_size((size, size))
    return network


class TorchRuntime:
    """A `Runtime` for any timm network.

    `layers` has the 1-based indices of the transformer blocks whose patch tokens are returned. The
    default is the last block.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        size: int,
        device: torch.device,
        layers: tuple[int, ...] = (),
    ) -> None:
        self.size = size
        # Copying tokens off a graphics card is slow. Apple's GPU shares the CPU's memory.
        self.device = device if device.type == "cuda" else CPU
        self._lock = nullcontext() if device.type == "cpu" else _gpu_lock
        self._layers = layers
        self._batch_size = get_batch_size(device)
        self._dtype = get_dtype(device)
        self._is_half_precision = self._dtype == torch.float16
        self._original_network = network
        self._network = copy_with_input_size(network, size).to(device, self._dtype)
        self._mean, self._std = (
            255 * torch.tensor(get_pretrained_config(network)[key], device=device).view(-1, 1, 1)
            for key in ("mean", "std")
        )

    def __call__(self, images: np.ndarray) -> Tokens:
        """Return the tokens of `images`, uint8 [n, size, size, 3].

        Images that overflow half precision are recomputed on the CPU.
        """
        try:
            tokens = self._run_batches(images)
        except RuntimeError as error:
            if not self._is_half_precision:
                raise
            cause = str(error).strip().partition("\n")[0].partition(". ")[0]
            raise UserError(
                f"The GPU failed ({cause}). Run the same command with --device cpu to carry on."
            ) from error
        if self._is_half_precision:
            is_finite = tokens.cls_token.isfinite().all(1) & tokens.patches.isfinite().flatten(
                1
            ).all(1)
            if not is_finite.all():
                cpu_tokens = self._cpu_runtime(images[~is_finite.cpu().numpy()])
                for part, recomputed in zip(tokens, cpu_tokens, strict=True):
                    part[~is_finite] = recomputed.to(self.device)
        return tokens

    @cached_property
    def _cpu_runtime(self) -> TorchRuntime:
        return TorchRuntime(self._original_network, self.size, CPU, self._layers)

    def _run_batches(self, images: np.ndarray) -> Tokens:
        outputs = []
        with self._lock:
            for pixels in torch.from_numpy(images).to(self._mean.device).split(self._batch_size):
                # Pad to a full batch, because kernel selection, and so rounding, depends on shape.
                padded = torch.cat(
                    [pixels, pixels[:1].expand(self._batch_size - len(pixels), -1, -1, -1)]
                )
                outputs.append(
                    [output[: len(pixels)].to(self.device) for output in self._forward(padded)]
                )
        return Tokens(*(torch.cat(part).float() for part in zip(*outputs, strict=True)))

    @torch.no_grad()
    def _forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        network: Any = self._network
        pixels = pixels.permute(0, 3, 1, 2)
        inputs = ((pixels - self._mean) / self._std).to(self._dtype)
        if self._layers:
            indices = [layer - 1 for layer in self._layers]
            last_features, maps = network.forward_intermediates(inputs, indices=indices, norm=True)
            patches = torch.cat([layer.permute(0, 2, 3, 1) for layer in maps], 3)
        else:
            last_features = network.forward_features(inputs)
            patches = _reshape_to_patch_grid(last_features, network.num_features)
        return network.forward_head(last_features, pre_logits=True), patches


def _get_patch_size(network: torch.nn.Module) -> int | None:
    """Return the patch size of a plain vision transformer, or None for another architecture."""
    if isinstance(network, VisionTransformer) and type(network.patch_embed) is PatchEmbed:
        return network.patch_embed.patch_size[0]
    return None


def _reshape_to_patch_grid(last_features: Tensor, channels: int) -> Tensor:
    """Return `last_features` as [batch, rows, columns, channels], from any timm output layout."""
    if last_features.ndim == 4:
        return (
            last_features.permute(0, 2, 3, 1)
            if last_features.shape[1] == channels
            else last_features
        )
    last_features = last_features.reshape(len(last_features), -1, last_features.shape[-1])
    side = math.isqrt(last_features.shape[1])  # class and register tokens come first
    return last_features[:, -side * side :].unflatten(1, (side, side))
