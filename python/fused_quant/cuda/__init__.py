"""The operators on CUDA tensors, with the same bytes as on the CPU.

Only PyTorch and Triton calls are made here, so the tests can also run it all on CPU tensors.
"""

from typing import Any

import torch
from torch import Tensor

from fused_quant.cuda import products, siblings
from fused_quant.cuda.checks import check_arguments, check_no_overlap
from fused_quant.cuda.operand import Call
from fused_quant.operators.schemas import Schema
from fused_quant.operators.tracing import fake_kernels

_OPERATORS = products.OPERATORS | siblings.OPERATORS


@torch.no_grad()
def run(schema: Schema, /, *values: Any, **outs: Tensor) -> Tensor | tuple[Tensor, ...]:
    """Either overload of an operator."""
    arguments = {name: value for (name, _), value in zip(schema.arguments, values, strict=True)}
    allocate, resize = fake_kernels(schema)
    check_arguments(schema.name, arguments)
    returned = allocate(*values)
    results = returned if isinstance(returned, tuple) else (returned,)
    if results[0].numel():
        _OPERATORS[schema.name](Call(arguments, results))
    if not outs:
        return returned

    given = [outs[name] for name, _ in schema.results]
    check_no_overlap(outs, arguments)
    if all(out.shape == result.shape for out, result in zip(given, results, strict=True)):
        check_arguments(schema.name, arguments, [out.stride() for out in given])
    returned = resize(*values, **outs)
    # A resized tensor may have grown into an argument that shares its storage.
    check_no_overlap(outs, arguments)
    for out, result in zip(given, results, strict=True):
        out.copy_(result)
    return returned
