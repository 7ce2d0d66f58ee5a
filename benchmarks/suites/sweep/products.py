"""Random convolutions and matrix products, family by family."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F

from benchmarks.suites.sweep.call import Call, Operand
from benchmarks.suites.sweep.draws import Draw

_MACS = (2e5, 3e8)
_MOST_ELEMENTS = 2e6


@dataclass(frozen=True)
class _Convolution:
    """All that defines a family's layer but the image size. None stands for a byte type."""

    in_channels: int
    out_channels: int
    kernel: int
    axes: int = 2
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    padded: bool = True
    channels_last: bool = True
    transposed: bool = False
    inp_dtype: torch.dtype | None = None
    out_dtype: torch.dtype | None = None
    float_weights: bool = False


def _input(draw: Draw, layer: _Convolution, dtype: torch.dtype) -> Operand:
    """An image whose size brings the layer near a random amount of work."""
    batch = draw.batch()
    window_macs = layer.in_channels * layer.out_channels // layer.groups * layer.kernel**layer.axes
    growth = layer.stride**layer.axes
    small_side = draw.spread(*_MACS) / window_macs
    large_side = min(
        small_side * growth, _MOST_ELEMENTS / max(layer.in_channels, layer.out_channels)
    )
    positions = (large_side / growth if layer.transposed else large_side) / batch
    extents = draw.extents(positions, [layer.kernel] * layer.axes)
    return draw.activations((batch, layer.in_channels, *extents), dtype, layer.channels_last)


