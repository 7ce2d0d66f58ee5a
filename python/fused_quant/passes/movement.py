"""Move quantize nodes up the graph and dequantize nodes down it, without changing any value.

Quantizing is pointwise and monotone, so it commutes with clamps, maxima and data movement. What
ends up between a quantize and a dequantize then works on integers.
"""

import math
import operator
from typing import Any

import torch
from torch.fx import Node

from . import kinds
from .editor import Editor, evaluate
from .markers import (
    QParams,
    as_clamp,
    dequantize,
    is_grid,
    qparams,
    quantize,
    sole_quantize,
)
from .nodes import (
    arguments,
    aten,
    example,
    family,
    is_float,
    is_tensor,
    makes_new_sizes,
    note,
    origins,
    sole_reader,
    source,
)

_ANY_LAYOUT = (None, torch.preserve_format)


def hoist_quantize(editor: Editor) -> None:
    """Move each quantize toward the operator that can round its own result."""
    on_grid = _find_on_grid(editor)
    for node in editor.calls_backward():
        _merge_quantizes(editor, node)
        reader = sole_quantize(node)
        if reader is None or node in editor.volatile:
            continue
        if family(node) in kinds.CLAMPS and len(node.all_input_nodes) == 1:
            _fold_clamp(editor, node, reader)
        elif family(node) in kinds.REARRANGES:
            rounded = _quantized(editor, node, source(node), qparams(reader), reader)
            _take_over(editor, node, reader, editor.repeat(node, rounded))
        else:
            _round_inputs(editor, node, qparams(reader), on_grid)
    for node in editor.graph.find_nodes(op="placeholder"):
        _merge_quantizes(editor, node)


def sink_dequantize(editor: Editor) -> None:
    """Move each dequantize toward the operators that need real values."""
    for node in editor.calls():
        if node in editor.volatile:
            continue
        if is_grid(node, quantize) and is_grid(source(node), dequantize):
            _merge_requantize(editor, node)
        elif kinds.is_view(node) or family(node) in kinds.GATHERS:
            _sink_through(editor, node)
        elif (grid := _common_grid(node)) is not None:
            _stay_on_grid(editor, node, grid)


def preserves(before: Node, after: Node) -> bool:
    """Tell whether the quantize `after` returns all that the dequantize `before` can be given."""
    bounds = as_clamp(qparams(before), example(before).dtype, qparams(after))
    stored = source(before)
    widest = qparams(before).widened()
    while kinds.is_view(stored) or stored.target is operator.getitem:
        stored = source(stored)
    # The range that a dequantize declares promises nothing; only a quantize enforces one.
    held = qparams(stored) if stored.target is quantize else widest
    return bounds is not None and bounds[0] <= held.quant_min and held.quant_max <= bounds[1]


def moved_axis(q: QParams, target: Any, args: tuple[Any, ...], rank: int) -> QParams | None:
    """Return the qparams of a view of a quantized tensor; None if no axis holds its scales."""
    if q.axis is None:
        return q
    if target is aten.permute.default:
        return q._replace(axis=[axis % rank for axis in args[0]].index(q.axis))
    if target in (aten.t.default, aten.numpy_T.default):
        return q._replace(axis=rank - 1 - q.axis)
    if target in (aten.transpose.int, aten.mT.default):
        first, second = (axis % rank for axis in args or (-2, -1))
        return q._replace(axis={first: second, second: first}.get(q.axis, q.axis))
    if target is aten.unsqueeze.default:
        return q._replace(axis=q.axis + (args[0] % (rank + 1) <= q.axis))
    return None


def _picked_from(node: Node) -> list[Node]:
    """Return the tensors whose elements a pool, resize, pad or concatenation picks from."""
    if family(node) in kinds.CONCATENATIONS:
        return list(dict.fromkeys(arguments(node)["tensors"]))
    return [source(node)] if family(node) in kinds.PICKS else []


def _adds_only_zeros(node: Node) -> bool:
    return family(node) not in kinds.PADS or not arguments(node).get("value")


def _find_on_grid(editor: Editor) -> dict[Node, torch.dtype]:
    """Find the nodes that sinking will turn into a dequantize, and their stored types."""
    found = {}
    for node in editor.calls():
        moves = kinds.is_view(node) or family(node) in kinds.GATHERS
        picks = family(node) in kinds.PICKS and _adds_only_zeros(node)
        if is_grid(node, dequantize):
            found[node] = qparams(node).dtype
        elif (moves or picks or node.target is operator.getitem) and source(node) in found:
            found[node] = found[source(node)]
    return found


def _quantized(editor: Editor, before: Node, real: Node, q: QParams, *replaces: Node) -> Node:
    node = editor.call(before, quantize, real, q)
    note(node, replaces=origins(*replaces))
    return node


