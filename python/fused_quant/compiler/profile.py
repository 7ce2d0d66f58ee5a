"""Where a compiled module's time goes."""

import operator
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from fused_quant import _C
from fused_quant.compiler.stretch import Stretch

PYTORCH = "pytorch"


@dataclass(frozen=True)
class NodeTime:
    name: str  # The fused graph's. Nodes that run as one have their names joined by "+".
    kernel: str  # "pytorch" for a node that runs there.
    inputs: list[list[int]]  # Shapes. In a large batch, they are those of one slice.
    outputs: list[list[int]]
    seconds: float  # Over all slices. Those that run side by side add up.


def profile(graph: fx.GraphModule, inputs: Sequence[Any], runs: int) -> list[NodeTime]:
    """Each node's shortest time over some runs."""
    if runs < 1:
        raise ValueError(f"runs must be at least 1, got {runs}")
    rounds = []
    for _ in range(runs):
        stopwatch = _Stopwatch(graph)
        stopwatch.run(*inputs)
        rounds.append(stopwatch.times)
    return [
        replace(times[0], seconds=min(each.seconds for each in times))
        for times in zip(*rounds, strict=True)
    ]


def _shapes(values: Any) -> list[list[int]]:
    return [list(x.shape) for x in pytree.tree_leaves(values) if isinstance(x, torch.Tensor)]


class _Stopwatch(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__(graph)
        self.times: list[NodeTime] = []

    def run_node(self, n: fx.Node) -> Any:
        args, kwargs = self.fetch_args_kwargs_from_env(n)
        if args and isinstance(args[0], Stretch):
            return self._run_stretch(*args)
        start = time.perf_counter()
        result = getattr(self, n.op)(n.target, args, kwargs)
        seconds = time.perf_counter() - start
        if n.op.startswith("call") and n.target is not operator.getitem and _shapes(result):
            self.times.append(NodeTime(n.name, PYTORCH, _shapes(args), _shapes(result), seconds))
        return result

    def _run_stretch(self, stretch: Stretch, tensors: list[Any], sizes: list[Any]) -> Any:
        timers: list[_C.StepTimer] = []
        results = stretch.run(tensors, sizes, timers)
        for timer in timers:
            step, seconds = timer.step, timer.take_nanoseconds() * 1e-9
            plan = step.plan
            self.times.append(
                NodeTime(step.name, plan.kernel, plan.input_sizes, plan.output_sizes, seconds)
            )
        return results
