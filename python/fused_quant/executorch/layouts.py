"""Dim orders: channels-last between our kernels, contiguous wherever anything else reads."""

import operator
from typing import Any

import torch
from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.tensor import stride_from_dim_order
from torch import fx
from torch.utils import _pytree as pytree

from fused_quant.compiler import nodes
from fused_quant.passes.nodes import aten, family, is_tensor, outputs, source


def feed_contiguous(graph: fx.Graph) -> None:
    """Portable kernels refuse or misread other layouts. Tracing drops the copies not needed."""
    for node in list(graph.nodes):
        takes_any = _is_ours(node) or node.target is executorch_call_delegate
        if takes_any or nodes.computes_size(node, set()):
            continue
        for used in node.all_input_nodes:
            may_differ = used.op in ("placeholder", "get_attr") or _is_ours(used)
            if is_tensor(used) and may_differ and not _writes_to(node, used):
                with graph.inserting_before(node):
                    node.replace_input_with(used, graph.call_function(aten.contiguous, (used,)))


def _writes_to(node: fx.Node, used: fx.Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is not None and schema.is_mutable and source(node) is used


def _is_ours(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return _is_ours(source(node))
    return getattr(node.target, "namespace", None) == "fused_quant"


class ChannelsLastPlanning(MemoryPlanningPass):  # type: ignore[misc]
    """Sets dim orders last, when nothing traces the graph again.

    Our kernels read and write any dim order, so the first and last of a run of them convert as
    they go, and the program needs no copies for it.
    """

    def run(self, graph_module: fx.GraphModule, graph_signature: Any = None) -> Any:
        _absorb_copies(graph_module.graph)
        graph_module.recompile()
        channels_last: set[fx.Node] = set()
        for node in graph_module.graph.nodes:
            if node.target is operator.getitem or not _is_ours(node):
                continue
            wanted = _wants_channels_last(node) or not channels_last.isdisjoint(
                node.all_input_nodes
            )
            specs = pytree.tree_leaves(node.meta["spec"])
            for index, result in (outputs(node) or {0: node}).items():
                if wanted and all(map(_reads_any_order, result.users)):
                    _make_channels_last(specs[index])
                    channels_last.add(result)
        return super().run(graph_module, graph_signature)


def _absorb_copies(graph: fx.Graph) -> None:
    """Has our kernel write straight to the result of a layout copy, which is slow in ExecuTorch."""
    clone = torch.ops.dim_order_ops._clone_dim_order.out
    for copy in [node for node in graph.nodes if node.target is clone]:
        kernel, result = source(copy), copy.kwargs["out"]
        # With nothing between them, the kernel can run in the copy's place.
        adjacent = kernel.next is result and result.next is copy
        if adjacent and _is_ours(kernel) and len(kernel.users) == 1 and "out" in kernel.kwargs:
            unused = kernel.kwargs["out"]
            assert isinstance(unused, fx.Node)
            copy.target, copy.args = kernel.target, kernel.args
            copy.kwargs = {**kernel.kwargs, "out": result}
            graph.erase_node(kernel)
            graph.erase_node(unused)


def _wants_channels_last(node: fx.Node) -> bool:
    name = family(node).__name__
    return nodes.is_spatial(name) and name != "convolution_channels_last"


def _reads_any_order(node: fx.Node) -> bool:
    if family(node) is aten.sym_size:
        return True
    # These two sum over their last axis.
    return _is_ours(node) and family(node).__name__ not in ("linear", "bmm")


def _make_channels_last(spec: Any) -> None:
    if len(spec.shape) > 2:
        spec.dim_order = (0, *range(2, len(spec.shape)), 1)
        spec.stride = tuple(stride_from_dim_order(spec.shape, spec.dim_order))
