"""Finds the sets of tensors whose channels can be rescaled without changing the model's result.

A stream starts at layers, runs through operators that commute with a positive gain per channel,
and ends at layers that can divide the gain out again.
"""

import re
from dataclasses import dataclass, field

from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fused_quant.quantizer import nodes
from fused_quant.quantizer.layer import Layer
from fused_quant.quantizer.tables import Table

_GATES = {"sigmoid", "hardsigmoid"}
_RESHAPES = {"flatten", "reshape", "squeeze", "unsqueeze", "contiguous", "clone"}


@dataclass
class Stream:
    producers: list[Layer] = field(default_factory=list)
    consumers: list[Layer] = field(default_factory=list)
    tensors: list[Node] = field(default_factory=list)
    #: One more producer may reach the stream through a curved activation: the first tensor.
    curved: tuple[Layer, Table] | None = None

    @property
    def is_linear(self) -> bool:
        """Whether negative gains pass through the stream as well."""
        names = map(nodes.name, self.tensors[1:])
        return set(names) <= nodes.LAYERS | nodes.ARITHMETIC | nodes.AVERAGES | _RESHAPES


def find_streams(layers: list[Layer], tables: dict[Node, Table]) -> list[Stream]:
    by_node = {layer.node: layer for layer in layers if layer.axis == 1}
    streams, seen = [], set()
    for node, layer in by_node.items():
        if node in seen:
            continue
        stream = Stream()
        is_closed = _flood(stream, node, by_node)
        seen.update(stream.tensors)
        if not is_closed and node in tables:
            stream = Stream(curved=(layer, tables[node]))
            is_closed = _flood(stream, tables[node].result, by_node)
            # Gains through a table also resize the ranges, which a fixed clamp would not follow.
            is_closed &= {"hardtanh", "relu6"}.isdisjoint(map(nodes.name, stream.tensors[1:]))
        if is_closed:
            streams.append(stream)
    return streams


def _flood(stream: Stream, start: Node, layers: dict[Node, Layer]) -> bool:
    """Fills in the stream, and says whether only layers border on it."""
    is_closed, found = True, {start}
    stream.tensors.append(start)
    for tensor in stream.tensors:
        neighbours = []
        if tensor in layers:
            stream.producers.append(layers[tensor])
        elif not (stream.curved and tensor is start):
            neighbours = _carried(tensor)
            is_closed &= bool(neighbours)
        for reader in nodes.readers(tensor):
            if reader in layers:
                stream.consumers.append(layers[reader])
            elif tensor in _carried(reader):
                neighbours.append(reader)
            else:
                is_closed = False
        stream.tensors += [node for node in dict.fromkeys(neighbours) if node not in found]
        found.update(neighbours)
    return is_closed


def _carried(node: Node) -> list[Node]:
    """The operands which, given one gain per channel, pass that gain on to the node's result."""
    name = nodes.name(node)
    if not name or not nodes.is_float(node):
        return []
    operands = [argument for argument in node.args[:2] if isinstance(argument, Node)]
    if name in ("add", "sub"):
        carried = operands if len(operands) == 2 else []
        return carried if all(_keeps_channels(node, operand) for operand in carried) else []
    if name == "mul":
        carried = [operand for operand in operands if nodes.name(operand) not in _GATES]
        gates = [operand for operand in operands if operand not in carried]
        return (
            carried if len(carried) == len(gates) == 1 and _keeps_channels(node, *carried) else []
        )
    is_carried = _is_homogeneous(node) and _keeps_channels(node, operands[0])
    return operands[:1] if is_carried else []


def _is_homogeneous(node: Node) -> bool:
    name = nodes.name(node)
    if name == "getitem":
        return False
    given = nodes.arguments(node)
    if name == "hardtanh":
        # Gains keep a channel within the tensor's range, so they never push it into the clamp.
        return bool(given["min_val"] in (0, -given["max_val"]))
    if name in ("mean", "sum"):
        return all(axis % nodes.rank(nodes.operand(node)) > 1 for axis in given.get("dim") or [0])
    if name in _RESHAPES:
        before, after = nodes.operand(node).meta["val"].shape, node.meta["val"].shape
        return statically_known_true(before[0] == after[0]) if before and after else False
    if name in nodes.AVERAGES | nodes.SELECTIONS:
        axes = re.search(r"(\d)d", name)
        spatial = int(axes[1]) if axes else len(given["pad"]) // 2
        return not given.get("value") and nodes.rank(node) >= spatial + 2
    return name in ("relu", "relu6", "leaky_relu")


def _keeps_channels(node: Node, operand: Node) -> bool:
    before, after = operand.meta["val"].shape, node.meta["val"].shape
    if min(len(before), len(after)) < 2:
        return False
    broadcasts = nodes.name(node) in nodes.ARITHMETIC and len(before) != len(after)
    return not broadcasts and statically_known_true(before[1] == after[1])
