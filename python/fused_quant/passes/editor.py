"""A graph under rewriting, with its constants and the shape of every node."""

import contextlib
import hashlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, Node, map_arg

from .nodes import (
    aten,
    example,
    family,
    is_float,
    is_tensor,
    makes_new_sizes,
    note,
    notes,
    origins,
    retarget,
)

_PROVENANCE = ("nn_module_stack", "stack_trace")
# Storing their results would take more room than their inputs do.
_BROADCASTS = (aten.expand, aten.expand_as, aten.repeat)


class Editor:
    """Edits a private copy of a graph, and keeps `meta["val"]` on all that it adds.

    Attributes:
        tensors: The tensor behind each node that reads the program's state.
        volatile: Nodes that touch memory which the graph overwrites. They must not move.
        static: Nodes that are computed from constants alone.
    """

    def __init__(self, graph: Graph, tensors: dict[Node, torch.Tensor]) -> None:
        self.graph = graph
        self.tensors = tensors
        self.volatile: set[Node] = set()
        self.static: set[Node] = set()
        self._values: dict[Node, Any] = {}
        self._constants: dict[tuple[object, ...], Node] = {}
        self._names = {str(node.target) for node in graph.nodes}
        inputs = graph.find_nodes(op="placeholder")
        examples = [node.meta.get("val") for node in inputs]
        self._mode = detect_fake_mode(examples) or FakeTensorMode()

    def calls(self) -> Iterator[Node]:
        """Yield the present calls in order, skipping those erased along the way."""
        return self._living(list(self.graph.nodes))

    def calls_backward(self) -> Iterator[Node]:
        return self._living(list(reversed(self.graph.nodes)))

    @staticmethod
    def _living(nodes: list[Node]) -> Iterator[Node]:
        return (node for node in nodes if node.op == "call_function" and not node._erased)

    def call(self, before: Node, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
        """Add a call just before the node `before`, from the same place in the user's model."""
        with self.graph.inserting_before(before):
            node = self.graph.call_function(target, args, kwargs)
        node.meta = {key: before.meta[key] for key in _PROVENANCE if key in before.meta}
        note(node, replaces=[], stands_for=None)
        self._infer(node)
        self._classify(node)
        return node

    def repeat(self, node: Node, tensor: Node) -> Node:
        """Add the same call as `node` on another tensor."""
        assert callable(node.target)
        repeated = self.call(node, node.target, tensor, *node.args[1:], **node.kwargs)
        note(repeated, replaces=origins(node))
        return repeated

    def replace(self, old: Node, new: Node) -> list[Node]:
        """Give `old`'s users to `new`. Erase `old` and what only it needed, and return those."""
        name = notes(old).get("stands_for", old.name)
        if name is not None and new.op == "call_function":
            note(new, stands_for=name)
        if old in self.volatile:
            self.volatile.add(new)
            self.static.discard(new)
        old.replace_all_uses_with(new)
        inputs = old.all_input_nodes
        self.graph.erase_node(old)
        return [*self.prune(inputs), old]

    def respell(self, node: Node, target: Callable[..., Any], *args: Any) -> None:
        """Make a node call something else that gives the same value."""
        inputs = node.all_input_nodes
        retarget(node, target)
        node.args, node.kwargs = args, {}
        self.prune(inputs)

    def prune(self, candidates: list[Node]) -> list[Node]:
        """Erase the calls among `candidates` that nothing needs, and so on up the graph."""
        pending, erased = list(candidates), []
        while pending:
            node = pending.pop()
            unused = node.op == "call_function" and not node._erased and not node.users
            if unused and node not in self.volatile and not _has_effect(node):
                pending += node.all_input_nodes
                self.graph.erase_node(node)
                erased.append(node)
        return erased[::-1]

    def prune_all(self) -> None:
        self.prune(list(self.graph.nodes))

    def constant(self, tensor: torch.Tensor, name: str) -> Node:
        """Return a node that holds `tensor`. Equal tensors share one node."""
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
        key = _fingerprint(tensor)
        if key not in self._constants:
            target = f"fused_{name}_{len(self._constants)}"
            while target in self._names:
                target += "_"
            with self.graph.inserting_after(self.graph._root):
                node = self._constants[key] = self.graph.create_node("get_attr", target)
            self.tensors[node] = tensor
            self.static.add(node)
            self._infer(node)
        return self._constants[key]

    def value(self, node: Node) -> Any:
        """Compute a static node."""
        if node in self.tensors:
            return self.tensors[node].detach()
        if node not in self._values:
            self._values[node] = evaluate(node, self.value)
        return self._values[node]

    def frozen(self, node: Node, name: str) -> Node:
        """Return a stored constant in place of a static node, and any other node as it is."""
        if node not in self.static:
            return node
        if node not in self.tensors:
            return self.constant(self.value(node), name)
        if is_float(node):
            return node
        # Some quantizers store a shared weight once for each use.
        return self._constants.setdefault(_fingerprint(self.tensors[node]), node)

    def find_static(self) -> None:
        self.static = set(self.tensors) - self.volatile
        for node in self.calls():
            self._classify(node)

    def _classify(self, node: Node) -> None:
        foldable = not (node in self.volatile or family(node) in _BROADCASTS or _has_effect(node))
        if foldable and all(each in self.static for each in node.all_input_nodes):
            self.static.add(node)

    def infer_all(self) -> None:
        """Recompute every `meta["val"]`: convert_pt2e leaves gaps, and fusing changes strides."""
        for node in self.graph.nodes:
            if "val" not in node.meta or _is_inferable(node) or node in self.tensors:
                self._infer(node)

    def _infer(self, node: Node) -> None:
        if node in self.tensors:
            if node.op == "get_attr":
                node.meta["val"] = self._mode.from_tensor(self.tensors[node], static_shapes=True)
        elif node.op == "call_function":
            # The shape environment is the caller's, so it must not learn new guards.
            shapes = self._mode.shape_env
            unguarded = shapes.suppress_guards() if shapes else contextlib.nullcontext()
            with self._mode, enable_python_dispatcher(), unguarded:
                node.meta["val"] = evaluate(node, example)
            node.meta.pop("tensor_meta", None)
        elif node.op != "get_attr" and node.users:
            raise ValueError(
                f"node {node.name!r} has no recorded shape; the module must come from "
                "convert_pt2e or torch.export"
            )


def evaluate(node: Node, lookup: Callable[[Node], Any]) -> Any:
    """Run one call on the values that `lookup` gives for its inputs."""
    assert callable(node.target)
    args, kwargs = map_arg((node.args, node.kwargs), lookup)
    return node.target(*args, **kwargs)


def _fingerprint(tensor: torch.Tensor) -> tuple[object, ...]:
    content = tensor.contiguous().view(-1).view(torch.uint8).cpu().numpy()
    return tensor.dtype, tensor.shape, tensor.device, hashlib.blake2b(content.data).digest()


def _has_effect(node: Node) -> bool:
    returns_nothing = isinstance(node.target, OpOverload) and not node.target._schema.returns
    return returns_nothing or node.is_impure() or makes_new_sizes(node)


def _is_inferable(node: Node) -> bool:
    """Tell whether running a call on fake tensors again is safe, and may give other strides."""
    if node.target is operator.getitem:
        return is_tensor(node)
    if not isinstance(node.target, OpOverload) or torch.Tag.inplace_view in node.target.tags:
        return False
    makes_tensors = isinstance(node.meta["val"], torch.Tensor | tuple | list)
    return makes_tensors and not makes_new_sizes(node)
