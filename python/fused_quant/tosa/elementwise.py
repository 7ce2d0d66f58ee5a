"""Elementwise operators, and padding."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fused_quant.tosa.operands import NAN_MODES, Integers, call, integers, position, scalar, vector


def table(
    input1: ArrayLike | None = None,
    table: ArrayLike | None = None,
    *,
    input: ArrayLike | None = None,
) -> Integers:
    """Maps int8 through 256 entries, or interpolates int16 between 513 to give int32 times 128.

    ``input`` is another name for ``input1``.
    """
    if (input1 is None) == (input is None) or table is None:
        raise TypeError("table() takes input1 (or input) and table")
    return call("table", np.asarray(input if input1 is None else input1), vector("table", table))


def clamp(
    input: ArrayLike, min_val: ArrayLike, max_val: ArrayLike, nan_mode: str = "PROPAGATE"
) -> Integers:
    """Limits int8 or int16 values to a range."""
    position("nan_mode", nan_mode, NAN_MODES)
    return call("clamp", np.asarray(input), scalar("min_val", min_val), scalar("max_val", max_val))


def negate(input1: ArrayLike, input1_zp: ArrayLike = 0, output_zp: ArrayLike = 0) -> Integers:
    """``input1_zp - input1 + output_zp``, saturated."""
    zero_points = scalar("input1_zp", input1_zp), scalar("output_zp", output_zp)
    return call("negate", np.asarray(input1), *zero_points)


def mul(input1: ArrayLike, input2: ArrayLike, shift: ArrayLike = 0) -> Integers:
    """The int32 product, which for int32 inputs may be shifted right, with ties rounded up."""
    return call("mul", np.asarray(input1), np.asarray(input2), scalar("shift", shift))


def arithmetic_right_shift(input1: ArrayLike, input2: ArrayLike, round: bool = False) -> Integers:
    """``input1 >> input2``. With ``round``, the nearest integer, with ties rounded up."""
    return call("arithmetic_right_shift", np.asarray(input1), np.asarray(input2), bool(round))


def pad(input1: ArrayLike, padding: ArrayLike, pad_const: ArrayLike = 0) -> NDArray[Any]:
    """Surrounds integers or booleans with a constant. ``padding`` has a pair for every axis."""
    values = np.asarray(input1)
    if values.dtype == np.bool_:
        constant = np.asarray(pad_const, np.bool_).view(np.int8)
        return pad(values.view(np.int8), padding, constant).view(np.bool_)
    return call("pad", values, integers("padding", padding), scalar("pad_const", pad_const))
