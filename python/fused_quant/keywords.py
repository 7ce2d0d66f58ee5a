"""The convolution with keyword arguments, for tensors and NumPy arrays."""

import numbers
from collections.abc import Sequence
from typing import TypeVar, cast

import numpy as np
import torch
from numpy.typing import DTypeLike

from fused_quant import _C
from fused_quant.qparams import Array, QParams, schema_block, torch_dtype

ArrayT = TypeVar("ArrayT", bound=Array)
PerAxis = int | Sequence[int]


def convolution(
    inp: ArrayT,
    weight: Array,
    bias: Array | None = None,
    *,
    inp_qparams: QParams | None = None,
    weight_qparams: QParams | None = None,
    bias_qparams: QParams | None = None,
    out_qparams: QParams | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    out_dtype: torch.dtype | DTypeLike | None = None,
) -> ArrayT:
    """``quantize(conv(dequantize(inp), dequantize(weight), dequantize(bias)))``.

    Shapes are PyTorch's, with 1, 2 or 3 spatial axes. A tensor without qparams is float. The
    result is a tensor if ``inp`` is, else a NumPy array.

    Args:
        padding: One value for all axes, one per axis, a (before, after) pair per axis,
            ``"valid"`` or ``"same"``.
        out_dtype: The result's type, if ``out_qparams`` does not give it. A float result is by
            default of the input's type, or float32 if the input is quantized.
    """
    operands = {"inp": inp, "weight": weight, "bias": bias}
    for role, operand in operands.items():
        if not isinstance(operand, torch.Tensor | np.ndarray) and (role, operand) != ("bias", None):
            raise TypeError(f"{role} must be a tensor or an array, got {type(operand).__name__}")
    inp_dtype = torch_dtype(inp.dtype)
    stride, dilation = _per_axis("stride", stride), _per_axis("dilation", dilation)
    if isinstance(padding, str):
        padding = named_padding(padding, weight.shape[2:], stride, dilation)
    arguments = [
        *(_like(inp, operand) for operand in operands.values()),
        *schema_block("inp", inp_qparams, inp_dtype, inp),
        *schema_block("weight", weight_qparams, torch_dtype(weight.dtype), inp),
        *(
            schema_block("bias", None, torch.float32, inp)
            if bias is None
            else schema_block("bias", bias_qparams, torch_dtype(bias.dtype), inp)
        ),
        *schema_block("out", out_qparams, _result_dtype(out_dtype, out_qparams, inp_dtype), inp),
        stride,
        _per_axis("padding", padding),
        dilation,
        groups,
    ]
    if isinstance(inp, torch.Tensor):
        return cast(ArrayT, torch.ops.fused_quant.convolution.default(*arguments))
    return cast(ArrayT, _C.call("convolution", arguments)[0])


def named_padding(
    name: str, kernel_size: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> list[int]:
    """The (before, after) pairs for ``"valid"`` or ``"same"``. An odd total leans to the end."""
    axes = len(kernel_size)
    if name == "valid":
        return [0] * (2 * axes)
    if name != "same":
        raise ValueError(f"padding must be 'same', 'valid' or integers, got {name!r}")
    if any(step != 1 for step in stride):
        raise ValueError(f"padding 'same' needs a stride of 1, got {list(stride)}")
    if len(dilation) not in (1, axes):
        raise ValueError(f"dilation must have 1 or {axes} values, got {list(dilation)}")
    pairs = []
    for axis, window in enumerate(kernel_size):
        total = dilation[axis % len(dilation)] * (window - 1)
        pairs += [total // 2, total - total // 2]
    return pairs


def _per_axis(name: str, value: PerAxis) -> list[int]:
    if isinstance(value, int | numbers.Integral):
        return [int(value)]
    if not isinstance(value, Sequence | np.ndarray):
        raise TypeError(f"{name} must be an integer or a sequence of them, got {value!r}")
    return list(value)


def _like(inp: Array, operand: Array | None) -> Array | None:
    if isinstance(inp, torch.Tensor) and isinstance(operand, np.ndarray):
        native = np.require(operand, operand.dtype.newbyteorder("="), ["C", "A", "W"])
        return torch.from_numpy(native).to(inp.device)
    return operand


def _result_dtype(
    out_dtype: torch.dtype | DTypeLike | None, out_qparams: QParams | None, inp_dtype: torch.dtype
) -> torch.dtype:
    for given in (out_dtype, getattr(out_qparams, "dtype", None)):
        if given is not None:
            return torch_dtype(given)
    if out_qparams is None:
        return inp_dtype if inp_dtype.is_floating_point else torch.float32
    return torch.int8 if inp_dtype.is_floating_point else inp_dtype
