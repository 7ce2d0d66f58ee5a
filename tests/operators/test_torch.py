"""The operators as citizens of PyTorch: registration, ``.out``, fakes, export and compile."""

import io
import os
import sys

import pytest
import torch

import fused_quant
from fused_quant.operators.schemas import schemas
from fused_quant.operators.shapes import SHAPE_RULES
from tests.operators.layers import OPERATORS, random_layer
from tests.support import channels_innermost, run_python

every_operator = pytest.mark.parametrize("operator", OPERATORS)


class Wrapper(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.op = layer.op.default
        self.rest = list(layer.arguments()[1:])

    def forward(self, inp):
        return self.op(inp, *self.rest)


def test_every_schema_has_a_kernel_and_a_fake():
    assert set(schemas()) == set(fused_quant._C.operators()) == set(SHAPE_RULES)
    assert len(torch.ops.fused_quant.convolution.default._schema.arguments) == 31


@every_operator
def test_opcheck(operator):
    layer = random_layer(operator)
    layer = layer.but(inp=channels_innermost(layer.inp))
    torch.library.opcheck(layer.op.default, layer.arguments())
    torch.library.opcheck(layer.op.out, layer.arguments(), {"out": layer.run()})


@pytest.mark.parametrize("operator", OPERATORS[:4])
def test_fake_strides_are_the_real_ones(operator):
    for batch in ((), (1,), (2,)):
        for channels in ((1, 3), (3, 1), (3, 4)):
            for size in ((1,), (4,), (1, 1), (4, 1), (3, 4), (1, 1, 1), (2, 3, 4)):
                kernel = (1,) * len(size)
                layer = random_layer(
                    operator, batch=batch, channels=channels, size=size, kernel=kernel, padding=[0]
                )
                inp = layer.inp
                for view in (inp, channels_innermost(inp), inp.mT.contiguous().mT):
                    arguments = layer.but(inp=view).arguments()
                    real = layer.op(*arguments)
                    fake = layer.op(*(a.to("meta") if torch.is_tensor(a) else a for a in arguments))
                    assert (fake.shape, fake.stride()) == (real.shape, real.stride())


@every_operator
def test_export_save_and_load(operator):
    layer = random_layer(operator)
    file = io.BytesIO()
    torch.export.save(torch.export.export(Wrapper(layer), (layer.inp,)), file)
    assert torch.equal(torch.export.load(file).module()(layer.inp), layer.run())


@pytest.mark.parametrize("operator", ["convolution", "convolution_transposed"])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_export_leaves_dynamic_sizes_free(operator, layout):
    layer = random_layer(operator, size=(12, 14), stride=[2], padding=[1])
    dim = torch.export.Dim
    free = {0: dim("batch"), 2: dim("height", min=6), 3: dim("width", min=6)}
    example = layer.inp.contiguous(memory_format=layout)
    module = torch.export.export(Wrapper(layer), (example,), dynamic_shapes=(free,)).module()
    smaller = layer.but(inp=layer.inp[:1, :, :7, :9])
    assert torch.equal(module(smaller.inp), smaller.run())


def test_compile_without_graph_breaks():
    layer = random_layer()
    compiled = torch.compile(Wrapper(layer), fullgraph=True)
    assert torch.equal(compiled(channels_innermost(layer.inp)), layer.run())


def test_compile_with_out():
    layer = random_layer()
    op, arguments = layer.op.out, layer.arguments()

    def doubled(out):
        return op(*arguments, out=out.clone()).int() * 2

    compiled = torch.compile(doubled, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(torch.zeros_like(layer.run())), layer.run().int() * 2)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(0,), (3, 3), (1000,), (2, 7, 6, 4)])
def test_out_is_resized(layout, shape):
    layer = random_layer()
    layer = layer.but(inp=layer.inp.contiguous(memory_format=layout))
    out = torch.zeros(shape, dtype=torch.int8)
    assert layer.run(out) is out
    assert out.is_contiguous(memory_format=layout)
    assert torch.equal(out, layer.run())


def test_results_do_not_require_grad():
    layer = random_layer(types=(torch.float32,) * 4)
    for tensor in (layer.inp, layer.weight, layer.bias):
        tensor.requires_grad_()
    assert not layer.check().requires_grad


def test_calls_and_errors_keep_no_reference():
    layer = random_layer()
    out = layer.run()
    tensors = [out, *filter(torch.is_tensor, layer.arguments())]

    def references():
        return [(tensor._use_count(), sys.getrefcount(tensor)) for tensor in tensors]

    before = references()
    layer.run(out)
    layer.run(out.resize_(0))
    for bad in ({"groups": 0}, {"weight": layer.weight.bool()}):
        with pytest.raises((ValueError, TypeError)):
            layer.but(**bad).run(out)
    assert references() == before
    assert layer.run()._use_count() == 1


def test_a_foreign_definition_is_left_working():
    program = """
import torch
theirs = torch.library.Library("fused_quant", "DEF")
theirs.define("linear(Tensor x) -> Tensor")
theirs.impl("linear", lambda x: x + 1, "CPU")
try:
    import fused_quant
except ImportError as error:
    print(error)
print(torch.ops.fused_quant.linear(torch.ones(1)), hasattr(torch.ops.fused_quant, "convolution"))
"""
    error, after = run_python(program).splitlines()
    assert "already defined the operator fused_quant::linear" in error
    assert after == "tensor([2.]) False"


def test_import_is_light_and_reads_the_forced_instruction_set():
    program = """
import sys, fused_quant
print(fused_quant.isa(), [name for name in ("torchao", "triton", "sympy") if name in sys.modules])
"""
    assert run_python(program, env=os.environ | {"FUSED_QUANT_ISA": "portable"}) == "portable []\n"


def test_an_unknown_instruction_set_is_refused():
    assert fused_quant.available_isas()[0] == "portable"
    before = fused_quant.isa()
    with pytest.raises(RuntimeError, match=r"mmx.*portable"), fused_quant.forced(isa="mmx"):
        pass
    assert fused_quant.isa() == before
