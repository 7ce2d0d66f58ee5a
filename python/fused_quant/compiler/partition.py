"""Cuts a graph into stretches of fused nodes, and the nodes around them that PyTorch runs."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload

from fused_quant.compiler import nodes
from fused_quant.passes.nodes import arguments, outputs, source


@dataclass(frozen=True)
class Subgraph:
    """Fused nodes, with the views and size arithmetic between them."""

    nodes: list[fx.Node]
    constants: dict[fx.Node, torch.Tensor]
    tensor_inputs: list[fx.Node]
    size_inputs: list[fx.Node]  # Sizes, and tensors of which nothing else is read.
    tensor_outputs: list[fx.Node]  # Results of fused nodes, never views.
    size_outputs: list[fx.Node]

    @property
    def inputs(self) -> list[fx.Node]:
        return self.tensor_inputs + self.size_inputs


def partition(graph: fx.Graph, attributes: dict[str, Any]) -> list[fx.Node | Subgraph]:
    """The graph's work, in an order that is safe to run."""
    constants = _constants(graph, attributes)
    schedule: list[fx.Node | Subgraph] = []
    sizes: set[fx.Node] = set()
    joined: set[fx.Node] = set()
    members: dict[fx.Node, None] = {}
    for node in graph.nodes:
        if nodes.is_result(node) and source(node) in joined:
            continue
        if nodes.computes_size(node, sizes):
            sizes.add(node)
        if node in sizes or _joins(node, members, constants):
            members[node] = None
            if nodes.operator_name(node) is not None:
                joined.add(node)
                members |= dict.fromkeys(outputs(node).values())
            continue
        # Any other node moves ahead of the open stretch if it can, which keeps the stretch whole.
        has_effects = _is_opaque(node) or (node.op != "placeholder" and node.is_impure())
        if has_effects or any(used in members for used in node.all_input_nodes):
            schedule += _close(members, constants, sizes)
            members = {}
        schedule.append(node)
    return schedule


def _constants(graph: fx.Graph, attributes: dict[str, Any]) -> dict[fx.Node, torch.Tensor]:
    """The CPU tensors among the attributes that the graph never writes to."""
    written: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        for parameter, value in _parameters(node):
            alias = parameter.alias_info
            if alias is not None and (alias.is_write or node in written):
                fx.node.map_arg(value, written.add)
        if _is_opaque(node) or (node.target is operator.getitem and node in written):
            written.update(node.all_input_nodes)
    values = {node: attributes[node.target] for node in graph.find_nodes(op="get_attr")}
    state = {id(values[node]) for node in written if node in values}
    return {
        node: value
        for node, value in values.items()
        if isinstance(value, torch.Tensor) and value.is_cpu and id(value) not in state
    }


def _is_opaque(node: fx.Node) -> bool:
    """Whether the node runs code with no schema, which may write to its inputs."""
    return node.op in ("call_module", "call_method") or isinstance(node.target, HigherOrderOperator)


def _parameters(node: fx.Node) -> list[tuple[torch.Argument, Any]]:
    if not isinstance(node.target, OpOverload):
        return []
    values = arguments(node)
    return [(parameter, values[parameter.name]) for parameter in node.target._schema.arguments]


def _joins(
    node: fx.Node, members: dict[fx.Node, None], constants: dict[fx.Node, torch.Tensor]
) -> bool:
    if nodes.is_view(node):
        viewed = source(node)
        # No kernel copies int64, so indices are viewed in PyTorch.
        return viewed in members and not (nodes.is_result(viewed) and viewed.args[1] != 0)
    name = nodes.operator_name(node)
    if name is None or (name == "cat" and arguments(node)["out_axis"] is not None):
        return False
    run_time = nodes.input_names(node)
    return all(
        value in constants
        for parameter, value in _parameters(node)
        if isinstance(value, fx.Node)
        and "Tensor" in str(parameter.type)
        and parameter.name not in run_time
    )


def _close(
    members: dict[fx.Node, None], constants: dict[fx.Node, torch.Tensor], sizes: set[fx.Node]
) -> list[fx.Node | Subgraph]:
    """The stretch, then the views that are used outside it. PyTorch makes those for free."""
    escaping: set[fx.Node] = set()
    for node in reversed(members):
        if any(
            user not in members or (user in escaping and nodes.is_view(user)) for user in node.users
        ):
            escaping.add(node)
    results = [node for node in members if node in escaping and not nodes.is_view(node)]
    tensor_outputs = [node for node in results if node not in sizes]
    if not tensor_outputs:
        return list(members)
    inside = _needed(members, results, sizes)
    used = dict.fromkeys(used for node in inside for used in node.all_input_nodes)
    inputs = [node for node in used if node not in members and node not in constants]
    read = {used for node in inside for used in nodes.run_time_inputs(node)}
    subgraph = Subgraph(
        nodes=inside,
        constants={node: constants[node] for node in used if node in constants},
        tensor_inputs=[node for node in inputs if node in read],
        size_inputs=[node for node in inputs if node not in read],
        tensor_outputs=tensor_outputs,
        size_outputs=[node for node in results if node in sizes],
    )
    return [subgraph, *(node for node in members if node in escaping and nodes.is_view(node))]


def _needed(
    members: dict[fx.Node, None], results: list[fx.Node], sizes: set[fx.Node]
) -> list[fx.Node]:
    needed = set(results)
    for node in reversed(members):
        if node in sizes or not needed.isdisjoint(node.users):
            needed.add(node)
    return [node for node in members if node in needed]
