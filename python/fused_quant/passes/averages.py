"""Average an activation without ever holding it in float.

A squeeze-and-excitation block reads its input twice, and some quantizers round only one of the two
reads. The unrounded input is its rounded form plus a remainder. Both are tables of bytes, which
take a fraction of the time that one table of floats does, and an average of a sum is a sum of
averages.
"""

import math

import torch
from torch.fx import Node

from . import spatial
from .editor import Editor
from .markers import QParams, UnfusableError, dequantize, is_grid, qparams, quantize, sole_quantize
from .nodes import arguments, aten, family, note, origins, readers, source
from .tables import find_functions

_AVERAGES = (aten.mean, aten.adaptive_avg_pool2d, aten._adaptive_avg_pool2d)
# The most that rounding the remainder may move an average, in steps of the quantize that follows.
_TOLERANCE = 0.1


def split_averages(editor: Editor) -> None:
    functions = find_functions(editor)
    for node in editor.calls():
        if family(node) not in _AVERAGES or source(node) not in functions:
            continue
        values, out = functions[source(node)].values, sole_quantize(node)
        rounding = _other_reader(node)
        is_wide = values.dtype == torch.float32 and source(node).target is not dequantize
        if is_wide and out and rounding and _fuses(editor, node):
            fine = _remainder_grid(values, qparams(rounding), _TOLERANCE * qparams(out).scale)
            if fine is not None:
                _split(editor, node, rounding, fine)


def _other_reader(average: Node) -> Node | None:
    """Return the quantize to bytes that, with the average, is all that reads the activation."""
    others = [each for each in readers(source(average)) if each is not average]
    is_rounded = len(others) == 1 and is_grid(others[0], quantize)
    return others[0] if is_rounded and qparams(others[0]).dtype.itemsize == 1 else None


def _fuses(editor: Editor, average: Node) -> bool:
    try:
        spatial.MATCHERS[family(average)](editor, average, arguments(average))
    except UnfusableError:
        return False
    return True


def _remainder_grid(values: torch.Tensor, coarse: QParams, error: float) -> QParams | None:
    """Return qparams that hold what `coarse` loses of `values`, if a byte can to within `error`."""
    remainder = values - dequantize(quantize(values, coarse), coarse, torch.float32)
    low, high = min(remainder.min().item(), 0.0), max(remainder.max().item(), 0.0)
    # One step is spare, so that rounding the zero point clamps nothing.
    scale = (high - low) / 254
    if not torch.finfo(torch.float32).tiny < scale <= 2 * error:
        return None
    return QParams(scale, math.ceil(-low / scale), torch.uint8, 0, 255, None)


def _split(editor: Editor, average: Node, rounding: Node, fine: QParams) -> None:
    real, coarse = source(average), qparams(rounding)

    stored = editor.call(real.next, quantize, real, coarse)
    note(stored, replaces=origins(rounding))
    editor.replace(rounding, stored)
    rounded = editor.call(average, dequantize, stored, coarse, torch.float32)
    lost = editor.call(
        average, quantize, editor.call(average, aten.sub.Tensor, real, rounded), fine
    )
    remainder = editor.call(average, dequantize, lost, fine, torch.float32)
    parts = [editor.repeat(average, each) for each in (rounded, remainder)]
    editor.replace(average, editor.call(average, aten.add.Tensor, *parts))
