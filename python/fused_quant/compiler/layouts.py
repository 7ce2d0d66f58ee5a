"""How temporaries lie in memory: dense, with one chosen axis innermost."""

from collections.abc import Sequence

import torch

from fused_quant.compiler.steps import Buffer, Value, meta_tensor
from fused_quant.passes.nodes import aten


def temporary(sizes: Sequence[int], dtype: torch.dtype, innermost: int) -> Value:
    strides, stride = [0] * len(sizes), 1
    for axis in sorted(range(len(sizes)), key=lambda axis: (axis != innermost, -axis)):
        strides[axis] = stride
        stride *= max(sizes[axis], 1)
    return Value.of(Buffer("temporary", meta_tensor(sizes, strides, dtype)))


def innermost_of(operands: Sequence[Value], rank: int) -> int:
    """The axis to keep innermost so that an operator need not transpose its largest operands."""
    views = [x.view for x in operands if not x.is_constant and x.view.dim() == rank]
    most = max((view.numel() for view in views), default=0)
    strides = [view.stride() for view in views if view.numel() == most]
    return min((each.index(1) for each in strides if 1 in each), default=rank - 1)


def viewed(tensor: torch.Tensor, sizes: Sequence[int]) -> torch.Tensor | None:
    try:
        return tensor.view(sizes)
    except RuntimeError:
        return None


def reshape_target(source: Value, sizes: Sequence[int]) -> Value:
    """Room for a reshape that must copy. It can always be viewed in the source's shape."""
    whole = source.buffer.whole
    if len(sizes) > 2 and whole.dim() > 2 and whole.stride(1) == 1:
        channels_last = temporary(sizes, whole.dtype, innermost=1)
        if viewed(channels_last.view, source.view.shape) is not None:
            return channels_last
    return temporary(sizes, whole.dtype, innermost=len(sizes) - 1)


def shuffled(kind: object, tensor: torch.Tensor, factor: int) -> torch.Tensor:
    """A view with more axes, whose elements are in the order that a shuffle gives them."""
    if kind is aten.channel_shuffle:
        return torch.unflatten(tensor, 1, (factor, tensor.shape[1] // factor)).transpose(1, 2)
    *batch, channels, height, width = tensor.shape
    if kind is aten.pixel_shuffle:
        split = tensor.view(*batch, channels // factor**2, factor, factor, height, width)
        return split.movedim((-4, -3), (-3, -1))
    split = tensor.view(*batch, channels, height // factor, factor, width // factor, factor)
    return split.movedim((-3, -1), (-4, -3))
