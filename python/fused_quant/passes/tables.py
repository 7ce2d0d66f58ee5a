"""Turn pointwise functions of one quantized tensor into lookup tables."""

from typing import NamedTuple

import torch
from torch.fx import Node

from .editor import Editor, evaluate
from .kinds import is_pointwise
from .lowering import Operand, call_fused
from .markers import (
    FLOAT_TYPES,
    QParams,
    dequantize,
    is_grid,
    is_marker,
    qparams,
    quantize,
    stored_values,
)
from .nodes import example, is_tensor, note, origins, source


class _Function(NamedTuple):
    """A node's value at each value that the integer tensor `stored` can hold."""

    stored: Node
    q: QParams
    values: torch.Tensor


def find_functions(editor: Editor) -> dict[Node, _Function]:
    """Run the graph's own nodes on every stored value, the q/dq pairs among them included."""
    functions: dict[Node, _Function] = {}
    for node in editor.calls():
        if node not in editor.volatile and node not in editor.static:
            function = _tabulate(editor, node, functions)
            if function is not None:
                functions[node] = function
    return functions


def fuse_tables(editor: Editor) -> None:
    functions = find_functions(editor)
    # Going backward, a node is still there only if something outside the tables reads it.
    for node in editor.calls_backward():
        if node in functions and _deserves_table(node, functions[node]):
            _replace_with_table(editor, node, functions[node])


def _tabulate(editor: Editor, node: Node, functions: dict[Node, _Function]) -> _Function | None:
    if is_grid(node, dequantize) and source(node) not in functions:
        values = stored_values(qparams(node).dtype, example(node).device)
        return _Function(source(node), qparams(node), evaluate(node, lambda _: values))
    if not (qparams(node).is_grid if is_marker(node) else is_pointwise(node.target)):
        return None
    varying = [functions[each] for each in node.all_input_nodes if each in functions]
    fixed = [each for each in node.all_input_nodes if each not in functions]
    if len({function.stored for function in varying}) != 1 or not is_tensor(node):
        return None
    if not all(_is_scalar(editor, each, example(varying[0].stored).dim()) for each in fixed):
        return None

    def lookup(each: Node) -> torch.Tensor:
        if each in functions:
            return functions[each].values
        scalar: torch.Tensor = editor.value(each)
        return scalar.flatten() if scalar.dim() else scalar

    return varying[0]._replace(values=evaluate(node, lookup))


def _is_scalar(editor: Editor, node: Node, rank: int) -> bool:
    is_known = node in editor.static and is_tensor(node)
    return is_known and example(node).numel() == 1 and example(node).dim() <= rank


def _deserves_table(node: Node, function: _Function) -> bool:
    if node.target is quantize:
        real = source(node)
        is_requantize = real.target is dequantize and source(real) is function.stored
        return not is_requantize or example(real).dtype != torch.float32
    # A float table for 16-bit input would not stay in the cache.
    is_small = function.q.dtype.itemsize == 1
    return node.target is not dequantize and function.values.dtype in FLOAT_TYPES and is_small


def _replace_with_table(editor: Editor, node: Node, function: _Function) -> None:
    stored, q, values = function
    out = qparams(node) if node.target is quantize else None
    operands = {"inp": Operand(stored, q), "table": Operand(editor.constant(values, "table"), out)}
    last_step = source(node) if out else node
    fused = call_fused(editor, last_step, "lookup_table", operands, out or values.dtype)
    note(fused, replaces=origins(*editor.replace(node, fused)))
