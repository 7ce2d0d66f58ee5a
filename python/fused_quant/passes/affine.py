"""Run per-channel `gain * x + offset` on a quantized tensor as a depthwise 1x1 convolution.

The weights are the signs of the gains and their scales are the magnitudes, so the gains lose
nothing. This covers a BatchNorm that was not folded, and chains of arithmetic with constants.
"""

import operator
from typing import NamedTuple

import torch
from torch.fx import Node

from .editor import Editor
from .lowering import apply_match
from .markers import QParams, dequantize, qparams
from .match import Match
from .nodes import arguments, aten, example, family, is_float, outputs, source

_BATCH_NORMS = (aten.batch_norm, aten._native_batch_norm_legit_no_training)
_ARITHMETIC = (aten.add, aten.sub, aten.mul, aten.div)


class _Affine(NamedTuple):
    """A node as a function of the dequantize `real`. Gain and offset are float64."""

    real: Node
    gain: torch.Tensor
    offset: torch.Tensor
    is_plain: bool  # One add or mul does it as well as a convolution.


def fuse_affine(editor: Editor) -> None:
    found: dict[Node, _Affine] = {}
    for node in editor.calls():
        if node not in editor.volatile and (affine := _describe(editor, node, found)):
            found[node] = affine
    for node in editor.calls_backward():
        affine = found.get(node)
        if affine is None or affine.is_plain or not is_float(node):
            continue
        terms = torch.stack(torch.broadcast_tensors(affine.gain, affine.offset)).float()
        # With one gain and offset for all channels, a lookup table is exact.
        if terms.numel() > 2 and terms.isfinite().all():
            apply_match(editor, node, _as_convolution(editor, node, affine.real, *terms))


def _describe(editor: Editor, node: Node, found: dict[Node, _Affine]) -> _Affine | None:
    if node.target is dequantize:
        tensor = example(node)
        if not 2 <= tensor.dim() <= 5 or qparams(node).axis is not None or node in editor.static:
            return None
        one = torch.ones(1, dtype=torch.float64, device=tensor.device)
        return _Affine(node, one, one - 1, is_plain=True)
    if node.target is operator.getitem:
        return found.get(source(node))
    if family(node) in _BATCH_NORMS and source(node) in found:
        return _after_batch_norm(editor, node, found[source(node)])
    if family(node) in _ARITHMETIC and is_float(node):
        return _after_arithmetic(editor, node, found)
    return None


def _after_batch_norm(editor: Editor, node: Node, before: _Affine) -> _Affine | None:
    args = arguments(node)
    statistics = [args[name] for name in ("running_mean", "running_var", "weight", "bias")]
    if args.get("training") or set(outputs(node)) - {0}:
        return None
    if not all(each is None or each in editor.static for each in statistics):
        return None
    mean, variance, weight, bias = (
        default if each is None else editor.value(each).double()
        for each, default in zip(statistics, (0, 1, 1, 0), strict=True)
    )
    gain = weight / (variance + args["eps"]) ** 0.5
    offset = (before.offset - mean) * gain + bias
    return _Affine(before.real, before.gain * gain, offset, is_plain=False)


def _after_arithmetic(editor: Editor, node: Node, found: dict[Node, _Affine]) -> _Affine | None:
    args = arguments(node)
    kind = family(node)
    tensor, other = args["self"], args["other"]
    if tensor not in found and kind in (aten.add, aten.mul):
        tensor, other = other, tensor
    if tensor not in found or args.get("alpha", 1) != 1 or args.get("rounding_mode"):
        return None
    term = _per_channel(editor, other, example(tensor))
    if term is None:
        return None
    real, gain, offset, _ = found[tensor]
    is_plain = tensor is real and kind is not aten.div
    if kind in (aten.add, aten.sub):
        return _Affine(real, gain, kind(offset, term), is_plain)
    return _Affine(real, kind(gain, term), kind(offset, term), is_plain)


def _per_channel(editor: Editor, term: Node | float, like: torch.Tensor) -> torch.Tensor | None:
    """Return a constant that has one value, or one for each channel of `like`."""
    if isinstance(term, Node) and term not in editor.static:
        return None
    known = editor.value(term) if isinstance(term, Node) else term
    values = torch.as_tensor(known, dtype=torch.float64, device=like.device)
    shape = [1] * (like.dim() - values.dim()) + list(values.shape)
    channels = like.shape[1]
    if len(shape) != like.dim() or not isinstance(channels, int):
        return None
    return values.flatten() if values.numel() == shape[1] in (1, channels) else None


def _as_convolution(
    editor: Editor, node: Node, real: Node, gain: torch.Tensor, offset: torch.Tensor
) -> Match:
    axes = max(example(real).dim() - 2, 1)
    signs = editor.constant(gain.sign().to(torch.int8).view(-1, 1, *[1] * axes), "weight")
    scale = editor.constant(gain.abs(), "scale")
    zero_point = editor.constant(torch.zeros_like(gain, dtype=torch.int64), "zero_point")
    q = QParams(scale, zero_point, torch.int8, -127, 127, 0)
    weight = editor.call(node, dequantize, signs, q, torch.float32)
    inputs = {"inp": real, "weight": weight, "bias": editor.constant(offset, "bias")}
    ones, zeros = [1] * axes, [0] * axes
    geometry = {"stride": ones, "padding": zeros, "dilation": ones, "groups": len(gain)}
    match = Match("convolution", inputs, geometry, per_axis=True)
    if example(real).dim() == 2:
        match.views = {"inp": [(aten.unsqueeze.default, -1)]}
        match.result_views = [(aten.squeeze.dim, -1)]
    return match
