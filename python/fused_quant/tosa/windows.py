"""Pooling and resizing of int8 or int16 ``[N, H, W, C]``. ``pad`` is top, bottom, left, right."""

import numpy as np
from numpy.typing import ArrayLike

from fused_quant.tosa.operands import (
    NAN_MODES,
    Integers,
    call,
    check_acc_type,
    integers,
    position,
    scalar,
)

_RESIZE_MODES = ("NEAREST", "BILINEAR")


def avg_pool2d(
    input: ArrayLike,
    input_zp: ArrayLike = 0,
    output_zp: ArrayLike = 0,
    *,
    kernel: ArrayLike,
    stride: ArrayLike = 1,
    pad: ArrayLike = 0,
    acc_type: str | None = None,
) -> Integers:
    """The rounded mean of the part of each window that lies inside the image."""
    values = np.asarray(input)
    check_acc_type(acc_type, "INT32", values)
    zero_points = scalar("input_zp", input_zp), scalar("output_zp", output_zp)
    return call("avg_pool2d", values, *zero_points, *_window(kernel, stride, pad))


def max_pool2d(
    input: ArrayLike,
    *,
    kernel: ArrayLike,
    stride: ArrayLike = 1,
    pad: ArrayLike = 0,
    nan_mode: str = "PROPAGATE",
) -> Integers:
    """The largest value in each window."""
    position("nan_mode", nan_mode, NAN_MODES)
    return call("max_pool2d", np.asarray(input), *_window(kernel, stride, pad))


def resize(
    input: ArrayLike,
    scale: ArrayLike,
    offset: ArrayLike = (0, 0),
    border: ArrayLike = (0, 0),
    *,
    mode: str,
) -> Integers:
    """Samples the image at ``(output * d + offset) / n``, for a scale of ``y_n, y_d, x_n, x_d``.

    ``"NEAREST"`` keeps the type. ``"BILINEAR"`` gives int32 or int48, scaled by ``y_n * x_n``.
    """
    shapes = integers("scale", scale), integers("offset", offset), integers("border", border)
    name = "NEAREST" if mode == "NEAREST_NEIGHBOR" else mode  # As MLIR spells it.
    return call("resize", np.asarray(input), *shapes, position("mode", name, _RESIZE_MODES))


def _window(kernel: ArrayLike, stride: ArrayLike, pad: ArrayLike) -> tuple[list[int], ...]:
    return integers("kernel", kernel), integers("stride", stride), integers("pad", pad)
