import itertools
import math

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Registers quantized_decomposed.
from torch.nn import functional

from tests.siblings.cases import (
    BYTES,
    CHANNELS,
    both_layouts,
    check,
    check_call,
    ops,
    pick_encoding,
    pick_operand,
    relaid,
    seeded,
)
from tests.support import FLOAT, Block, block, covering, dequantized, random_operand

decomposed = torch.ops.quantized_decomposed
pytestmark = pytest.mark.usefixtures("isa")


def pick_shape(rng):
    sizes = [rng.choice((0, 1, 1, 1, 2, 2, 3)), rng.choice(CHANNELS), rng.randint(1, 9)]
    sizes += [rng.choice((1, 2, 7, 19)), rng.randint(1, 3)]
    return sizes[: rng.choice((0, 1, 2, 3, 4, 4, 4, 5))]


def per_tensor(qparams):
    scale, zero_point = qparams.scale.item(), qparams.zero_point.item()
    return scale, zero_point, qparams.quant_min, qparams.quant_max, qparams.dtype


@pytest.mark.parametrize(
    ("name", "reference"),
    [("requantize", torch.clone), ("relu", torch.relu), ("hardswish", functional.hardswish)],
)
def test_unary(name, reference):
    for rng in seeded(60):
        check(rng, name, [pick_operand(rng, pick_shape(rng))], reference)


def test_add_and_mul_broadcast():
    for rng in seeded(120):
        shape = pick_shape(rng)
        shapes = [shape, shape]
        for side in rng.choice(((), (0,), (1,), (0, 1))):
            sizes = [rng.choice((1, size)) for size in shape]
            shapes[side] = sizes[rng.choice((0, 0, 1, len(sizes))) :]
        operands = [pick_operand(rng, each) for each in shapes]
        alpha = rng.choice((1.0, 1.0, -1.0, 0.3))
        check(rng, "add", operands, lambda a, b, alpha=alpha: a + alpha * b, alpha)
        check(rng, "mul", operands, torch.mul)


@pytest.mark.parametrize("shape", [(2, 3, 90, 100), (1, 72, 28, 28), (2, 300, 9, 9), (3, 9000)])
def test_tensors_of_many_tiles(shape):
    torch.set_num_threads(3)
    gate = [*shape[:2], *[1] * (len(shape) - 2)]
    for rng in seeded(6):
        inp = pick_operand(rng, shape)
        check(rng, "requantize", [inp], torch.clone)
        check(rng, "mul", [inp, pick_operand(rng, rng.choice((gate, shape)))], torch.mul)
        for tensor in both_layouts(random_operand(shape, torch.uint8)[0]):
            operands = [(tensor, block(0.02, 99, torch.uint8)), random_operand(gate, torch.int8)]
            rng.shuffle(operands)
            check(rng, "mul", operands, torch.mul)
            check(rng, "add", operands, torch.sub, -1.0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32])
def test_copies_between_layouts(dtype):
    for channels, pixels in itertools.product(CHANNELS, (2, 3, 15, 16, 49, 64, 196, 1024)):
        tensor, qparams = random_operand((2, channels, pixels), dtype)
        for source, out in itertools.permutations(both_layouts(tensor)):
            out = torch.zeros_like(out)
            ops.requantize.out(source, *qparams, *qparams, out=out)
            assert torch.equal(out, tensor), (channels, pixels)


@pytest.mark.parametrize("dtype", [*BYTES, torch.int16])
def test_same_bytes_as_the_unfused_graph(dtype):
    def real(tensor, qparams):
        return decomposed.dequantize_per_tensor(tensor, *per_tensor(qparams))

    a, a_block = random_operand((7, 9001), dtype)
    b, b_block = random_operand((7, 9001), dtype)
    x, y = real(a, a_block), real(b, b_block)
    out = covering(x + y, dtype)
    assert torch.equal(ops.dequantize(a, *a_block, *FLOAT), x)
    for result, unfused in [
        (ops.quantize(x, *FLOAT, *out), x),
        (ops.requantize(a, *a_block, *out), x),
        (ops.add(a, b, *a_block, *b_block, *out, 1.0), x + y),
        (ops.mul(a, b, *a_block, *b_block, *out), x * y),
        (ops.hardswish(a, *a_block, *out), functional.hardswish(x)),
    ]:
        assert torch.equal(result, decomposed.quantize_per_tensor(unfused, *per_tensor(out)))


def test_per_channel_quantize_equals_pytorch():
    real = torch.randn(3, 17, 50)
    out = covering(real, torch.int8, axis=1)
    expected = decomposed.quantize_per_channel(real, *out[:2], 1, -128, 127, torch.int8)
    assert torch.equal(ops.quantize(real, *FLOAT, *out), expected)


def test_ties_go_to_even_in_body_and_tail():
    values = torch.tensor([1, 3, 5, -1, -3, -5] * 12, dtype=torch.int8)[:67]
    expected = ([0, 2, 2, 0, -2, -2] * 12)[:67]
    zeros = torch.zeros_like(values)
    assert ops.quantize(values.float(), *FLOAT, *block(2)).tolist() == expected
    assert ops.requantize(values, *block(), *block(2)).tolist() == expected
    assert ops.add(values, zeros, *block(), *block(), *block(2), 1.0).tolist() == expected


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32])
@pytest.mark.parametrize("value", [2.0**32, math.inf])
def test_huge_values_saturate(dtype, value):
    out = block(0.5, 1, dtype)
    assert (ops.quantize(torch.full((67,), value), *FLOAT, *out) == out.quant_max).all()
    assert (ops.quantize(torch.full((67,), -value), *FLOAT, *out) == out.quant_min).all()


@pytest.mark.parametrize("scale", [1e-37, 1e-44])
def test_tiny_output_scale_saturates(scale):
    values = torch.tensor([-100, 0, 100], dtype=torch.int8)
    assert ops.add(values, values, *block(), *block(), *block(scale), 1.0).tolist() == [
        -128,
        0,
        127,
    ]


def test_narrow_output_range_is_a_relu():
    values = torch.arange(-128, 128).to(torch.int8)
    narrow = block(1, 0)._replace(quant_min=0, quant_max=100)
    assert torch.equal(ops.requantize(values, *narrow, *narrow), values.clamp(0, 100))
    doubled = ops.add(values, values, *block(), *block(), *narrow, 1.0)
    assert torch.equal(doubled.int(), (2 * values.int()).clamp(0, 100))


def test_lookup_table():
    for rng in seeded(40):
        dtype = rng.choice((*BYTES, *BYTES, torch.int16, torch.uint16))
        limits = torch.iinfo(dtype)
        inp, inp_block = random_operand(pick_shape(rng), dtype)
        table, table_block = pick_operand(rng, [limits.max - limits.min + 1])
        real = dequantized(table, table_block)[inp.long() - limits.min]
        out = covering(real, *pick_encoding(rng, real.dim()))
        arguments = (relaid(rng, inp)[0], table, *inp_block, *table_block, *out)
        check_call(rng, "lookup_table", arguments, real, out, error=1e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_rounds_as_pytorch(dtype):
    real = torch.cat([torch.randn(200) * 1000, torch.tensor([math.inf, math.nan, 1e-7, 7e4])])
    result = ops.requantize(real, *FLOAT, *Block(dtype=dtype))
    torch.testing.assert_close(result, real.to(dtype), rtol=0, atol=0, equal_nan=True)
