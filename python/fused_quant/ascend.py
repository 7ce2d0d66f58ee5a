"""Quantization in the multiply form that Ascend NPUs use."""

import math
from typing import TypeVar, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike

from fused_quant import _C
from fused_quant.qparams import Array, torch_dtype
from fused_quant.tosa.operands import position

ArrayT = TypeVar("ArrayT", bound=Array)

_ROUND_MODES = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
_NO_OFFSET = np.zeros((), np.float32)


def quantize(
    x: ArrayT,
    scale: ArrayLike | torch.Tensor,
    offset: ArrayLike | torch.Tensor | None = None,
    *,
    round_mode: str = "RINT",
    precision: torch.dtype | DTypeLike = torch.float32,
    group_size: int | None = None,
    axis: int = -1,
) -> ArrayT:
    """``round(x * scale + offset)``, saturated to int8, in a tensor if ``x`` is one.

    Args:
        x: float32, float16 or bfloat16.
        scale: It broadcasts against ``x``: one number, ``[n]`` per channel or ``[m, 1]`` per token.
        offset: The same. It is added before rounding, so it may have a fraction.
        round_mode: ``"RINT"`` (ties to even), ``"ROUND"`` (ties away from zero), ``"FLOOR"``,
            ``"CEIL"`` or ``"TRUNC"``.
        precision: The float type that the operands, the product and the sum are each rounded to.
        group_size: Makes each scale and offset serve this many adjacent indices of ``axis``.
    """
    if group_size is not None and group_size < 1:
        raise ValueError(f"group_size must be at least 1, got {group_size}")
    arguments = (
        _readable(x),
        _coefficients("scale", scale),
        _NO_OFFSET if offset is None else _coefficients("offset", offset),
        position("round_mode", round_mode, _ROUND_MODES),
        torch.bfloat16 if precision == "bfloat16" else torch_dtype(precision),
        group_size or 0,
        axis,
    )
    result = _C.call_npu("ascend.quantize", arguments)[0]
    return cast(ArrayT, torch.from_numpy(result) if isinstance(x, torch.Tensor) else result)


def _readable(x: Array) -> Array:
    return x.resolve_neg() if isinstance(x, torch.Tensor) else np.asarray(x)


def _coefficients(role: str, values: ArrayLike | torch.Tensor) -> Array:
    if isinstance(values, torch.Tensor):
        values = values.detach().float().numpy()
    array = np.asarray(values, np.float32)
    if not (math.isfinite(array.item()) if array.size == 1 else np.isfinite(array).all()):
        raise ValueError(f"{role} must be finite, got {array[~np.isfinite(array)][0]}")
    return array
