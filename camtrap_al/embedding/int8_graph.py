"""Build an ONNX graph of DINOv2 with 8-bit matrix multiplications.

Standard dynamic quantisation degrades these embeddings: a few tokens have very large activations in
the MLP, so a per-tensor scale rounds all other tokens to zero. This graph scales per token.
"""

from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from camtrap_al.embedding.weights import get_pretrained_config

_CONTRIB_DOMAIN = "com.microsoft"
# Seven bits: without VNNI, x86 adds pairs of byte products in 16 bits, and eight would overflow.
_MAX_QUANTISED_WEIGHT = 63
_GELU_NEGATIVE_BOUND = 0.17  # GELU(x) > -0.17, so max(x, 0.17) bounds a token's magnitude


class _GraphBuilder:
    """Accumulates ONNX nodes. String inputs name values; other inputs become constants."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_multi_output_node(1, operator, *inputs, **attributes)[0]

    def add_multi_output_node(
        self, output_count: int, operator: str, *inputs: Any, **attributes: Any
    ) -> list[str]:
        outputs = [f"value{len(self._nodes)}_{index}" for index in range(output_count)]
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def serialise_model(self, size: int, outputs: list[str]) -> bytes:
        image_input = helper.make_tensor_value_info("picture", TensorProto.UINT8, [size, size, 3])
        output_infos = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs
        ]
        graph = helper.make_graph(
            self._nodes, "dinov2", [image_input], output_infos, self._constants
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()

    def _add_constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def build_int8_graph(network: Any, size: int, layers: tuple[int, ...]) -> bytes:
    """Return the serialised graph of `network` for one uint8 image [size, size, 3].

    Its outputs are the fields of `Tokens` without the batch axis. `layers` has the 1-based indices
    of the blocks whose patch tokens are output in addition to those of the last block.
    """
    graph = _GraphBuilder()
    grid_side = size // network.patch_embed.patch_size[0]
    tokens = _add_patch_embedding(graph, network, grid_side)
    layer_outputs = []
    for depth, block in enumerate(network.blocks, 1):
        tokens = graph.add_node("Add", tokens, _add_attention(graph, block, tokens))
        tokens = graph.add_node("Add", tokens, _add_mlp(graph, block, tokens))
        if depth in layers or depth == len(network.blocks):
            layer_outputs.append(_add_layer_norm(graph, network.norm, tokens))
    cls_token = graph.add_node("Gather", graph.add_node("Squeeze", layer_outputs[-1], [0]), 0)
    patches = graph.add_node(
        "Slice",
        graph.add_node("Concat", *layer_outputs, axis=2),
        [-grid_side * grid_side],
        [2**31],
        [1],
    )
    return graph.serialise_model(
        size, [cls_token, graph.add_node("Reshape", patches, [grid_side, grid_side, -1])]
    )


def _add_patch_embedding(graph: _GraphBuilder, network: Any, grid_side: int) -> str:
    """Add nodes that map uint8 [size, size, 3] to tokens [1, prefix + grid_side ** 2, d]."""
    projection, patch_size = network.patch_embed.proj, network.patch_embed.patch_size[0]
    mean, std = (255 * torch.tensor(get_pretrained_config(network)[key]) for key in ("mean", "std"))
    weight = projection.weight.permute(2, 3, 1, 0) / std[:, None]
    bias = projection.bias - (weight * mean[:, None]).sum((0, 1, 2))
    patches = graph.add_node(
        "Reshape", "picture", [grid_side, patch_size, grid_side, patch_size * 3]
    )
    patches = graph.add_node(
        "Reshape", graph.add_node("Transpose", patches, perm=[0, 2, 1, 3]), [1, grid_side**2, -1]
    )
    tokens = graph.add_node(
        "MatMul", graph.add_node("Cast", patches, to=TensorProto.FLOAT), weight.flatten(0, 2)
    )
    tokens = graph.add_node("Add", tokens, network.pos_embed.detach() + bias)
    return graph.add_node("Concat", network.cls_token, network.reg_token, tokens, axis=1)


def _add_attention(graph: _GraphBuilder, block: Any, tokens: str) -> str:
    qkv = _add_linear(graph, _add_layer_norm(graph, block.norm1, tokens), block.attn.qkv)
    parts = graph.add_multi_output_node(3, "Split", qkv, axis=2, num_outputs=3)
    attended = graph.add_node(
        "MultiHeadAttention", *parts, domain=_CONTRIB_DOMAIN, num_heads=block.attn.num_heads
    )
    return _add_linear(graph, attended, block.attn.proj, gain=block.ls1.gamma)


def _add_mlp(graph: _GraphBuilder, block: Any, tokens: str) -> str:
    hidden = _add_linear(graph, _add_layer_norm(graph, block.norm2, tokens), block.mlp.fc1)
    hidden = graph.add_node("Gelu", hidden, domain=_CONTRIB_DOMAIN)
    scale = graph.add_node(
        "Max", graph.add_node("ReduceMax", hidden, [2]), np.float32(_GELU_NEGATIVE_BOUND)
    )
    layer, gain = block.mlp.fc2, block.ls2.gamma
    product = _add_quantised_matmul(
        graph, graph.add_node("Div", hidden, scale), layer.weight * gain[:, None]
    )
    return graph.add_node("Add", graph.add_node("Mul", product, scale), layer.bias * gain)


def _add_layer_norm(graph: _GraphBuilder, norm: Any, tokens: str) -> str:
    return graph.add_node("LayerNormalization", tokens, norm.weight, norm.bias, epsilon=norm.eps)


def _add_linear(
    graph: _GraphBuilder, tokens: str, layer: Any, gain: torch.Tensor | None = None
) -> str:
    if gain is None:
        return _add_quantised_matmul(graph, tokens, layer.weight, layer.bias)
    return _add_quantised_matmul(graph, tokens, layer.weight * gain[:, None], layer.bias * gain)


def _add_quantised_matmul(
    graph: _GraphBuilder, tokens: str, weight: torch.Tensor, bias: Any = ""
) -> str:
    """Add a node for `tokens @ weight.T + bias`, with one weight scale per output channel."""
    scale = weight.abs().amax(1).clamp(min=1e-20) / _MAX_QUANTISED_WEIGHT
    quantised_weight = (weight / scale[:, None]).round().to(torch.int8).T
    return graph.add_node(
        "DynamicQuantizeMatMul", tokens, quantised_weight, scale, "", bias, domain=_CONTRIB_DOMAIN
    )
