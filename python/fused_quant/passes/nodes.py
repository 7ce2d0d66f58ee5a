"""Read FX nodes: their arguments by name, their users, and the notes that `fuse` leaves."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten

# For each operator, the position of an argument that lends it only a shape.
_SHAPE_ARGUMENT: dict[object, int] = {
    aten.sym_size.int: 0,
    aten.sym_numel.default: 0,
    aten.expand_as.default: 1,
    aten.reshape_as.default: 1,
    aten.view_as.default: 1,
}


def arguments(node: Node) -> dict[str, Any]:
    """Return an operator call's arguments in schema order, with the defaults filled in."""
    assert isinstance(node.target, OpOverload)
    schema = node.target._schema.arguments
    given = dict(zip((each.name for each in schema), node.args, strict=False), **node.kwargs)
    return {each.name: given.get(each.name, each.default_value) for each in schema}


def source(node: Node) -> Node:
    """Return the first argument, which is the tensor that most operators work on."""
    first = node.args[0] if node.args else next(iter(arguments(node).values()))
    assert isinstance(first, Node)
    return first


def example(node: Node) -> torch.Tensor:
    """Return the fake tensor that gives a node's shape, strides and type."""
    value: torch.Tensor = node.meta["val"]
    return value


def is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def is_float(node: Node) -> bool:
    return is_tensor(node) and example(node).is_floating_point()


def makes_new_sizes(node: Node) -> bool:
    """Tell whether a call's sizes depend on data. Each new trace of it would name them anew."""
    return bool(node.meta.get("unbacked_bindings"))


def same_sizes(left: Sequence[Any], right: Sequence[Any]) -> bool:
    """Compare shapes without assuming anything about sizes that vary."""
    pairs = zip(left, right, strict=False)
    return len(left) == len(right) and all(statically_known_true(a == b) for a, b in pairs)


def constant(node: Node) -> torch.Tensor | None:
    """Return the tensor behind a `get_attr` node, or None for any other node."""
    if node.op != "get_attr":
        return None
    value = operator.attrgetter(str(node.target))(node.graph.owning_module)
    return value if isinstance(value, torch.Tensor) else None


def family(node: Node) -> Any:
    """Return the operator that a node calls, without its overload; None if it calls none."""
    return getattr(node.target, "overloadpacket", None)


def namespace(node: Node) -> str | None:
    return node.target.namespace if isinstance(node.target, OpOverload) else None


def retarget(node: Node, target: Any) -> None:
    # The graph indexes its nodes by target, and assignment alone leaves that index stale.
    index = node.graph._find_nodes_lookup_table
    index.remove(node)
    node.target = target
    index.insert(node)


def reads_only_shape(user: Node, node: Node) -> bool:
    position = _SHAPE_ARGUMENT.get(user.target)
    return position is not None and [i for i, a in enumerate(user.args) if a is node] == [position]


def readers(node: Node) -> list[Node]:
    """Return the users that depend on a node's values."""
    return [user for user in node.users if not reads_only_shape(user, node)]


def sole_reader(node: Node) -> Node | None:
    found = (user for user in node.users if not reads_only_shape(user, node))
    first, second = next(found, None), next(found, None)
    return first if second is None else None


def outputs(node: Node) -> dict[int, Node]:
    """Return the nodes that pick from a node's tuple of results, by position."""
    picks: dict[Any, Node] = {
        user.args[1]: user for user in node.users if user.target is operator.getitem
    }
    return picks


def notes(node: Node) -> dict[str, Any]:
    """Return what `fuse` recorded about a node.

    `replaces` names the original nodes whose work it does, `stands_for` names the original node
    whose value it has, and `reason` says why it was left alone.
    """
    recorded: dict[str, Any] = node.meta.get("custom", {}).get("fused_quant", {})
    return recorded


def note(node: Node, **fields: Any) -> None:
    # torch.export.save keeps meta["custom"]. It is shared with the caller's graph, hence the copy.
    node.meta["custom"] = {**node.meta.get("custom", {}), "fused_quant": notes(node) | fields}


def origins(*nodes: Node) -> list[str]:
    """Return the names of the original nodes whose work these nodes do."""
    names = (name for node in nodes for name in notes(node).get("replaces", [node.name]))
    return list(dict.fromkeys(names))
