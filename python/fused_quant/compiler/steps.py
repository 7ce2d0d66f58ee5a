"""A stretch at one input shape: operator calls on views of buffers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch


@dataclass(frozen=True, eq=False)
class Buffer:
    kind: Literal["input", "output", "temporary", "constant"]
    whole: torch.Tensor  # On the meta device, unless it is a constant.


@dataclass(frozen=True, eq=False)
class Value:
    buffer: Buffer
    view: torch.Tensor  # Of buffer.whole.

    @staticmethod
    def of(buffer: Buffer) -> "Value":
        return Value(buffer, buffer.whole)

    @property
    def offset(self) -> int:
        """From the start of the buffer, in elements."""
        return int(self.view.storage_offset() - self.buffer.whole.storage_offset())

    @property
    def is_constant(self) -> bool:
        return self.buffer.kind == "constant"


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    operator: str
    arguments: dict[str, Any]  # In schema order. Run-time inputs are Values.
    outputs: list[Value]

    @property
    def inputs(self) -> list[Value]:
        return [value for value in self.arguments.values() if isinstance(value, Value)]

    def activations(self) -> Iterator[Value]:
        return (value for value in self.inputs + self.outputs if not value.is_constant)


@dataclass(frozen=True)
class Schedule:
    inputs: list[Buffer]
    outputs: list[Buffer]
    steps: list[Step]


def meta_tensor(sizes: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(sizes, strides, dtype=dtype, device="meta")
