"""From the forms that users give operands in to those of csrc/ops/npu/boxed.cpp."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fused_quant import _C

Integers = NDArray[np.integer[Any]]

NAN_MODES = ("PROPAGATE", "IGNORE")


def call(name: str, *arguments: object) -> Integers:
    return _C.call_npu(f"tosa.{name}", arguments)[0]


def vector(role: str, value: ArrayLike) -> Integers:
    """An array of integers with at least one axis."""
    array = np.asarray(value)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{role} must hold integers, got {array.dtype}")
    return array if array.ndim else array.reshape(1)


def integers(role: str, value: ArrayLike) -> list[int]:
    """An attribute or a shape operand."""
    values: list[int] = vector(role, value).ravel().tolist()
    return values


def scalar(role: str, value: ArrayLike) -> int:
    """A one-element operand."""
    if type(value) is int:
        return value
    values = integers(role, value)
    if len(values) != 1:
        raise ValueError(f"{role} must have one element, got {len(values)}")
    return values[0]


def position(role: str, value: str, names: Sequence[str]) -> int:
    """An enumeration's number, from its name in either case."""
    if not isinstance(value, str) or value.upper() not in names:
        raise ValueError(f"{role} must be one of {', '.join(names)}, got {value!r}")
    return names.index(value.upper())


def check_acc_type(acc_type: str | None, wanted: str, input: Integers) -> None:
    """TOSA's integer operators allow one accumulator for each input type."""
    if acc_type is not None and str(acc_type).upper() != wanted:
        raise ValueError(f"acc_type must be {wanted} for {input.dtype} input, got {acc_type!r}")
