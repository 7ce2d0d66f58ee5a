"""Random calls of the operators that sum no products."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from benchmarks.suites.sweep.call import Call, Operand
from benchmarks.suites.sweep.draws import Draw

_ELEMENTS = (5e3, 1.5e6)


def _image(draw: Draw, axes: int = 2, dtype: torch.dtype | None = None) -> Operand:
    batch, channels = draw.batch(), draw.choice((3, *(draw.channels() for _ in range(4))))
    extents = draw.extents(draw.spread(*_ELEMENTS) / batch / channels, [4] * axes)
    dtype = dtype or draw.choice((torch.int8, torch.int8, torch.uint8, torch.uint8, torch.int16))
    return draw.activations((batch, channels, *extents), dtype, draw.random() < 0.6)


def _like_aten(operator: str, inp: Operand, attributes: Sequence[Any], keeps: bool) -> Call:
    """For operators that take ATen's name and arguments. `keeps` passes the qparams through."""
    overloads = getattr(torch.ops.aten, operator)
    aten = overloads.vec if operator.startswith("upsample") else overloads.default
    in_float = partial(aten, inp.real, *attributes)
    return Call(operator, [inp], attributes, in_float, inp if keeps else inp.stored.dtype)


def _binary(draw: Draw, operator: str) -> Call:
    inp = _image(draw)
    shape = inp.stored.shape
    other_shape = draw.choice((shape, shape, (*shape[:2], 1, 1), (shape[0], 1, *shape[2:])))
    other = draw.activations(other_shape, inp.stored.dtype, not inp.stored.is_contiguous())
    in_float = partial(getattr(torch, operator), inp.real, other.real)
    alpha = [1.0] if operator == "add" else []
    return Call(operator, [inp, other], alpha, in_float, inp.stored.dtype, inputs=2)


def _activation(draw: Draw, operator: str) -> Call:
    return _like_aten(operator, _image(draw), [], keeps=False)


def _lookup_table(draw: Draw, operator: str) -> Call:
    inp = _image(draw)
    limits = torch.iinfo(inp.stored.dtype)
    every_value = inp.dequantize(torch.arange(limits.min, limits.max + 1))
    table = Operand.of(F.silu(every_value), inp.stored.dtype)
    return Call(operator, [inp, table], [], partial(F.silu, inp.real), table)


def _conversion(draw: Draw, operator: str) -> Call:
    """Float has nothing to convert, so these are timed against a copy."""
    inp = _image(draw, dtype=torch.float32 if operator == "quantize" else None)
    output = torch.float32 if operator == "dequantize" else draw.byte_type()
    return Call(operator, [inp], [], inp.real.clone, output)


def _window(draw: Draw, axes: int) -> list[list[int]]:
    """Kernel size, stride and padding."""
    return [[value] * axes for value in draw.choice(((2, 2, 0), (3, 2, 1), (3, 1, 1)))]


def _max_pool(draw: Draw, operator: str, axes: int) -> Call:
    attributes = [*_window(draw, axes), [1] * axes, draw.random() < 0.3]
    return _like_aten(operator, _image(draw, axes), attributes, keeps=True)


def _max_unpool(draw: Draw, operator: str) -> Call:
    image = _image(draw)
    pooled, indices = F.max_pool2d(image.real, 2, return_indices=True)
    inp, size = Operand.of(pooled, image.stored.dtype), list(image.stored.shape[2:])
    in_float = partial(torch.ops.aten.max_unpool2d.default, inp.real, indices, size)
    return Call(operator, [inp], [size], in_float, inp, tensors=[inp.stored, indices], inputs=2)


def _avg_pool(draw: Draw, operator: str, axes: int) -> Call:
    attributes = [*_window(draw, axes), draw.random() < 0.3, draw.random() < 0.5, None]
    return _like_aten(operator, _image(draw, axes), attributes, keeps=False)


def _adaptive_pool(draw: Draw, operator: str, axes: int) -> Call:
    size = [draw.choice((1, 1, 3))] * axes
    return _like_aten(operator, _image(draw, axes), [size], keeps=False)


def _resize(draw: Draw, operator: str, axes: int) -> Call:
    inp, factor = _image(draw, axes), draw.choice((2, 2, 1.5, 0.6))
    size = [round(extent * factor) for extent in inp.stored.shape[2:]]
    align_corners = [draw.random() < 0.5] if "linear" in operator else []
    return _like_aten(operator, inp, [size, *align_corners, None], keeps=True)


def _cat(draw: Draw, operator: str) -> Call:
    inp, dim = _image(draw), draw.choice((1, 1, 2))
    parts = [inp, *(replace(inp, stored=inp.stored.clone()) for _ in range(draw.randint(1, 3)))]
    in_float = partial(torch.cat, [part.real for part in parts], dim)
    output = draw.choice((inp, draw.byte_type()))
    return Call(operator, [inp], [dim], in_float, output, [[part.stored for part in parts]])


def _pad(draw: Draw, operator: str) -> Call:
    mode = draw.choice(("constant", "reflect", "replicate", "circular"))
    attributes = [[draw.randint(0, 3) for _ in range(4)], mode, 0.0]
    return _like_aten(operator, _image(draw), attributes, keeps=True)


_BUILDERS: dict[str, Callable[..., Call]] = {
    "add": _binary,
    "mul": _binary,
    "relu": _activation,
    "hardswish": _activation,
    "lookup_table": _lookup_table,
    "quantize": _conversion,
    "dequantize": _conversion,
    "requantize": _conversion,
    "max_pool2d": partial(_max_pool, axes=2),
    "max_pool3d": partial(_max_pool, axes=3),
    "max_pool2d_with_indices": partial(_max_pool, axes=2),
    "max_unpool2d": _max_unpool,
    "avg_pool2d": partial(_avg_pool, axes=2),
    "avg_pool3d": partial(_avg_pool, axes=3),
    "adaptive_avg_pool2d": partial(_adaptive_pool, axes=2),
    "adaptive_avg_pool3d": partial(_adaptive_pool, axes=3),
    "upsample_nearest2d": partial(_resize, axes=2),
    "upsample_nearest3d": partial(_resize, axes=3),
    "upsample_bilinear2d": partial(_resize, axes=2),
    "cat": _cat,
    "pad": _pad,
}

FAMILIES: dict[str, Callable[[Draw], Call]] = {
    operator: partial(build, operator=operator) for operator, build in _BUILDERS.items()
}
