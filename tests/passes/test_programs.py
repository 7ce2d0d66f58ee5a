"""What `fuse` and `explain` promise about the program as a whole."""

import copy

import pytest
import torch
from executorch.exir import to_edge
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.nn import functional

import fused_quant
from tests.passes import flows, nets
from tests.passes.checks import calls, run
from tests.passes.graphs import dq, export, q, random_int8
from tests.support import run_python


@pytest.fixture(scope="module")
def converted():
    model, inputs = nets.build(nets.Residual)
    return flows.convert(model, inputs), inputs


@pytest.fixture(scope="module", params=["converted", "exported"])
def case(request, converted):
    module, inputs = converted
    return flows.at_stage(module, inputs, request.param), inputs


def state(program):
    return program.state_dict if isinstance(program, ExportedProgram) else program.state_dict()


def test_the_argument_is_left_as_it_was(case):
    program, inputs = case

    def snapshot():
        nodes = [(node.format_node(), sorted(node.meta)) for node in program.graph.nodes]
        return nodes, list(state(program)), run(program, *inputs).tolist()

    before = snapshot()
    fused = fused_quant.fuse(program)
    for tensor in state(fused).values():
        tensor.detach().zero_()
    assert snapshot() == before
    assert isinstance(fused, GraphModule) == isinstance(program, GraphModule)


def test_float_weights_are_dropped(case):
    weights = [each for each in state(fused_quant.fuse(case[0])).values() if each.dim() > 1]
    assert [each.dtype for each in weights] == [torch.int8] * 4


def test_fusing_or_copying_again_changes_nothing(case):
    program, inputs = case
    fused = fused_quant.fuse(program)
    for again in (fused_quant.fuse(fused), copy.deepcopy(fused)):
        assert calls(again) == calls(fused)
        assert torch.equal(run(again, *inputs), run(fused, *inputs))


def test_recorded_values_match_real_ones(converted):
    module, inputs = converted
    fused = fused_quant.fuse(module)
    interpreter = torch.fx.Interpreter(fused, garbage_collect_values=False)
    interpreter.run(*inputs)
    for node, real in interpreter.env.items():
        if isinstance(real, torch.Tensor):
            fake = node.meta["val"]
            assert (fake.dtype, fake.shape, fake.stride()) == (
                real.dtype,
                real.shape,
                real.stride(),
            )


def test_a_saved_program_runs_in_a_new_process(converted, tmp_path):
    module, inputs = converted
    fused = fused_quant.fuse(torch.export.export(module, inputs))
    torch.export.save(fused, tmp_path / "fused.pt2")
    source = f"""
import torch, fused_quant
program = torch.export.load({str(tmp_path / "fused.pt2")!r})
print(program.module()(*program.example_inputs[0]).tolist())
print(fused_quant.explain(program))
"""
    printed = run_python(source)
    assert printed == f"{run(fused, *inputs).tolist()}\n{fused_quant.explain(fused)}\n"


def test_either_kind_reaches_the_edge_dialect(converted):
    module, inputs = converted
    for program in (
        fused_quant.fuse(torch.export.export(module, inputs)),
        torch.export.export(fused_quant.fuse(module), inputs),
    ):
        edge = to_edge(program).exported_program()
        assert torch.equal(run(edge, *inputs), run(program, *inputs))


class Stateful(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.register_buffer("offset", random_int8(3), persistent=False)

    def forward(self, input, *, extra):
        self.total += dq(input)
        return {"sum": q(self.total + dq(self.offset), 4.0), "rest": (extra["k"], None, 3)}


@pytest.mark.parametrize("decompose", [False, True])
def test_state_keywords_and_nested_results(decompose):
    model, x, extra = Stateful(), random_int8(3), {"k": torch.ones(1)}
    program = torch.export.export(copy.deepcopy(model), (x,), {"extra": extra})
    program = program.run_decompositions() if decompose else program
    fused = fused_quant.fuse(program).module()
    for _ in range(3):
        torch.testing.assert_close(fused(x, extra=extra), model(x, extra=extra))
    assert not program.state_dict["total"].any()


def test_sizes_and_branches_that_depend_on_data(tmp_path):
    def graph(x):
        real = dq(x, 0.1)
        return q(real[real > 0].sigmoid(), 0.01), torch.cond(
            real.sum() > 0, lambda t: t + 1, lambda t: -t, [real]
        )

    torch.export.save(fused_quant.fuse(export(graph, random_int8(9))), tmp_path / "fused.pt2")
    x = random_int8(9)
    torch.testing.assert_close(run(torch.export.load(tmp_path / "fused.pt2"), x), graph(x))


def test_a_long_graph_needs_no_deep_recursion():
    def graph(x):
        real = dq(x)
        for _ in range(550):
            real = real.transpose(0, 1).neg()
        return q(real)

    x = random_int8(2, 3)
    assert torch.equal(run(fused_quant.fuse(export(graph, x)), x), x)


def test_other_arguments_are_refused():
    with pytest.raises(TypeError, match=r"ExportedProgram.*got Linear"):
        fused_quant.fuse(torch.nn.Linear(1, 1))
    with pytest.raises(ValueError, match="no recorded shape"):
        fused_quant.fuse(torch.fx.symbolic_trace(torch.nn.ReLU()))


def test_explain_names_what_fused_and_its_kernel(case):
    program, inputs = case
    report = fused_quant.explain(program)
    assert report == fused_quant.explain(fused_quant.fuse(program))
    stem = report.rows[1]
    assert stem.operator == "fused_quant.convolution"
    assert {"conv2d", "relu_"} <= set(stem.replaces)
    assert stem.kernel in report and stem.seconds is None
    timed = fused_quant.explain(program, inputs)
    assert all(row.seconds > 0 for row in timed.rows)
    assert timed.endswith("ms in all")


def test_explain_escapes_the_names_of_modules():
    program = export(lambda x: functional.softmax(dq(x), 0), random_int8(3))
    for node in program.graph.nodes:
        node.meta["nn_module_stack"] = {"key": ("a\n\x1b[2J{b}", "Function")}
    report = fused_quant.explain(program)
    assert r"a\n\x1b[2J{b}" in report and "\x1b" not in report
