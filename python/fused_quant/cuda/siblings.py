"""The sibling operators as plain PyTorch ops, by the formulas of docs/siblings.md."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from fused_quant.cuda import windows
from fused_quant.cuda.operand import Call, Operand, Operator

# Takes values, and the value for outputs that have no source.
_Move = Callable[[Tensor, Tensor], Tensor]


def _add(call: Call) -> None:
    call.out.store(call.operand("inp").real() + call.alpha * call.operand("other").real())


def _mul(call: Call) -> None:
    call.out.store(call.operand("inp").real() * call.operand("other").real())


def _relu(call: Call) -> None:
    call.out.store(call.operand("inp").real().relu())


def _hardswish(call: Call) -> None:
    real = call.operand("inp").real()
    call.out.store(real * (real + 3).clamp(0, 6) / real.new_full((), 6))


def _convert(call: Call) -> None:
    call.out.tensor.copy_(call.out.converted(call.operand("inp")))


def _store_moved(source: Operand, out: Operand, move: _Move, fill: float = 0) -> None:
    # A float64 too large for float32 becomes infinite, as on the CPU.
    real_fill = out.tensor.new_full((), fill, dtype=torch.float64).float()
    if out.varies_only_along():
        out.tensor.copy_(move(out.converted(source), out.quantized(real_fill)))
    else:
        out.store(move(source.real(), real_fill))


def _lookup_table(call: Call) -> None:
    index = call.inp.int() - torch.iinfo(call.inp.dtype).min
    _store_moved(
        call.operand("table"), call.out, lambda table, _: table[index.flatten()].view(index.shape)
    )


def _cat(call: Call) -> None:
    out = call.out
    parts = [call.operand("inp", tensor, i) for i, tensor in enumerate(call.tensors)]
    parts = [part for part in parts if part.tensor.numel()]
    if out.varies_only_along():
        out.tensor.copy_(torch.cat([out.converted(part) for part in parts], call.dim))
    else:
        out.store(torch.cat([part.real() for part in parts], call.dim))


def _pad(call: Call) -> None:
    def pad(values: Tensor, fill: Tensor) -> Tensor:
        if not values.numel():
            return fill
        for axis, (before, after) in enumerate(zip(call.pad[::2], call.pad[1::2], strict=True), 1):
            size = values.shape[-axis]
            index = torch.arange(-before, size + after, device=values.device)
            if call.mode == "reflect":
                index = torch.where(index < size, index.abs(), 2 * (size - 1) - index)
            elif call.mode == "circular":
                kept = size + min(before, 0) + min(after, 0)
                index = index - kept * index.div(size, rounding_mode="floor")
            inside = index.clamp(0, size - 1)
            values = values.index_select(-axis, inside)
            if call.mode == "constant":
                values = torch.where(windows.along(-axis, index == inside), values, fill)
        return values

    _store_moved(call.operand("inp"), call.out, pad, call.value)


def _max_unpool(call: Call) -> None:
    shape, indices = call.out.tensor.shape, call.indices.flatten(-2)
    positions = shape[-2:].numel()
    outside = indices[(indices < 0) | (indices >= positions)]
    if outside.numel():
        raise ValueError(
            f"indices has {int(outside[0])}, but each plane of out has {positions} elements"
        )
    # The last of equal indices wins, which a plain scatter does not promise.
    order = torch.arange(indices.shape[-1], device=indices.device).expand_as(indices)
    sources = indices.new_full((*shape[:-2], positions), -1)
    sources.scatter_reduce_(-1, indices, order, "amax")

    def unpool(values: Tensor, zero: Tensor) -> Tensor:
        found = values.flatten(-2).gather(-1, sources.clamp(min=0))
        return torch.where(sources < 0, zero, found).view(shape)

    _store_moved(call.operand("inp"), call.out, unpool)


def _upsample_nearest(axes: int, call: Call) -> None:
    _store_moved(
        call.operand("inp"), call.out, lambda values, _: windows.nearest(axes, call, values)
    )


OPERATORS: dict[str, Operator] = {
    "add": _add,
    "mul": _mul,
    "relu": _relu,
    "hardswish": _hardswish,
    "lookup_table": _lookup_table,
    "quantize": _convert,
    "dequantize": _convert,
    "requantize": _convert,
    "max_pool2d": partial(windows.max_pool, 2),
    "max_pool3d": partial(windows.max_pool, 3),
    "max_pool2d_with_indices": partial(windows.max_pool, 2),
    "max_unpool2d": _max_unpool,
    "avg_pool2d": partial(windows.avg_pool, 2),
    "avg_pool3d": partial(windows.avg_pool, 3),
    "adaptive_avg_pool2d": partial(windows.adaptive_avg_pool, 2),
    "adaptive_avg_pool3d": partial(windows.adaptive_avg_pool, 3),
    "upsample_nearest2d": partial(_upsample_nearest, 2),
    "upsample_nearest3d": partial(_upsample_nearest, 3),
    "upsample_bilinear2d": windows.bilinear,
    "cat": _cat,
    "pad": _pad,
}
