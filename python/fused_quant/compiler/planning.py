"""Turns a schedule into one C++ plan."""

from dataclasses import dataclass, field
from typing import Any

import torch

from fused_quant import _C
from fused_quant.compiler import batches
from fused_quant.compiler.steps import Buffer, Schedule, Step, Value


class PackedWeights:
    """A module's packed weights, which all its plans share, whatever their shapes."""

    def __init__(self) -> None:
        self._layers: dict[tuple[Any, ...], _C.LayerWeights] = {}

    def of(self, step: Step) -> _C.LayerWeights | None:
        if "weight" not in step.arguments:
            return None
        # The module keeps its constants for life, so their identities are good keys.
        key = tuple(
            id(value) if isinstance(value, torch.Tensor) else repr(value)
            for name, value in step.arguments.items()
            if not name.startswith(("inp", "bias", "out_"))
        )
        return self._layers.setdefault((step.operator, *key), _C.LayerWeights())


class _Places:
    """Where each buffer is in one program."""

    def __init__(self, schedule: Schedule) -> None:
        self._places = {buffer: _C.Place.input(i) for i, buffer in enumerate(schedule.inputs)}
        self._places |= {buffer: _C.Place.output(i) for i, buffer in enumerate(schedule.outputs)}

    def at(self, buffer: Buffer, elements: int) -> _C.Place:
        if buffer.kind == "constant":
            return _C.Place.constant(buffer.whole)
        start = self._places.setdefault(buffer, _C.Place.temporary(len(self._places)))
        return start + elements * buffer.whole.itemsize

    def of(self, values: list[Value]) -> list[_C.Place]:
        return [self.at(value.buffer, value.offset) for value in values]

    def of_sample(self, buffers: list[Buffer], sample: int) -> list[_C.Place]:
        return [self.at(buffer, sample * buffer.whole.stride(0)) for buffer in buffers]


@dataclass
class Planner:
    weights: PackedWeights
    timed: bool = False
    timers: list[_C.StepTimer] = field(default_factory=list)

    def plan(self, schedule: Schedule, threads: int) -> _C.Plan:
        segments = batches.segments(schedule, threads)
        if segments is None:
            return self._program(schedule, threads)
        places, batch = _Places(schedule), batches.batch_size(schedule)
        steps = []
        for part, samples in segments:
            # Each thread takes the same number of whole slices, and they share what is left.
            count = batch // (samples * threads) * threads
            starts = {0: self._repeated(part, samples, count, threads)}
            if rest := batch - count * samples:
                starts[count * samples] = self._program(part, threads, rest)
            for start, plan in starts.items():
                ends = (places.of_sample(buffers, start) for buffers in (part.inputs, part.outputs))
                steps.append(_C.Step("slices", plan, *ends))
        return _C.plan_program(*_ends(schedule, None), steps, False)[0]

    def _repeated(self, part: Schedule, samples: int, count: int, threads: int) -> _C.Plan:
        inputs, outputs = (
            [samples * buffer.whole.stride(0) for buffer in buffers]
            for buffers in (part.inputs, part.outputs)
        )
        return _C.plan_repeated(self._program(part, 1, samples), count, inputs, outputs, threads)

    def _program(self, schedule: Schedule, threads: int, samples: int | None = None) -> _C.Plan:
        places = _Places(schedule)
        steps = [
            _C.Step(
                step.name,
                self._operator(step, threads, samples),
                places.of(step.inputs),
                places.of(step.outputs),
            )
            for step in schedule.steps
        ]
        plan, timers = _C.plan_program(*_ends(schedule, samples), steps, self.timed)
        self.timers += timers
        return plan

    def _operator(self, step: Step, threads: int, samples: int | None) -> _C.Plan:
        def tensor(value: Value) -> torch.Tensor:
            return value.view if value.is_constant else _first(value.view, samples)

        arguments = [tensor(x) if isinstance(x, Value) else x for x in step.arguments.values()]
        strides = [value.view.stride() for value in step.outputs]
        plan = _C.plan_operator(step.operator, arguments, strides, threads, self.weights.of(step))
        assert plan.output_sizes == [list(tensor(value).shape) for value in step.outputs]
        return plan


def _first(tensor: torch.Tensor, samples: int | None) -> torch.Tensor:
    return tensor if samples is None else tensor[:samples]


def _ends(schedule: Schedule, samples: int | None) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    return (
        [_first(buffer.whole, samples) for buffer in schedule.inputs],
        [_first(buffer.whole, samples) for buffer in schedule.outputs],
    )
