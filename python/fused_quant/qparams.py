"""What a tensor's integers mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = torch.Tensor | NDArray[Any]


@dataclass(frozen=True, eq=False)
class QParams:
    """``real = (stored - zero_point) * scale``.

    Attributes:
        scale: One number, or one per index of ``axis``, as a float, list, array or tensor.
        zero_point: The same, in integers. None is 0.
        dtype: The stored type, from torch or NumPy. An input has its own already. A result is
            by default of the input's type, or int8 if the input is float.
        quant_min, quant_max: The range of stored values; by default all that the type holds.
        axis: The axis along which ``scale`` and ``zero_point`` run.
    """

    scale: ArrayLike | torch.Tensor
    zero_point: ArrayLike | torch.Tensor | None = None
    dtype: torch.dtype | DTypeLike | None = None
    quant_min: int | None = None
    quant_max: int | None = None
    axis: int | None = None


def torch_dtype(dtype: torch.dtype | DTypeLike) -> torch.dtype:
    """The torch dtype for a torch or NumPy one."""
    if isinstance(dtype, torch.dtype):
        return dtype
    name = np.dtype(dtype).name
    found = getattr(torch, name, None)
    if not isinstance(found, torch.dtype):
        raise TypeError(f"the dtype {name} is not supported")
    return found


def schema_block(
    role: str, qparams: QParams | None, dtype: torch.dtype, like: Array
) -> tuple[Any, ...]:
    """The six arguments that describe a tensor of ``dtype``: tensors if ``like`` is one."""
    if qparams is None:
        return (None, None, dtype, 0, 0, None)
    if not isinstance(qparams, QParams):
        raise TypeError(f"{role}_qparams must be a QParams or None, got {type(qparams).__name__}")
    if qparams.dtype is not None and torch_dtype(qparams.dtype) != dtype:
        raise TypeError(f"{role}_qparams has dtype {qparams.dtype}, but {role} is {dtype}")
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        raise TypeError(f"{role}_qparams is given, so {role} must hold integers, got {dtype}")
    limits = torch.iinfo(dtype)
    return (
        _values(qparams.scale, like, real=True),
        None if qparams.zero_point is None else _values(qparams.zero_point, like, real=False),
        dtype,
        limits.min if qparams.quant_min is None else qparams.quant_min,
        limits.max if qparams.quant_max is None else qparams.quant_max,
        qparams.axis,
    )


def _values(values: ArrayLike | torch.Tensor, like: Array, *, real: bool) -> Array:
    if isinstance(values, torch.Tensor):
        return values
    if isinstance(like, torch.Tensor):
        if isinstance(values, np.ndarray):
            values = values.tolist()
        return torch.tensor(values, dtype=torch.float32 if real else None, device=like.device)
    return np.asarray(values, dtype=np.float32 if real else None)
