"""Blocks of six qparams, as the steps of a stretch pass them."""

from typing import Any, NamedTuple

import torch

_INT8_TO_UINT8 = 128


class Block(NamedTuple):
    scale: torch.Tensor | None
    zero_point: torch.Tensor | None
    dtype: torch.dtype
    quant_min: int
    quant_max: int
    axis: int | None

    @staticmethod
    def read(arguments: dict[str, Any], role: str) -> "Block":
        return Block(*(arguments[f"{role}_{field}"] for field in Block._fields))

    @staticmethod
    def identity(dtype: torch.dtype) -> "Block":
        """On both sides of `requantize`, this makes it a copy."""
        if dtype.is_floating_point:
            return Block(None, None, dtype, 0, 0, None)
        limits = torch.iinfo(dtype)
        one = torch.ones(1, dtype=torch.float32, device="cpu")
        return Block(one, None, dtype, limits.min, limits.max, None)

    def named(self, role: str) -> dict[str, Any]:
        return {f"{role}_{field}": value for field, value in self._asdict().items()}

    def relabelled(self, logical: torch.dtype, stored: torch.dtype) -> "Block":
        """The same real numbers, if an int8 tensor is stored as uint8, 128 higher."""
        if logical == stored:
            return self
        if self.zero_point is None:
            zero_point = torch.tensor([_INT8_TO_UINT8], device="cpu")
        else:
            zero_point = self.zero_point.long() + _INT8_TO_UINT8
        low, high = self.quant_min + _INT8_TO_UINT8, self.quant_max + _INT8_TO_UINT8
        return Block(self.scale, zero_point, torch.uint8, low, high, self.axis)

    def pick(self, position: int) -> "Block":
        """Of one of the tensors that `cat` joins."""

        def element(values: torch.Tensor | None) -> torch.Tensor | None:
            return values if values is None or values.numel() == 1 else values.flatten()[position]

        return self._replace(
            scale=element(self.scale), zero_point=element(self.zero_point), axis=None
        )

    def is_kept_by(self, other: "Block") -> bool:
        """Whether requantizing to the other block changes no byte."""
        if self.axis is not None or other.axis is not None:
            return False
        fits = other.quant_min <= self.quant_min and self.quant_max <= other.quant_max
        return self._encoding() == other._encoding() and (fits or self.scale is None)

    def _encoding(self) -> tuple[Any, ...]:
        if self.scale is None:
            return (self.dtype,)
        return self.dtype, float(self.scale), 0 if self.zero_point is None else int(self.zero_point)
