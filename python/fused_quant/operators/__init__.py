"""Defines ``torch.ops.fused_quant`` and gives each operator its CPU, CUDA and fake kernels."""

import functools
from typing import Any

import torch

# Defines the q/dq operators, so that torch.export.load can read programs that still hold some.
import torch.ao.quantization.fx._decomposed

from fused_quant import _C
from fused_quant.operators.schemas import NAMESPACE, Schema, schemas
from fused_quant.operators.tracing import fake_kernels, functionalized_out

# A fragment, because another package may own the namespace.
library = torch.library.Library(NAMESPACE, "FRAGMENT")


def register() -> None:
    """Registers everything, or nothing if some operator has a definition already."""
    for name in schemas():
        if torch._C._jit_get_schemas_for_operator(f"{NAMESPACE}::{name}"):
            raise ImportError(
                f"another package has already defined the operator {NAMESPACE}::{name}, "
                "so fused_quant cannot be imported into this process"
            )
    for schema in schemas().values():
        _register(schema)


def _register(schema: Schema) -> None:
    compliant = torch.Tag.pt2_compliant_tag
    # The result's layout follows the input's, so Inductor must not change that.
    # torch 2.13 cannot unload a schema that repeats the library's namespace.
    functional, out = (text.partition("::")[2] for text in (schema.functional, schema.out))
    library.define(functional, tags=(compliant, torch.Tag.needs_exact_strides))
    # With Tag.out, Inductor would call this overload with its arguments in the wrong order.
    library.define(out, tags=(compliant,))
    library.impl(f"{schema.name}.out", functionalized_out(schema), "Functionalize")
    for overload, fake in zip(
        (schema.name, f"{schema.name}.out"), fake_kernels(schema), strict=True
    ):
        torch.library.register_fake(f"{NAMESPACE}::{overload}", fake, lib=library)
        # These operators are for inference: results never require grad.
        library.impl(overload, torch.library.fallthrough_kernel, "Autograd")
        library.impl(overload, functools.partial(_run_on_cuda, schema), "CUDA")
    _C.register_torch_kernels(schema.name, schema.arguments + schema.results, len(schema.results))


def _run_on_cuda(schema: Schema, /, *values: Any, **outs: torch.Tensor) -> Any:
    from fused_quant import cuda  # Late, since most processes never need it.

    return cuda.run(schema, *values, **outs)
