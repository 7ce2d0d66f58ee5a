"""`export`: from a q/dq or fused program to what a `.pte` file holds."""

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

import torch
from executorch import exir
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from fused_quant.compiler.stored import load_graph, store_graph
from fused_quant.executorch.delegate import delegate_stretches
from fused_quant.executorch.layouts import ChannelsLastPlanning, feed_contiguous
from fused_quant.executorch.shapes import (
    allow_any_size,
    bounded_axes,
    check_bounded,
    example_of,
    trace,
)
from fused_quant.passes import fuse, products
from fused_quant.passes.lowering import Operand, call_fused
from fused_quant.passes.markers import FLOAT_TYPES, UnfusableError
from fused_quant.passes.nodes import arguments, example, family
from fused_quant.passes.program import as_module, close_program, open_program


def export(
    program: ExportedProgram | fx.GraphModule,
    example_inputs: Sequence[Any] | None = None,
    *,
    dynamic_shapes: Sequence[Any] | None = None,
    delegate: bool = True,
) -> exir.ExecutorchProgramManager:
    """Returns the program for ExecuTorch: `.buffer` is the `.pte` file, and `.save` writes it.

    Its method `forward` takes and returns flat lists. Inputs have the layouts of the examples, and
    results are contiguous. Fused nodes give the same bytes as in `fuse(program)`.

    Args:
        program: A q/dq or fused `ExportedProgram`, or the `GraphModule` from `convert_pt2e`.
        example_inputs: The positional arguments of a call. By default, those it was exported with.
        dynamic_shapes: As for `torch.export.export`, with one entry per flat input. Each dynamic
            size needs a `max`. By default, sizes that the program bounds stay dynamic, and the
            rest are fixed to those of the examples.
        delegate: Whether each stretch of fused nodes runs as one call of our backend, which is
            fastest. Otherwise, or where sizes other than the batch vary, each node is a kernel.
    """
    fused = fuse(program)  # type: ignore[type-var]
    module = _with_fused_convolutions(as_module(fused))
    traced = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
    if example_inputs is not None:
        _check_accepts(fused, example_inputs)
    examples = example_inputs or getattr(program, "example_inputs", None) or traced
    inputs = list(map(example_of, pytree.tree_leaves(examples)))
    if dynamic_shapes is None:
        bounds = getattr(program, "range_constraints", {})
        dynamic_shapes = [bounded_axes(value, bounds) for value in traced]
    flat_graph, attributes = load_graph(store_graph(module))
    fixed = trace(fx.GraphModule(attributes, flat_graph), inputs, tuple(dynamic_shapes))
    check_bounded(fixed)

    flat = delegate_stretches(fixed) if delegate else fixed.module(check_guards=False)
    feed_contiguous(flat.graph)
    flat.recompile()
    return _to_executorch(trace(flat, inputs, tuple(dynamic_shapes)))


def _check_accepts(fused: ExportedProgram | fx.GraphModule, inputs: Sequence[Any]) -> None:
    """The flat graph has no guards. A call may write to state and inputs, so it is on copies."""
    copied = fuse(fused)  # type: ignore[type-var]
    module = copied.module() if isinstance(copied, ExportedProgram) else copied
    module(*pytree.tree_map_only(torch.Tensor, torch.clone, inputs))


def _with_fused_convolutions(module: fx.GraphModule) -> fx.GraphModule:
    """`fuse` leaves float convolutions to PyTorch, but here they would get a portable kernel."""
    editor = open_program(module)
    for node in editor.calls():
        if family(node) in products.CONVOLUTIONS and example(node).dtype in FLOAT_TYPES:
            with contextlib.suppress(UnfusableError):
                match = products.MATCHERS[family(node)](editor, node, arguments(node))
                operands = {role: Operand(real, None) for role, real in match.inputs.items()}
                out = example(node).dtype
                fused = call_fused(editor, node, match.operator, operands, out, **match.attributes)
                editor.replace(node, fused)
    closed = close_program(editor, module)
    assert isinstance(closed, fx.GraphModule)
    return closed


def _to_executorch(program: ExportedProgram) -> exir.ExecutorchProgramManager:
    namespaces = {getattr(node.target, "namespace", None) for node in program.graph.nodes}
    if "quantized_decomposed" in namespaces:
        importlib.import_module("executorch.kernels.quantized")  # It defines their out variants.
    # The edge verifier knows neither our operators' dtypes nor views of 16-bit integers.
    edge_config = exir.EdgeCompileConfig(_check_ir_validity=False)
    config = exir.ExecutorchBackendConfig(
        # By default the file would not hold the first values of buffers that the model updates.
        passes=[InitializedMutableBufferPass(list(program.graph_signature.inputs_to_buffers))],
        memory_planning_pass=ChannelsLastPlanning(),
    )
    with allow_any_size:
        return exir.to_edge(program, compile_config=edge_config).to_executorch(config)
