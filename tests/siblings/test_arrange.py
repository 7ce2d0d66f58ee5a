"""Concatenation and padding."""

import pytest
import torch
from torch.nn import functional

from tests.siblings.cases import (
    CHANNELS,
    check,
    check_call,
    ops,
    pick_encoding,
    pick_operand,
    relaid,
    seeded,
)
from tests.support import block, covering, dequantized, random_operand

pytestmark = pytest.mark.usefixtures("isa")


def test_cat():
    for rng in seeded(60):
        shape = [rng.choice((0, 1, 1, 2, 2)), rng.choice(CHANNELS), 5, 7][: rng.randint(2, 4)]
        dim = rng.choice((1, rng.randrange(-len(shape), len(shape))))
        dtype, _ = pick_encoding(rng, 0)
        operands = []
        for _ in range(rng.randint(1, 4)):
            shape[dim] = rng.choice((0, *CHANNELS[:9]))
            operands.append(random_operand(shape, dtype))
        real = torch.cat([dequantized(*operand) for operand in operands], dim)
        joined = operands[0][1]
        out = rng.choice((joined, covering(real, *pick_encoding(rng, real.dim()))))
        if joined.scale is not None:
            joined = joined._replace(
                scale=torch.cat([qparams.scale for _, qparams in operands]),
                zero_point=torch.cat([qparams.zero_point for _, qparams in operands]),
            )
        tensors = [relaid(rng, tensor)[0] for tensor, _ in operands]
        check_call(rng, "cat", (tensors, *joined, *out, dim), real, out, error=1e-6)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_cat_skips_an_empty_vector(device):
    tensors = [torch.ones(shape, dtype=torch.int8, device=device) for shape in (0, (2, 3), (2, 1))]
    assert ops.cat(tensors, *block(), *block(), 1).shape == (2, 4)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad(mode):
    for rng in seeded(30):
        axes = rng.randint(1, 3)
        shape = [rng.choice((0, 1, 1, 2, 2)), rng.choice(CHANNELS)]
        shape += [rng.randint(5, 9) for _ in range(axes)]
        pad = [rng.randint(-2, 3) for _ in range(2 * axes)]
        value = rng.choice((0.0, 0.7)) if mode == "constant" else 0.0
        if mode == "constant" and rng.random() < 0.3:
            pad += [1, 2]

        def reference(real, pad=pad, value=value):
            return functional.pad(real, pad, mode, value)

        check(rng, "pad", [pick_operand(rng, shape)], reference, pad, mode, value)


def test_padding_is_the_zero_point():
    qparams = block(0.5, -100)
    inp = torch.tensor([7], dtype=torch.int8)
    assert ops.pad(inp, *qparams, *qparams, [1, 2], "constant", 0.0).tolist() == [
        -100,
        7,
        -100,
        -100,
    ]
