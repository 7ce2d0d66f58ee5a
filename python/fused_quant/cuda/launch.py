"""Chooses a Triton kernel and its blocks for a layer, and lays out its arguments."""

import math
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from fused_quant.cuda import kernels
from fused_quant.cuda.layer import Layer
from fused_quant.cuda.operand import Operand

# Pixels and positions are counted in int32, with room for a block to overhang.
_MOST_POSITIONS = 2**30
# A term is under 2^16, and the whole part of the bias is at most 2^17 for each.
_MOST_TERMS_IN_INT32 = 2**31 // (3 * 2**16)
# About two for each multiprocessor of a large GPU.
_ENOUGH_PROGRAMS = 256
_BLOCK_FILTERS = 4


class Vector(NamedTuple):
    """One value for each channel. The stride is 0 if they share it."""

    data: Tensor | None = None
    stride: int = 0


class Described(NamedTuple):
    data: Tensor | None = None
    sizes: tuple[int, ...] = (0,)
    strides: tuple[int, ...] = (0,)
    scale: Vector = Vector()
    zero_point: Vector = Vector()


class Scratch(NamedTuple):
    """What `prepare` writes."""

    weights: Tensor
    padding: Tensor  # One pixel of zero points.
    offset: Tensor  # Per channel, as are the rest. Its type is that of the sums.
    multiplier: Tensor
    addend: Tensor


class Spec(NamedTuple):
    """What the kernels are compiled for. Batch and image sizes are not among it."""

    axes: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    before: tuple[int, ...]
    transposed: bool
    groups: int
    inputs: int
    outputs: int
    group_inputs: int
    group_outputs: int
    terms: int  # Products in each sum.
    padded_terms: int
    filter_stride: int  # Of the packed weights, as is term_stride.
    term_stride: int
    alignment: int  # Of every pixel of the input, in bytes.
    low: int
    high: int
    block_pixels: int
    block_channels: int
    block_terms: int
    block_filters: int
    panels: int  # Blocks of channels: in a group, or for depthwise in all.


class Launch(NamedTuple):
    kernel: Any
    programs: int
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def suits(layer: Layer) -> bool:
    inp, weight, _, out, geometry = layer
    reaches = (
        size * stride + taps * dilation + before
        for size, stride, taps, dilation, before in zip(
            out.tensor.shape[2:],
            geometry.stride,
            weight.tensor.shape[2:],
            geometry.dilation,
            geometry.before,
            strict=True,
        )
    )
    return (
        layer.is_exact()
        and inp.is_plain_bytes()
        and out.varies_only_along(1)
        and out.tensor.dtype != torch.int32
        and min(inp.tensor.numel(), weight.tensor.numel()) > 0
        and max(_pixels(layer), inp.tensor.shape[1], out.tensor.shape[1], *reaches)
        <= _MOST_POSITIONS
    )


def run(layer: Layer) -> None:
    with torch.cuda.device_of(layer.out.tensor):
        for kernel, programs, arguments, options in launches(layer):
            kernel[(programs,)](*arguments, **options)


def launches(layer: Layer) -> tuple[Launch, Launch]:
    depthwise = layer.geometry.groups > 1 and layer.weight.tensor.shape[1] == 1
    source = layer.inp.tensor
    if source.shape[1] > 1 and source.stride(1) != 1:
        source = source.movedim(1, -1).contiguous().movedim(-1, 1)
        layer = layer._replace(inp=layer.inp._replace(tensor=source))
    spec = _spec(layer, depthwise)
    inp, weight, bias, out = map(_described, (layer.inp, layer.weight, layer.bias, layer.out))
    sum_type = torch.int32 if spec.terms <= _MOST_TERMS_IN_INT32 else torch.int64
    scratch = Scratch(
        source.new_empty(spec.outputs * spec.padded_terms, dtype=torch.int8),
        source.new_empty(spec.inputs),
        source.new_empty(spec.outputs, dtype=sum_type),
        source.new_empty(spec.outputs, dtype=torch.float32),
        source.new_empty(spec.outputs, dtype=torch.float32),
    )
    # The constants of the formula are rounded after each step, as on the CPU.
    exact = {"enable_fp_fusion": False}
    warps = 8 if spec.block_pixels * spec.block_channels >= 128 * 128 else 4
    panels = spec.panels * (1 if depthwise else spec.groups)
    return (
        Launch(
            kernels.prepare,
            triton.cdiv(spec.outputs, spec.block_filters),
            (inp, weight, bias, out, scratch, spec),
            exact,
        ),
        Launch(
            kernels.depthwise if depthwise else kernels.gemm,
            triton.cdiv(_pixels(layer), spec.block_pixels) * panels,
            (inp, weight, out, scratch, spec),
            exact | {"num_warps": warps, "num_stages": 3},
        ),
    )


def _spec(layer: Layer, depthwise: bool) -> Spec:
    geometry, source = layer.geometry, layer.inp.tensor
    outputs, group_inputs, *kernel = layer.weight.tensor.shape
    terms = group_inputs * math.prod(kernel)
    channels = outputs if depthwise else outputs // geometry.groups
    block_channels = min(max(triton.next_power_of_2(channels), 16), 64 if depthwise else 128)
    panels = triton.cdiv(channels, block_channels)
    programs = _pixels(layer) // 128 * panels * (outputs // channels)
    # A block of terms within one tap needs one address for each pixel.
    block_terms = next((size for size in (128, 64) if group_inputs % size == 0), 32)
    padded_terms = triton.cdiv(terms, block_terms) * block_terms
    pixel_strides = (source.stride(i) for i, size in enumerate(source.shape) if i != 1 and size > 1)
    # Gathering bytes one by one takes registers, as do the lanes of a depthwise kernel.
    tall = programs >= _ENOUGH_PROGRAMS and group_inputs % 16 == 0
    return Spec(
        axes=len(kernel),
        kernel=tuple(kernel),
        stride=geometry.stride,
        dilation=geometry.dilation,
        before=geometry.before,
        transposed=geometry.transposed,
        groups=geometry.groups,
        inputs=geometry.groups * group_inputs,
        outputs=outputs,
        group_inputs=group_inputs,
        group_outputs=outputs // geometry.groups,
        terms=terms,
        padded_terms=padded_terms,
        filter_stride=1 if depthwise else padded_terms,
        term_stride=outputs if depthwise else 1,
        alignment=math.gcd(16, source.data_ptr(), *pixel_strides),
        low=layer.out.low,
        high=layer.out.high,
        block_pixels=128 if tall else 64,
        block_channels=block_channels,
        block_terms=block_terms,
        block_filters=_BLOCK_FILTERS,
        panels=panels,
    )


def _pixels(layer: Layer) -> int:
    return layer.out.tensor.numel() // layer.out.tensor.shape[1]


def _described(operand: Operand | None) -> Described:
    if operand is None:
        return Described()
    tensor = operand.tensor
    qparams = map(_vector, (operand.scale, operand.zero_point))
    return Described(tensor, tuple(tensor.shape), tensor.stride(), *qparams)


def _vector(values: Tensor | None) -> Vector:
    if values is None or values.numel() == 1:
        return Vector(values)
    flat = values.flatten()
    return Vector(flat, flat.stride(0))
