"""Compare a fused program with the q/dq program that it came from."""

from collections import Counter

import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves

from fused_quant.passes.nodes import notes


def calls(program):
    """Count the operators that a program calls, by names such as `aten.relu`."""
    targets = (node.target for node in program.graph.nodes)
    return Counter(str(each.overloadpacket) for each in targets if hasattr(each, "overloadpacket"))


def fused_calls(program):
    found = calls(program).items()
    return {name.split(".")[1]: count for name, count in found if name.startswith("fused_quant")}


def float_work(program):
    """Return the operators from elsewhere that give a float tensor."""
    return {
        str(node.target.overloadpacket)
        for node in program.graph.nodes
        if getattr(node.target, "namespace", "fused_quant") != "fused_quant"
        and any(is_float(each) for each in tree_leaves(node.meta.get("val")))
    }


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def run(program, *inputs):
    with torch.no_grad():
        return (program.module() if isinstance(program, ExportedProgram) else program)(*inputs)


def _walk(program, inputs, visit):
    """Run a program's own graph, with `visit(node, value)` giving each node's value."""

    class Walker(torch.fx.Interpreter):
        def run_node(self, node):
            return visit(node, super().run_node(node))

    inputs = tuple(each.clone() for each in inputs)
    if isinstance(program, ExportedProgram):
        program, inputs = program.graph_module, program._graph_module_flat_inputs(inputs, {})
    with torch.no_grad():
        return tree_leaves(Walker(program).run(*inputs))


def assert_within_steps(original, fused, inputs, steps=1):
    """Check each fused node against the original's value, and go on from the original's."""
    recorded = {}

    def record(node, value):
        recorded[node.name] = value.clone() if isinstance(value, torch.Tensor) else value
        return value

    def compare(node, value):
        expected = recorded.get(notes(node).get("stands_for"))
        if not isinstance(expected, torch.Tensor) or expected.dtype != value.dtype:
            return value
        _assert_close(value, expected, steps, node.name)
        return value if torch.equal(value, expected) else value.copy_(expected)

    expected = _walk(original, inputs, record)
    for actual, wanted in zip(_walk(fused, inputs, compare), expected, strict=True):
        _assert_close(actual, wanted, 0, "output")


def _assert_close(actual, expected, steps, name):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    if is_float(expected):
        precision = max(100 * torch.finfo(torch.float32).eps, 2 * torch.finfo(expected.dtype).eps)
        steps = precision * expected.double().nan_to_num(0, 0, 0).abs().max().item()
    torch.testing.assert_close(
        actual.double(), expected.double(), rtol=0, atol=steps, msg=lambda text: f"{name}: {text}"
    )
