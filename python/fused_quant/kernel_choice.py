"""Forcing an instruction set or a kernel, and asking which one a call runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from fused_quant import _C


@contextmanager
def forced(isa: str | None = None, kernel: str | None = None) -> Iterator[None]:
    """Makes every call in the process use this instruction set, convolution kernel, or both.

    For tests and benchmarks. The names come from ``available_isas()`` and
    ``convolution_kernels()``. A kernel that cannot give the exact result raises RuntimeError.
    """
    outer_isa, outer_kernel = _C.force(isa, kernel)
    try:
        _C.force(isa or outer_isa, kernel or outer_kernel)
        yield
    finally:
        _C.force(outer_isa, outer_kernel)


def kernel_for(operator: str, arguments: Sequence[Any]) -> str:
    """The kernel that ``torch.ops.fused_quant.<operator>(*arguments)`` runs on the CPU.

    Weights, biases, tables and qparams must be real. The operator's other tensors may be meta or
    fake ones, with concrete sizes.
    """
    inputs = _C.input_arguments(operator)
    return _C.kernel(operator, [*map(_without_data, arguments[:inputs]), *arguments[inputs:]])


def _without_data(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_without_data(item) for item in value]
    if isinstance(value, torch.Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return value