def _convolution_call(draw: Draw, layer: _Convolution) -> Call:
    byte_type = draw.byte_type()
    inp = _input(draw, layer, layer.inp_dtype or byte_type)
    outer, inner = layer.out_channels, layer.in_channels
    if layer.transposed:
        outer, inner = inner, outer
    real = draw.normal((outer, inner // layer.groups, *[layer.kernel] * layer.axes))
    weight = Operand(real) if layer.float_weights else Operand.weights(real, int(layer.transposed))
    operands = [inp, weight, Operand(draw.normal([layer.out_channels]))]

    padding = layer.dilation * (layer.kernel - 1) // 2 if layer.padded else 0
    stride, pad, dilation, extra = (
        [value] * layer.axes for value in (layer.stride, padding, layer.dilation, 0)
    )
    # PyTorch would otherwise reorder the weights in every channels-last call.
    float_weight = weight.real
    if layer.channels_last:
        float_weight = float_weight.movedim(1, -1).contiguous().movedim(-1, 1)
    geometry = stride, pad, dilation, layer.transposed, extra, layer.groups
    in_float = partial(torch.convolution, inp.real, float_weight, operands[2].real, *geometry)
    output = layer.out_dtype or byte_type
    if layer.transposed:
        attributes = [stride, pad, extra, dilation, layer.groups]
        return Call("convolution_transposed", operands, attributes, in_float, output)
    return Call("convolution", operands, [stride, pad, dilation, layer.groups], in_float, output)


def _dense(draw: Draw) -> _Convolution:
    kernel, stride = draw.choice((1, 1, 3, 3, 3, 5)), draw.choice((1, 1, 2))
    return _Convolution(draw.channels(), draw.channels(), kernel, stride=stride)


def _depthwise(draw: Draw, multiplier: int = 1, dilation: int = 1) -> _Convolution:
    channels = draw.channels()
    stride = draw.choice((1, 1, 2)) if dilation == 1 else 1
    layer = _Convolution(channels, channels * multiplier, draw.choice((3, 3, 5, 7)))
    return replace(layer, stride=stride, dilation=dilation, groups=channels)


def _narrow_groups(draw: Draw) -> _Convolution:
    groups, width = draw.spread(2, 32), draw.choice((2, 3, 4, 8, 12, 16))
    return replace(
        _dense(draw), in_channels=groups * width, out_channels=groups * width, groups=groups
    )


def _long_1d(draw: Draw, base: _Convolution) -> _Convolution:
    kernel, stride = draw.spread(7, 251), draw.choice((1, 1, 4))
    return replace(base, axes=1, kernel=kernel, stride=stride, channels_last=False)


def _volumetric(draw: Draw, base: _Convolution) -> _Convolution:
    return replace(base, axes=3, kernel=3, channels_last=draw.random() < 0.5)


def _few_channels(draw: Draw) -> _Convolution:
    return _Convolution(draw.channels(1, 64), draw.channels(8, 64), kernel=3)


def _any_layout(draw: Draw, base: _Convolution) -> _Convolution:
    return replace(base, channels_last=draw.random() < 0.5)


def _transposed(draw: Draw) -> _Convolution:
    kernel, axes = draw.choice((2, 3, 4)), draw.choice((1, 2, 2, 2, 3))
    base = draw.choice((_few_channels, _few_channels, _depthwise))(draw)
    return replace(_any_layout(draw, base), kernel=kernel, axes=axes, stride=2, transposed=True)


def _patches(draw: Draw) -> _Convolution:
    layer = _Convolution(3, draw.channels(96, 768), kernel=16, stride=16, padded=False)
    return _any_layout(draw, layer)


def _odd_channels(draw: Draw) -> _Convolution:
    inner, outer = (draw.spread(3, 200) | 1 for _ in range(2))
    return replace(_dense(draw), in_channels=inner, out_channels=outer)


def _dense_or_depthwise(draw: Draw) -> _Convolution:
    return draw.choice((_dense, _dense, _depthwise))(draw)


_CONVOLUTIONS: dict[str, Callable[[Draw], _Convolution]] = {
    "dense": _dense,
    "NCHW": lambda d: replace(_dense(d), channels_last=False),
    "dilated": lambda d: replace(_dense(d), kernel=3, stride=1, dilation=d.spread(2, 12)),
    "odd channels": _odd_channels,
    "stem": lambda d: _any_layout(d, _Convolution(3, d.channels(8, 96), d.choice((3, 7)), 2, 2)),
    "16x16 patches": _patches,
    "one input channel": lambda d: replace(_dense(d), in_channels=1),
    "one output channel": lambda d: replace(_any_layout(d, _dense(d)), out_channels=1),
    "narrow groups": _narrow_groups,
    "depthwise": _depthwise,
    "NCHW depthwise": lambda d: replace(_depthwise(d), channels_last=False),
    "dilated depthwise": lambda d: _depthwise(d, dilation=d.spread(2, 8)),
    "multiplied depthwise": lambda d: _depthwise(d, multiplier=d.spread(2, 8)),
    "long 1-D": lambda d: _long_1d(d, _few_channels(d)),
    "long 1-D depthwise": lambda d: _long_1d(d, _depthwise(d)),
    "3-D": lambda d: _volumetric(d, _few_channels(d)),
    "3-D depthwise": lambda d: _volumetric(d, _depthwise(d)),
    "transposed": _transposed,
    "int16": lambda d: replace(
        _dense_or_depthwise(d), inp_dtype=torch.int16, out_dtype=torch.int16
    ),
    "float input": lambda d: replace(_dense_or_depthwise(d), inp_dtype=torch.float32),
    "float output": lambda d: replace(_dense_or_depthwise(d), out_dtype=torch.float32),
    "float weights": lambda d: replace(_dense_or_depthwise(d), float_weights=True),
}


def _literal_nhwc(draw: Draw) -> Call:
    call = _convolution_call(draw, _dense_or_depthwise(draw))
    inp, weight, bias = call.operands
    moved = [replace(old, stored=old.stored.movedim(1, -1).contiguous()) for old in (inp, weight)]
    return replace(
        call,
        operator="convolution_channels_last",
        operands=[*moved, bias],
        in_float=lambda: call.in_float().movedim(1, -1),
    )


def _linear(draw: Draw) -> Call:
    inner, outer = draw.channels(16, 2048), draw.channels(8, 2048)
    rows = math.ceil(draw.spread(*_MACS) / max(inner * outer, 4096))
    inp = Operand.of(draw.normal((rows, inner)), draw.byte_type())
    operands = [inp, Operand.weights(draw.normal((outer, inner))), Operand(draw.normal([outer]))]
    in_float = partial(F.linear, *(operand.real for operand in operands))
    return Call("linear", operands, [], in_float, inp.stored.dtype)


def _bmm(draw: Draw) -> Call:
    batch, dtype = draw.spread(1, 16), draw.byte_type()
    rows, inner, columns = (draw.channels(8, 300) for _ in range(3))
    left = Operand.of(draw.normal((batch, rows, inner)), dtype)
    right = Operand.of(draw.normal((batch, inner, columns)), dtype)
    return Call(
        "bmm", [left, right], [], partial(torch.bmm, left.real, right.real), dtype, inputs=2
    )


def _family(layer: Callable[[Draw], _Convolution]) -> Callable[[Draw], Call]:
    return lambda draw: _convolution_call(draw, layer(draw))


FAMILIES: dict[str, Callable[[Draw], Call]] = {
    **{name: _family(layer) for name, layer in _CONVOLUTIONS.items()},
    "literal NHWC": _literal_nhwc,
    "linear": _linear,
    "bmm": _bmm,
}
