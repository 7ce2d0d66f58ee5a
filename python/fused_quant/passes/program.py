"""Open either kind of program for editing, and close it again as the same kind."""

import copy
import dataclasses
import operator
from typing import Any

import torch
from torch._export.verifier import Verifier
from torch._ops import OpOverload
from torch.export import ExportedProgram, ModuleCallEntry
from torch.export.graph_signature import (
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputSpec,
    TensorArgument,
)
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_map_only

from .editor import Editor
from .nodes import constant, retarget

Program = ExportedProgram | GraphModule

_STATE = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_INPUT_ORDER = (InputKind.TOKEN, *_STATE, InputKind.CUSTOM_OBJ, InputKind.USER_INPUT)


def as_module(program: Program) -> GraphModule:
    """Return a private graph that is called like the model, and reads constants by `get_attr`.

    Every tensor node has `meta["val"]`. The tensors are shared with `program`.
    """
    editor = open_program(program.module() if isinstance(program, ExportedProgram) else program)
    return _build_module(editor.graph, _attributes(editor, editor.graph.owning_module))


def open_program(program: Program) -> Editor:
    """Return an editor over a copy of the program's graph."""
    if not isinstance(program, Program):
        raise TypeError(
            "expected an ExportedProgram or the GraphModule from convert_pt2e, got "
            f"{type(program).__name__}"
        )
    graph = _copy_graph(program.graph)
    if isinstance(program, ExportedProgram):
        graph.owning_module = program.graph_module
        editor = Editor(graph, _lifted_state(program, graph))
    else:
        graph.owning_module = program
        editor = Editor(graph, _attribute_state(graph))
        editor.infer_all()
    return editor


def close_program(editor: Editor, original: Program) -> Program:
    """Return the edited graph as a program like `original`, which shares no tensor with it."""
    copies: dict[int, torch.Tensor] = {}
    for node, tensor in list(editor.tensors.items()):
        if node.users:
            editor.tensors[node] = copies.setdefault(id(tensor), _detached_copy(tensor))
        else:
            editor.graph.erase_node(node)
            del editor.tensors[node]
    if isinstance(original, ExportedProgram):
        return _build_exported(editor, original)
    module = _build_module(editor.graph, _attributes(editor, original))
    module.meta.update(original.meta)
    module.training = original.training
    return module


def _copy_graph(original: Graph) -> Graph:
    graph = copy.deepcopy(original)
    for old, new in zip(original.nodes, graph.nodes, strict=True):
        new.name = old.name  # Copying renames nodes that shadow builtins, such as `input`.
        # ExecuTorch's edge dialect wraps each ATen operator.
        if isinstance(getattr(new.target, "_op", None), OpOverload):
            retarget(new, new.target._op)
    return graph


def _detached_copy(tensor: torch.Tensor) -> torch.Tensor:
    copied = tensor.detach().clone()
    is_parameter = isinstance(tensor, torch.nn.Parameter)
    return torch.nn.Parameter(copied, tensor.requires_grad) if is_parameter else copied


def _copies(tree: Any) -> Any:
    return tree_map_only(torch.Tensor, _detached_copy, tree)


def _attribute_state(graph: Graph) -> dict[Node, torch.Tensor]:
    """Map `get_attr` nodes to their tensors, leaving one node per tensor so that writes show."""
    state: dict[Node, torch.Tensor] = {}
    first: dict[int, Node] = {}
    for node in graph.find_nodes(op="get_attr"):
        if (tensor := constant(node)) is not None:
            state[node] = tensor
            if first.setdefault(id(tensor), node) is not node:
                node.replace_all_uses_with(first[id(tensor)])
    return state


def _lifted_state(program: ExportedProgram, graph: Graph) -> dict[Node, torch.Tensor]:
    """Map placeholders to their tensors, leaving out the state that the program updates."""
    signature = program.graph_signature
    state = program.constants | program.state_dict
    updated = {spec.target for spec in signature.output_specs}
    inputs = zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True)
    return {
        node: state[spec.target]
        for node, spec in inputs
        if spec.kind in _STATE and spec.target is not None and spec.target not in updated
    }


