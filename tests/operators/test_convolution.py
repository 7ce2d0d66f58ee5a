"""The convolution family against a float64 oracle and against PyTorch's own q/dq operators."""

import itertools

import pytest
import torch

from tests.operators.layers import OPERATORS, random_layer
from tests.support import FLOAT_TYPES, STORED_TYPES, channels_innermost, in_steps

I8, I32, F32 = torch.int8, torch.int32, torch.float32
CONVOLUTIONS = OPERATORS[:3]
every_operator = pytest.mark.parametrize("operator", OPERATORS)


@every_operator
def test_every_mix_of_float_and_quantized(operator, isa):
    for types in itertools.product((I8, F32), (I8, F32), (I32, F32), (I8, F32)):
        random_layer(operator, types=types).check()


@every_operator
@pytest.mark.parametrize("role", range(4), ids=["inp", "weight", "bias", "out"])
def test_every_type_in_every_role(operator, role, isa):
    for dtype, others in itertools.product(STORED_TYPES + FLOAT_TYPES, (I8, F32)):
        types = [others] * 4
        types[role] = dtype
        random_layer(operator, types=types).check()


@every_operator
@pytest.mark.parametrize("role", range(4), ids=["inp", "weight", "bias", "out"])
def test_qparams_along_every_axis(operator, role):
    geometry = {"groups": 2, "padding": [1]} if operator in CONVOLUTIONS else {}
    plain = random_layer(operator, **geometry)
    rank = (plain.inp.dim(), plain.weight.dim(), 1, plain.inp.dim())[role]
    for axis in range(-rank, rank):
        axes = [None] * 4
        axes[role] = axis
        random_layer(operator, types=(I8, I8, I32, I8), axes=axes, **geometry).check()


@pytest.mark.parametrize("operator", CONVOLUTIONS)
@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("batch", [(), (1,), (3,), (0,)])
def test_geometry(operator, axes, batch):
    random_layer(
        operator,
        batch=batch,
        size=(9, 8, 7)[:axes],
        kernel=(3, 2, 1)[:axes],
        stride=[2, 1, 3][:axes],
        dilation=[1, 3, 2][:axes],
        padding=[0, 2, 1, 0, 3, 1][: 2 * axes],
        output_padding=[1, 0, 2][:axes],
        groups=3,
    ).check()


@pytest.mark.parametrize("shape", [((), ()), ((0,), (3,)), ((2, 1), (3, 2))])
def test_linear_takes_any_leading_axes(shape):
    random_layer("linear", batch=shape[0], size=shape[1]).check()


def test_patches_whose_kernel_is_their_stride(isa):
    random_layer(channels=(3, 20), size=(35, 50), kernel=(16, 16), stride=[16]).check()


def test_narrow_output_range():
    layer = random_layer()
    result = layer.but(out_block=layer.out_block._replace(quant_min=-8, quant_max=7)).check()
    assert torch.equal(result, layer.run().clamp(-8, 7))


@every_operator
def test_the_cases_are_not_mostly_clamped(operator):
    layer = random_layer(operator)
    assert in_steps(layer.real(), layer.out_block).abs().lt(127).float().mean() > 0.9


def in_torch(direction, tensor, qparams):
    ops = torch.ops.quantized_decomposed
    limits = (qparams.quant_min, qparams.quant_max, qparams.dtype)
    if qparams.axis is None:
        op = getattr(ops, f"{direction}_per_tensor")
        return op(tensor, qparams.scale.item(), qparams.zero_point.item(), *limits)
    op = getattr(ops, f"{direction}_per_channel")
    return op(tensor, qparams.scale, qparams.zero_point, qparams.axis, *limits)


@every_operator
@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_agrees_with_torch_q_dq(operator, dtype):
    layer = random_layer(operator, channels=(24, 40), size=(11, 9), types=(dtype, I8, F32, dtype))
    inp = in_torch("dequantize", layer.inp, layer.inp_block)
    weight = in_torch("dequantize", layer.weight, layer.weight_block)
    expected = in_torch("quantize", layer.in_torch(inp, weight, layer.bias), layer.out_block)
    difference = (layer.run().int() - expected.int()).abs()
    assert difference.max() <= 1
    assert difference.float().mean() < 0.002


def other_layouts(tensor):
    yield channels_innermost(tensor)
    yield tensor.mT.contiguous().mT
    yield torch.cat([tensor, tensor], 1)[:, tensor.shape[1] :]
    yield channels_innermost(torch.cat([tensor, tensor], 1))[:, : tensor.shape[1]]
    yield tensor.repeat_interleave(2, -1)[..., ::2]


@every_operator
@pytest.mark.parametrize("dtype", [I8, torch.int16, F32])
def test_any_strides(operator, dtype, isa):
    layer = random_layer(operator, types=(dtype, I8, F32, I8))
    expected = layer.check()
    variants = [
        *(layer.but(inp=inp) for inp in other_layouts(layer.inp)),
        *(layer.but(weight=weight) for weight in other_layouts(layer.weight)),
    ]
    for variant in variants:
        result = variant.check()
        assert torch.equal(result, expected) or not layer.is_exact
    for out in other_layouts(torch.zeros_like(expected)):
        layer.check(layer.run(out))
    layer.but(inp=layer.inp[:1].expand_as(layer.inp)).check()


@pytest.mark.parametrize("operator", ["convolution", "convolution_transposed"])
def test_result_is_channels_last_if_the_input_is(operator):
    for size, layout in ((5, 6), torch.channels_last), ((4, 5, 6), torch.channels_last_3d):
        layer = random_layer(operator, size=size, kernel=(2,) * len(size))
        assert layer.run().is_contiguous()
        moved = layer.but(inp=layer.inp.contiguous(memory_format=layout))
        assert moved.run().is_contiguous(memory_format=layout)


@pytest.mark.parametrize("dtype", [*STORED_TYPES, torch.int64, torch.uint32, torch.uint64], ids=str)
def test_zero_points_of_any_integer_type(dtype):
    layer = random_layer()
    block = layer.weight_block._replace(zero_point=torch.arange(7))
    retyped = block._replace(zero_point=block.zero_point.to(dtype))
    assert torch.equal(layer.but(weight_block=retyped).run(), layer.but(weight_block=block).check())


def test_other_spellings_of_the_same_qparams():
    layer = random_layer(symmetric=True)
    expected = layer.check()
    inp, weight = layer.inp_block, layer.weight_block
    for changed in (
        {"inp_block": inp._replace(scale=inp.scale[0], zero_point=inp.zero_point[0])},
        {"inp_block": inp._replace(scale=inp.scale.double())},
        {"inp_block": inp._replace(dtype=F32)},
        {"inp_block": inp._replace(axis=1)},
        {"inp_block": inp._replace(scale=inp.scale.expand(5), axis=-3)},
        {"weight_block": weight._replace(zero_point=None, dtype=torch.bfloat16)},
        {"weight_block": weight._replace(zero_point=torch.tensor([0]))},
        {"weight_block": weight._replace(scale=weight.scale.repeat_interleave(3)[::3])},
        {"weight_block": weight._replace(scale=weight.scale.reshape(-1, 1, 1, 1))},
        {"bias": layer.bias.repeat_interleave(2)[::2]},
        {"bias_block": layer.bias_block._replace(zero_point=inp.scale, quant_min=9, axis=40)},
    ):
        assert torch.equal(layer.but(**changed).run(), expected), changed
