"""Build an `EmbeddingConfig` from `--backbone` and `--speed`, and load the networks of one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from camtrap_al.detection.patch_detector import DEFAULT_WEIGHTS_FILE, INPUT_LAYERS, PatchDetector
from camtrap_al.domain.embedding import (
    DINOV2_BASE,
    DINOV2_LARGE,
    DINOV2_SMALL,
    CropEmbeddingConfig,
    EmbeddingConfig,
    Speed,
    add_crop_stage,
    get_large_weights_path,
    is_file_name,
)
from camtrap_al.domain.errors import UserError
from camtrap_al.embedding.downloads import PUBLISHED_WEIGHTS, fetch_published_weights
from camtrap_al.embedding.int8_runtime import Int8Runtime, get_or_build_graph
from camtrap_al.embedding.runtime import CPU, Runtime
from camtrap_al.embedding.torch_runtime import TorchRuntime, get_nearest_input_size
from camtrap_al.embedding.weights import compute_weights_digest, is_architecture, load_network

# Input sides in pixels. `FRAME_ONLY_SIZE` applies when the frame stage has no inline crop.
FRAME_ONLY_SIZE = 252
BACKBONE_SIZES = {Speed.FAST: 168, Speed.BALANCED: 224, Speed.BEST: 252}
DETECTOR_SIZES = {Speed.FAST: 196, Speed.BALANCED: 308, Speed.BEST: 308}

_REEMBED_HINT = "Run `camtrap-al init` with --speed or --backbone to embed afresh; labels are kept."


@dataclass(frozen=True)
class Networks:
    """The frame stage's networks. The detector backbone is DINOv2-S, or None if unavailable."""

    backbone: torch.nn.Module
    detector_backbone: torch.nn.Module | None
    patch_detector: PatchDetector | None  # None without a detector backbone

    @property
    def digest(self) -> str:
        """The joined weights digests of the distinct networks."""
        networks = dict.fromkeys((self.backbone, self.detector_backbone, self.patch_detector))
        return "-".join(
            compute_weights_digest(network) for network in networks if network is not None
        )


def resolve_embedding_config(
    current: EmbeddingConfig | None,
    backbone: str | None,
    speed: Speed | None,
    on_message: Callable[[str], None],
) -> EmbeddingConfig:
    """Return the configuration for `init`, given the project's `current` one, if any.

    A `backbone` or `speed` of None keeps the current value, or else selects the default.
    `on_message` receives a notice if the weights of the crop stage are absent.
    """
    if current and backbone is None and speed is None:
        return current
    # A standard backbone is reselected for the speed; a custom backbone is kept.
    if backbone is None and current and current.backbone not in (DINOV2_SMALL, DINOV2_BASE):
        backbone = current.backbone
    config = build_embedding_config(
        backbone, speed or (current.speed if current else Speed.BALANCED)
    )
    if (
        current
        and current.version == config.version
        and (current.speed, current.digest) == (config.speed, config.digest)
    ):  # unchanged options keep the stored input size, so that the embeddings remain valid
        crop_config = current.close_up and (config.close_up or current.close_up)
        return replace(current, backbone=config.backbone, close_up=crop_config)
    if is_file_name(config.backbone) and config.has_inline_crop and config.speed is not Speed.FAST:
        on_message(
            "Embedding without the large network, which names species better. To add it, save "
            f"its weights as {get_large_weights_path(config.backbone)} and run `camtrap-al add`."
        )
    return config


