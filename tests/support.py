"""Qparam blocks, random operands and a float64 oracle. None of it calls our kernels."""

import ctypes
import ctypes.util
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

ROOT = Path(__file__).parent.parent
STORED_TYPES = (torch.int8, torch.uint8, torch.int16, torch.uint16, torch.int32)
FLOAT_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


def fmaf(a, b, c):
    """The C library's fused multiply-add, on arrays."""
    function = ctypes.CFUNCTYPE(*[ctypes.c_float] * 4)(("fmaf", _LIBM))
    return np.vectorize(function, otypes=[np.float32])(a, b, c)


class Block(NamedTuple):
    """The six arguments that describe one tensor. Pass it as ``*block``."""

    scale: torch.Tensor | None = None
    zero_point: torch.Tensor | None = None
    dtype: torch.dtype = torch.float32
    quant_min: int = 0
    quant_max: int = 0
    axis: int | None = None


FLOAT = Block()


def block(scale=1.0, zero_point=0, dtype=torch.int8, axis=None):
    """A quantized block over the whole range of ``dtype``."""
    limits = torch.iinfo(dtype)
    scale = torch.as_tensor(scale, dtype=torch.float32).flatten()
    zero_point = torch.as_tensor(zero_point, dtype=torch.int64).flatten()
    return Block(scale, zero_point, dtype, limits.min, limits.max, axis)


def _along_axis(values, qparams, rank):
    if values is None:
        return 0.0
    shape = [1] * rank
    if values.numel() > 1:
        shape[qparams.axis] = -1
    return values.double().reshape(shape)


def dequantized(tensor, qparams):
    """The real values, in float64."""
    if qparams.scale is None:
        return tensor.double()
    scale = _along_axis(qparams.scale.float(), qparams, tensor.dim())
    return (tensor.double() - _along_axis(qparams.zero_point, qparams, tensor.dim())) * scale


def in_steps(real, qparams):
    """What quantizing would store, before rounding and clamping."""
    scale = _along_axis(qparams.scale.float(), qparams, real.dim())
    return real / scale + _along_axis(qparams.zero_point, qparams, real.dim())


def assert_represents(actual, real, qparams, error=0.0):
    """``actual`` is the storable value nearest to something within ``error`` of ``real``.

    An integer may also be off where the real answer is within 0.01 of a tie.
    """
    assert actual.dtype == qparams.dtype
    assert actual.shape == real.shape
    if qparams.scale is None:
        precision = torch.finfo(actual.dtype)
        allowed = error + (real.abs() + precision.tiny) * precision.eps
        excess = (actual.double() - real).abs() - allowed
    else:
        steps = in_steps(real, qparams)
        allowed = 0.51 + (in_steps(real + error, qparams) - steps)
        if actual.element_size() > 1:
            allowed += steps.abs() * 2.0**-22  # float32 cannot tell such large integers apart.
        expected = steps.clamp(qparams.quant_min, qparams.quant_max)
        excess = (actual.double() - expected).abs() - allowed
    wrong = ~(excess <= 0)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.numel()} are wrong, by up to {excess.max()}"


def random_operand(shape, dtype, axis=None, symmetric=False):
    """A tensor and its block, from torch's generator. Real values are of the order of 1."""
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype), Block(dtype=dtype)
    limits = torch.iinfo(dtype)
    low, high = max(limits.min, -(2**20)), min(limits.max, 2**20)
    count = 1 if axis is None else max(shape[axis], 1)
    middle, spread = (low + high + 1) // 2, 0 if symmetric else (high - low) // 8
    zero_point = torch.randint(middle - spread, middle + spread + 1, (count,))
    scale = (1 + torch.rand(count)) * 2 / (high - low)
    return torch.randint(low, high + 1, shape).to(dtype), block(scale, zero_point, dtype, axis)


def covering(real, dtype, axis=None):
    """A block that spreads ``real`` over the range of ``dtype`` and clamps little of it."""
    if dtype.is_floating_point:
        return Block(dtype=dtype)
    _, qparams = random_operand(real.shape, dtype, axis)
    largest = real.abs().max().item() if real.numel() else 0
    return qparams._replace(scale=qparams.scale * 0.7 * (largest or 1))


def channels_innermost(tensor):
    """The same [N, C, *spatial] values, channels-last at any rank."""
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def run_python(source, cwd=ROOT, env=None, timeout=600):
    """Runs a program in a new process, and returns what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", source],
        cwd=cwd,
        env=env,
        timeout=timeout,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
