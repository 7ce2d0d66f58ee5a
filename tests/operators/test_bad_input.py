"""Bad input gets an error that names the argument, and leaves ``out`` as it was."""

import math

import pytest
import torch

from tests.operators.layers import random_layer
from tests.support import FLOAT, block

ERRORS = (ValueError, TypeError, RuntimeError)


def zeros(*shape, dtype=torch.int8, device="cpu"):
    return torch.zeros(shape, dtype=dtype, device=device)


# Changes to a convolution of inp [2, 5, 6, 7] with weight [7, 5, 3, 2], and what the error says.
MISTAKES = [
    ({"inp": zeros(5, 6)}, "inp"),
    ({"inp": zeros(2, 4, 6, 7)}, "inp.*4"),
    ({"inp": zeros(2, 5, 2, 7)}, "inp"),
    ({"inp": zeros(2, 5, 6, 7, dtype=torch.int64)}, "inp.*int64"),
    ({"inp": zeros(2, 5, 6, 7, dtype=torch.float32)}, "inp.*float32"),
    ({"inp": zeros(2, 5, 6, 7, dtype=torch.bool)}, "inp"),
    ({"inp": zeros(2, 5, 6, 7, dtype=torch.float64), "inp_block": FLOAT}, "inp.*float64"),
    ({"inp": None}, "inp"),
    ({"inp": zeros(1, 5, 1, 1).expand(2**20, 5, 2**20, 2**20)}, "inp"),
    ({"inp_block": FLOAT}, "inp.*int8"),
    ({"weight": zeros(7, 5)}, "weight"),
    ({"weight": zeros(7, 5, 0, 2)}, "weight"),
    ({"weight": zeros(7, 5, 3, 2, device="meta")}, "weight.*meta"),
    ({"bias": torch.zeros(6)}, "bias.*6"),
    ({"bias": torch.zeros(7, 2)}, "bias"),
    ({"bias": zeros(7, dtype=torch.int32)}, "bias.*int32"),
    ({"groups": 0}, "groups.*0"),
    ({"groups": -1}, "groups.*-1"),
    ({"weight": zeros(7, 1, 3, 2), "groups": 5}, "groups"),
    ({"stride": [0]}, "stride.*0"),
    ({"stride": []}, "stride"),
    ({"stride": [1, 1, 1]}, "stride"),
    ({"dilation": [1, -2]}, "dilation.*-2"),
    ({"dilation": [2**62]}, "dilation"),
    ({"padding": [-1]}, "padding.*-1"),
    ({"padding": [1, 1, 1]}, "padding"),
    ({"padding": [2**62]}, "padding"),
    ({"inp_block": block(-1)}, "inp_scale.*-1"),
    ({"inp_block": block(math.inf)}, "inp_scale.*inf"),
    ({"inp_block": block([])}, "inp_scale"),
    ({"inp_block": block([1, 2])}, "inp_scale.*2"),
    ({"inp_block": block()._replace(scale=torch.ones(1).half())}, "inp_scale.*float16"),
    ({"inp_block": block()._replace(scale=torch.ones(1, device="meta"))}, "inp_scale.*meta"),
    ({"inp_block": block()._replace(zero_point=torch.ones(1))}, "inp_zero_point.*float32"),
    ({"inp_block": block(1, 200)}, "inp_zero_point.*200"),
    ({"inp_block": block(dtype=torch.uint8)}, "inp_dtype.*uint8"),
    ({"inp_block": block()._replace(quant_max=128)}, "inp_quant_max.*128"),
    ({"weight_block": block([1] * 6, axis=0)}, "weight_scale.*6"),
    ({"weight_block": block([1] * 7, [0] * 3, axis=0)}, "weight_zero_point.*3"),
    ({"weight_block": block([1] * 7, axis=4)}, "weight_axis.*4"),
    ({"weight_block": block([1] * 6 + [math.nan], axis=0)}, "weight_scale.*nan"),
    ({"weight_block": block(axis=0)._replace(scale=torch.ones(7, 5))}, "weight_scale"),
    ({"out_block": block(0)}, "out_scale.*0"),
    ({"out_block": block(math.nan)}, "out_scale.*nan"),
    ({"out_block": block()._replace(quant_min=5, quant_max=4)}, "out_quant_min.*5"),
    ({"out_block": block()._replace(dtype=torch.float32)}, "out.*float32"),
    ({"out_block": FLOAT._replace(dtype=torch.int8)}, "out.*int8"),
]


@pytest.mark.parametrize(("changes", "message"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_mistake(changes, message):
    good = random_layer()
    expected = good.run()
    bad = good.but(**changes)
    with pytest.raises(ERRORS, match=message):
        bad.run()
    for out in (expected.clone(), zeros(3)):
        before = out.clone()
        with pytest.raises(ERRORS, match=message):
            bad.run(out)
        assert torch.equal(out, before)
    assert torch.equal(good.run(), expected)


@pytest.mark.parametrize(
    ("operator", "changes", "message"),
    [
        ("convolution_transposed", {"output_padding": [1]}, "output_padding"),
        ("convolution_transposed", {"padding": [9]}, "padding"),
        ("convolution_channels_last", {"inp": zeros(2, 5, 6, 7)}, "inp"),
        ("linear", {"inp": zeros(2, 4)}, "inp"),
        ("linear", {"inp": zeros()}, "inp"),
        ("linear", {"weight": zeros(7, 5, 1)}, "weight"),
        ("bmm", {"weight": zeros(3, 5, 7)}, "other"),
        ("bmm", {"weight": zeros(2, 4, 7)}, "other"),
        ("bmm", {"inp": zeros(6, 5)}, "inp"),
    ],
)
def test_mistakes_in_the_other_operators(operator, changes, message):
    with pytest.raises(ERRORS, match=message):
        random_layer(operator).but(**changes).run()


def test_out_of_the_wrong_type():
    with pytest.raises(ERRORS, match=r"out.*uint8"):
        random_layer().run(zeros(2, 7, 4, 6, dtype=torch.uint8))


def test_out_that_overlaps_itself():
    with pytest.raises(ERRORS, match="out overlaps"):
        random_layer().run(zeros(1, 7, 4, 6).expand(2, -1, -1, -1))


@pytest.mark.parametrize("role", ["inp", "weight", "bias", "scale"])
@pytest.mark.parametrize("out_shape", [(2, 7, 4, 6), (8,), (0,)])
def test_out_that_overlaps_an_argument(role, out_shape):
    layer = random_layer()
    tensor = layer.inp_block.scale if role == "scale" else getattr(layer, role)
    memory = zeros(1024)
    moved = memory[: tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(tensor)
    changes = (
        {"inp_block": layer.inp_block._replace(scale=moved)} if role == "scale" else {role: moved}
    )
    before = memory.clone()
    with pytest.raises(ERRORS, match="overlaps"):
        layer.but(**changes).run(memory[: math.prod(out_shape)].view(out_shape))
    assert torch.equal(memory, before)


@pytest.mark.parametrize(
    "changes",
    [{"padding": [2**20]}, {"inp": zeros(1, 5, 6, 7).expand(2**34, -1, -1, -1)}],
    ids=["padding", "batch"],
)
def test_more_memory_than_there_is(changes):
    layer = random_layer()
    for out in (None, zeros(0)):
        with pytest.raises(ERRORS, match=r"memory|allocate|large"):
            layer.but(**changes).run(out)
    layer.check()