def build_embedding_config(
    backbone: str | None, speed: Speed, detector_file: Path | None = None
) -> EmbeddingConfig:
    """Return the configuration for `backbone` and `speed`, loading or downloading the weights.

    `detector_file` overrides the packaged weights of the patch detector.
    """
    backbone = backbone or DINOV2_SMALL
    if is_file_name(backbone):
        backbone = str(Path(backbone).expanduser().absolute())
    networks = _load_networks(backbone, detector_file)
    size = get_nearest_input_size(networks.backbone, BACKBONE_SIZES[speed])
    cls_width, patch_width = _measure_output_widths(networks.backbone, size, backbone)
    config = EmbeddingConfig(
        backbone=backbone,
        speed=speed,
        blocks=(cls_width,),
        size=size,
        digest=networks.digest,
        locator_file=str(detector_file.absolute()) if detector_file else None,
    )
    if networks.detector_backbone is None:
        return config
    blocks = (vars(networks.detector_backbone)["num_features"], cls_width, patch_width)
    config = add_crop_stage(replace(config, blocks=blocks, scout_size=DETECTOR_SIZES[speed]))
    if config.close_up is None:
        return config
    require_weights(config.close_up)
    if networks.detector_backbone is not networks.backbone:
        return config
    return replace(config, blocks=blocks[1:], size=FRAME_ONLY_SIZE, scout_size=FRAME_ONLY_SIZE)


def require_weights(crop_config: CropEmbeddingConfig) -> None:
    """Download the weights of `crop_config` now, so that a failure precedes any project change."""
    if crop_config.network in PUBLISHED_WEIGHTS:
        fetch_published_weights(crop_config.network)


def load_verified_networks(config: EmbeddingConfig) -> Networks:
    """Return the networks of `config`. Raise `UserError` if its version or digest differs."""
    if config.version != EmbeddingConfig.version:
        raise UserError(f"This project's features come from another release. {_REEMBED_HINT}")
    detector_file = Path(config.locator_file) if config.locator_file else None
    networks = _load_networks(config.backbone, detector_file)
    if networks.digest != config.digest:
        raise UserError(
            f"The weights of {config.backbone} or of the animal locator are not those that made "
            f"this project's features. {_REEMBED_HINT}"
        )
    return networks


def create_runtime(network: torch.nn.Module, size: int, device: torch.device) -> Runtime:
    """Return the fastest runtime for `network` on `device`, for inputs of `size` pixels a side."""
    layers = INPUT_LAYERS if is_architecture(network, DINOV2_SMALL) else ()
    dinov2_names = (DINOV2_SMALL, DINOV2_BASE, DINOV2_LARGE)
    if device.type == "cpu" and any(is_architecture(network, name) for name in dinov2_names):
        graph = get_or_build_graph(lambda: network, compute_weights_digest(network), size, layers)
        return Int8Runtime(graph, size)
    return TorchRuntime(network, size, device, layers)


def create_crop_runtime(config: CropEmbeddingConfig, device: torch.device) -> Runtime:
    """Return the runtime for `config` on `device`. A cached CPU graph needs no weights."""

    def load_verified_network() -> torch.nn.Module:
        network = load_network(config.network)
        if compute_weights_digest(network) != config.digest:
            raise UserError(
                f"{config.network} does not hold the published weights of {DINOV2_LARGE}. "
                "Download them again."
            )
        return network

    if device.type == "cpu":
        return Int8Runtime(
            get_or_build_graph(load_verified_network, config.digest, config.size), config.size
        )
    return TorchRuntime(load_verified_network(), config.size, device)


def _load_networks(name: str, detector_file: Path | None) -> Networks:
    backbone = load_network(name)
    if is_architecture(backbone, DINOV2_SMALL):
        detector_backbone = backbone
    elif is_file_name(name):  # a local weights file disables downloads
        return Networks(backbone, None, None)
    else:
        detector_backbone = load_network(DINOV2_SMALL)
    return Networks(
        backbone, detector_backbone, PatchDetector.load(detector_file or DEFAULT_WEIGHTS_FILE)
    )


def _measure_output_widths(network: torch.nn.Module, size: int, name: str) -> tuple[int, int]:
    """Return the class and patch token widths from a trial run, which also validates `network`."""
    try:
        tokens = TorchRuntime(network, size, CPU)(np.zeros((1, size, size, 3), np.uint8))
    except (RuntimeError, AssertionError, AttributeError, TypeError) as error:
        raise UserError(
            f"{name} cannot embed an RGB image of {size} pixels. Choose another --backbone."
        ) from error
    if not tokens.cls_token.isfinite().all():
        raise UserError(f"The weights of {name} give no finite features. Download them again.")
    return tokens.cls_token.shape[-1], tokens.patches.shape[-1]
