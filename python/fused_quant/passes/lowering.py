"""Replace a float node, and the markers around it, with a call to a fused operator."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .editor import Editor
from .markers import FLOAT_TYPES, QParams, UnfusableError, dequantize, is_marker, qparams, quantize
from .match import Match, View
from .movement import moved_axis
from .nodes import example, note, origins, outputs, sole_reader, source


class Operand(NamedTuple):
    """A tensor as a fused operator takes it. Float tensors have no qparams."""

    tensor: Any
    q: QParams | None


def call_fused(
    editor: Editor,
    before: Node,
    name: str,
    operands: dict[str, Operand],
    out: QParams | torch.dtype,
    **attributes: Any,
) -> Node:
    """Add a call to a fused operator. Its schema decides the order of the arguments."""
    device = example(outputs(before).get(0, before)).device
    values = attributes | _block(editor, "out", out, device)
    for role, (tensor, q) in operands.items():
        real = example(tensor).dtype if isinstance(tensor, Node) else torch.float32
        values |= _block(editor, role, q or real, device)
        values[role] = editor.frozen(tensor, role) if isinstance(tensor, Node) else tensor
    target = getattr(torch.ops.fused_quant, name).default
    fused = editor.call(before, target, *(values[each.name] for each in target._schema.arguments))
    fused._rename(f"fused_{before.name}")
    return fused


def _block(
    editor: Editor, role: str, q: QParams | torch.dtype, device: torch.device
) -> dict[str, Any]:
    if isinstance(q, torch.dtype):
        q = QParams(None, None, q, 0, 0, None)
    elif not isinstance(q.scale, Node):
        scale = torch.tensor(q.scale, dtype=torch.float32, device=device).view(-1)
        zero_point = torch.tensor(q.zero_point, dtype=torch.int64, device=device).view(-1)
        q = q._replace(
            scale=editor.constant(scale, "scale"),
            zero_point=editor.constant(zero_point, "zero_point"),
        )
    return {f"{role}_{field}": value for field, value in q._asdict().items()}


def apply_match(editor: Editor, node: Node, match: Match) -> None:
    """Carry out a match, or raise UnfusableError and leave the graph as it is."""
    result = outputs(node).get(0, node)
    rounding = _absorbable_quantize(editor, result, match)
    taken = {role: _take(editor, real, match) for role, real in match.inputs.items()}
    _check_gain(match, taken, rounding)

    operands = {
        role: _viewed(editor, node, operand, match.views.get(role, ()))
        for role, operand in taken.items()
    }
    out = qparams(rounding) if rounding else example(result).dtype
    attributes = match.attributes
    if match.operator == "cat":
        attributes = attributes | {"tensors": operands["inp"].tensor}
    call = fused = call_fused(editor, node, match.operator, operands, out, **attributes)
    if isinstance(fused.meta["val"], tuple):
        editor.replace(outputs(node)[1], editor.call(node, operator.getitem, fused, 1))
        fused = editor.call(node, operator.getitem, fused, 0)
    for target, *args in match.result_views:
        fused = editor.call(node, target, fused, *args)
    replaced = editor.replace(result, fused)
    if rounding:
        replaced += editor.replace(rounding, fused)
    editor.prune([each for each in match.inputs.values() if isinstance(each, Node)])
    note(call, replaces=origins(*replaced))


def _absorbable_quantize(editor: Editor, result: Node, match: Match) -> Node | None:
    reader = sole_reader(result)
    if reader is None or reader.target is not quantize:
        return None
    q = qparams(reader)
    is_known = all(each in editor.static for each in q[:2] if isinstance(each, Node))
    fits = q.axis is None or (match.per_axis and not match.result_views)
    return reader if is_known and fits else None


def _take(editor: Editor, real: Node | list[Node] | None, match: Match) -> Operand:
    if real is None:
        return Operand(None, None)
    if isinstance(real, list):
        return _take_all(editor, real, match)
    if example(real).dtype not in FLOAT_TYPES:
        raise UnfusableError(f"it takes a {example(real).dtype} tensor")
    if real.target is dequantize and (match.per_axis or qparams(real).axis is None):
        return Operand(source(real), qparams(real))
    return Operand(real, None)


def _take_all(editor: Editor, reals: list[Node], match: Match) -> Operand:
    """Gather a list of tensors under one block that has a scale for each."""
    operands = [_take(editor, real, match) for real in reals]
    blocks = [q for _, q in operands if q is not None and not isinstance(q.scale, Node)]
    if len(blocks) < len(operands):
        raise UnfusableError("not all of its inputs are quantized with fixed scales")
    if len({q.dtype for q in blocks}) > 1:
        raise UnfusableError("its inputs have different stored types")
    tensors = [editor.frozen(tensor, "inp") for tensor, _ in operands]
    joint = blocks[0].widened()
    if any(q.widened() != joint for q in blocks):
        scales, zero_points = zip(*(q[:2] for q in blocks), strict=True)
        joint = joint._replace(scale=scales, zero_point=zero_points)
    return Operand(tensors, joint)


def _check_gain(match: Match, operands: dict[str, Operand], rounding: Node | None) -> None:
    if rounding is None and all(operand.q is None for operand in operands.values()):
        raise UnfusableError("neither its inputs nor its result are quantized")
    for role in match.needs:
        if operands[role].q is None:
            raise UnfusableError(f"its {role!r} is float, so PyTorch's own kernel is as fast")


def _viewed(editor: Editor, before: Node, operand: Operand, views: Sequence[View]) -> Operand:
    tensor, q = operand
    for target, *args in views:
        q = q and moved_axis(q, target, tuple(args), example(tensor).dim())
        tensor = editor.call(before, target, tensor, *args)
    return Operand(tensor, q)


def lower_marker(editor: Editor, node: Node) -> None:
    """Replace a marker that no operator took in with one of our conversions."""
    tensor, q = source(node), qparams(node)
    out: QParams | torch.dtype
    if node.target is dequantize:
        name, operand, out = "dequantize", Operand(tensor, q), example(node).dtype
    elif tensor.target is dequantize and node not in editor.volatile:
        name, operand, out = "requantize", Operand(source(tensor), qparams(tensor)), q
    else:
        name, operand, out = "quantize", Operand(tensor, None), q
    fused = call_fused(editor, node, name, {"inp": operand}, out)
    note(fused, replaces=origins(*editor.replace(node, fused)))


def lower_volatile_markers(editor: Editor) -> None:
    """Hide the markers that touch overwritten memory, so that no pass moves or absorbs them."""
    for node in editor.calls():
        if is_marker(node) and node in editor.volatile:
            lower_marker(editor, node)


def lower_markers(editor: Editor) -> None:
    for node in editor.calls_backward():
        if node.target is quantize and node in editor.static:
            editor.replace(node, editor.frozen(node, "weight"))
        elif is_marker(node):
            lower_marker(editor, node)
