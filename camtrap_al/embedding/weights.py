"""Load a timm network by name or from a weights file."""

import hashlib
import json
from pathlib import Path

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from timm.models import get_pretrained_cfg, split_model_name_tag

from camtrap_al.domain.embedding import DINOV2_SMALL, is_file_name
from camtrap_al.domain.errors import UserError
from camtrap_al.embedding.downloads import (
    HUB_FILE,
    PUBLISHED_WEIGHTS,
    describe_download_error,
    fetch_published_weights,
)


def load_network(backbone: str) -> torch.nn.Module:
    """Return the frozen `backbone` (a timm name or a path) without its classifier, on the CPU."""
    network = (
        _load_from_file(Path(backbone)) if is_file_name(backbone) else _load_from_hub(backbone)
    )
    return network.eval().requires_grad_(False)


def is_architecture(network: torch.nn.Module, name: str) -> bool:
    """Return whether `network` has the architecture of the timm model `name`."""
    return get_pretrained_config(network)["architecture"] == split_model_name_tag(name)[0]


def get_pretrained_config(network: torch.nn.Module) -> dict:
    """Return timm's metadata for `network`: architecture, input size, pixel mean and std."""
    return vars(network)["pretrained_cfg"]


def compute_weights_digest(network: torch.nn.Module) -> str:
    """Return a hash of the weights of `network` that is independent of their file format."""
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()[:16]


def _create_network(name: str, file: Path | str | None = None) -> torch.nn.Module:
    overlay = {"file": str(file), "custom_load": False} if file else None
    return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0)


def _load_from_hub(name: str) -> torch.nn.Module:
    if name in PUBLISHED_WEIGHTS:
        file = fetch_published_weights(name)
        try:
            return _create_network(name, file)
        except Exception as error:  # the exception type depends on the corruption
            raise UserError(
                f"{file.resolve()} is damaged. Delete it, and run the same command again."
            ) from error
    repository = None if ":" in name else _get_hub_repository(name)
    # A cached copy needs no connection, and pins the project's weights against upstream changes.
    cached_path = try_to_load_from_cache(repository, HUB_FILE) if repository else None
    try:
        return _create_network(name, cached_path if isinstance(cached_path, str) else None)
    except Exception as error:  # the hub client raises many unrelated types
        source = f"https://huggingface.co/{repository}" if repository else "its page"
        raise UserError(
            f"Cannot fetch the weights of {name}: {describe_download_error(error)} "
            f"Or download {HUB_FILE} and config.json from {source} on another computer and "
            f"pass --backbone FOLDER/{HUB_FILE}."
        ) from error


def _get_hub_repository(name: str) -> str | None:
    if not timm.is_model(name):
        raise UserError(
            f"--backbone {name} is neither a timm model nor a weights file. Give a name such as "
            "resnet50.a1_in1k, or the path of a .safetensors or .pth file."
        )
    pretrained_names = timm.list_pretrained(split_model_name_tag(name)[0] + ".*")
    if not pretrained_names or ("." in name and name not in pretrained_names):
        hint = (
            f"Choose from {', '.join(pretrained_names[:5])}"
            if pretrained_names
            else "Choose another model"
        )
        raise UserError(f"timm has no pretrained weights for {name}. {hint}.")
    pretrained_config = get_pretrained_cfg(name)
    return pretrained_config.hf_hub_id if pretrained_config else None


def _load_from_file(file: Path) -> torch.nn.Module:
    if not file.is_file():
        raise UserError(
            f"There is no weights file at {file}. Put it there, or give --backbone the path of a "
            ".safetensors or .pth file."
        )
    name = _infer_architecture(file)
    try:
        return _create_network(name, file)
    except Exception as error:  # the exception type depends on the file format
        raise UserError(
            f"{file} is damaged or does not hold weights for {name}. Download it again; for "
            "another model, keep its config.json beside it or name the file after it, as in "
            "resnet50.a1_in1k.safetensors."
        ) from error


def _infer_architecture(file: Path) -> str:
    """Return the model name from the stem of `file` or an adjacent config.json, else DINOv2-S."""
    if timm.is_model(file.stem):
        return file.stem
    try:
        config = json.loads(file.with_name("config.json").read_bytes())
        tag = config.get("pretrained_cfg", {}).get("tag")
        return config["architecture"] + (f".{tag}" if tag else "")
    except OSError, ValueError, KeyError, AttributeError, TypeError:
        return DINOV2_SMALL
