"""Remove the differences in spelling that do not change what a graph computes."""

from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .editor import Editor
from .kinds import REARRANGES, SELECTS, is_pointwise
from .markers import is_marker
from .nodes import (
    arguments,
    aten,
    example,
    family,
    is_tensor,
    namespace,
    note,
    origins,
    outputs,
    reads_only_shape,
    retarget,
    same_sizes,
    source,
)

_DROPOUTS = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
_WITHOUT_INDICES = {
    aten.max_pool1d_with_indices.default: aten.max_pool1d.default,
    aten.max_pool2d_with_indices.default: aten.max_pool2d.default,
    aten.max_pool3d_with_indices.default: aten.max_pool3d.default,
}
_ADAPTIVE_MAX_POOLS = (aten.adaptive_max_pool1d, aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
_RESHAPES = {
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
    aten.view_copy.default: aten.reshape.default,
    aten.view_as.default: aten.reshape_as.default,
}
_LAYOUT_COPIES = (
    "aten::_to_copy",
    "dim_order_ops::_to_dim_order_copy",
    "dim_order_ops::_clone_dim_order",
)


def drop_identities(editor: Editor) -> None:
    """Erase the nodes that return their input, and the type checks that come with casts."""
    for node in editor.calls():
        if node.target is aten._assert_tensor_metadata.default:
            if source(node).op != "placeholder":
                editor.graph.erase_node(node)
        elif namespace(node) == "aten" and _returns_input(node):
            node.replace_all_uses_with(source(node))
            editor.graph.erase_node(node)


def _returns_input(node: Node) -> bool:
    operator = family(node)
    if operator.__name__.removesuffix("_") in _DROPOUTS:
        return not arguments(node)["train"] or arguments(node)["p"] == 0
    if operator in (aten.to, aten.type_as):
        args = arguments(node)
        return not args.get("copy") and args.get("memory_format") is None and _keeps_type(node)
    if operator in (aten.as_strided, aten.as_strided_):
        return arguments(node)["storage_offset"] is None and _keeps_elements(node)
    return operator is aten.alias


def _keeps_type(node: Node) -> bool:
    before, after = example(source(node)), example(node)
    return (before.dtype, before.device) == (after.dtype, after.device)


def _keeps_elements(node: Node) -> bool:
    """Tell whether a view differs from its input only in the strides of axes of length 1."""
    before, after = example(source(node)), example(node)
    return before.dim() == after.dim() and all(
        statically_known_true(size == after.size(axis))
        and any(map(statically_known_true, (size == 1, before.stride(axis) == after.stride(axis))))
        for axis, size in enumerate(before.shape)
    )


def unify_spellings(editor: Editor) -> None:
    """Use one operator where export has several. `reshape` also accepts any strides."""
    for node in editor.calls():
        if node in editor.volatile or not isinstance(node.target, OpOverload):
            continue
        if set(outputs(node)) == {0} and (call := _without_indices(node)):
            largest = editor.call(node, *call)
            note(largest, replaces=origins(node))
            editor.replace(outputs(node)[0], largest)
        elif view := _RESHAPES.get(node.target) or _view_behind(node.target):
            retarget(node, view)
        elif node.target.name() in _LAYOUT_COPIES and _keeps_type(node):
            _respell_copy(editor, node)


def _without_indices(node: Node) -> tuple[Any, ...] | None:
    """Return the call that finds the same maxima as `node`, but not where they lie."""
    args = arguments(node)
    if node.target in _WITHOUT_INDICES:
        return _WITHOUT_INDICES[node.target], *args.values()
    if node.target is aten.max.dim:
        return aten.amax.default, source(node), [args["dim"]], args["keepdim"]
    if family(node) in _ADAPTIVE_MAX_POOLS and set(args["output_size"]) == {1}:
        axes = _ADAPTIVE_MAX_POOLS.index(family(node)) + 1
        return aten.amax.default, source(node), list(range(-axes, 0)), True
    return None


def _view_behind(target: OpOverload) -> OpOverload | None:
    """Return the view that ExecuTorch spells as a copy, such as `permute` for `permute_copy`."""
    if torch.Tag.view_copy not in target.tags:
        return None
    view = getattr(aten, target.overloadpacket.__name__.removesuffix("_copy"))
    is_known = view in REARRANGES or view in SELECTS
    return getattr(view, target._overloadname, None) if is_known else None


def _respell_copy(editor: Editor, node: Node) -> None:
    args = arguments(node)
    layout = args.get("memory_format")
    if order := args.get("dim_order"):
        if list(order) != sorted(order):
            return
        layout = torch.contiguous_format
    editor.respell(node, aten.clone.default, source(node))
    node.kwargs = {"memory_format": layout}


def unwrap_subclasses(editor: Editor) -> None:
    """Store the parts of torchao's quantized weights as plain tensors."""
    for node in editor.calls_backward():
        if str(family(node)) == "export.access_subclass_inner_tensor" and node in editor.static:
            editor.replace(node, editor.frozen(node, str(node.args[1])))


def read_shapes_upstream(editor: Editor) -> None:
    """Make `sym_size` and its kin look past pointwise nodes, so that it keeps none alive."""
    for node in editor.calls_backward():
        users = [user for user in node.users if reads_only_shape(user, node)]
        if not users or node in editor.volatile:
            continue
        if is_marker(node) or is_pointwise(node.target):
            for each in filter(is_tensor, node.all_input_nodes):
                if same_sizes(example(each).shape, example(node).shape):
                    for user in users:
                        user.replace_input_with(node, each)
                    editor.prune([node])
                    break
