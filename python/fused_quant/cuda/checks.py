"""Has the core check a call's arguments, by planning the same call for the CPU.

That needs the qparams' values, and fetching them waits for the GPU. So a call is checked only if
its shapes, qparam tensors or their version counters are new. No result depends on that record.
"""

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from fused_quant import _C

_REMEMBERED_CALLS = 4096

# Unlike an address or an id, a serial number is never reused.
_serials = WeakTensorKeyDictionary()
_next_serial = itertools.count()


def check_arguments(
    operator: str, arguments: dict[str, Any], out_strides: Sequence[Sequence[int]] = ()
) -> None:
    signature = (operator, *out_strides, *itertools.starmap(_describe, arguments.items()))
    record = _record_of(signature)
    if record.passed:
        return
    inputs = _C.input_arguments(operator)
    on_host = [
        _on_host(name, value, is_input=index < inputs)
        for index, (name, value) in enumerate(arguments.items())
    ]
    _C.plan_operator(operator, on_host, out_strides, 1, None)
    record.passed = True


def check_no_overlap(outs: dict[str, Tensor], arguments: dict[str, Any]) -> None:
    for (out_name, out), (name, value) in itertools.product(
        outs.items(), (arguments | outs).items()
    ):
        for tensor in value if isinstance(value, list | tuple) else [value]:
            if name != out_name and isinstance(tensor, Tensor) and _may_overlap(out, tensor):
                raise ValueError(f"{out_name} overlaps {name}")


class _Record:
    passed = False


@functools.lru_cache(_REMEMBERED_CALLS)
def _record_of(signature: Hashable) -> _Record:
    return _Record()


def _is_qparam(name: str) -> bool:
    return name.endswith(("_scale", "_zero_point"))


def _describe(name: str, value: Any) -> Hashable:
    if isinstance(value, list | tuple):
        return tuple(_describe(name, item) for item in value)
    if not isinstance(value, Tensor):
        return value  # type: ignore[no-any-return]
    layout = value.shape, value.stride(), value.dtype
    if not _is_qparam(name):
        return layout
    serial = _serials.setdefault(value, next(_next_serial))
    return layout, serial, 0 if value.is_inference() else value._version


def _on_host(name: str, value: Any, is_input: bool) -> Any:
    """Of all tensors, only qparams have values that could be wrong."""
    if isinstance(value, list | tuple):
        return [_on_host(name, item, is_input) for item in value]
    if not isinstance(value, Tensor):
        return value
    if _is_qparam(name):
        return value.cpu()
    if is_input:
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return torch.zeros((), dtype=value.dtype, device="cpu").expand(value.shape)


def _may_overlap(first: Tensor, second: Tensor) -> bool:
    if first.device != second.device or not first.numel() or not second.numel():
        return False
    return first.data_ptr() < _end(second) and second.data_ptr() < _end(first)


def _end(tensor: Tensor) -> int:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr() + (last + 1) * tensor.element_size()
