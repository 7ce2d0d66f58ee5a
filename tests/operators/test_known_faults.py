"""Small inputs that have exposed faults in other libraries, each with its right answer."""

import ctypes
import math
import mmap

import pytest
import torch

import fused_quant
from fused_quant import QParams
from tests.operators.layers import Layer, random_layer
from tests.support import FLOAT, block

pytestmark = pytest.mark.usefixtures("isa")


def ints(values, *shape):
    return torch.tensor(values, dtype=torch.int8).reshape(shape)


def full(value, *shape, dtype=torch.int8):
    return torch.full(shape, value, dtype=dtype)


def result(inp, weight, **changes):
    """With int8 throughout, and scales of 1, unless changed."""
    layer = Layer(inp, weight, inp_block=block(), weight_block=block(), out_block=block())
    return layer.but(**changes).run().flatten().tolist()


def test_products_do_not_saturate_at_16_bits():
    unsigned = {"inp_block": block(dtype=torch.uint8), "out_block": block(1024, dtype=torch.uint8)}
    inp = full(255, 1, 4, 1, 1, dtype=torch.uint8)
    assert result(inp, full(127, 1, 4, 1, 1), **unsigned) == [127]
    lowest = full(-128, 1, 16, 1, 1)
    assert result(lowest, lowest, out_block=block(4096)) == [64]


def test_3x3_transforms_do_not_overflow():
    inp, weight = full(127, 1, 64, 6, 6), full(127, 8, 64, 3, 3)
    assert result(inp, weight, out_block=block(2**17)) == [71] * 128
    board = torch.where((torch.arange(6)[:, None] + torch.arange(6)) % 2 == 0, 127, -128)
    inp[:], weight[:] = board, board[:3, :3]
    Layer(inp, weight, inp_block=block(), weight_block=block(), out_block=block(2**17)).check()


def test_bias_is_never_squeezed_into_the_sum():
    tiny = {"inp_block": block(0.5), "weight_block": block(1e-9), "out_block": block(1 / 16)}
    bias = torch.tensor([5, -4.5])
    expected = [80] * 4 + [-72] * 4
    assert result(full(0, 1, 1, 2, 2), full(127, 2, 1, 1, 1), bias=bias, **tiny) == expected
    one, largest = full(1, 1, 1, 1, 1), full(2**31 - 1, 1, dtype=torch.int32)
    blocks = {"bias_block": block(dtype=torch.int32), "out_block": block(2**25)}
    assert result(one, one, bias=largest, **blocks) == [64]


@pytest.mark.parametrize("scale", [1e-37, 1e-44])
def test_huge_results_clamp_at_the_right_end(scale):
    inp, weight = ints([-100, 0, 100], 1, 1, 1, 3), full(100, 1, 1, 1, 1)
    assert result(inp, weight, out_block=block(scale)) == [-128, 0, 127]


@pytest.mark.parametrize("value", [2.0**32, math.inf])
def test_huge_floats_clamp_in_the_tail_too(value):
    inp = torch.full((1, 1, 1, 67), value)
    layer = Layer(inp, torch.ones(1, 1, 1, 1), out_block=block(0.5, 1, torch.uint8))
    assert layer.run().flatten().tolist() == [255] * 67


def test_dead_channel():
    inp, weight = full(5, 1, 1, 1, 1), ints([0, 3], 2, 1, 1, 1)
    dead = block([0, 1], axis=0)
    assert result(inp, weight, bias=torch.tensor([2.0, 0.0]), weight_block=dead) == [2, 15]


def test_ties_round_to_even_in_body_and_tail():
    inp = ints(([1, 3, 5, -1, -3, -5] * 12)[:67], 1, 1, 1, 67)
    expected = ([0, 2, 2, 0, -2, -2] * 12)[:67]
    assert result(inp, full(1, 1, 1, 1, 1), out_block=block(2)) == expected


