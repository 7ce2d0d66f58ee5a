"""Graphs as plain data, which is what a pickled module holds.

Later releases must read what this writes. An operator is stored by name, and a reference to a node
as the frozenset of its name, which no operator takes as an argument.
"""

import copy
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload

GUARDS = "_guards_fn"

StoredGraph = dict[str, Any]


def store_graph(module: fx.GraphModule) -> StoredGraph:
    """The module's nodes, without its guards, and their attributes. Tensors are not copied."""
    nodes = [node for node in module.graph.nodes if not _only_checks_inputs(node)]
    used = dict.fromkeys(node.target for node in nodes if node.op in ("get_attr", "call_module"))
    copies: dict[int, Any] = {}
    attributes = {}
    for name in used:
        value = operator.attrgetter(name)(module)
        if id(value) not in copies:
            copies[id(value)] = _store_attribute(value)
        attributes[name] = copies[id(value)]
    return {"nodes": [_store_node(node) for node in nodes], "attributes": attributes}


def load_graph(stored: StoredGraph) -> tuple[fx.Graph, dict[str, Any]]:
    """A graph with flat inputs, and its attributes, which share the stored tensors."""
    graph = fx.Graph()
    nodes: dict[str, fx.Node] = {}

    def resolve(leaf: Any) -> Any:
        return nodes[next(iter(leaf))] if isinstance(leaf, frozenset) else leaf

    for name, kind, target, args, kwargs in stored["nodes"]:
        if kind == "call_function" and isinstance(target, str):
            target = operator.attrgetter(target)(torch.ops)
        nodes[name] = graph.create_node(
            kind, target, _map(resolve, args), _map(resolve, kwargs), name
        )
    return graph, {name: _load_attribute(value) for name, value in stored["attributes"].items()}


def _only_checks_inputs(node: fx.Node) -> bool:
    return node.target in (GUARDS, torch.ops.aten._assert_tensor_metadata.default)


def _store_node(node: fx.Node) -> tuple[Any, ...]:
    target: Any = node.target
    if isinstance(target, OpOverload):
        target = str(target)
    elif isinstance(target, HigherOrderOperator):
        target = f"higher_order.{target.name()}"

    def refer(leaf: Any) -> Any:
        return frozenset([leaf.name]) if isinstance(leaf, fx.Node) else leaf

    return node.name, node.op, target, _map(refer, node.args), _map(refer, node.kwargs)


def _store_attribute(value: Any) -> tuple[str, Any]:
    if isinstance(value, fx.GraphModule):
        return "graph", store_graph(value)
    if isinstance(value, torch.Tensor):
        return "value", value.detach()
    return "value", copy.deepcopy(value)


def _load_attribute(stored: tuple[str, Any]) -> Any:
    kind, value = stored
    if kind == "graph":
        graph, attributes = load_graph(value)
        return fx.GraphModule(attributes, graph)
    return value


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    """Unlike fx's own map, this gives built-in containers."""
    if isinstance(value, dict):
        return {key: _map(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_map(function, item) for item in value]
    if isinstance(value, tuple):
        return tuple(_map(function, item) for item in value)
    return function(value)
