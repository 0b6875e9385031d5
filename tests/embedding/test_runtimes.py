"""Tests of the torch and int8 runtimes against plain timm."""

from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor

from camtrap_al.detection.patch_detector import INPUT_LAYERS
from camtrap_al.domain.embedding import DINOV2_SMALL
from camtrap_al.embedding.backbone import create_runtime
from camtrap_al.embedding.downloads import fetch_published_weights
from camtrap_al.embedding.int8_runtime import Int8Runtime, get_or_build_graph
from camtrap_al.embedding.runtime import select_device
from camtrap_al.embedding.torch_runtime import TorchRuntime, get_nearest_input_size

CPU = torch.device("cpu")
SIZE = 168


@pytest.fixture(scope="module")
def images(sample_files):
    resized = [Image.open(file).convert("RGB").resize((SIZE, SIZE)) for file in sample_files[::70]]
    return np.stack(resized)


def preprocess_for_timm(images, network):
    pretrained_config = network.pretrained_cfg
    pixels = torch.stack([to_tensor(image) for image in images])
    return normalize(pixels, pretrained_config["mean"], pretrained_config["std"])


@pytest.fixture(scope="module")
def reference_tokens(images):
    """The class and patch tokens from plain timm in float32."""
    weights = {"file": str(fetch_published_weights(DINOV2_SMALL))}
    network = timm.create_model(DINOV2_SMALL, True, pretrained_cfg_overlay=weights, img_size=SIZE)
    network.eval()
    inputs, blocks = preprocess_for_timm(images, network), [layer - 1 for layer in INPUT_LAYERS]
    with torch.no_grad():
        layers = network.get_intermediate_layers(inputs, blocks, reshape=True, norm=True)
        return network(inputs), torch.cat(layers, 1).permute(0, 2, 3, 1)


def test_float32_runtime_matches_timm(dinov2, images, reference_tokens):
    tokens = TorchRuntime(dinov2, SIZE, CPU, INPUT_LAYERS)(images)
    torch.testing.assert_close(tuple(tokens), reference_tokens, atol=2e-3, rtol=0)


@pytest.mark.parametrize("device", sorted({"cpu", select_device().type}))
def test_reduced_precision_runtime_approximates_float32(dinov2, images, reference_tokens, device):
    runtime = create_runtime(dinov2, SIZE, torch.device(device))
    assert isinstance(runtime, Int8Runtime) == (device == "cpu")
    tokens = runtime(images)
    assert torch.cosine_similarity(tokens.cls_token.cpu(), reference_tokens[0]).min() > 0.96
    assert torch.cosine_similarity(tokens.patches.cpu(), reference_tokens[1], -1).mean() > 0.985


def test_batch_padding_does_not_change_tokens(images, monkeypatch):
    network = timm.create_model("test_resnet", num_classes=0).eval()
    unbatched = TorchRuntime(network, SIZE, CPU)(images)
    monkeypatch.setattr("camtrap_al.embedding.torch_runtime.get_batch_size", lambda device: 3)
    torch.testing.assert_close(TorchRuntime(network, SIZE, CPU)(images), unbatched)


@pytest.mark.parametrize(
    ("name", "side"),
    [("test_resnet", 5), ("test_convnext", 5), ("test_vit", 10), ("test_mambaout", 5)],
)
def test_each_architecture_returns_pooled_output_and_patch_grid(name, side, images):
    network = timm.create_model(name, num_classes=0).eval()
    size = get_nearest_input_size(network, 160)
    cropped = np.ascontiguousarray(images[:, :size, :size])
    tokens = TorchRuntime(network, size, CPU)(cropped)
    torch.testing.assert_close(
        tokens.cls_token, network(preprocess_for_timm(cropped, network)), atol=1e-4, rtol=1e-4
    )
    assert tokens.patches.shape == (len(images), side, side, network.num_features)


def test_graph_is_cached_and_rebuilt_if_corrupt(dinov2, tmp_path, monkeypatch):
    monkeypatch.setattr("camtrap_al.embedding.int8_runtime.get_cache_directory", lambda: tmp_path)
    load_network = Mock(return_value=dinov2)
    graph = get_or_build_graph(load_network, "digest", 56)
    valid_bytes = graph.read_bytes()
    assert (get_or_build_graph(load_network, "digest", 56), load_network.call_count) == (graph, 1)
    graph.write_bytes(valid_bytes[:-5000] + bytes(5000))
    assert get_or_build_graph(load_network, "digest", 56).read_bytes() == valid_bytes
    monkeypatch.setattr(
        "camtrap_al.embedding.int8_runtime.get_cache_directory", Mock(side_effect=OSError)
    )
    assert get_or_build_graph(load_network, "digest", 56) == valid_bytes
