"""Write q/dq graphs by hand, as functions."""

import torch
import torch.ao.quantization.fx._decomposed

import fused_quant
from tests.passes.checks import assert_within_steps

decomposed = torch.ops.quantized_decomposed


def _limits(dtype, limits):
    return limits or (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def q(x, scale=1.0, zero_point=0, dtype=torch.int8, limits=None):
    return decomposed.quantize_per_tensor(x, scale, zero_point, *_limits(dtype, limits), dtype)


def dq(x, scale=1.0, zero_point=0, limits=None, **options):
    limits = _limits(x.dtype, limits)
    return decomposed.dequantize_per_tensor(x, scale, zero_point, *limits, x.dtype, **options)


def dq_along(x, scales, axis):
    return decomposed.dequantize_per_channel(x, scales, None, axis, -128, 127, x.dtype)


def int8(values, *shape):
    return torch.tensor(values, dtype=torch.int8).reshape(shape or -1)


def random_int8(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def export(function, *inputs, **options):
    return torch.export.export(Function(function), tuple(x.clone() for x in inputs), **options)


def fuse_checked(function, *inputs, steps=1, decompose=False):
    """Fuse a function, and check every node against the q/dq graph."""
    program = export(function, *inputs)
    program = program.run_decompositions() if decompose else program
    fused = fused_quant.fuse(program)
    assert_within_steps(program, fused, inputs, steps)
    return fused
