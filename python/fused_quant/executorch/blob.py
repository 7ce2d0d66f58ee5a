"""Writes a schedule as the delegate's blob, which csrc/adapters/executorch/blob.cpp reads.

Every later release must read it, so weights are plain, operators go by name, and a change to the
grammar raises the version. Numbers are little-endian words of 8 bytes. A list starts with its
length. So do text and data, which are padded to whole words. A dtype is ExecuTorch's number for it.

    blob      magic, version, per_sample, constants, input layouts, output layouts, steps
    constant  dtype, sizes, contiguous data
    layout    dtype, sizes, strides
    place     kind, index, offset in bytes
    step      name, operator, arguments in schema order, a list of (strides, place) for its results
    argument  a `_Tag`, then its value: an index for a constant, (place, layout) for an activation
"""

import enum
import struct
from collections.abc import Iterable
from typing import Any

import torch
from executorch.exir.tensor import scalar_type_enum

from fused_quant.compiler.steps import Buffer, Schedule, Step, Value

_MAGIC = b"fused_quant stretch"
_VERSION = 1
_WORD = 8
_INPUT, _OUTPUT, _TEMPORARY = range(3)


class _Tag(enum.IntEnum):
    NONE = 0
    CONSTANT = 1
    ACTIVATION = 2
    DTYPE = 3
    BOOLEAN = 4
    INTEGER = 5
    REAL = 6
    INTEGERS = 7
    REALS = 8
    TEXT = 9


def write_blob(schedule: Schedule, *, per_sample: bool) -> bytes:
    writer = _Writer(schedule)
    steps = _list(map(writer.step, schedule.steps))
    ends = (
        _list(_layout(buffer.whole) for buffer in buffers)
        for buffers in (schedule.inputs, schedule.outputs)
    )
    header = _data(_MAGIC) + _words(_VERSION, per_sample)
    return b"".join([header, _list(writer.constants), *ends, steps])


class _Writer:
    def __init__(self, schedule: Schedule) -> None:
        self.constants: dict[bytes, int] = {}
        self._places: dict[Buffer, tuple[int, int]] = {
            buffer: (kind, index)
            for kind, buffers in ((_INPUT, schedule.inputs), (_OUTPUT, schedule.outputs))
            for index, buffer in enumerate(buffers)
        }

    def step(self, step: Step) -> bytes:
        names = _data(step.name.encode()) + _data(step.operator.encode())
        arguments = _list(map(self._argument, step.arguments.values()))
        results = _list(_integers(out.view.stride()) + self._place(out) for out in step.outputs)
        return names + arguments + results

    def _place(self, value: Value) -> bytes:
        start = self._places.setdefault(value.buffer, (_TEMPORARY, len(self._places)))
        return _words(*start, value.offset * value.view.itemsize)

    def _argument(self, value: Any) -> bytes:
        if isinstance(value, Value):
            if not value.is_constant:
                return _words(_Tag.ACTIVATION) + self._place(value) + _layout(value.view)
            value = value.view
        if isinstance(value, torch.Tensor):
            index = self.constants.setdefault(_constant(value), len(self.constants))
            return _words(_Tag.CONSTANT, index)
        return _plain_argument(value)


def _plain_argument(value: Any) -> bytes:
    match value:
        case None:
            return _words(_Tag.NONE)
        case torch.dtype():
            return _words(_Tag.DTYPE, scalar_type_enum(value))
        case bool():
            return _words(_Tag.BOOLEAN, value)
        case int():
            return _words(_Tag.INTEGER, value)
        case float():
            return _words(_Tag.REAL) + _real(value)
        case str():
            return _words(_Tag.TEXT) + _data(value.encode())
    if all(isinstance(item, int) for item in value):
        return _words(_Tag.INTEGERS) + _integers(value)
    return _words(_Tag.REALS) + _list(map(_real, value))


def _constant(tensor: torch.Tensor) -> bytes:
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().flatten())
    data = flat.view(torch.uint8).numpy().tobytes()
    return _words(scalar_type_enum(tensor.dtype)) + _integers(tensor.shape) + _data(data)


def _layout(tensor: torch.Tensor) -> bytes:
    dtype = _words(scalar_type_enum(tensor.dtype))
    return dtype + _integers(tensor.shape) + _integers(tensor.stride())


def _words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}q", *values)


def _real(value: float) -> bytes:
    return struct.pack("<d", value)


def _integers(values: Iterable[int]) -> bytes:
    return _list(map(_words, values))


def _list(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return b"".join([_words(len(listed)), *listed])


def _data(data: bytes) -> bytes:
    return _words(len(data)) + data + bytes(-len(data) % _WORD)
