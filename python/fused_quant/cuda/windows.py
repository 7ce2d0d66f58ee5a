"""Pooling and resizing, one spatial axis at a time. Axes count from the end.

ATen's own CUDA averages and resizes round differently from the CPU kernels, so they are not used.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fused_quant.cuda.operand import Call
from fused_quant.operators.shapes import per_axis

_MOST_SUMMED_BYTES = 2**23
_MOST_BYTE_MULTIPLIER = 2.0**22


class _Spans(NamedTuple):
    """For each output along one axis, the inputs that it averages."""

    start: Tensor
    stop: Tensor
    divisor: Tensor
    most_taps: int


def along(axis: int, values: Tensor) -> Tensor:
    return values.view(-1, *[1] * (-axis - 1))


def max_pool(axes: int, call: Call) -> None:
    pool = F.max_pool2d_with_indices if axes == 2 else F.max_pool3d_with_indices
    window = (call.kernel_size, call.stride or call.kernel_size, call.padding, call.dilation)
    real = call.operand("inp").real()
    # ATen refuses some layouts without a batch axis.
    largest, indices = pool(real[None] if real.dim() == axes + 1 else real, *window, call.ceil_mode)
    call.out.store(largest.view(call.out.tensor.shape))
    for result in call.results[1:]:
        result.copy_(indices.view(result.shape))


def avg_pool(axes: int, call: Call) -> None:
    spans = []
    for axis, window, stride, padding in zip(
        range(-axes, 0),
        per_axis("kernel_size", call.kernel_size, axes),
        per_axis("stride", call.stride or call.kernel_size, axes),
        per_axis("padding", call.padding, axes, least=0),
        strict=True,
    ):
        size = call.inp.shape[axis]
        first = _outputs(call, axis) * stride - padding
        end = (first + window).clamp(max=size + padding)
        start, stop = first.clamp(min=0), end.clamp(max=size)
        divisor = end - first if call.count_include_pad else stop - start
        spans.append(_Spans(start, stop, divisor, min(size, window)))
    _average(call, spans, call.divisor_override)


def adaptive_avg_pool(axes: int, call: Call) -> None:
    spans = []
    for axis in range(-axes, 0):
        size, count = call.inp.shape[axis], call.out.tensor.shape[axis]
        outputs = _outputs(call, axis)
        start, stop = outputs * size // count, ((outputs + 1) * size + count - 1) // count
        spans.append(_Spans(start, stop, stop - start, min(size, size // count + 2)))
    _average(call, spans, None)


def nearest(axes: int, call: Call, values: Tensor) -> Tensor:
    small = axes == 2 and sum(call.out.tensor.shape[-2:]) <= 128
    for axis in range(-axes, 0):
        size, count = call.inp.shape[axis], call.out.tensor.shape[axis]
        step = size / count if small and count in (size, 2 * size) else _step(call, axes, axis)
        index = (_outputs(call, axis).float() * step).long()
        values = values.index_select(axis, index.clamp(max=size - 1))
    return values


def bilinear(call: Call) -> None:
    def blend(values: Tensor, axis: int, multiplier: Tensor | float) -> Tensor:
        position, last = _linear_positions(call, axis), values.shape[axis] - 1
        start = position.long().clamp(max=last)
        weight = along(axis, (position - start).clamp(0, 1))
        first, second = (values.index_select(axis, i) for i in (start, (start + 1).clamp(max=last)))
        return first * ((1 - weight) * multiplier) + second * (weight * multiplier)

    _store_scaled(call, lambda values, multiplier: blend(blend(values, -1, 1), -2, multiplier))


def _outputs(call: Call, axis: int) -> Tensor:
    return torch.arange(call.out.tensor.shape[axis], device=call.inp.device)


def _step(call: Call, axes: int, axis: int) -> float:
    """Inputs per output. It is rounded to float32 where it is used."""
    if call.output_size is None:
        return 1 / float(per_axis("scale_factors", call.scale_factors, axes, least=0)[axis])
    return float(np.float32(call.inp.shape[axis]) / np.float32(call.out.tensor.shape[axis]))


def _linear_positions(call: Call, axis: int) -> Tensor:
    size, count = call.inp.shape[axis], call.out.tensor.shape[axis]
    outputs = _outputs(call, axis).float()
    if size == count:
        return outputs
    if call.align_corners:
        return outputs * float(np.float32(size - 1) / np.float32(max(count - 1, 1)))
    return ((outputs + 0.5) * _step(call, 2, axis) - 0.5).clamp(min=0)


def _average(call: Call, spans: Sequence[_Spans], override: int | None) -> None:
    def average(values: Tensor, multiplier: Tensor | float) -> Tensor:
        sums = values.double()
        divisor = torch.full((), override or 1, dtype=torch.int64, device=values.device)
        for axis, span in enumerate(spans, -len(spans)):
            taps = span.start[:, None] + torch.arange(span.most_taps, device=values.device)
            window = sums.movedim(axis, -1)[..., taps.clamp(max=sums.shape[axis] - 1)]
            sums = torch.where(taps < span.stop[:, None], window, 0).sum(-1).movedim(-1, axis)
            divisor = divisor if override else divisor * along(axis, span.divisor)
        if isinstance(multiplier, Tensor):
            return sums.float() * (multiplier / divisor.float())
        return sums.float() / divisor.float()

    _store_scaled(call, average, math.prod(span.most_taps for span in spans) <= _MOST_SUMMED_BYTES)


def _store_scaled(
    call: Call, reduce: Callable[[Tensor, Tensor | float], Tensor], takes_bytes: bool = True
) -> None:
    """`reduce` gets centred bytes and a tensor to scale by, or else real values and 1."""
    inp, out = call.operand("inp").simplified(), call.out.simplified()
    if not (takes_bytes and inp.is_plain_bytes()):
        out.store(reduce(inp.real(), 1))
    elif not out.is_plain_bytes():
        out.store(reduce(inp.centred(torch.float32), inp.real_scale()))
    else:
        ratio = inp.real_scale() / out.real_scale()
        direct = ratio < _MOST_BYTE_MULTIPLIER
        values = reduce(inp.centred(torch.float32), torch.where(direct, ratio, inp.real_scale()))
        out.tensor.copy_(out.rounded(values * torch.where(direct, 1, out.reciprocal())))
