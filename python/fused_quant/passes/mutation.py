"""Turn in-place calls into pure ones, and fence off the memory that is really overwritten."""

import operator
from collections import defaultdict

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import Node

from .editor import Editor
from .kinds import REARRANGES, is_pointwise
from .nodes import arguments, aten, example, family, is_float, is_tensor, retarget, source

# These reveal how their input lies in memory.
_STRIDE_READERS = (aten.as_strided, aten.as_strided_, aten.as_strided_copy, aten.sym_stride)


def remove_mutation(editor: Editor) -> None:
    """Make each in-place call pure where nothing can tell, and fill in `editor.volatile`."""
    position = {node: index for index, node in enumerate(editor.graph.nodes)}
    _read_results_of_writes(editor, position)

    owner: dict[Node, Node] = {}  # The node that allocated the memory which a node points into.
    last_read: dict[Node, int] = defaultdict(int)
    exposed: set[Node] = set()
    for node in editor.graph.nodes:
        pure = _pure_form(node)
        if pure is not None:
            memory = owner[source(node)]
            is_private = memory.op == "call_function" and not _is_opaque(memory)
            if is_private and last_read[memory] <= position[node]:
                retarget(node, pure)
        exposed.update(owner[each] for each in _exposed_inputs(node))
        aliased = _aliased_inputs(node)
        owner[node] = owner[aliased[0]] if aliased else node
        reads = (position[user] for user in node.users)
        last_read[owner[node]] = max(last_read[owner[node]], max(reads, default=0))

    overwritten = [node for node in editor.graph.nodes if owner[node] in exposed]
    editor.volatile = {each for node in overwritten for each in (node, *node.users)}
    strided = (node for node in overwritten if any(map(_needs_strides, node.users)))
    for memory in dict.fromkeys(owner[node] for node in strided):
        if memory.op == "call_function" and is_tensor(memory):
            _pin_layout(editor, memory)


def _read_results_of_writes(editor: Editor, position: dict[Node, int]) -> None:
    """After `y = x.relu_()`, make later readers of x read y, which is the same tensor."""
    for node in editor.calls():
        if _pure_form(node) is not None:
            written = source(node)
            for user in [user for user in written.users if position[user] > position[node]]:
                if user.op != "output" or written.op == "call_function":
                    user.replace_input_with(written, node)


def _pure_form(node: Node) -> OpOverload | None:
    """Return the operator that gives an in-place call's result in new memory."""
    target = node.target
    if not isinstance(target, OpOverload) or target.namespace != "aten":
        return None
    name = target.overloadpacket.__name__
    if not name.endswith("_") or name.endswith("__"):
        return None
    pure = getattr(getattr(aten, name[:-1], None), target._overloadname, None)
    if not isinstance(pure, OpOverload) or not is_float(node):
        return None
    # A pure call would promote mixed types, where the in-place one keeps the first.
    types = {example(each).dtype for each in node.all_input_nodes if is_float(each)}
    is_known = is_pointwise(pure) or pure.overloadpacket in REARRANGES or name == "detach_"
    return pure if is_known and len(types) == 1 else None


def _is_opaque(node: Node) -> bool:
    """Tell whether a call runs code that has no schema, and so may write to its inputs."""
    if node.op == "call_module":
        return node.target != "_guards_fn"
    return node.op == "call_method" or isinstance(node.target, HigherOrderOperator)


def _aliased_inputs(node: Node, *, written: bool = False) -> list[Node]:
    if node.target is operator.getitem and not written:
        return [source(node)]
    if not isinstance(node.target, OpOverload):
        return []
    names = [
        each.name
        for each in node.target._schema.arguments
        if each.alias_info is not None and (each.alias_info.is_write or not written)
    ]
    found: list[Node] = []
    torch.fx.map_arg([arguments(node)[name] for name in names], found.append)
    return found


def _exposed_inputs(node: Node) -> list[Node]:
    """Return the inputs whose memory matters to a call, and not just their values."""
    if _is_opaque(node):
        return node.all_input_nodes
    if family(node) in _STRIDE_READERS:
        return [source(node)]
    return _aliased_inputs(node, written=True)


def _needs_strides(node: Node) -> bool:
    return family(node) in (*_STRIDE_READERS, aten.view, aten.view_as)


def _pin_layout(editor: Editor, node: Node) -> None:
    """Keep a tensor's traced order of axes in memory, whatever layout its producer now gives."""
    users, successor = list(node.users), node.next
    order = list(example(node).dim_order())
    inverse = sorted(range(len(order)), key=order.__getitem__)
    ordered = editor.call(successor, aten.permute.default, node, order)
    dense = editor.call(successor, aten.contiguous.default, ordered)
    pinned = editor.call(successor, aten.permute.default, dense, inverse)
    editor.volatile |= {ordered, dense, pinned}
    for user in users:
        user.replace_input_with(node, pinned)
