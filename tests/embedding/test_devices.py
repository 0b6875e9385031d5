"""Tests of device selection and half-precision fallback."""

import numpy as np
import pytest
import timm
import torch

from camtrap_al.domain.errors import UserError
from camtrap_al.embedding import torch_runtime
from camtrap_al.embedding.runtime import CPU, select_device
from camtrap_al.embedding.torch_runtime import TorchRuntime

IMAGES = np.random.default_rng(0).integers(0, 255, (2, 32, 32, 3), np.uint8)


@pytest.fixture
def gpu_without_kernels(monkeypatch):
    def raise_error(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with more flags.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_error)


@pytest.fixture
def half_precision(monkeypatch):
    """Make the first runtime that is created use float16, as on a GPU."""
    dtypes = iter([torch.float16])
    monkeypatch.setattr(torch_runtime, "get_dtype", lambda device: next(dtypes, torch.float32))


def test_gpu_without_kernels_falls_back_to_cpu(gpu_without_kernels):
    assert select_device() == select_device("CPU") == CPU
    with pytest.raises(UserError, match=r"is available\)\. Use --device cpu\.$"):
        select_device("cuda")


@pytest.mark.parametrize("name", ["gpu", "meta", "cuda:-1", "cuda:01", "", "cuda:99"])
def test_unavailable_device_is_rejected(name):
    with pytest.raises(UserError, match="cpu"):
        select_device(name)


def test_half_precision_overflow_is_recomputed_in_float32(half_precision):
    network = timm.create_model("test_resnet", num_classes=0).eval().requires_grad_(False)
    network.conv1[0].weight *= 1e6
    network.conv1[1].weight /= 1e6
    half, full = (TorchRuntime(network, 32, CPU) for _ in range(2))
    assert not half._run_batches(IMAGES).cls_token.isfinite().all()
    torch.testing.assert_close(half(IMAGES), full(IMAGES))


def test_gpu_runtime_error_suggests_cpu_device(half_precision, monkeypatch):
    def raise_error(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB.")

    monkeypatch.setattr(TorchRuntime, "_forward", raise_error)
    with pytest.raises(UserError, match=r"\(CUDA out of memory\).*--device cpu"):
        TorchRuntime(timm.create_model("test_resnet"), 32, CPU)(IMAGES)
