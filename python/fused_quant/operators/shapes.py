"""Each operator's result sizes and layout, from its arguments by schema name.

Sizes may be symbolic, so nothing here branches on one: that would tie a program to the shape it
was traced with. The core checks everything again when the operator runs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

Size = Any  # An int or a torch.SymInt.
Arguments = SimpleNamespace


class Shape(NamedTuple):
    sizes: Sequence[Size]
    channels_last: bool = False


def _surely(condition: Any) -> bool:
    """Whether it holds for every value of its symbols."""
    if isinstance(condition, bool):
        return condition
    # Imported late, because it brings in sympy.
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(condition)


def _refuse_if(condition: Any, message: str) -> None:
    if _surely(condition):
        raise ValueError(message)


def is_channels_last(tensor: Tensor) -> bool:
    """The core's rule. One channel or one pixel has no order, and counts as contiguous."""
    return (
        tensor.dim() in (4, 5)
        and _surely(tensor.stride(1) == 1)
        and not _surely(tensor.shape[1] < 2)
        and not all(_surely(size <= 1) for size in tensor.shape[2:])
    )


def per_axis(name: str, values: Sequence[Size], axes: int, least: int = 1) -> Sequence[Size]:
    _refuse_if(len(values) not in (1, axes), f"{name} must have 1 or {axes} values, got {values}")
    for value in values:
        _refuse_if(value < least, f"{name} must be at least {least}, got {values}")
    return [values[0]] * axes if len(values) == 1 else values


def _total_padding(padding: Sequence[Size], axes: int) -> list[Size]:
    if len(padding) == 2 * axes:
        pairs = per_axis("padding", padding, 2 * axes, least=0)
        return [before + after for before, after in zip(pairs[::2], pairs[1::2], strict=True)]
    return [2 * each for each in per_axis("padding", padding, axes, least=0)]


def _with_spatial(inp: Tensor, spatial: Sequence[Size]) -> Shape:
    return Shape([*inp.shape[: inp.dim() - len(spatial)], *spatial], is_channels_last(inp))


def _spatial(inp: Tensor, axes: int) -> Sequence[Size]:
    _refuse_if(inp.dim() - axes not in (1, 2), f"inp has {inp.dim()} axes, {axes} of them spatial")
    return inp.shape[-axes:]


