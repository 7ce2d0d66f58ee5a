"""Turns the caller's model into a functional float graph, and a graph back into a program."""

import copy
import operator
import re
from itertools import filterfalse
from typing import cast
from unittest import mock

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.experimental import _config as shape_config
from torch.fx.experimental import symbolic_shapes
from torchao.quantization.pt2e.constant_fold import constant_fold

from fused_quant.passes.cleanup import drop_identities, unify_spellings
from fused_quant.passes.editor import Editor
from fused_quant.passes.mutation import remove_mutation
from fused_quant.passes.program import close_program, open_program
from fused_quant.quantizer import nodes
from fused_quant.quantizer.samples import Sample, join, tensors

_GUARDS = "_guards_fn"
_BATCH = r"L\S+\.size\(\)\[0\]"
_NOT_ONE = re.compile(rf"{_BATCH} (!= 1|> 1|>= 2)|(1 !=|1 <|2 <=) {_BATCH}")
# Without this a size of 1 is a case apart: in the batch, and in every feature map.
_allow_any_size = shape_config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]


def inference_copy(model: nn.Module) -> nn.Module:
    """A float32 copy on the CPU, in eval mode."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a float nn.Module, not {type(model).__name__}")
    # The hooks of weight_norm and spectral_norm leave results of autograd, which refuse deepcopy.
    results = {
        id(value): value.detach()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    duplicate = copy.deepcopy(model, results).cpu().float().requires_grad_(False)
    # The module of an exported program refuses eval(): its mode is part of its graph.
    return duplicate if isinstance(model, GraphModule) else duplicate.eval()


def export(model: nn.Module, sample: Sample) -> ExportedProgram:
    """Exports with every size dynamic that the model does not fix."""
    # Export marks the tensors that it is given, and stores them.
    single = copy.deepcopy(sample.shapes[0])
    # Tracing a batch of one can tie the graph to it.
    example = join([single, single]) if sample.is_batched else single
    shapes = torch.export.ShapesCollection()
    for tensor in tensors(example):
        dynamic = tensor.ndim if sample.is_resizable else min(tensor.ndim, 1)
        shapes[tensor] = dict.fromkeys(range(dynamic), Dim.AUTO)
    # The solver logs a traceback for each guard that it cannot simplify, which does no harm.
    with _allow_any_size, mock.patch.object(symbolic_shapes.log, "disabled", True):
        program = torch.export.export(model, example, dynamic_shapes=shapes)
        if sample.is_batched and _fixes_batch(program):
            # Python's len(x) fixes it, unless Dynamo does the tracing, which is slower.
            program = torch.export.export(model, example, dynamic_shapes=shapes, strict=True)
    if sample.is_batched:
        if _fixes_batch(program):
            raise ValueError("the model's code fixes the batch size, as a loop over the batch does")
        # Such guards come from deciding strides, which mean nothing along an axis of length 1.
        program._guards_code = list(filterfalse(_NOT_ONE.fullmatch, program._guards_code))
        program.example_inputs = (single, {})
    return program


def _fixes_batch(program: ExportedProgram) -> bool:
    names = program.graph_signature.user_inputs
    inputs = tensors([node.meta["val"] for node in program.graph.nodes if node.name in names])
    return any(symbolic_shapes.is_concrete_int(each.shape[0]) for each in inputs if each.ndim)


def guards(program: ExportedProgram) -> nn.Module:
    """A module that takes the flattened inputs, and refuses sizes that the trace does not serve."""
    # Torch leaves guards out when any caller's file name holds a word such as "executorch".
    with mock.patch("torch.export._unlift._ok_to_generate_guards_fn", return_value=True):
        return program.module().get_submodule(_GUARDS)


def export_with_guards(model: GraphModule, check: nn.Module, sample: Sample) -> ExportedProgram:
    """The graph no longer shows the branches that the model took on sizes; the guards do."""
    # A new module holds only the tensors that the graph still uses.
    model = GraphModule(model, model.graph)
    model.add_module(_GUARDS, check)
    inputs = model.graph.find_nodes(op="placeholder")
    with model.graph.inserting_after(inputs[-1]):
        model.graph.call_module(_GUARDS, tuple(inputs))
    model.recompile()
    return export(model, sample)


def functional_graph(program: ExportedProgram) -> GraphModule:
    """The program without in-place operators, dropout or computations on constants."""
    with _allow_any_size:
        module, editor = _open_without_mutation(program)
        if editor.volatile:
            # This handles writes through views too, but takes several times as long as the export.
            module, editor = _open_without_mutation(program.run_decompositions({}))
        unify_spellings(editor)
        for node in editor.calls():
            if nodes.name(node) == "batch_norm" and nodes.arguments(node)["training"]:
                _hide_from_folding(editor, node)
    graph = cast(GraphModule, close_program(editor, module))
    constant_fold(graph)
    return graph


def _open_without_mutation(program: ExportedProgram) -> tuple[GraphModule, Editor]:
    module = program.module(check_guards=False)
    editor = open_program(module)
    drop_identities(editor)
    remove_mutation(editor)
    editor.prune_all()
    return module, editor


def _hide_from_folding(editor: Editor, norm: Node) -> None:
    """It has no running statistics, and prepare_pt2e would try to fold it all the same."""
    results = editor.call(norm, torch.ops.aten.native_batch_norm.default, *norm.args[:8])
    editor.respell(norm, operator.getitem, results, 0)
