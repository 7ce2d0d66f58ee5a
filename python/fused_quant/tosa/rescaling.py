"""RESCALE, alone or as the end of a convolution."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fused_quant import _C
from fused_quant.tosa.operands import Integers, call, position, scalar, vector

_ROUNDING_MODES = ("SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND")


@dataclass(frozen=True, eq=False)
class Rescale:
    """The arguments of :func:`rescale` after its input, for a convolution to apply to its sums."""

    multiplier: ArrayLike
    shift: ArrayLike
    input_zp: ArrayLike = 0
    output_zp: ArrayLike = 0
    _: KW_ONLY
    scale32: bool | None = None
    rounding_mode: str = "SINGLE_ROUND"
    per_channel: bool | None = None
    output_unsigned: bool | None = None
    output_dtype: DTypeLike | None = None

    def arguments(self, input_unsigned: bool = False) -> tuple[object, ...]:
        """In the order that the compiled operators take."""
        multiplier = vector("multiplier", self.multiplier)
        output_dtype = _with_sign("output", self._stored_dtype(), self.output_unsigned)
        return (
            multiplier,
            vector("shift", self.shift),
            _zero_point("input_zp", self.input_zp, input_unsigned),
            _zero_point("output_zp", self.output_zp, output_dtype.kind == "u"),
            output_dtype,
            multiplier.itemsize > 2 if self.scale32 is None else bool(self.scale32),
            position("rounding_mode", self.rounding_mode, _ROUNDING_MODES),
            multiplier.size != 1 if self.per_channel is None else bool(self.per_channel),
        )

    def _stored_dtype(self) -> np.dtype[Any]:
        given = self.output_dtype
        if given is not None:
            return np.dtype(given.lower() if isinstance(given, str) else given)
        # A plain integer becomes int64, which no result has.
        dtype = vector("output_zp", self.output_zp).dtype
        return dtype if dtype.itemsize < 8 else np.dtype(np.int8)


def rescale(
    input: ArrayLike,
    multiplier: ArrayLike,
    shift: ArrayLike,
    input_zp: ArrayLike = 0,
    output_zp: ArrayLike = 0,
    *,
    scale32: bool | None = None,
    rounding_mode: str = "SINGLE_ROUND",
    per_channel: bool | None = None,
    input_unsigned: bool | None = None,
    output_unsigned: bool | None = None,
    output_dtype: DTypeLike | None = None,
) -> Integers:
    """``clamp(round((input - input_zp) * multiplier / 2**shift) + output_zp)``.

    Args:
        scale32: By default true, unless ``multiplier`` is int16.
        per_channel: By default, whether there are several multipliers.
        input_unsigned: Reads the bits of ``input`` and ``input_zp`` as unsigned. By default,
            whether the dtype is.
        output_unsigned: The same for ``output_zp`` and the result, which then has an unsigned
            dtype.
        output_dtype: By default that of ``output_zp``, or int8 if that is a plain integer.
    """
    values = np.asarray(input)
    values = values.view(_with_sign("input", values.dtype, input_unsigned))
    scaling = Rescale(
        multiplier,
        shift,
        input_zp,
        output_zp,
        scale32=scale32,
        rounding_mode=rounding_mode,
        per_channel=per_channel,
        output_unsigned=output_unsigned,
        output_dtype=output_dtype,
    )
    return call("rescale", values, *scaling.arguments(values.dtype.kind == "u"))


def multiplier_and_shift(
    scale: ArrayLike, scale32: bool = True
) -> tuple[Integers, NDArray[np.int8]]:
    """The nearest ``multiplier / 2**shift`` to each scale, as arrays with at least one axis.

    The multipliers are int32, or int16 without ``scale32``.
    """
    scales = np.atleast_1d(np.asarray(scale, np.float64))
    pairs = [_C.multiplier_and_shift(value, bool(scale32)) for value in scales.ravel().tolist()]
    table = np.array(pairs, np.int32).reshape(*scales.shape, 2)
    return table[..., 0].astype(np.int32 if scale32 else np.int16), table[..., 1].astype(np.int8)


def _with_sign(side: str, dtype: np.dtype[Any], unsigned: bool | None) -> np.dtype[Any]:
    if unsigned is None or bool(unsigned) == (dtype.kind == "u") or dtype.kind not in "iu":
        return dtype
    if not unsigned or dtype.itemsize > 2:
        raise ValueError(f"{side}_unsigned cannot be {unsigned} when the {side} is {dtype}")
    return np.dtype(dtype.str.replace("i", "u"))


def _zero_point(role: str, value: ArrayLike, unsigned: bool) -> int:
    """TOSA's types have no sign, so an unsigned zero point may come in a signed array."""
    number = scalar(role, value)
    if number >= 0 or not unsigned:
        return number
    bits = 8 * np.asarray(value).itemsize
    return number + (1 << bits) if bits <= 16 else number
