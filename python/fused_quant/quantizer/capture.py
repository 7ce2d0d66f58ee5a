"""Turns the caller's model into a functional float graph, and a graph back into a program."""

import copy
import operator
from collections import defaultdict
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.experimental import _config as shape_config
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree
from torchao.quantization.pt2e.constant_fold import constant_fold

from fused_quant.quantizer import nodes

aten = torch.ops.aten
Arguments = tuple[Any, ...]


def inference_copy(model: nn.Module) -> nn.Module:
    """A float32 copy on the CPU, in eval mode."""
    # The hooks of weight_norm and spectral_norm leave results of autograd, which refuse deepcopy.
    results = {
        id(value): value.detach()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    return copy.deepcopy(model, results).to("cpu", torch.float32).eval().requires_grad_(False)


def export(model: nn.Module, example: Arguments) -> ExportedProgram:
    """Exports with every size dynamic that the model does not fix."""
    # Export marks the tensors that it is given, and stores them.
    example = pytree.tree_map_only(torch.Tensor, torch.clone, example)
    shapes = torch.export.ShapesCollection()
    for tensor in filter(torch.is_tensor, pytree.tree_leaves(example)):
        shapes[tensor] = [Dim.AUTO] * tensor.ndim
    # Without this a size of 1 is a case apart: in the batch, and in every feature map.
    with shape_config.patch(backed_size_oblivious=True):
        return torch.export.export(model, example, dynamic_shapes=shapes)


def functional_graph(program: ExportedProgram) -> GraphModule:
    """The program without in-place operators, dropout or computations on constants."""
    model = program.module(check_guards=False)
    if not _rewrite_in_place_operators(model):
        # This handles writes through views too, but takes several times as long as the export.
        with shape_config.patch(backed_size_oblivious=True):
            model = program.run_decompositions({}).module(check_guards=False)
    for node in list(model.graph.nodes):
        _respell(node)
    constant_fold(model)
    return model


def _rewrite_in_place_operators(model: GraphModule) -> bool:
    """Succeeds if nothing can see the old value of any overwritten tensor, or the new one."""
    order = {node: index for index, node in enumerate(model.graph.nodes)}
    last_use: dict[StorageWeakRef, int] = defaultdict(int)
    for node, index in order.items():
        value = node.meta.get("val")
        storage = StorageWeakRef(value.untyped_storage()) if torch.is_tensor(value) else None
        if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable:
            twin = getattr(getattr(aten, nodes.name(node), None), node.target._overloadname, None)
            if twin is None or twin._schema.is_mutable or storage is None:
                return False
            if last_use[storage] > index or not _keeps_its_type(node):
                return False
            node.target = twin
        if storage is not None:
            outlives_the_call = node.op in ("placeholder", "get_attr")
            uses = [len(order)] if outlives_the_call else [order[u] for u in nodes.readers(node)]
            last_use[storage] = max([last_use[storage], *uses])
    return True


def _keeps_its_type(node: Node) -> bool:
    """Out of place, operands of another type would promote the result."""
    values = [operand.meta.get("val") for operand in node.all_input_nodes]
    return all(value.dtype == node.meta["val"].dtype for value in values if torch.is_tensor(value))


def _respell(node: Node) -> None:
    name = nodes.name(node)
    if _is_identity(node):
        node.replace_all_uses_with(nodes.operand(node))
        node.graph.erase_node(node)
    elif name == "_assert_tensor_metadata":
        node.graph.erase_node(node)
    elif node.target in (aten.view.default, aten._unsafe_view.default):
        # A view that suits the example's layout may not suit the caller's.
        node.target = aten.reshape.default
    elif name == "batch_norm" and nodes.arguments(node)["training"]:
        # It has no running statistics, and prepare_pt2e would try to fold it all the same.
        with node.graph.inserting_before(node):
            results = node.graph.call_function(aten.native_batch_norm.default, node.args[:8])
        node.target, node.args = operator.getitem, (results, 0)


def _is_identity(node: Node) -> bool:
    name = nodes.name(node)
    if name in ("to", "_to_copy", "type_as"):
        return bool(node.meta["val"].dtype == nodes.operand(node).meta["val"].dtype)
    return name.endswith("dropout") and nodes.arguments(node)["train"] is False
