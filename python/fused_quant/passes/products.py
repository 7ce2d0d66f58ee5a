"""Matchers for convolutions and matrix products."""

from typing import Any

from torch.fx import Node

from .editor import Editor
from .markers import UnfusableError, dequantize, is_grid, qparams, quantize
from .match import Match, Matcher, View, per_axis, require_fixed_geometry
from .movement import preserves
from .nodes import arguments, aten, example, family, same_sizes, source

_TRANSPOSED = (aten.conv_transpose1d, aten.conv_transpose2d, aten.conv_transpose3d)
CONVOLUTIONS = (aten.convolution, aten.conv1d, aten.conv2d, aten.conv3d, *_TRANSPOSED)
_TRANSPOSE: list[View] = [(aten.permute.default, [1, 0])]

Padding = list[tuple[int, int]]


def _convolution(editor: Editor, node: Node, args: dict[str, Any]) -> Match:
    kernel = example(args["weight"]).shape[2:]
    axes = len(kernel)
    require_fixed_geometry(node)
    if args["padding"] == "same" and not all(isinstance(size, int) for size in kernel):
        raise UnfusableError("its padding depends on a kernel size that varies")
    inputs = {"inp": args["input"], "weight": args["weight"], "bias": args["bias"]}
    attributes = {name: per_axis(args[name], axes) for name in ("stride", "dilation")}
    attributes["groups"] = args["groups"]
    if args.get("transposed") or family(node) in _TRANSPOSED:
        attributes |= {name: per_axis(args[name], axes) for name in ("padding", "output_padding")}
        return Match("convolution_transposed", inputs, attributes, per_axis=True)

    padding = _own_padding(args["padding"], kernel, attributes["dilation"])
    if (pad := _zero_pad_before(editor, args["input"], axes)) is not None:
        inputs["inp"] = source(pad)
        amounts = [*arguments(pad)["pad"], *[0] * (2 * axes)]
        for axis, (low, high) in enumerate(padding):
            first = 2 * (axes - 1 - axis)
            padding[axis] = (low + amounts[first], high + amounts[first + 1])
    is_symmetric = all(low == high for low, high in padding)
    attributes["padding"] = [side for pair in padding for side in pair[: 1 if is_symmetric else 2]]
    return Match("convolution", inputs, attributes, per_axis=True)


def _own_padding(padding: Any, kernel: Any, dilation: list[int]) -> Padding:
    if padding != "same":
        return [
            (each, each) for each in per_axis(0 if padding == "valid" else padding, len(kernel))
        ]
    totals = [spacing * (size - 1) for size, spacing in zip(kernel, dilation, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def _zero_pad_before(editor: Editor, inp: Node, axes: int) -> Node | None:
    """Return the pad that feeds a convolution, if the convolution can add those zeros itself."""
    is_rounded = is_grid(inp, dequantize) and is_grid(source(inp), quantize)
    pad = source(source(inp)) if is_rounded else inp
    if family(pad) not in (aten.pad, aten.constant_pad_nd) or pad in editor.volatile:
        return None
    args = arguments(pad)
    if args.get("mode", "constant") != "constant" or args["value"] or any(args["pad"][2 * axes :]):
        return None
    if not all(isinstance(amount, int) and amount >= 0 for amount in args["pad"]):
        return None
    return pad if not is_rounded or _rounding_is_idle(source(pad), source(inp), inp) else None


def _rounding_is_idle(unpadded: Node, rounding: Node, padded: Node) -> bool:
    """Tell whether the q/dq pair after a pad changes neither the old elements nor the zeros."""
    if not is_grid(unpadded, dequantize) or not preserves(unpadded, rounding):
        return False
    q = qparams(rounding)
    same_grid = qparams(unpadded)[:2] == q[:2] == qparams(padded)[:2]
    return bool(same_grid and q.quant_min <= q.zero_point <= q.quant_max)


def _linear(_: Editor, __: Node, args: dict[str, Any]) -> Match:
    return _as_linear(args["input"], args["weight"], args["bias"], [])


def _addmm(_: Editor, __: Node, args: dict[str, Any]) -> Match:
    if args["alpha"] != 1 or args["beta"] != 1:
        raise UnfusableError("it scales its product or its bias")
    return _as_linear(args["mat1"], args["mat2"], args["self"], _TRANSPOSE)


def _as_linear(inp: Node, weight: Node, bias: Node | None, views: list[View]) -> Match:
    shape = example(weight).shape
    if len(shape) != 2:
        raise UnfusableError("its weight is not a matrix")
    if bias is not None and not same_sizes(example(bias).shape, [shape[1 if views else 0]]):
        raise UnfusableError("its bias does not have one value per output feature")
    inputs = {"inp": inp, "weight": weight, "bias": bias}
    return Match("linear", inputs, views={"weight": views}, needs=["weight"], per_axis=True)


def _repeated_matrix(editor: Editor, node: Node) -> Node | None:
    """Return the one matrix that fills a batch, as when a linear layer is decomposed into bmm."""
    shape = example(node).shape[-2:]
    while family(node) in (aten.reshape, aten.expand) and node not in editor.volatile:
        node = source(node)
        if not same_sizes(example(node).shape[-2:], shape):
            return None
    return node if example(node).dim() == 2 else None


def _matmul(editor: Editor, _: Node, args: dict[str, Any]) -> Match:
    left, right = list(args.values())[:2]
    if example(right).dim() == 2:
        return _as_linear(left, right, None, _TRANSPOSE)
    batch, other_batch = example(left).shape[:-2], example(right).shape[:-2]
    if not batch or not same_sizes(batch, other_batch):
        raise UnfusableError("it broadcasts its batch axes")
    if (matrix := _repeated_matrix(editor, right)) is not None:
        return _as_linear(left, matrix, None, _TRANSPOSE)
    if not all(isinstance(size, int) for size in batch[1:]):
        raise UnfusableError("its inner batch axes vary in size")
    match = Match("bmm", {"inp": left, "other": right}, needs=["inp", "other"])
    if len(batch) > 1:
        match.views = dict.fromkeys(match.inputs, ((aten.flatten.using_ints, 0, -3),))
        match.result_views = [(aten.unflatten.int, 0, [-1, *batch[1:]])]
    return match


MATCHERS: dict[Any, Matcher] = {
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys((aten.mm, aten.bmm, aten.matmul), _matmul),
    aten.linear: _linear,
    aten.addmm: _addmm,
}
