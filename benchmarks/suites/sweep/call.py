"""One call of any operator, described well enough to run it, time its float twin and check it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.utils import _pytree as pytree

from fused_quant import QParams


@dataclass(frozen=True)
class Operand:
    """A stored tensor and what it means. It is float if it has no scale."""

    stored: torch.Tensor
    scale: torch.Tensor | None = None
    zero_point: torch.Tensor | None = None
    axis: int | None = None

    @staticmethod
    def of(real: torch.Tensor, dtype: torch.dtype) -> "Operand":
        """`real` stored as `dtype`, over its whole range, in the same layout."""
        if dtype.is_floating_point:
            return Operand(real)
        limits = torch.iinfo(dtype)
        low, high = real.min().clamp(max=0), real.max().clamp(min=1e-3)
        scale = (high - low) / (limits.max - limits.min)
        zero_point = (limits.min - low / scale).round()
        stored = ((real / scale).round() + zero_point).clamp(limits.min, limits.max).to(dtype)
        return Operand(stored, scale.view(1), zero_point.long().view(1))

    @staticmethod
    def weights(real: torch.Tensor, axis: int = 0) -> "Operand":
        """Symmetric int8, with a scale per index of `axis`."""
        scale = real.abs().amax([dim for dim in range(real.dim()) if dim != axis], True) / 127
        return Operand((real / scale).round().to(torch.int8), scale.flatten(), axis=axis)

    def dequantize(self, stored: torch.Tensor) -> torch.Tensor:
        if self.scale is None:
            return stored
        shape = [-1 if dim == self.axis else 1 for dim in range(stored.dim())]
        offset = 0 if self.zero_point is None else self.zero_point
        return (stored.float() - offset) * self.scale.view(shape)

    @cached_property
    def real(self) -> torch.Tensor:
        return self.dequantize(self.stored)

    @property
    def block(self) -> tuple[Any, ...]:
        """The six qparam arguments of the operators."""
        dtype = self.stored.dtype
        if self.scale is None:
            return None, None, dtype, 0, 0, None
        limits = torch.iinfo(dtype)
        return self.scale, self.zero_point, dtype, limits.min, limits.max, self.axis

    @property
    def qparams(self) -> QParams | None:
        if self.scale is None:
            return None
        return QParams(self.scale, self.zero_point, self.stored.dtype, axis=self.axis)


@dataclass(frozen=True)
class Call:
    """`torch.ops.fused_quant.<operator>`, and the float32 PyTorch call that it stands for."""

    operator: str
    operands: Sequence[Operand]
    attributes: Sequence[Any]
    in_float: Callable[[], Any]
    # A type to fit to the result's range, or an operand whose qparams the result keeps.
    output: torch.dtype | Operand
    # The schema's leading arguments, where they are not simply the operands.
    tensors: Sequence[Any] | None = None
    # How many of those vary from call to call. The rest are a model's constants.
    inputs: int = 1

    @cached_property
    def expected(self) -> torch.Tensor:
        return _values(self.in_float())

    @cached_property
    def out(self) -> Operand:
        if isinstance(self.output, Operand):
            return self.output
        return Operand.of(self.expected, self.output)

    @property
    def arguments(self) -> list[Any]:
        tensors = self.tensors or [operand.stored for operand in self.operands]
        blocks = [field for operand in (*self.operands, self.out) for field in operand.block]
        return [*tensors, *blocks, *self.attributes]

    def is_right(self, result: Any) -> bool:
        """Whether `result` is within one step of the float answer, or float32 noise if float."""
        actual = self.out.dequantize(_values(result))
        step = self.expected.abs().max() * 1e-4 if self.out.scale is None else self.out.scale
        return actual.shape == self.expected.shape and bool(
            (actual - self.expected).abs().max() <= step
        )

    def __str__(self) -> str:
        shapes = " ".join(_describe(operand.stored) for operand in self.operands[:2])
        attributes = " ".join(str(value).replace(" ", "") for value in self.attributes)
        return f"{shapes} {attributes} -> {_type_name(self.out.stored)}"


def _values(result: Any) -> torch.Tensor:
    """The result itself, without the indices that may follow it."""
    return torch.as_tensor(pytree.tree_leaves(result)[0])


def _type_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _describe(tensor: torch.Tensor) -> str:
    layout = "" if tensor.is_contiguous() else "cl"
    return f"{_type_name(tensor)}[{'x'.join(map(str, tensor.shape))}]{layout}"
