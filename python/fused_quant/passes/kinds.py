"""The classes of ATen operators that the passes treat alike."""

import torch
from torch._ops import OpOverload
from torch.fx import Node

from .nodes import aten, family


def _operators(names: str) -> frozenset[object]:
    return frozenset(getattr(aten, name) for name in names.split())


# Each element of the input appears once in the result.
REARRANGES = _operators(
    "reshape reshape_as flatten unflatten squeeze unsqueeze permute transpose t movedim swapaxes "
    "numpy_T mT contiguous clone"
)
# Views of part of the input, or of the same elements many times over.
SELECTS = _operators(
    "slice select narrow expand expand_as chunk split split_with_sizes tensor_split unbind"
)
# Copies of chosen elements. PyTorch lacks some of these kernels for uint16.
GATHERS = _operators(
    "index index_select gather flip roll repeat pixel_shuffle pixel_unshuffle channel_shuffle "
    "amax amin"
)
CLAMPS = _operators("relu relu6 hardtanh clamp clip clamp_min clamp_max")
PADS = _operators("pad constant_pad_nd") | _operators(
    " ".join(f"{mode}_pad{axes}d" for mode in ("reflection", "replication") for axes in (1, 2, 3))
)
# They copy chosen elements too, but have fused operators, which can also requantize.
PICKS = PADS | _operators(
    "max_pool1d max_pool2d max_pool3d upsample_nearest1d upsample_nearest2d upsample_nearest3d"
)
CONCATENATIONS = _operators("cat concat concatenate")

# Pointwise operators to which PyTorch does not give the tag.
_POINTWISE = CLAMPS | _operators(
    "celu elu gelu hardshrink hardsigmoid hardswish leaky_relu log_sigmoid mish prelu selu silu "
    "softplus softshrink threshold where full_like ones_like zeros_like rsub subtract multiply "
    "divide true_divide negative absolute square"
)


def is_pointwise(target: object) -> bool:
    if not isinstance(target, OpOverload) or torch.Tag.nondeterministic_seeded in target.tags:
        return False
    tagged = torch.Tag.pointwise in target.tags and target.overloadpacket not in REARRANGES
    return tagged or target.overloadpacket in _POINTWISE


def is_view(node: Node) -> bool:
    return family(node) in REARRANGES or family(node) in SELECTS
