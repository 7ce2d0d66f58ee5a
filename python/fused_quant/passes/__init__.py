"""Rewrite q/dq graphs into calls to the fused operators."""

from typing import TypeVar, cast

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from . import elementwise, products, spatial
from .affine import fuse_affine
from .averages import split_averages
from .cleanup import drop_identities, read_shapes_upstream, unify_spellings, unwrap_subclasses
from .editor import Editor
from .lowering import apply_match, lower_markers, lower_volatile_markers
from .markers import UnfusableError, is_quantization, mark_quantization
from .movement import hoist_quantize, sink_dequantize
from .mutation import remove_mutation
from .nodes import arguments, family, is_float, note, outputs
from .program import close_program, open_program
from .tables import fuse_tables

__all__ = ["fuse"]

ProgramT = TypeVar("ProgramT", ExportedProgram, GraphModule)

_MATCHERS = products.MATCHERS | spatial.MATCHERS | elementwise.MATCHERS


def fuse(program: ProgramT) -> ProgramT:
    """Return a copy of a q/dq program that calls `torch.ops.fused_quant.*`.

    The copy keeps every rounding step, holds plain tensors only and drops unused weights. What
    cannot be fused safely is left as it is; `explain` says why.

    Args:
        program: An `ExportedProgram`, before or after decomposition, or the `GraphModule` from
            `convert_pt2e`. It is not changed.

    Returns:
        A new program of the same kind.
    """
    with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        editor = open_program(program)
        if any(map(is_quantization, editor.calls())):
            for rewrite in _PASSES:
                rewrite(editor)
        return cast(ProgramT, close_program(editor, program))


def _fuse_operators(editor: Editor) -> None:
    # Going backward lets a convolution take in its pad before the pad is fused alone.
    for node in editor.calls_backward():
        matcher = _MATCHERS.get(family(node))
        # An `out=` call shares its family with the pure one.
        is_candidate = is_float(outputs(node).get(0, node)) and not node.is_impure()
        if matcher is not None and is_candidate and node not in editor.static:
            try:
                apply_match(editor, node, matcher(editor, node, arguments(node)))
            except UnfusableError as reason:
                note(node, reason=str(reason))


_PASSES = (
    # Bring every spelling to one form.
    drop_identities,
    remove_mutation,
    Editor.prune_all,
    Editor.find_static,
    unwrap_subclasses,
    unify_spellings,
    mark_quantization,
    lower_volatile_markers,
    # Widen the stretches that hold integers. These steps change no value.
    read_shapes_upstream,
    hoist_quantize,
    sink_dequantize,
    read_shapes_upstream,
    # Replace float nodes, and then the conversions that remain.
    fuse_affine,
    split_averages,
    fuse_tables,
    _fuse_operators,
    lower_markers,
    Editor.prune_all,
    Editor.infer_all,
)
