"""What the quantizer knows about ATen operators, and how it reads their nodes.

Operators are known by name, so that in-place spellings and overloads need no entries of their own.
"""

import operator
from typing import Any

import torch
from torch.fx import Node


def _ranks(*stems: str) -> set[str]:
    return {f"{stem}{rank}d" for stem in stems for rank in (1, 2, 3)}


LAYERS = {"linear", "convolution", *_ranks("conv", "conv_transpose")}
MATRIX_PRODUCTS = {"bmm", "matmul"}
ARITHMETIC = {"add", "sub", "mul"}
BATCH_NORMS = {"batch_norm", "_native_batch_norm_legit_no_training"}
CLAMPS = {"relu", "relu6", "hardtanh", "clamp", "clamp_min", "clamp_max", "clip"}
#: With numbers for their other operands, or composed, these are tables of one tensor.
POINTWISE = CLAMPS | ARITHMETIC | {
    "abs", "celu", "div", "elu", "erf", "exp", "gelu", "hardsigmoid", "hardswish", "leaky_relu",
    "mish", "neg", "pow", "rsub", "selu", "sigmoid", "silu", "softplus", "square", "tanh",
}  # fmt: skip
AVERAGES = {
    "mean", "upsample_linear1d", "upsample_bilinear2d",
    *_ranks("avg_pool", "adaptive_avg_pool", "_adaptive_avg_pool"),
}  # fmt: skip
#: These choose among the values of each channel, so their results need no new scale.
SELECTIONS = {
    "max_pool2d_with_indices", "max_unpool2d", "pad", "constant_pad_nd",
    *_ranks("max_pool", "upsample_nearest", "reflection_pad", "replication_pad"),
}  # fmt: skip
#: These only rearrange values.
VIEWS = {
    "_unsafe_view", "alias", "channel_shuffle", "chunk", "clone", "contiguous", "detach", "dropout",
    "expand", "expand_as", "feature_dropout", "flatten", "narrow", "permute", "pixel_shuffle",
    "pixel_unshuffle", "reshape", "select", "slice", "split", "split_with_sizes", "squeeze", "t",
    "transpose", "unbind", "unflatten", "unsqueeze", "view", "view_as", "getitem",
}  # fmt: skip
CONCATENATIONS = {"cat", "concat", "concatenate"}


def name(node: Node) -> str:
    """The operator's name without overload or in-place suffix; empty for other kinds of node."""
    if node.target is operator.getitem:
        return "getitem"
    if isinstance(node.target, torch._ops.OpOverload) and node.target.namespace == "aten":
        return node.target.overloadpacket.__name__.rstrip("_")
    return ""


def arguments(node: Node) -> dict[str, Any]:
    """An ATen call's arguments by name, defaults included."""
    assert isinstance(node.target, torch._ops.OpOverload)
    defaults = {entry.name: entry.default_value for entry in node.target._schema.arguments}
    return defaults | dict(zip(defaults, node.args, strict=False)) | node.kwargs


def operand(node: Node, index: int = 0) -> Node:
    """The node in that position among the arguments."""
    argument = node.args[index]
    assert isinstance(argument, Node)
    return argument


def is_float(node: Node) -> bool:
    """Whether the node gives one floating-point tensor."""
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def rank(node: Node) -> int:
    return int(node.meta["val"].ndim)


def is_transposed(layer: Node) -> bool:
    return name(layer).startswith("conv_transpose") or arguments(layer).get("transposed", False)


def readers(node: Node) -> list[Node]:
    """The users of a node's values, leaving out those that only look at its shape."""
    return [
        user for user in node.users if name(user) not in {"sym_size", "_assert_tensor_metadata"}
    ]


def constant(node: Node) -> torch.Tensor:
    """The tensor behind a get_attr node."""
    assert isinstance(node.target, str)
    tensor: torch.Tensor = operator.attrgetter(node.target)(node.graph.owning_module)
    return tensor.detach()


def is_constant(argument: object) -> bool:
    return isinstance(argument, Node) and argument.op == "get_attr"
