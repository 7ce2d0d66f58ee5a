"""Folds per-channel affine maps, batch normalization first of all, into layers.

Each layer gets weights of its own first, so a convolution that is used twice, with a different
normalization after each use, comes out right.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e.utils import create_getattr_from_value

from fused_quant.quantizer import nodes
from fused_quant.quantizer.layer import Layer

aten = torch.ops.aten
_CONVOLUTIONS = {3: aten.conv1d.default, 4: aten.conv2d.default, 5: aten.conv3d.default}


@dataclass(frozen=True)
class _Affine:
    """`gain * source + offset`, with one gain and one offset per index of `axis`."""

    source: Node
    gain: torch.Tensor
    offset: torch.Tensor
    axis: int


def fold_into_layers(model: GraphModule) -> None:
    """Rewrites the graph in place; it computes the same function afterwards."""
    after_a_layer: set[Node] = set()
    layers: dict[Node, Layer] = {}
    for original in list(model.graph.nodes):
        node = _as_linear(original) or original
        if Layer.fits(node):
            _give_own_parameters(node)
            layers[node] = Layer(node)
        if node in layers or not after_a_layer.isdisjoint(node.all_input_nodes):
            after_a_layer.add(node)
        if node in after_a_layer and (affine := _batch_norm(node) or _constant_step(node, layers)):
            layer = layers.get(affine.source)
            if layer and layer.axis == affine.axis and nodes.readers(layer.node) == [node]:
                layer.scale_outputs(affine.gain, affine.offset)
                _replace(node, layer.node)
            elif nodes.name(node) in nodes.BATCH_NORMS:
                depthwise = _as_depthwise(node, affine)
                after_a_layer.add(depthwise)
                _replace(node, depthwise)
    model.graph.eliminate_dead_code()
    model.recompile()


def _replace(node: Node, replacement: Node) -> None:
    """Also takes the place of the first result of a node that gives several."""
    results = [node] if nodes.is_float(node) else [u for u in node.users if u.args[1] == 0]
    for result in results:
        result.replace_all_uses_with(replacement)
    for dead in dict.fromkeys([*results, node]):
        if not dead.users:
            node.graph.erase_node(dead)


def _add_constant(before: Node, label: str, value: torch.Tensor) -> Node:
    graph = before.graph
    with graph.inserting_before(before):
        node: Node = create_getattr_from_value(
            graph.owning_module, graph, f"{before.name}_{label}", value.contiguous(), value.device
        )
    fake_mode = before.all_input_nodes[0].meta["val"].fake_mode
    node.meta["val"] = fake_mode.from_tensor(value, static_shapes=True)
    return node


def _add_call(before: Node, target: Callable[..., Any], *args: Any) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, args)
    node.meta["val"] = target(*torch.fx.map_arg(args, lambda input: input.meta["val"]))
    return node


def _give_own_parameters(node: Node) -> None:
    bias = nodes.arguments(node)["bias"]
    values = nodes.constant(nodes.operand(node, 1))
    channels = node.meta["val"].shape[1 - values.ndim]
    own_weight = _add_constant(node, "weight", values)
    own_bias = _add_constant(
        node, "bias", nodes.constant(bias) if bias else values.new_zeros(channels)
    )
    node.args = (node.args[0], own_weight, own_bias, *node.args[3:])


def _as_linear(node: Node) -> Node | None:
    """Respells a product with a constant matrix, which then gets a scale per output channel."""
    if nodes.name(node) == "addmm" and not node.kwargs:
        bias, source, matrix = (nodes.operand(node, index) for index in range(3))
        if not nodes.is_constant(bias) or bias.meta["val"].shape != matrix.meta["val"].shape[1:]:
            return None
    elif nodes.name(node) in ("mm", "matmul"):
        bias, source, matrix = None, nodes.operand(node), nodes.operand(node, 1)
    else:
        return None
    if not nodes.is_constant(matrix) or nodes.rank(matrix) != 2:
        return None
    weight = _add_constant(node, "transposed", nodes.constant(matrix).T)
    linear = _add_call(node, aten.linear.default, source, weight, bias)
    _replace(node, linear)
    return linear


def _batch_norm(node: Node) -> _Affine | None:
    if nodes.name(node) not in nodes.BATCH_NORMS:
        return None
    given = nodes.arguments(node)
    if given.get("training") or not all(map(nodes.is_constant, node.all_input_nodes[1:])):
        return None
    gain = torch.rsqrt(nodes.constant(given["running_var"]) + given["eps"])
    if given["weight"]:
        gain = gain * nodes.constant(given["weight"])
    offset = -gain * nodes.constant(given["running_mean"])
    if given["bias"]:
        offset = offset + nodes.constant(given["bias"])
    return _Affine(given["input"], gain, offset, axis=1)


def _constant_step(node: Node, layers: dict[Node, Layer]) -> _Affine | None:
    """Arithmetic between a layer's result and a number, or one constant per channel."""
    name = nodes.name(node)
    if name not in ("add", "sub", "mul", "div") or node.kwargs or len(node.args) != 2:
        return None
    source, other = node.args
    if name in ("add", "mul") and nodes.is_constant(source):
        source, other = other, source
    if not isinstance(source, Node) or source not in layers:
        return None
    if isinstance(other, Node) and not nodes.is_constant(other):
        return None
    layer = layers[source]
    value = nodes.constant(other) if isinstance(other, Node) else torch.tensor(other)
    shape = [1] * (nodes.rank(source) - value.ndim) + list(value.shape)
    if len(shape) != nodes.rank(source) or value.numel() not in (1, layer.out_channels):
        return None
    if shape[layer.axis] != value.numel() or not value.isfinite().all():
        return None
    value = value.flatten().to(layer.weight).expand(layer.out_channels)
    ones, zeros = torch.ones_like(value), torch.zeros_like(value)
    steps = {
        "add": (ones, value),
        "sub": (ones, -value),
        "mul": (value, zeros),
        "div": (1 / value, zeros),
    }
    return _Affine(source, *steps[name], layer.axis)


def _as_depthwise(node: Node, affine: _Affine) -> Node:
    """A 1x1 convolution with one group per channel; [N, C] goes through it as [N, C, 1]."""
    flat = nodes.rank(affine.source) == 2
    source = _add_call(node, aten.unsqueeze.default, affine.source, 2) if flat else affine.source
    ones = [1] * (nodes.rank(source) - 2)
    weight = _add_constant(node, "weight", affine.gain.view(-1, 1, *ones))
    bias = _add_constant(node, "bias", affine.offset)
    geometry = (ones, [0] * len(ones), ones, len(affine.gain))
    result = _add_call(node, _CONVOLUTIONS[nodes.rank(source)], source, weight, bias, *geometry)
    return _add_call(node, aten.squeeze.dim, result, 2) if flat else result
