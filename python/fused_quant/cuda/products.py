"""Convolution, linear and bmm. What the Triton kernels do not take is summed in float64.

That holds any sum of integers exactly, and unlike float32 it is never lowered to TF32.
"""

import functools
import importlib.util
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fused_quant.cuda.layer import Layer, convolution_layer, linear_layer, swap_channels
from fused_quant.cuda.operand import FLOAT32_MAX, Call, Operand, Operator


@functools.cache
def runs_triton(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and importlib.util.find_spec("triton") is not None
    )


def _convolve(layer: Layer) -> None:
    if runs_triton(layer.out.tensor.device):
        from fused_quant.cuda import launch

        if launch.suits(layer):
            launch.run(layer)
            return
    layer.out.tensor.copy_(layer.out.rounded(_convolution_steps(layer)))


def _convolution_steps(layer: Layer) -> Tensor:
    inp, weight, bias, out, _ = layer
    per_channel = [-1] + [1] * (out.tensor.dim() - 2)
    real_bias = out.tensor.new_zeros((), dtype=torch.float64)
    if bias is not None:
        real_bias = bias.real(torch.float64).reshape(per_channel)
    if not layer.is_exact():
        real = _sums(layer, inp.real(torch.float64), weight.real(torch.float64)) + real_bias
        return (real / out.real_scale().double()).float()

    # cuDNN may go through a transform, whose errors in float64 are far less than a half.
    sums = _sums(layer, inp.centred(torch.float64), weight.centred(torch.float64)).round()
    unit = inp.real_scale().double() * weight.real_scale().double().reshape(per_channel)
    limit = math.prod(weight.tensor.shape[1:]) * 2.0 ** (8 * inp.tensor.element_size() + 9)
    units = real_bias / unit
    whole = torch.where(units.abs() <= limit, units.round(), 0)
    addend = (real_bias - whole * unit) / out.real_scale().double()
    return _multiply_add(
        (sums + whole).float(),
        _multiplier(unit, out),
        addend.float() if out.scale is None else _finite(addend),
    )


def _multiply_add(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """a * b + c in float32, rounded once. No operator of PyTorch's promises that."""
    product, addend = a.double() * b.double(), c.double()
    total = product + addend
    added = total - product
    error = (product - (total - added)) + (addend - added)
    # An inexact sum moves to its odd neighbour, which is no tie of float32.
    inward, outward = (error * total < 0).long(), (error * total > 0).long()
    return ((total.view(torch.int64) - inward) | inward | outward).view(torch.float64).float()


def _sums(layer: Layer, inp: Tensor, weight: Tensor) -> Tensor:
    stride, dilation, before, after, groups, transposed = layer.geometry
    shape = layer.out.tensor.shape
    if not inp.numel() or not weight.numel():
        return inp.new_zeros(shape)
    if transposed:
        weight = swap_channels(groups, weight.shape[1], weight)
    else:
        inp = _padded(inp, before, after)
    sums = torch.convolution(inp, weight, None, stride, [0], dilation, transposed, [0], groups)
    if not transposed:
        return sums
    # Output padding may reach past the last tap.
    sums = _padded(sums, (0,) * len(stride), tuple(map(max, stride, dilation)))
    for axis, start in enumerate(before, 2):
        sums = sums.narrow(axis, start, shape[axis])
    return sums


def _padded(tensor: Tensor, before: tuple[int, ...], after: tuple[int, ...]) -> Tensor:
    return F.pad(tensor, [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair])


def _finite(values: Tensor) -> Tensor:
    return values.clamp(-FLOAT32_MAX, FLOAT32_MAX).float()


def _multiplier(unit: Tensor, out: Operand) -> Tensor:
    return _finite(unit / out.real_scale().double())


def _bmm(call: Call) -> None:
    inp, other = call.operand("inp").simplified(), call.operand("other").simplified(2)
    out = call.out.simplified(2)
    exact = (
        inp.scale is not None
        and inp.tensor.element_size() <= 2
        and inp.varies_only_along()
        and other.tensor.element_size() == 1
        and other.varies_only_along(2)
    )
    if not exact:
        out.store((inp.real(torch.float64) @ other.real(torch.float64)).float())
        return
    sums = inp.centred(torch.float64) @ other.centred(torch.float64)
    unit = inp.real_scale().double() * other.real_scale().double()
    if out.varies_only_along(2):
        out.tensor.copy_(out.rounded(sums.float() * _multiplier(unit, out)))
    else:
        out.store(sums.float() * _finite(unit))


OPERATORS: dict[str, Operator] = {
    "convolution": lambda call: _convolve(convolution_layer(call)),
    "convolution_channels_last": lambda call: _convolve(
        convolution_layer(call, channels_last=True)
    ),
    "convolution_transposed": lambda call: _convolve(convolution_layer(call, transposed=True)),
    "linear": lambda call: _convolve(linear_layer(call)),
    "bmm": _bmm,
}
