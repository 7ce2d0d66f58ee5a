"""Hands each stretch of fused nodes to our backend, as the schedule that `compile` would run."""

import operator
from typing import Any

import torch
from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.lowered_backend_module import LoweredBackendModule
from torch import fx
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import free_symbols

from fused_quant.compiler import batches
from fused_quant.compiler.lowering import evaluate, lower
from fused_quant.compiler.partition import Subgraph, partition
from fused_quant.compiler.steps import Schedule, meta_tensor
from fused_quant.executorch.blob import write_blob
from fused_quant.executorch.library import BACKEND
from fused_quant.executorch.shapes import Bounds, batch_symbol, example_of, trace
from fused_quant.passes.nodes import aten, example


def delegate_stretches(program: ExportedProgram) -> fx.GraphModule:
    """The program with flat inputs and outputs. What cannot be delegated stays as nodes."""
    module = program.module(check_guards=False)
    attributes = {
        node.target: operator.attrgetter(node.target)(module)
        for node in module.graph.nodes
        if node.op in ("get_attr", "call_module")
    }
    graph = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    for item in partition(module.graph, attributes):
        if isinstance(item, Subgraph) and (lowered := _lowered(item, program.range_constraints)):
            name = f"lowered_module_{len(attributes)}"
            attributes[name] = lowered
            _add_call(graph, graph.get_attr(name), item, copies)
        else:
            for node in item.nodes if isinstance(item, Subgraph) else [item]:
                copies[node] = graph.node_copy(node, copies.__getitem__)
    for node in graph.find_nodes(op="get_attr"):
        if not node.users:
            graph.erase_node(node)
    return fx.GraphModule(attributes, graph)


def _add_call(
    graph: fx.Graph, lowered: fx.Node, subgraph: Subgraph, copies: dict[fx.Node, fx.Node]
) -> None:
    for node in _outer_sizes(subgraph):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    inputs = [
        copies[node]
        if _keeps_layout(node)
        else graph.call_function(aten.contiguous, (copies[node],))
        for node in subgraph.tensor_inputs
    ]
    results = graph.call_function(executorch_call_delegate, (lowered, *inputs))
    for index, node in enumerate(subgraph.tensor_outputs):
        copies[node] = graph.call_function(operator.getitem, (results, index))


def _keeps_layout(node: fx.Node) -> bool:
    """Whether ExecuTorch is sure to give a tensor the strides that it has here."""
    if node.op != "placeholder":
        return False
    # Each sample of a batch must be in one piece.
    return example(node).dim() < 2 or example_of(example(node)).dim_order()[0] == 0


def _outer_sizes(subgraph: Subgraph) -> list[fx.Node]:
    """The stretch's size arithmetic that reads none of its own tensors."""
    known = dict.fromkeys(subgraph.inputs)
    for node in subgraph.nodes:
        is_size = isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | int | float)
        if is_size and all(used in known for used in node.all_input_nodes):
            known[node] = None
    return list(known)[len(subgraph.inputs) :]


def _lowered(subgraph: Subgraph, bounds: Bounds) -> LoweredBackendModule | None:
    """None unless the sizes are fixed, or only a batch varies whose samples do not mix."""
    if not subgraph.tensor_inputs or not set(subgraph.size_outputs) <= set(_outer_sizes(subgraph)):
        return None
    symbols = free_symbols([node.meta["val"] for node in subgraph.inputs])
    batch = batch_symbol(subgraph.tensor_inputs + subgraph.tensor_outputs)
    if symbols:
        if set(symbols) != {batch}:
            return None
        if not batches.is_separable(_schedule(subgraph, {batch: int(bounds[batch].upper)})):
            return None
    schedule = _schedule(subgraph, dict.fromkeys(symbols, 1))
    blob = write_blob(schedule, per_sample=bool(symbols))
    lowered = LoweredBackendModule(_stand_in(schedule, bool(symbols)), BACKEND, blob, [])
    lowered.meta = {}
    return lowered


def _schedule(subgraph: Subgraph, symbols: dict[Any, int]) -> Schedule:
    def fixed(size: Any) -> Any:
        if not isinstance(size, torch.SymInt | torch.SymFloat):
            return size
        return size.node.pytype(size.node.expr.subs(symbols))

    def described(node: fx.Node) -> Any:
        value = node.meta["val"]
        if not isinstance(value, torch.Tensor):
            return fixed(value)
        sizes, strides = ([fixed(n) for n in each] for each in (value.shape, value.stride()))
        tensor = meta_tensor(sizes, strides, value.dtype)
        return tensor if _keeps_layout(node) else tensor.new_empty(sizes)

    logical = evaluate(subgraph, list(map(described, subgraph.inputs)))
    for node in subgraph.tensor_outputs:
        logical[node] = logical[node].new_empty(logical[node].shape)
    return lower(subgraph, logical)


@torch.library.custom_op("fused_quant_executorch::result", mutates_args=())
def _result(inputs: list[torch.Tensor], sizes: list[int], dtype: torch.dtype) -> torch.Tensor:
    raise RuntimeError("a delegated stretch runs only in the ExecuTorch runtime")


@_result.register_fake
def _(inputs: list[torch.Tensor], sizes: list[int], dtype: torch.dtype) -> torch.Tensor:
    return inputs[0].new_empty(sizes, dtype=dtype)


def _stand_in(schedule: Schedule, per_sample: bool) -> ExportedProgram:
    """A program with the stretch's shapes. Each of ExecuTorch's passes traces it again."""
    outputs = [buffer.whole for buffer in schedule.outputs]

    class Shapes(torch.nn.Module):
        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            batch = inputs[0].shape[:1] if per_sample else ()
            return tuple(
                _result(list(inputs), [*batch, *out.shape[len(batch) :]], out.dtype)
                for out in outputs
            )

    inputs = [example_of(buffer.whole) for buffer in schedule.inputs]
    axes = {0: Dim.DYNAMIC} if per_sample else {}
    return trace(Shapes(), inputs, (tuple(axes for _ in inputs),))
