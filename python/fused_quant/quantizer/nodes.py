"""What the quantizer knows about ATen operators, and how it reads their nodes.

Operators are known by name, since users who run PT2E themselves bring in-place spellings.
"""

import operator
from collections.abc import Iterable
from typing import Any, TypeGuard

import torch
from torch.fx import Node

from fused_quant.passes import kinds
from fused_quant.passes.nodes import arguments, example, is_float, readers
from fused_quant.passes.nodes import constant as find_constant

__all__ = ["arguments", "example", "is_float", "readers"]


def _names(operators: Iterable[Any]) -> set[str]:
    return {each.__name__ for each in operators}


def _ranks(*stems: str) -> set[str]:
    return {f"{stem}{rank}d" for stem in stems for rank in (1, 2, 3)}


LAYERS = {"linear", "convolution", *_ranks("conv", "conv_transpose")}
MATRIX_PRODUCTS = {"bmm", "matmul", "mm"}
ARITHMETIC = {"add", "sub", "mul"}
BATCH_NORMS = {"batch_norm", "_native_batch_norm_legit_no_training"}
CLAMPS = _names(kinds.CLAMPS)
#: Functions of one tensor become tables. Powers and logarithms are too steep for 8 bits.
POINTWISE = CLAMPS | ARITHMETIC | {
    "abs", "celu", "div", "elu", "erf", "gelu", "hardsigmoid", "hardswish", "leaky_relu", "mish",
    "neg", "prelu", "rsub", "selu", "sigmoid", "silu", "softplus", "softsign", "tanh",
}  # fmt: skip
AVERAGES = {
    "mean", "sum", "upsample_linear1d", "upsample_bilinear2d",
    *_ranks("avg_pool", "adaptive_avg_pool", "_adaptive_avg_pool"),
}  # fmt: skip
#: These choose among the values of each channel, so their results need no new scale.
SELECTIONS = _names(kinds.PICKS) | {"max_pool2d_with_indices", "max_unpool2d"}
#: These only move values about.
VIEWS = _names(kinds.REARRANGES | kinds.SELECTS | kinds.GATHERS) | {
    "_unsafe_view", "alias", "detach", "dropout", "feature_dropout", "getitem", "view", "view_as",
}  # fmt: skip
CONCATENATIONS = _names(kinds.CONCATENATIONS)


def name(node: Node) -> str:
    """The operator's name without overload or in-place suffix; empty for other kinds of node."""
    if node.target is operator.getitem:
        return "getitem"
    if isinstance(node.target, torch._ops.OpOverload) and node.target.namespace == "aten":
        return str(node.target.overloadpacket.__name__).rstrip("_")
    return ""


def operand(node: Node, index: int = 0) -> Node:
    """The node in that position among the arguments."""
    argument = node.args[index]
    assert isinstance(argument, Node)
    return argument


def rank(node: Node) -> int:
    return example(node).ndim


def is_transposed(layer: Node) -> bool:
    return name(layer).startswith("conv_transpose") or arguments(layer).get("transposed", False)


def is_constant(argument: object) -> TypeGuard[Node]:
    return isinstance(argument, Node) and find_constant(argument) is not None


def constant(node: Node) -> torch.Tensor:
    """The tensor behind a node that is known to be constant. Writes to it change the model."""
    tensor = find_constant(node)
    assert tensor is not None
    return tensor.detach()


def tensor_inputs(node: Node) -> list[Node]:
    """The node's inputs, without the constants that are single numbers."""
    inputs = node.all_input_nodes
    return [each for each in inputs if not is_constant(each) or constant(each).numel() != 1]
