"""Convolutions and the matrix product. Data is channels-last, and weights are in TOSA's order.

The sums are int32 for int8 input, and int48 for int16. A convolution given ``rescale`` returns
what :func:`rescale` would make of them, without storing them. ``local_bound`` concerns floats
alone, and is ignored.
"""

import numpy as np
from numpy.typing import ArrayLike

from fused_quant.tosa.operands import Integers, call, check_acc_type, integers, scalar, vector
from fused_quant.tosa.rescaling import Rescale


def _convolve(
    name: str,
    operands: tuple[ArrayLike, ArrayLike, ArrayLike | None, ArrayLike, ArrayLike],
    acc_type: str | None,
    rescale: Rescale | None,
    **geometry: ArrayLike,
) -> Integers:
    input, weight, bias, input_zp, weight_zp = operands
    values = np.asarray(input)
    check_acc_type(acc_type, "INT48" if values.itemsize == 2 else "INT32", values)
    if not isinstance(rescale, Rescale | None):
        raise TypeError(f"rescale must be a tosa.Rescale, got {type(rescale).__name__}")
    return call(
        name,
        values,
        np.asarray(weight),
        vector("bias", 0 if bias is None else bias),
        scalar("input_zp", input_zp),
        scalar("weight_zp", weight_zp),
        *(integers(role, value) for role, value in geometry.items()),
        *((None,) if rescale is None else rescale.arguments()),
    )


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    input_zp: ArrayLike = 0,
    weight_zp: ArrayLike = 0,
    *,
    pad: ArrayLike = 0,
    stride: ArrayLike = 1,
    dilation: ArrayLike = 1,
    acc_type: str | None = None,
    local_bound: bool = False,
    rescale: Rescale | None = None,
) -> Integers:
    """``[N, H, W, IC]`` with ``[OC, KH, KW, IC]``. ``pad`` is top, bottom, left, right."""
    operands = (input, weight, bias, input_zp, weight_zp)
    return _convolve(
        "conv2d", operands, acc_type, rescale, pad=pad, stride=stride, dilation=dilation
    )


def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    input_zp: ArrayLike = 0,
    weight_zp: ArrayLike = 0,
    *,
    pad: ArrayLike = 0,
    stride: ArrayLike = 1,
    dilation: ArrayLike = 1,
    acc_type: str | None = None,
    local_bound: bool = False,
    rescale: Rescale | None = None,
) -> Integers:
    """``[N, D, H, W, IC]`` with ``[OC, KD, KH, KW, IC]``. ``pad`` starts with the depth pair."""
    operands = (input, weight, bias, input_zp, weight_zp)
    return _convolve(
        "conv3d", operands, acc_type, rescale, pad=pad, stride=stride, dilation=dilation
    )


def depthwise_conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    input_zp: ArrayLike = 0,
    weight_zp: ArrayLike = 0,
    *,
    pad: ArrayLike = 0,
    stride: ArrayLike = 1,
    dilation: ArrayLike = 1,
    acc_type: str | None = None,
    local_bound: bool = False,
    rescale: Rescale | None = None,
) -> Integers:
    """``[N, H, W, C]`` with ``[KH, KW, C, M]``, giving output channel ``c * M + m``."""
    operands = (input, np.ascontiguousarray(weight), bias, input_zp, weight_zp)
    return _convolve(
        "depthwise_conv2d", operands, acc_type, rescale, pad=pad, stride=stride, dilation=dilation
    )


def transpose_conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    input_zp: ArrayLike = 0,
    weight_zp: ArrayLike = 0,
    *,
    out_pad: ArrayLike = 0,
    stride: ArrayLike = 1,
    acc_type: str | None = None,
    local_bound: bool = False,
    rescale: Rescale | None = None,
) -> Integers:
    """``[N, H, W, IC]`` with ``[OC, KH, KW, IC]``. A negative ``out_pad`` crops."""
    operands = (input, weight, bias, input_zp, weight_zp)
    return _convolve(
        "transpose_conv2d", operands, acc_type, rescale, out_pad=out_pad, stride=stride, dilation=1
    )


def matmul(a: ArrayLike, b: ArrayLike, a_zp: ArrayLike = 0, b_zp: ArrayLike = 0) -> Integers:
    """``[N, H, C]`` with ``[N, C, W]``, both int8 or both int16."""
    return call("matmul", np.asarray(a), np.asarray(b), scalar("a_zp", a_zp), scalar("b_zp", b_zp))
