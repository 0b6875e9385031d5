"""The interface of a network runtime, and the choice of its device."""

import logging
import re
import warnings
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from camtrap_al.domain.errors import UserError

logger = logging.getLogger(__name__)


CPU = torch.device("cpu")


class Tokens(NamedTuple):
    """A network's output for n images, in float32 on the runtime's `device`."""

    cls_token: Tensor  # [n, d]: the class token, or a CNN's pooled output
    patches: Tensor  # [n, rows, columns, c]: the requested layers, concatenated in depth order


class Runtime(Protocol):
    """A thread-safe network executor. An image's tokens do not depend on the rest of its batch."""

    size: int  # input side in pixels
    device: torch.device

    def __call__(self, images: np.ndarray) -> Tokens:
        """Return the tokens of `images`, uint8 [n, size, size, 3], where n is at least 1."""


def select_device(name: str | None = None) -> torch.device:
    """Return the device `name`, or by default the first working GPU, or else the CPU."""
    if name is None or name.lower() == "auto":
        is_available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        gpus = (
            torch.device(device_type) for device_type in is_available if is_available[device_type]
        )
        device = next((gpu for gpu in gpus if _probe_device(gpu) is None), CPU)
        logger.debug("Selected the device %s; torch reports %s", device, is_available)
        return device
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name.lower()):
        raise UserError(f"--device {name} is not a device. Give cpu, cuda, cuda:N or mps.")
    device = torch.device(name.lower())
    if device != CPU and (error := _probe_device(device)):
        raise UserError(f"--device {name} cannot be used here ({error}). Use --device cpu.")
    return device


def _probe_device(gpu: torch.device) -> str | None:
    """Return the error of a test multiplication on `gpu`, or None if it succeeds.

    Torch reports a GPU as available even if it has no kernels for that model.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(8, 8, dtype=torch.float16, device=gpu)
            total = (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
    return None if total == 8**3 else "its arithmetic is wrong"
