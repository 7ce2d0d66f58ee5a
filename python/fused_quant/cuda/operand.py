"""A tensor with its qparams, and conversions by the float32 formulas of the CPU kernels.

Every step is its own PyTorch op, so none is fused with the next. Divisors are tensors on the
device, because CUDA's division by a Python number multiplies by the reciprocal.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

FLOAT32_MAX = torch.finfo(torch.float32).max


class Operand(NamedTuple):
    """Each qparam has no axes if it has one element, and otherwise broadcasts to the tensor."""

    tensor: Tensor
    scale: Tensor | None = None
    zero_point: Tensor | None = None
    low: int = 0
    high: int = 0

    def viewed(self, view: Callable[[Tensor], Tensor]) -> "Operand":
        """`view` must keep the qparams' axes in line with the tensor's."""
        changed = self._with_qparams(view)
        return changed._replace(tensor=view(self.tensor))

    def varies_only_along(self, *axes: int) -> bool:
        return all(
            size == 1 or axis in axes
            for values in (self.scale, self.zero_point)
            if values is not None
            for axis, size in enumerate(values.shape)
        )

    def simplified(self, *axes: int) -> "Operand":
        """Makes one of equal qparams, as the core does. It waits for the device to compare them,
        unless they vary only along `axes`."""
        if self.varies_only_along(*axes):
            return self

        def simplify(values: Tensor) -> Tensor:
            first = values.flatten()[0]
            return first if bool((values.double() == first.double()).all()) else values

        single = self._replace(scale=None if self.scale is None else self.scale.float())
        return single._with_qparams(simplify)

    def is_plain_bytes(self) -> bool:
        return self.tensor.element_size() == 1 and self.varies_only_along()

    def real_scale(self) -> Tensor:
        """In float32. It is 1 for a float tensor."""
        if self.scale is None:
            return torch.ones((), dtype=torch.float32, device=self.tensor.device)
        return self.scale.float()

    def centred(self, dtype: torch.dtype) -> Tensor:
        values = self.tensor.to(dtype)
        return values if self.zero_point is None else values - self.zero_point.to(dtype)

    def real(self, dtype: torch.dtype = torch.float32) -> Tensor:
        values = self.centred(dtype)
        return values if self.scale is None else values * self.scale.float().to(dtype)

    def reciprocal(self) -> Tensor:
        return self.real_scale().reciprocal().clamp(max=FLOAT32_MAX)

    def quantized(self, real: Tensor) -> Tensor:
        """What this operand would store, in a float type that holds it exactly."""
        return real if self.scale is None else self.rounded(real * self.reciprocal())

    def rounded(self, steps: Tensor) -> Tensor:
        """The same, for real values that have been divided by the scale."""
        if self.scale is None:
            return steps
        whole = steps.round().to(torch.float64 if self.tensor.element_size() == 4 else steps.dtype)
        if self.zero_point is not None:
            whole = whole + self.zero_point.to(whole.dtype)
        return whole.nan_to_num(self.low).clamp(self.low, self.high)

    def converted(self, source: "Operand") -> Tensor:
        """What this operand would store for `source`."""
        values = self.quantized(source.real())
        limits = torch.iinfo(torch.int32)
        if source.tensor.dtype != torch.int32 or (self.low, self.high) != (limits.min, limits.max):
            return values
        # Equal qparams make it a copy. Only int32 has values that float32 would change.
        zeros = [each._replace(tensor=values.new_zeros(())) for each in (self, source)]
        same = (self.real_scale() == source.real_scale()).all() & (
            zeros[0].centred(torch.float64) == zeros[1].centred(torch.float64)
        ).all()
        return torch.where(same, source.tensor.double(), values)

    def store(self, real: Tensor) -> None:
        self.tensor.copy_(self.quantized(real))

    def _with_qparams(self, change: Callable[[Tensor], Tensor]) -> "Operand":
        scale, zero_point = (
            change(values) if values is not None and values.dim() else values
            for values in (self.scale, self.zero_point)
        )
        return Operand(self.tensor, scale, zero_point, self.low, self.high)


class Call:
    """An operator's checked arguments, as attributes by schema name, and the tensors to fill."""

    def __init__(self, arguments: dict[str, Any], results: tuple[Tensor, ...]) -> None:
        self._arguments = arguments
        self.results = results
        self.out = self.operand("out", results[0])

    def __getattr__(self, name: str) -> Any:
        try:
            return self._arguments[name]
        except KeyError:
            raise AttributeError(name) from None

    def operand(self, role: str, tensor: Tensor | None = None, share: int | None = None) -> Operand:
        """`share` picks one element of qparams that have one for each of several tensors."""
        whole = self._arguments[role] if tensor is None else tensor
        scale, zero_point, low, high, axis = (
            self._arguments[f"{role}_{field}"]
            for field in ("scale", "zero_point", "quant_min", "quant_max", "axis")
        )
        if scale is None:
            return Operand(whole)

        def shaped(values: Tensor) -> Tensor:
            values = values.to(whole.device)
            if values.numel() == 1:
                return values.reshape(())
            if share is not None:
                return values.flatten()[share]
            return values.reshape(
                [-1 if i == axis % whole.dim() else 1 for i in range(whole.dim())]
            )

        shaped_zero_point = None if zero_point is None else shaped(zero_point)
        return Operand(whole, shaped(scale), shaped_zero_point, low, high)


Operator = Callable[[Call], None]
