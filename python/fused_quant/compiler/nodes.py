"""The kinds of node that a stretch can hold."""

import operator
import re
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

from fused_quant import _C
from fused_quant.passes import kinds
from fused_quant.passes.nodes import arguments, aten, family, source

# Nothing in a stretch is overwritten, so a copy may as well be the tensor itself.
COPIES = {aten.alias, aten.clone, aten.contiguous, aten.detach}
# The same elements in the same order: a view if the strides allow, else a copy.
RESHAPES = {aten.reshape, aten.reshape_as, aten.view, aten.flatten, aten.unflatten}
# A permutation between two reshapes.
SHUFFLES = {aten.channel_shuffle, aten.pixel_shuffle, aten.pixel_unshuffle}
# The rest are views whatever the strides.
_VIEWS = COPIES | RESHAPES | SHUFFLES | kinds.REARRANGES | kinds.SELECTS
_SIZE_FUNCTIONS = {
    *(torch.sym_float, torch.sym_int, torch.sym_max, torch.sym_min, torch.sym_not),
    aten._assert_scalar.default,
}
_SPATIAL = re.compile(r"([23])d")


def operator_name(node: fx.Node) -> str | None:
    """The name of the fused operator that the node calls in its functional form, if it does."""
    target = node.target
    if isinstance(target, OpOverload) and target.namespace == "fused_quant":
        return None if target._schema.is_mutable else target.overloadpacket.__name__
    return None


def input_names(node: fx.Node) -> list[str]:
    """The arguments of a fused node that its plan takes at run time."""
    assert isinstance(node.target, OpOverload)
    count = _C.input_arguments(family(node).__name__)
    return [argument.name for argument in node.target._schema.arguments[:count]]


def run_time_inputs(node: fx.Node) -> list[fx.Node]:
    """The tensors that a fused node's plan takes. Other nodes have none."""
    found: list[fx.Node] = []
    if operator_name(node) is not None:
        named = arguments(node)
        fx.node.map_arg([named[name] for name in input_names(node)], found.append)
    return found


def is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return is_view(source(node))
    return family(node) in _VIEWS and node.target is not aten.view.dtype


def is_result(node: fx.Node) -> bool:
    """Whether the node picks one of the results of a fused operator that has several."""
    return node.target is operator.getitem and operator_name(source(node)) is not None


def computes_size(node: fx.Node, sizes: set[fx.Node]) -> bool:
    """Whether the node reads a tensor's size, or works on `sizes` alone."""
    if family(node) in (aten.sym_size, aten.sym_numel):
        return True
    is_arithmetic = node.target in _SIZE_FUNCTIONS or (
        getattr(node.target, "__module__", None) in ("_operator", "math")
    )
    return is_arithmetic and sizes.issuperset(node.all_input_nodes)


def is_spatial(name: str | None) -> bool:
    """Whether the operator of that name slides over pixels, and so wants channels innermost."""
    return name is not None and (name.startswith("convolution") or bool(_SPATIAL.search(name)))


def channel_axis(name: str, named: dict[str, Any], rank: int) -> int:
    """Of a spatial operator's result: 0 if it has no batch."""
    if name == "convolution_channels_last":
        return rank - 1
    spatial = _SPATIAL.search(name)
    axes: int = int(spatial[1]) if spatial else named["weight"].dim() - 2
    return rank - axes - 1
