"""The configuration of a project's embeddings, which keeps incompatible embeddings apart.

Embedding has two stages. Every media file has a frame embedding. If the configuration has a crop
stage, selected files also have a crop embedding. The field names of both configuration classes are
serialised in project databases and model files.
"""

import hashlib
import json
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

# Increment this whenever a code change alters the embedding of an unchanged image.
EMBEDDING_VERSION = 1

DINOV2_SMALL = "vit_small_patch14_reg4_dinov2.lvd142m"
DINOV2_BASE = "vit_base_patch14_reg4_dinov2.lvd142m"
DINOV2_LARGE = "vit_large_patch14_reg4_dinov2.lvd142m"

_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


class Speed(StrEnum):
    """The frames that get a crop embedding: none, a few per burst, or all non-empty frames."""

    FAST = "fast"
    BALANCED = "balanced"
    BEST = "best"


@dataclass(frozen=True)
class CropEmbeddingConfig:
    """The network and input size of the crop stage."""

    network: str  # a timm name, or the absolute path of a weights file
    blocks: tuple[int, int]  # widths of the class token and of the pooled patch tokens
    size: int  # side in pixels
    digest: str  # of the weights

    @property
    def fingerprint(self) -> str:
        """A hash that is equal for configurations whose crop embeddings are interchangeable."""
        return _compute_fingerprint(self.blocks, self.size, self.digest, EMBEDDING_VERSION)


LARGE_CROP_CONFIG = CropEmbeddingConfig(DINOV2_LARGE, (1024, 1024), 224, "d424ec2a37c45ccb")


@dataclass(frozen=True)
class EmbeddingConfig:
    """The networks and input sizes of the frame stage, and the optional crop stage."""

    backbone: str  # a timm name, or the absolute path of a weights file
    speed: Speed
    blocks: tuple[int, ...]  # widths of the frame embedding's blocks
    size: int = 224  # input side of the backbone, in pixels
    scout_size: int | None = None  # input side of the detector backbone; None if there is none
    digest: str = ""  # of the weights of the backbone, detector backbone and patch detector
    locator_file: str | None = None  # patch detector weights; None for the packaged ones
    version: int = EMBEDDING_VERSION
    close_up: CropEmbeddingConfig | None = None

    @property
    def fingerprint(self) -> str:
        """A hash of all that determines the frame embeddings. Weights paths are excluded."""
        return _compute_fingerprint(
            self.blocks, self.size, self.scout_size, self.digest, self.version
        )

    @property
    def stages(self) -> tuple[str, ...]:
        """The serialised name and fingerprint of each stage."""
        frame_stage = f"first-look:{self.fingerprint}"
        return (
            (frame_stage, f"close-up:{self.close_up.fingerprint}")
            if self.close_up
            else (frame_stage,)
        )

    @property
    def has_inline_crop(self) -> bool:
        """Whether each frame embedding includes blocks computed from a crop of the frame."""
        return len(self.blocks) == 3


def add_crop_stage(config: EmbeddingConfig) -> EmbeddingConfig:
    """Return `config` with the DINOv2-L crop stage, if its speed and backbone support one."""
    if config.close_up or config.speed is Speed.FAST or config.scout_size is None:
        return config
    if is_file_name(config.backbone):  # a local weights file disables downloads
        file = get_large_weights_path(config.backbone)
        crop_config = replace(LARGE_CROP_CONFIG, network=str(file))
        return replace(config, close_up=crop_config) if file.is_file() else config
    standard_backbones = (
        (DINOV2_SMALL, DINOV2_BASE) if config.speed is Speed.BEST else (DINOV2_SMALL,)
    )
    return (
        replace(config, close_up=LARGE_CROP_CONFIG)
        if config.backbone in standard_backbones
        else config
    )


def get_large_weights_path(backbone_file: str) -> Path:
    """Return the expected path of the DINOv2-L weights, in the directory of `backbone_file`."""
    return Path(backbone_file).with_name(f"{DINOV2_LARGE}.safetensors")


def is_file_name(backbone: str) -> bool:
    """Return whether `backbone` is a weights file path, existing or not, and not a timm name."""
    if backbone.startswith(("hf-hub:", "hf_hub:", "local-dir:")):
        return False
    return backbone.lower().endswith(_FILE_SUFFIXES) or Path(backbone).name != backbone


def _compute_fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:12]
