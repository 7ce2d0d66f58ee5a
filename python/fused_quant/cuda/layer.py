"""Every form of convolution, and linear, as one description."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from torch import Tensor

from fused_quant.cuda.operand import Call, Operand
from fused_quant.operators.shapes import per_axis


class Geometry(NamedTuple):
    """One value for each spatial axis."""

    stride: tuple[int, ...] = (1,)
    dilation: tuple[int, ...] = (1,)
    before: tuple[int, ...] = (0,)
    after: tuple[int, ...] = (0,)
    groups: int = 1
    transposed: bool = False


class Layer(NamedTuple):
    inp: Operand  # [N, C, *spatial], as is `out`.
    weight: Operand  # [C_out, C_in / groups, *kernel], even if transposed.
    bias: Operand | None
    out: Operand
    geometry: Geometry

    def is_exact(self) -> bool:
        """Whether it sums integers."""
        return (
            self.inp.scale is not None
            and self.inp.tensor.element_size() <= 2
            and self.inp.varies_only_along(0)
            and self.weight.tensor.element_size() == 1
            and self.weight.varies_only_along(0)
        )


def convolution_layer(call: Call, channels_last: bool = False, transposed: bool = False) -> Layer:
    inp, weight, out = call.operand("inp"), call.operand("weight"), call.out
    axes = weight.tensor.dim() - 2
    if inp.tensor.dim() == axes + 1:
        inp, out = (each.viewed(lambda tensor: tensor[None]) for each in (inp, out))
    if channels_last:
        inp, weight, out = (
            each.viewed(lambda tensor: tensor.movedim(-1, 1)) for each in (inp, weight, out)
        )
    if transposed:
        weight = weight.viewed(partial(swap_channels, call.groups, weight.tensor.shape[1]))
    stride, dilation = (
        tuple(per_axis(name, getattr(call, name), axes)) for name in ("stride", "dilation")
    )
    geometry = Geometry(stride, dilation, *_sides(call.padding, axes), call.groups, transposed)
    return _layer(call, inp, weight, out, geometry)


def linear_layer(call: Call) -> Layer:
    """Each row is an image of one pixel."""
    leading = call.inp.shape[:-1]

    def as_images(tensor: Tensor) -> Tensor:
        if tensor.shape[:-1].numel() != 1:
            tensor = tensor.expand(*leading, -1)
        return tensor.reshape(tensor.shape[:-1].numel(), tensor.shape[-1])[..., None]

    weight = call.operand("weight").viewed(lambda tensor: tensor[..., None])
    inp, out = call.operand("inp").viewed(as_images), call.out.viewed(as_images)
    return _layer(call, inp, weight, out, Geometry())


def swap_channels(groups: int, columns: int, weight: Tensor) -> Tensor:
    """[groups * rows, columns, ...] to [groups * columns, rows, ...], for qparams too."""
    rows = len(weight) // groups
    grouped = weight[None] if len(weight) == 1 else weight.unflatten(0, (groups, rows))
    swapped = grouped.transpose(1, 2)
    return swapped.expand(groups, columns, *swapped.shape[2:]).flatten(0, 1)


def _layer(call: Call, inp: Operand, weight: Operand, out: Operand, geometry: Geometry) -> Layer:
    bias = None if call.bias is None else call.operand("bias")
    return Layer(inp.simplified(), weight.simplified(0), bias, out, geometry)


def _sides(padding: Sequence[int], axes: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if len(padding) == 2 * axes:
        return tuple(padding[::2]), tuple(padding[1::2])
    both = tuple(per_axis("padding", padding, axes, least=0))
    return both, both