def test_the_formula_rounds_once():
    """4097 * 4097 and 4097 * 4099 are ties of float32, which the tiny biases decide."""
    inp, weight = full(4097 // 17 - 128, 1, 1, 1, 1), full(17, 2, 1, 1, 1)
    blocks = {"inp_block": block(1, -128), "weight_block": block([4097, 4099], axis=0)}
    out = result(inp, weight, bias=torch.tensor([1e-12, -1e-12]), out_block=FLOAT, **blocks)
    assert out == [4097 * 4097 + 1, 4097 * 4099 - 1]


def test_padding_is_real_zero():
    weight = full(1, 1, 1, 3, 3)
    shifted = {"inp_block": block(1, -100), "out_block": block(4)}
    assert result(full(-100, 1, 1, 4, 4), weight, padding=[1], **shifted) == [0] * 16
    edge, inside = [4, 6, 6, 4], [6, 9, 9, 6]
    assert result(full(1, 1, 1, 4, 4), weight, padding=[1]) == edge + inside + inside + edge


def test_same_padding_with_an_even_kernel():
    out = fused_quant.convolution(
        ints([11, 12, 13, 14, 15], 1, 1, 5),
        ints([1, 2, 3, 4], 1, 1, 4),
        inp_qparams=QParams(1, 10),
        weight_qparams=QParams(1),
        out_qparams=QParams(1),
        padding="same",
    )
    assert out.flatten().tolist() == [20, 30, 40, 26, 14]


def test_dilated_depthwise_with_a_multiplier():
    inp = full(0, 1, 2, 5, 5)
    inp[:, :, ::2, ::2] = ints([1, 2], 2, 1, 1)
    changes = {"groups": 2, "dilation": [2], "weight_block": block([1, 2, 3, 4], axis=0)}
    assert result(inp, full(1, 4, 1, 3, 3), **changes) == [9, 18, 54, 72]


def test_output_padding_holds_the_bias():
    changes = {"stride": [2], "output_padding": [1], "bias": torch.tensor([10.0])}
    out = result(
        ints([1, 2], 1, 1, 2), full(1, 1, 1, 3), operator="convolution_transposed", **changes
    )
    assert out == [11, 11, 13, 12, 12, 10]


@pytest.mark.parametrize(
    ("axis", "groups", "expected"), [(1, 1, [3, 12]), (0, 1, [9, 9]), (1, 2, [1, 4, 2, 8])]
)
def test_axis_of_transposed_scales(axis, groups, expected):
    changes = {"weight_block": block([1, 4], axis=axis), "groups": groups}
    inp, weight = ints([1, 2], 1, 2, 1, 1), full(1, 2, 2, 1, 1)
    assert result(inp, weight, operator="convolution_transposed", **changes) == expected


@pytest.mark.parametrize("threads", [1, 4])
def test_empty_batch_and_then_a_real_one(threads):
    torch.set_num_threads(threads)
    layer = random_layer(batch=(1,), channels=(4, 6), size=(8, 8), kernel=(3, 3))
    assert layer.but(inp=layer.inp[:0]).run().shape == (0, 6, 6, 6)
    layer.check()


def beside_a_protected_page(tensor, at_end):
    page = mmap.PAGESIZE
    pages = torch.frombuffer(mmap.mmap(-1, 3 * page), dtype=torch.uint8)
    for guard in (pages, pages[2 * page :]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.data_ptr()), page, 0) == 0
    start = 2 * page - tensor.nbytes if at_end else page
    return pages[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(tensor)


@pytest.mark.parametrize("channels", [1, 3, 9, 17])
@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_outside_a_tensor_is_touched(channels, at_end):
    for geometry in (
        {"channels": (channels, 5), "kernel": (1, 1)},
        {"channels": (channels, 5), "kernel": (3, 3), "padding": [1]},
        {"channels": (1, 1), "kernel": (3, 3), "padding": [1], "groups": channels},
    ):
        for operator in ("convolution_channels_last", "convolution"):
            layer = random_layer(operator, batch=(1,), size=(3, 3), **geometry)
            guarded = {
                role: beside_a_protected_page(getattr(layer, role), at_end)
                for role in ("inp", "weight", "bias")
            }
            out = beside_a_protected_page(torch.zeros_like(layer.run()), at_end)
            layer.check(layer.but(**guarded).run(out))


def test_offsets_past_31_bits():
    side = 46341
    # Untouched pages of a mapping are zero and cost nothing.
    inp = torch.frombuffer(mmap.mmap(-1, side * side), dtype=torch.int8).view(1, 1, side, side)
    inp[0, 0, -1, -1] = 7
    assert result(inp, full(1, 1, 1, 1, 1), stride=[side - 1]) == [0, 0, 0, 7]
