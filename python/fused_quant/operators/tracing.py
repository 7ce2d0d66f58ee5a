"""The kernels that tracing runs in place of the real ones."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from fused_quant.operators.schemas import Schema
from fused_quant.operators.shapes import SHAPE_RULES, Shape

Kernel = Callable[..., Tensor | tuple[Tensor, ...]]


def fake_kernels(schema: Schema) -> tuple[Kernel, Kernel]:
    """The right sizes, strides and dtypes with no data, for both overloads."""
    rule = SHAPE_RULES[schema.name]
    names = [name for name, _ in schema.arguments]

    def results(values: tuple[Any, ...], keywords: dict[str, Any]) -> list[Tensor]:
        arguments = dict(zip(names, values, strict=False)) | keywords
        first = _first_input(arguments)
        shape = rule(SimpleNamespace(**arguments))
        # Only max pooling has a second result, its indices.
        dtypes = (arguments["out_dtype"], torch.int64)[: len(schema.results)]
        return [_empty(shape, dtype, first.device) for dtype in dtypes]

    def functional(*values: Any, **keywords: Any) -> Tensor | tuple[Tensor, ...]:
        return _returned(results(values, keywords))

    def out(*values: Any, **keywords: Any) -> Tensor | tuple[Tensor, ...]:
        expected = zip(schema.results, results(values, keywords), strict=True)
        return _returned([_resized(name, keywords[name], like) for (name, _), like in expected])

    return functional, out


def functionalized_out(schema: Schema) -> Kernel:
    """``.out`` as the functional overload and a copy, which is what graphs can hold."""

    def out(*values: Any, **outs: Tensor) -> Tensor | tuple[Tensor, ...]:
        results = getattr(torch.ops.fused_quant, schema.name).default(*values)
        pairs = zip(schema.results, [results] if len(outs) == 1 else results, strict=True)
        return _returned([_resized(name, outs[name], new).copy_(new) for (name, _), new in pairs])

    return out


def _returned(results: list[Tensor]) -> Tensor | tuple[Tensor, ...]:
    return results[0] if len(results) == 1 else tuple(results)


def _first_input(arguments: dict[str, Any]) -> Tensor:
    """Also refuses a stray meta tensor, which would bring a real call here."""
    tensors = [
        (name, item)
        for name, value in arguments.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if isinstance(item, Tensor)
    ]
    first_name, first = tensors[0]
    for name, tensor in tensors:
        is_cpu_qparam = name.endswith(("_scale", "_zero_point")) and tensor.device.type == "cpu"
        if tensor.device != first.device and not is_cpu_qparam:
            raise ValueError(f"{name} is on {tensor.device}, but {first_name} is on {first.device}")
    return first


def _empty(shape: Shape, dtype: torch.dtype, device: torch.device) -> Tensor:
    order = list(range(len(shape.sizes)))
    if shape.channels_last:
        order.append(order.pop(1))
    return torch.empty_permuted(shape.sizes, order, dtype=dtype, device=device)


def _resized(name: str, out: Tensor, like: Tensor) -> Tensor:
    if out.dtype != like.dtype:
        raise TypeError(f"{name} must have dtype {like.dtype}, got {out.dtype}")
    if out.shape != like.shape:
        out.resize_(like.shape).as_strided_(like.shape, like.stride())
    return out
