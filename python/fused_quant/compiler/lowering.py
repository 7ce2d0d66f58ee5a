"""Gives every tensor of a stretch a type, a layout and a buffer, for one input shape.

The stretch is first run on meta tensors. That gives each node's "logical" value, which is what the
fused graph would see. Outputs keep their logical strides. Other tensors lie as the kernels like.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from fused_quant import _C
from fused_quant.compiler import layouts, nodes
from fused_quant.compiler.blocks import Block
from fused_quant.compiler.partition import Subgraph
from fused_quant.compiler.steps import Buffer, Schedule, Step, Value, meta_tensor
from fused_quant.passes.nodes import arguments, family, outputs, source


def evaluate(subgraph: Subgraph, inputs: Sequence[Any]) -> dict[fx.Node, Any]:
    """Every node's logical value, from meta tensors and sizes."""
    logical: dict[fx.Node, Any] = dict(zip(subgraph.inputs, inputs, strict=True))
    for node, tensor in subgraph.constants.items():
        logical[node] = meta_tensor(tensor.shape, tensor.stride(), tensor.dtype)
    for node in subgraph.nodes:
        logical[node] = _call(node, logical.__getitem__)
    return logical


def lower(subgraph: Subgraph, logical: dict[fx.Node, Any]) -> Schedule:
    lowering = _Lowering(subgraph, logical)
    for node in subgraph.nodes:
        lowering.add(node)
    return lowering.schedule


def _call(node: fx.Node, look_up: Callable[[fx.Node], Any]) -> Any:
    assert callable(node.target)
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), look_up)
    return node.target(*args, **kwargs)


class _Part(NamedTuple):
    """One of the tensors that a `cat` joins, and its slice of the result."""

    node: fx.Node
    block: Block
    cat: fx.Node
    axis: int
    start: int