def _dequantized(
    editor: Editor, before: Node, stored: Node, q: QParams, dtype: torch.dtype, *replaces: Node
) -> Node:
    node = editor.call(before, dequantize, stored, q, dtype)
    note(node, replaces=origins(*replaces))
    return node


def _take_over(editor: Editor, node: Node, reader: Node, rounded: Node) -> None:
    """Put `rounded` in place of a node and the quantize that reads it."""
    for user in [user for user in node.users if user is not reader]:
        user.replace_input_with(node, rounded)
    editor.replace(reader, rounded)


def _merge_quantizes(editor: Editor, node: Node) -> None:
    first: dict[QParams, Node] = {}
    for user in sorted(user for user in node.users if user.target is quantize):
        if source(user) is node and (kept := first.setdefault(qparams(user), user)) is not user:
            note(kept, replaces=origins(kept, user))
            editor.replace(user, kept)


def _fold_clamp(editor: Editor, clamp: Node, reader: Node) -> None:
    if is_float(source(clamp)):
        extremes = torch.tensor([-math.inf, math.inf], dtype=example(clamp).dtype)
        low, high = quantize(evaluate(clamp, lambda _: extremes), qparams(reader)).tolist()
        narrow = qparams(reader).within(low, high)
        rounded = _quantized(editor, clamp, source(clamp), narrow, clamp, reader)
        _take_over(editor, clamp, reader, rounded)


def _round_inputs(editor: Editor, node: Node, q: QParams, on_grid: dict[Node, torch.dtype]) -> None:
    """Round the inputs that a node picks from as its result will be, unless they fit already."""
    inputs = _picked_from(node)
    is_mixed = len({on_grid.get(real, q.dtype) for real in inputs}) > 1
    for real in filter(is_float, inputs):
        fits = real in on_grid and (not is_mixed or on_grid[real] == q.dtype)
        dtype = example(real).dtype
        # In half precision, rounding a second time may change a value.
        if not fits and as_clamp(q, dtype, q) == (q.quant_min, q.quant_max):
            rounded = _quantized(editor, node, real, q)
            node.replace_input_with(real, _dequantized(editor, node, rounded, q, dtype))


def _merge_requantize(editor: Editor, node: Node) -> None:
    """Remove a dequantize and quantize that change nothing, or only narrow an earlier range."""
    real = source(node)
    stored = source(real)
    bounds = as_clamp(qparams(real), example(real).dtype, qparams(node))
    if bounds is None:
        return
    if stored.target is quantize and sole_reader(stored) is real and sole_reader(real) is node:
        held = qparams(stored)
        low, high = (min(max(end, bounds[0]), bounds[1]) for end in held[3:5])
        replaced = (stored, real, node)
        rounded = _quantized(editor, stored, source(stored), held.within(low, high), *replaced)
        stored.replace_all_uses_with(rounded)
        editor.replace(node, rounded)
        editor.prune([stored])
    elif preserves(real, node) and not any(user.op == "output" for user in node.users):
        editor.replace(node, stored)


def _sink_through(editor: Editor, node: Node) -> None:
    real = source(node)
    if real.target is not dequantize or makes_new_sizes(node):
        return
    q = moved_axis(qparams(real), node.target, node.args[1:], example(real).dim())
    if q is None or (q.dtype == torch.uint16 and family(node) in kinds.GATHERS):
        return
    # A dequantize makes a new tensor anyway.
    is_plain_copy = family(node) is aten.clone and arguments(node)["memory_format"] in _ANY_LAYOUT
    moved = source(real) if is_plain_copy else editor.repeat(node, source(real))
    for result in [node] if is_tensor(node) else list(node.users):
        stored = moved if result is node else editor.repeat(result, moved)
        editor.replace(result, _dequantized(editor, result, stored, q, example(real).dtype, real))


def _common_grid(node: Node) -> QParams | None:
    """Return the grid on which a node's result is sure to lie, because its inputs do."""
    if node.target is aten.max_unpool2d.default:
        inputs = [source(node)]
    elif node.target is operator.getitem and node.args[1] == 0:
        pool = source(node)
        inputs = [source(pool)] if pool.target is aten.max_pool2d_with_indices.default else []
    else:
        inputs = _picked_from(node) if _adds_only_zeros(node) else []
    if not all(is_grid(each, dequantize) for each in inputs):
        return None
    grids = {qparams(each).widened() for each in inputs}
    return grids.pop() if len(grids) == 1 else None


def _stay_on_grid(editor: Editor, node: Node, grid: QParams) -> None:
    """Round a result that is already round, so that it can be computed in integers."""
    if sole_quantize(node) is not None or as_clamp(grid, example(node).dtype, grid) is None:
        return
    users, successor = list(node.users), node.next
    rounded = _quantized(editor, successor, node, grid)
    real = _dequantized(editor, successor, rounded, grid, example(node).dtype)
    for user in users:
        user.replace_input_with(node, real)