def _attributes(editor: Editor, owner: torch.nn.Module | None) -> dict[str, Any]:
    return {
        node.target: editor.tensors[node]
        if node in editor.tensors
        else operator.attrgetter(node.target)(owner)
        for node in editor.graph.nodes
        if node.op in ("get_attr", "call_module")
    }


def _build_module(graph: Graph, attributes: dict[str, Any]) -> GraphModule:
    _move_to_front(graph, [*graph.find_nodes(op="placeholder"), *graph.find_nodes(op="get_attr")])
    return GraphModule(attributes, graph)


def _move_to_front(graph: Graph, nodes: list[Node]) -> None:
    for node in reversed(nodes):
        graph._root.append(node)


def _build_exported(editor: Editor, original: ExportedProgram) -> ExportedProgram:
    graph = editor.graph
    inputs = _lift_constants(editor, original)
    _move_to_front(graph, list(inputs))
    stored = original.constants | original.state_dict
    state: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    for node, spec in inputs.items():
        if spec.target is not None:
            home = state if spec.kind == InputKind.PARAMETER or spec.persistent else constants
            home[spec.target] = (
                editor.tensors[node] if node in editor.tensors else _copies(stored[spec.target])
            )
    is_aten = original.dialect in ("ATEN", "TRAINING")
    program = ExportedProgram(
        root=_attributes(editor, original.graph_module),
        graph=graph,
        graph_signature=ExportGraphSignature(list(inputs.values()), _output_specs(graph, original)),
        state_dict=state,
        range_constraints=copy.deepcopy(original.range_constraints),
        module_call_graph=_call_graph(original),
        example_inputs=_copies(original.example_inputs),
        constants=constants,
        verifiers=original.verifiers if is_aten else [Verifier],
    )
    program.graph_module.meta.update(original.graph_module.meta)
    program._guards_code = list(original._guards_code)
    return program


def _lift_constants(editor: Editor, original: ExportedProgram) -> dict[Node, InputSpec]:
    """Turn the new constants into buffers, and return all inputs in calling order."""
    graph = editor.graph
    known = {spec.arg.name: spec for spec in original.graph_signature.input_specs}
    inputs = {node: copy.deepcopy(known[node.name]) for node in graph.find_nodes(op="placeholder")}
    taken = {spec.target for spec in inputs.values()}
    for node in graph.find_nodes(op="get_attr"):
        if node in editor.tensors:
            target = node.name
            while target in taken:
                target += "_"
            with graph.inserting_before(node):
                lifted = graph.placeholder(f"b_{target}")
            lifted.target = lifted.name
            lifted.meta["val"] = node.meta["val"]
            editor.tensors[lifted] = editor.tensors.pop(node)
            node.replace_all_uses_with(lifted)
            graph.erase_node(node)
            inputs[lifted] = InputSpec(InputKind.BUFFER, TensorArgument(lifted.name), target, True)
    return dict(sorted(inputs.items(), key=lambda item: _INPUT_ORDER.index(item[1].kind)))


def _output_specs(graph: Graph, original: ExportedProgram) -> list[OutputSpec]:
    specs: list[OutputSpec] = copy.deepcopy(original.graph_signature.output_specs)
    results: Any = graph.output_node().args[0]
    for spec, result in zip(specs, results, strict=True):
        if isinstance(result, Node):
            spec.arg.name = result.name
    return specs


def _call_graph(original: ExportedProgram) -> list[ModuleCallEntry]:
    """Keep the model's own signature. Those of its submodules may name nodes that are gone."""
    root, *inner = original.module_call_graph
    return [copy.deepcopy(root), *(dataclasses.replace(entry, signature=None) for entry in inner)]