class _Lowering:
    def __init__(self, subgraph: Subgraph, logical: dict[fx.Node, Any]) -> None:
        self._constants = subgraph.constants
        self._logical = logical
        # The dot products of x86 multiply unsigned activations by signed weights.
        self._prefers_uint8 = not _C.isa().startswith("neon")
        inputs = {node: Buffer("input", logical[node]) for node in subgraph.tensor_inputs}
        results = {node: Buffer("output", logical[node]) for node in subgraph.tensor_outputs}
        constants = {node: Buffer("constant", value) for node, value in self._constants.items()}
        self.schedule = Schedule(list(inputs.values()), list(results.values()), [])
        self._values: dict[fx.Node, Any] = {
            node: Value.of(buffer) for node, buffer in (inputs | results | constants).items()
        }
        self._homes: dict[fx.Node, _Part] = {}
        for node in subgraph.nodes:
            if nodes.operator_name(node) == "cat" and node not in results:
                self._find_homes(node)

    def add(self, node: fx.Node) -> None:
        name = nodes.operator_name(node)
        if nodes.is_view(node):
            self._values[node] = self._view(node)
        elif name == "cat":
            self._add_cat(node)
        elif name is not None:
            self._add_operator(node, name)

    def _arguments(self, node: fx.Node) -> dict[str, Any]:
        """By name, with constants as tensors, sizes as numbers and run-time inputs as nodes."""
        run_time = nodes.input_names(node)
        return {
            name: value if name in run_time else fx.node.map_arg(value, self._known)
            for name, value in arguments(node).items()
        }

    def _known(self, node: fx.Node) -> Any:
        return self._constants.get(node, self._logical[node])

    def _add_operator(self, node: fx.Node, name: str) -> None:
        named = self._arguments(node)
        operands = []
        for role in nodes.input_names(node):
            dtype, value = self._logical[named[role]].dtype, self._values[named[role]]
            named[role] = value
            operands.append(value)
            if dtype != value.view.dtype:
                named |= Block.read(named, role).relabelled(dtype, value.view.dtype).named(role)
        several = not isinstance(self._logical[node], torch.Tensor)
        result = self._logical[node][0] if several else self._logical[node]
        if nodes.is_spatial(name):
            innermost = nodes.channel_axis(name, named, result.dim())
        elif name in ("linear", "bmm"):
            innermost = result.dim() - 1
        else:
            innermost = layouts.innermost_of(operands, result.dim())
        written = self._results(node, innermost) if several else [self._place(node, innermost)]
        out = Block.read(named, "out").relabelled(result.dtype, written[0].view.dtype)
        self.schedule.steps.append(Step(node.name, name, named | out.named("out"), written))

    def _add_conversion(
        self, name: str, inp: tuple[Value, Block], out: tuple[Value, Block]
    ) -> None:
        named = {"inp": inp[0]} | inp[1].named("inp") | out[1].named("out")
        self.schedule.steps.append(Step(name, "requantize", named, [out[0]]))

    def _results(self, node: fx.Node, innermost: int) -> list[Value]:
        picks = outputs(node)
        return [
            self._place(picks[index], innermost)
            if picks.get(index) in self._logical
            else self._temporary(result, innermost)
            for index, result in enumerate(self._logical[node])
        ]

    def _temporary(self, logical: torch.Tensor, innermost: int) -> Value:
        relabel = self._prefers_uint8 and logical.dtype == torch.int8
        return layouts.temporary(
            logical.shape, torch.uint8 if relabel else logical.dtype, innermost
        )

    def _place(self, node: fx.Node, innermost: int) -> Value:
        """Where a result goes: to an output, to its slice of a concatenation, or to new memory."""
        if node not in self._values:
            if node in self._homes:
                self._values[node] = self._slice(self._homes[node], innermost)
            else:
                self._values[node] = self._temporary(self._logical[node], innermost)
        value: Value = self._values[node]
        return value

    def _slice(self, part: _Part, innermost: int) -> Value:
        whole = self._place(part.cat, innermost)
        size = self._logical[part.node].shape[part.axis]
        return Value(whole.buffer, whole.view.narrow(part.axis, part.start, size))

    def _parts(self, cat: fx.Node) -> Iterator[_Part]:
        named = self._arguments(cat)
        axis, start = named["dim"] % self._logical[cat].dim(), 0
        for position, node in enumerate(named["tensors"]):
            if self._logical[node].numel() > 0:
                yield _Part(node, Block.read(named, "inp").pick(position), cat, axis, start)
                start += self._logical[node].shape[axis]

    def _find_homes(self, cat: fx.Node) -> None:
        """Picks the producers that write straight into the concatenation.

        Only spatial operators do, and only for readers of their kind: an elementwise step on a
        slice could no longer be merged into its producer.
        """
        out = Block.read(self._arguments(cat), "out")
        for part in self._parts(cat):
            names = map(nodes.operator_name, (part.node, *part.node.users))
            if part.node in self._values or not all(
                name == "cat" or nodes.is_spatial(name) for name in names
            ):
                continue
            written = Block.read(self._arguments(part.node), "out")
            read = written._replace(scale=part.block.scale, zero_point=part.block.zero_point)
            if read._replace(axis=None).is_kept_by(out):
                self._homes.setdefault(part.node, part)

    def _add_cat(self, cat: fx.Node) -> None:
        parts = list(self._parts(cat))
        result = self._logical[cat]
        innermost = layouts.innermost_of([self._values[part.node] for part in parts], result.dim())
        stored = self._place(cat, innermost).view.dtype
        out = Block.read(self._arguments(cat), "out").relabelled(result.dtype, stored)
        for part in parts:
            home = self._homes.get(part.node)
            if home is not None and (home.cat, home.start) == (cat, part.start):
                continue
            value = self._values[part.node]
            inp = part.block.relabelled(self._logical[part.node].dtype, value.view.dtype)
            self._add_conversion(cat.name, (value, inp), (self._slice(part, innermost), out))

    def _view(self, node: fx.Node) -> Any:
        base = source(node)
        value = self._values[base]
        if node.target is operator.getitem:
            return value[node.args[1]]
        if family(node) in nodes.COPIES:
            return value
        if family(node) in nodes.SHUFFLES:
            _, factor = fx.node.map_arg(list(arguments(node).values()), self._logical.__getitem__)
            value = Value(value.buffer, layouts.shuffled(family(node), value.view, factor))
        if family(node) in nodes.RESHAPES | nodes.SHUFFLES:
            return self._reshape(node.name, value, self._logical[node].shape)
        views = _call(node, lambda used: value.view if used is base else self._logical[used])
        if isinstance(views, torch.Tensor):
            return Value(value.buffer, views)
        return [Value(value.buffer, view) for view in views]

    def _reshape(self, name: str, value: Value, sizes: torch.Size) -> Value:
        if (view := layouts.viewed(value.view, sizes)) is not None:
            return Value(value.buffer, view)
        result = layouts.reshape_target(value, sizes)
        target = Value(result.buffer, result.view.view(value.view.shape))
        block = Block.identity(value.view.dtype)
        self._add_conversion(name, (value, block), (target, block))
        return result
