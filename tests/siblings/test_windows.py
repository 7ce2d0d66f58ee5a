"""Pooling and resizing."""

import math
from functools import partial

import pytest
import torch
from torch.nn import functional

from tests.siblings.cases import (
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
from tests.support import FLOAT, assert_represents, block, covering, dequantized, random_operand

pytestmark = pytest.mark.usefixtures("isa")


def pick_image(rng, axes, least=1, batched=False):
    batch = rng.choice(([0], [1], [1], [1], [2], [2], [3] if batched else []))
    spatial = [rng.randint(least, least + (12 if axes == 2 else 4)) for _ in range(axes)]
    return pick_operand(rng, [*batch, rng.choice(CHANNELS), *spatial])


def pick_window(rng, axes):
    kernel_size = [rng.randint(1, 4) for _ in range(axes)]
    stride = rng.choice(([], [1] * axes, [rng.randint(1, 3) for _ in range(axes)]))
    return kernel_size, stride, [rng.randint(0, size // 2) for size in kernel_size]


def with_attributes(function, *attributes):
    return lambda real: function(real.contiguous(), *attributes)


def check_aten(rng, name, inp, *attributes, error=2e-6):
    """For operators that take the arguments of the ATen operator of the same name."""
    reference = with_attributes(getattr(torch.ops.aten, name), *attributes)
    check(rng, name, [inp], reference, *attributes, error=error)


@pytest.mark.parametrize("axes", [2, 3])
def test_max_pool(axes):
    for rng in seeded(40):
        dilation = [rng.choice((1, 1, 2)) for _ in range(axes)]
        attributes = (*pick_window(rng, axes), dilation, rng.random() < 0.5)
        check_aten(rng, f"max_pool{axes}d", pick_image(rng, axes, least=7), *attributes)


@pytest.mark.parametrize("axes", [2, 3])
def test_avg_pool(axes):
    for rng in seeded(40):
        flags = rng.random() < 0.5, rng.random() < 0.5, rng.choice((None, None, None, 5, -3))
        attributes = (*pick_window(rng, axes), *flags)
        inp = pick_image(rng, axes, least=4)
        check_aten(rng, f"avg_pool{axes}d", inp, *attributes, error=1e-5)


@pytest.mark.parametrize("axes", [2, 3])
def test_adaptive_avg_pool(axes):
    for rng in seeded(30):
        size = rng.choice(([1] * axes, [rng.randint(1, 9) for _ in range(axes)]))
        check_aten(rng, f"adaptive_avg_pool{axes}d", pick_image(rng, axes), size)


def pick_target(rng, axes):
    if rng.random() < 0.4:
        return [rng.randint(1, 17) for _ in range(axes)], None
    factors = rng.choice(((1.0, 2.0, 2.0, 3.0, 4.0), (0.5, 0.75, 1.25, 1.5, 2.0, 2.5)))
    return None, [rng.choice(factors) for _ in range(axes)]


@pytest.mark.parametrize("axes", [2, 3])
def test_upsample_nearest(axes):
    name = f"upsample_nearest{axes}d"
    for rng in seeded(40):
        inp = pick_image(rng, axes, least=4, batched=True)
        target = pick_target(rng, axes)
        # ATen finds positions in the type of the values, and float32 is the one to match.
        reference = with_attributes(getattr(torch.ops.aten, name), *target)
        check(rng, name, [inp], lambda real, f=reference: f(real.float()).double(), *target)


@pytest.mark.parametrize("spatial", [(10, 10), (32, 32), (32, 33), (70, 70), (10, 10, 10)])
@pytest.mark.parametrize("factor", [1.01, 2.01, 3.01])
def test_nearest_with_a_nearly_whole_factor(spatial, factor):
    real = torch.randn(1, 4, *spatial)
    upsample = getattr(ops, f"upsample_nearest{len(spatial)}d")
    expected = functional.interpolate(real, scale_factor=factor)
    for inp in both_layouts(real):
        assert torch.equal(upsample(inp, *FLOAT, *FLOAT, None, [factor]), expected)


def test_upsample_bilinear():
    for rng in seeded(50):
        size, factors = pick_target(rng, 2)
        inp = pick_image(rng, 2, least=4, batched=True)
        check_aten(rng, "upsample_bilinear2d", inp, size, rng.random() < 0.5, factors, error=2e-5)


@pytest.mark.parametrize("factor", [0.4, 1.0, 1.1, 8.0])
def test_bilinear_on_wide_planes(factor):
    for rng in seeded(8):
        inp = pick_operand(rng, (2, rng.choice((1, 3, 21)), 5, 90))
        check_aten(rng, "upsample_bilinear2d", inp, None, False, [factor, factor], error=2e-4)


def test_bilinear_follows_a_fractional_scale():
    inp = torch.arange(0, 109, 18, dtype=torch.int8).reshape(1, 1, 1, 7)
    result = ops.upsample_bilinear2d(inp, *block(), *block(), None, False, [1.0, 1.5])
    assert result.flatten().tolist() == [0, 9, 21, 33, 45, 57, 69, 81, 93, 105]


def test_unbatched_resize_is_a_batch_of_one():
    inp, qparams = random_operand((5, 4, 6), torch.uint8)
    for resize in (
        lambda x: ops.upsample_nearest2d(x, *qparams, *qparams, [8, 12], None),
        lambda x: ops.upsample_bilinear2d(x, *qparams, *qparams, [7, 9], False, None),
    ):
        assert torch.equal(resize(inp), resize(inp[None])[0])


@pytest.mark.parametrize("shape", [(1, 2, 140, 270), (2, 70, 40, 37)])
def test_images_of_many_tiles(shape):
    torch.set_num_threads(3)
    for rng in seeded(3):
        inp = pick_operand(rng, shape)
        check_aten(rng, "max_pool2d", inp, [3], [2], [1], [1], False)
        check_aten(rng, "avg_pool2d", inp, [3], [1], [1], False, False, None)
        check_aten(rng, "adaptive_avg_pool2d", inp, [1, 3])
        check_aten(rng, "upsample_bilinear2d", inp, None, False, [0.75, 1.5], error=2e-4)


@pytest.mark.parametrize("size", [(16, 17), (1, 600), (300, 2), (2900, 2900)])
def test_sums_of_the_largest_bytes_do_not_wrap(size):
    inp = torch.full((1, 1, *size), 255, dtype=torch.uint8)
    qparams = block(1, 0, torch.uint8)
    assert ops.adaptive_avg_pool2d(inp, *qparams, *qparams, [1, 1]).item() == 255


def test_indices_are_those_of_the_first_maximum():
    for rng in seeded(40):
        inp, inp_block = pick_image(rng, 2, least=7)
        inp.copy_(torch.randint(0, 3, inp.shape))
        attributes = (*pick_window(rng, 2), [rng.randint(1, 2)], rng.random() < 0.5)
        real = dequantized(inp, inp_block).float()
        expected, expected_indices = torch.ops.aten.max_pool2d_with_indices(real, *attributes)
        out = covering(expected, *pick_encoding(rng, inp.dim()))
        values, indices = ops.max_pool2d_with_indices(inp, *inp_block, *out, *attributes)
        assert_represents(values, expected.double(), out, 1e-6)
        assert torch.equal(indices, expected_indices)

        outs = {"out": relaid(rng, values)[0].zero_(), "indices": relaid(rng, indices)[0].zero_()}
        ops.max_pool2d_with_indices.out(inp, *inp_block, *out, *attributes, **outs)
        assert torch.equal(outs["out"], values)
        assert torch.equal(outs["indices"], indices)


def test_indices_of_many_tiles_and_nan():
    real = torch.randn(1, 3, 150, 280)
    real[real > 2] = math.nan
    expected = functional.max_pool2d(real, 3, 2, 1, return_indices=True)
    same = partial(torch.testing.assert_close, rtol=0, atol=0, equal_nan=True)
    for inp in both_layouts(real):
        same(ops.max_pool2d_with_indices(inp, *FLOAT, *FLOAT, [3], [2], [1], [1], False), expected)
        same(ops.max_pool2d(inp, *FLOAT, *FLOAT, [3], [2], [1], [1], False), expected[0])


def test_window_that_misses_the_input_gives_the_lowest_value():
    inp = torch.full((1, 2, 1, 1), 5, dtype=torch.int8)
    result = ops.max_pool2d(inp, *block(), *block(4), [2], [1], [1], [2], False)
    assert result.flatten().tolist() == [-128, -128]


def test_max_unpool():
    for rng in seeded(40):
        inp, inp_block = pick_image(rng, 2)
        size = [2 * length + rng.randint(0, 1) for length in inp.shape[-2:]]
        larger = torch.rand(*inp.shape[:-2], *size)
        _, indices = functional.max_pool2d(larger, 2, return_indices=True)
        real = torch.ops.aten.max_unpool2d(dequantized(inp, inp_block), indices, size)
        out = covering(real, *pick_encoding(rng, real.dim()))
        arguments = (inp, relaid(rng, indices)[0], *inp_block, *out, size)
        check_call(rng, "max_unpool2d", arguments, real, out, error=1e-6)
