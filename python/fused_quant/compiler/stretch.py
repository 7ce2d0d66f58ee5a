"""A stretch of fused nodes, run by one call into C++ on a plan made for its inputs' shapes."""

import functools
import operator
from typing import Any, NamedTuple

import torch
from torch import fx

from fused_quant import _C
from fused_quant.compiler.lowering import evaluate, lower
from fused_quant.compiler.partition import Subgraph, partition
from fused_quant.compiler.planning import PackedWeights, Planner
from fused_quant.compiler.steps import meta_tensor

_KEPT_PLANS = 32
_CPU = torch.device("cpu")


class Planned(NamedTuple):
    plan: _C.Plan
    outputs: list[tuple[torch.Size, tuple[int, ...], torch.dtype]]
    sizes: list[Any]
    timers: list[_C.StepTimer]


class Stretch:
    def __init__(self, subgraph: Subgraph, weights: PackedWeights) -> None:
        self._plan = functools.lru_cache(_KEPT_PLANS)(functools.partial(_plan, subgraph, weights))

    def run(
        self,
        tensors: list[torch.Tensor],
        sizes: list[Any],
        timers: list[_C.StepTimer] | None = None,
    ) -> list[Any]:
        """The subgraph's tensor outputs, then its size outputs. Fills in `timers` if given."""
        tensors = [x.resolve_neg() for x in tensors]
        layouts = [(x.shape, x.stride(), x.dtype, x.is_cpu) for x in tensors]
        shapes = [x.shape if isinstance(x, torch.Tensor) else x for x in sizes]
        planned = self._plan(_C.plan_settings(), timers is not None, *layouts, *shapes)
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
            for shape, strides, dtype in planned.outputs
        ]
        planned.plan.run(tensors, outputs)
        if timers is not None:
            timers += planned.timers
        return outputs + planned.sizes


def _plan(
    subgraph: Subgraph, weights: PackedWeights, settings: tuple[Any, ...], timed: bool, *inputs: Any
) -> Planned:
    logical = evaluate(subgraph, list(map(_stand_in, subgraph.inputs, inputs)))
    schedule = lower(subgraph, logical)
    planner = Planner(weights, timed)
    outputs = [buffer.whole for buffer in schedule.outputs]
    return Planned(
        planner.plan(schedule, threads=settings[0]),
        [(output.shape, output.stride(), output.dtype) for output in outputs],
        [logical[node] for node in subgraph.size_outputs],
        planner.timers,
    )


def _stand_in(node: fx.Node, described: Any) -> Any:
    """A meta tensor for a layout or a shape. A size stands for itself."""
    if isinstance(described, torch.Size):
        return torch.empty(described, device="meta")
    if not isinstance(described, tuple):
        return described
    shape, strides, dtype, is_cpu = described
    if not is_cpu:
        raise ValueError(f"a compiled module runs on the CPU, but {node.name} is not there")
    return meta_tensor(shape, strides, dtype)


def assemble(graph: fx.Graph, attributes: dict[str, Any]) -> fx.GraphModule:
    """The graph with each stretch replaced by a call of its `run`."""
    assembled, weights = fx.Graph(), PackedWeights()
    copies: dict[fx.Node, fx.Node] = {}
    stretches: dict[str, Stretch] = {}
    for item in partition(graph, attributes):
        if isinstance(item, fx.Node):
            copies[item] = assembled.node_copy(item, copies.__getitem__)
            continue
        name = f"_stretch{len(stretches)}"
        stretches[name] = Stretch(item, weights)
        inputs = [
            [copies[node] for node in each] for each in (item.tensor_inputs, item.size_inputs)
        ]
        results = assembled.call_method("run", (assembled.get_attr(name), *inputs))
        for index, node in enumerate(item.tensor_outputs + item.size_outputs):
            copies[node] = assembled.call_function(operator.getitem, (results, index))
    for node in assembled.find_nodes(op="get_attr"):
        if not node.users:
            assembled.erase_node(node)
    return fx.GraphModule(attributes | stretches, assembled)
