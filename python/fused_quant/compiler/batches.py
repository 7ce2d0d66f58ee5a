"""Runs a large batch a few samples at a time, so that activations stay in cache.

Early layers have large activations and go one sample at a time. Later ones have large weights and
small activations, so they take more samples for each reading of the weights.
"""

import itertools
from collections import Counter
from typing import Any, NamedTuple

from fused_quant import _C
from fused_quant.compiler import nodes
from fused_quant.compiler.steps import Buffer, Schedule, Step, Value

# What one step may read and write for a slice: a core's share of a typical last-level cache.
_SLICE_BYTES = 4 << 20
# Few enough that the graph falls into few segments.
_SLICE_SIZES = (1, 4, 16, 64, 256)
# Of the C++ library, in which the slices take an axis of their own.
_MAX_RANK = 8


class Segment(NamedTuple):
    """Consecutive steps that take the same number of samples at a time."""

    schedule: Schedule
    samples: int


def batch_size(schedule: Schedule) -> int:
    whole = schedule.outputs[0].whole
    return whole.shape[0] if whole.dim() > 1 else 1


def is_separable(schedule: Schedule) -> bool:
    """Whether each sample of the batch could run alone."""
    return all(_keeps_samples_apart(step, batch_size(schedule)) for step in schedule.steps)


def segments(schedule: Schedule, threads: int) -> list[Segment] | None:
    """None if the batch is too small to slice, or if a step mixes samples."""
    batch, steps = batch_size(schedule), schedule.steps
    if batch < max(threads, 2) or not is_separable(schedule):
        return None
    sizes = _slice_sizes(steps, batch, most=batch // threads)
    if not steps or sizes[0] == batch:
        return None
    accesses = _count_accesses(steps)
    found = [
        Segment(_cut_out([step for _, step in group], accesses), samples)
        for samples, group in itertools.groupby(zip(sizes, steps, strict=True), lambda x: x[0])
    ]
    tensors = max(max(len(part.inputs), len(part.outputs)) for part, _ in found)
    return found if tensors <= _C.Step.MAX_TENSORS else None


def _slice_sizes(steps: list[Step], batch: int, most: int) -> list[int]:
    """One for each step. They never fall, so that each sample passes through memory seldom."""
    sizes = []
    size = most
    for step in reversed(steps):
        sample_bytes = sum(value.view.nbytes for value in step.activations()) // batch
        fitting = [n for n in _SLICE_SIZES if n * sample_bytes <= _SLICE_BYTES]
        size = min(size, max(fitting, default=1))
        sizes.append(size)
    sizes.reverse()
    # An elementwise step stays with the one before it, into which it may be merged.
    for index, step in enumerate(steps[1:], start=1):
        if not nodes.is_spatial(step.operator):
            sizes[index] = sizes[index - 1]
    return sizes


def _count_accesses(steps: list[Step]) -> Counter[Buffer]:
    return Counter(value.buffer for step in steps for value in step.activations())


def _cut_out(steps: list[Step], accesses: Counter[Buffer]) -> Schedule:
    """The steps on their own. Buffers that others use too become inputs and outputs."""
    shared = [
        buffer
        for buffer, count in _count_accesses(steps).items()
        if buffer.kind != "temporary" or count < accesses[buffer]
    ]
    written = {value.buffer for step in steps for value in step.outputs}
    inputs = [buffer for buffer in shared if buffer not in written]
    return Schedule(inputs, [buffer for buffer in shared if buffer in written], steps)


def _keeps_samples_apart(step: Step, batch: int) -> bool:
    rank = step.outputs[0].view.dim()
    if not all(_lies_by_sample(value, batch) for value in step.activations()):
        return False
    if any(_runs_along_batch(step.arguments, role, rank) for role in ("inp", "other", "out")):
        return False
    if step.operator.startswith("convolution"):
        return bool(rank == step.arguments["weight"].dim() and not step.inputs[0].is_constant)
    if step.operator == "pad" and len(step.arguments["pad"]) // 2 == rank:
        return False
    # Operands may broadcast. A constant must do so along the batch, and an activation must not.
    return all(
        (value.view.dim() < rank or value.view.shape[0] == 1)
        if value.is_constant
        else value.view.dim() == rank
        for value in step.inputs
    )


def _runs_along_batch(arguments: dict[str, Any], role: str, rank: int) -> bool:
    return arguments.get(f"{role}_axis") in (0, -rank)


def _lies_by_sample(value: Value, batch: int) -> bool:
    """Whether sample i of the view lies within sample i of its buffer."""
    view, whole = value.view, value.buffer.whole
    if (
        not 1 < view.dim() < _MAX_RANK
        or view.numel() == 0
        or not view.shape[0] == whole.shape[0] == batch
    ):
        return False
    inner = zip(view.shape[1:], view.stride()[1:], strict=True)
    end = value.offset + sum((size - 1) * stride for size, stride in inner)
    return value.buffer.kind == "input" or end < view.stride(0) == whole.stride(0)