def _convolved(args: Arguments, inp: Tensor, weight: Tensor, transposed: bool = False) -> Shape:
    axes = weight.dim() - 2
    _refuse_if(not 1 <= axes <= 3, f"weight must have 3 to 5 axes, got {weight.dim()}")
    _refuse_if(args.groups < 1, f"groups must be at least 1, got {args.groups}")
    spatial = []
    for size, window, stride, dilation, padding, extra in zip(
        _spatial(inp, axes),
        weight.shape[2:],
        per_axis("stride", args.stride, axes),
        per_axis("dilation", args.dilation, axes),
        _total_padding(args.padding, axes),
        per_axis("output_padding", args.output_padding if transposed else [0], axes, least=0),
        strict=True,
    ):
        reach = dilation * (window - 1) + 1
        if transposed:
            spatial.append((size - 1) * stride + reach - padding + extra)
        else:
            spatial.append((size + padding - reach) // stride + 1)
        _refuse_if(spatial[-1] < 1, f"inp is too small for the kernel: {list(inp.shape)}")
    wanted, channels = weight.shape[1] * args.groups, weight.shape[0]
    if transposed:
        wanted, channels = channels, wanted
    given = inp.shape[-axes - 1]
    _refuse_if(given != wanted, f"inp has {given} channels, but weight and groups need {wanted}")
    batch = inp.shape[: -axes - 1]
    return Shape([*batch, channels, *spatial], bool(batch) and is_channels_last(inp))


def _convolution_channels_last(args: Arguments) -> Shape:
    channel_axis = 1 - args.weight.dim()
    inp, weight = args.inp.movedim(-1, channel_axis), args.weight.movedim(-1, 1)
    sizes = list(_convolved(args, inp, weight).sizes)
    sizes.append(sizes.pop(channel_axis))
    return Shape(sizes)


def _linear(args: Arguments) -> Shape:
    given, (channels, wanted) = args.inp.shape[-1], args.weight.shape
    _refuse_if(given != wanted, f"inp has {given} features, but weight needs {wanted}")
    return Shape([*args.inp.shape[:-1], channels])


def _bmm(args: Arguments) -> Shape:
    (batch, rows, depth), (other_batch, other_depth, columns) = args.inp.shape, args.other.shape
    mismatch = (batch != other_batch) | (depth != other_depth)
    _refuse_if(mismatch, f"inp has sizes {args.inp.shape}, but other has {args.other.shape}")
    return Shape([batch, rows, columns])


def _broadcast(args: Arguments) -> Shape:
    sizes = torch.broadcast_shapes(args.inp.shape, args.other.shape)
    for operand in (args.inp, args.other):
        # An operand that broadcasts has size 1 where the result has not.
        if operand.dim() == len(sizes) and all(
            _surely(own == 1) == _surely(size == 1)
            for own, size in zip(operand.shape, sizes, strict=True)
        ):
            return Shape(sizes, is_channels_last(operand))
    return Shape(sizes)


def _same(args: Arguments) -> Shape:
    return _with_spatial(args.inp, [])


def _pool(axes: int, args: Arguments) -> Shape:
    spatial = []
    for size, window, stride, padding, dilation in zip(
        _spatial(args.inp, axes),
        per_axis("kernel_size", args.kernel_size, axes),
        per_axis("stride", args.stride or args.kernel_size, axes),
        per_axis("padding", args.padding, axes, least=0),
        per_axis("dilation", getattr(args, "dilation", [1]), axes),
        strict=True,
    ):
        # The last window starts at most this far past the end of the input.
        last_start = padding - dilation * (window - 1) - 1
        if args.ceil_mode:
            last_start = min(last_start + stride - 1, -1)
        spatial.append((size + padding + last_start) // stride + 1)
        _refuse_if(spatial[-1] < 1, f"inp is too small for the window: {list(args.inp.shape)}")
    return _with_spatial(args.inp, spatial)


def _given_size(axes: int, args: Arguments) -> Shape:
    return _with_spatial(args.inp, per_axis("output_size", args.output_size, axes, least=0))


def _resize(axes: int, args: Arguments) -> Shape:
    if args.output_size:
        return _given_size(axes, args)
    _refuse_if(not args.scale_factors, "give output_size or scale_factors")
    factors = per_axis("scale_factors", args.scale_factors, axes, least=0)
    spatial = [
        size * int(factor) if float(factor).is_integer() else torch.sym_int(size * factor)
        for size, factor in zip(_spatial(args.inp, axes), factors, strict=True)
    ]
    return _with_spatial(args.inp, spatial)


def _cat(args: Arguments) -> Shape:
    # As in ATen, a tensor of sizes [0] may stand among tensors of any rank.
    rank = max(tensor.dim() for tensor in args.tensors)
    tensors = [tensor for tensor in args.tensors if tensor.dim() == rank]
    sizes = list(tensors[0].shape)
    sizes[args.dim] = sum(tensor.shape[args.dim] for tensor in tensors)
    return Shape(sizes, is_channels_last(args.tensors[0]))


def _pad(args: Arguments) -> Shape:
    sizes = list(args.inp.shape)
    for axis, (before, after) in enumerate(zip(args.pad[::2], args.pad[1::2], strict=True), 1):
        sizes[-axis] += before + after
    return Shape(sizes, is_channels_last(args.inp))


SHAPE_RULES: dict[str, Callable[[Arguments], Shape]] = {
    "convolution": lambda args: _convolved(args, args.inp, args.weight),
    "convolution_channels_last": _convolution_channels_last,
    "convolution_transposed": lambda args: _convolved(args, args.inp, args.weight, transposed=True),
    "linear": _linear,
    "bmm": _bmm,
    "add": _broadcast,
    "mul": _broadcast,
    "relu": _same,
    "hardswish": _same,
    "lookup_table": _same,
    "quantize": _same,
    "dequantize": _same,
    "requantize": _same,
    "max_pool2d": partial(_pool, 2),
    "max_pool3d": partial(_pool, 3),
    "max_pool2d_with_indices": partial(_pool, 2),
    "max_unpool2d": partial(_given_size, 2),
    "avg_pool2d": partial(_pool, 2),
    "avg_pool3d": partial(_pool, 3),
    "adaptive_avg_pool2d": partial(_given_size, 2),
    "adaptive_avg_pool3d": partial(_given_size, 3),
    "upsample_nearest2d": partial(_resize, 2),
    "upsample_nearest3d": partial(_resize, 3),
    "upsample_bilinear2d": partial(_resize, 2),
    "cat": _cat,
    "pad": _pad,
}
