"""The plain PyTorch forms of the sibling operators against the C++ kernels."""

import pytest
import torch

from fused_quant import cuda
from fused_quant.operators.schemas import schemas
from tests.cuda.device import assert_matches_cpu
from tests.siblings.cases import BYTES, pick_encoding, pick_operand, seeded
from tests.support import FLOAT, block, covering, random_operand


def image(rng, axes=2):
    sizes = [rng.randint(3, 9) for _ in range(axes)]
    return pick_operand(rng, [*rng.choice(([], [2])), rng.choice((1, 3, 17)), *sizes])


def unary(rng, name):
    inp, qparams = image(rng, rng.randint(0, 3))
    return (inp, *qparams), ()


def binary(rng, name):
    inp, qparams = image(rng)
    other, other_qparams = pick_operand(rng, [rng.choice((1, size)) for size in inp.shape[1:]])
    alpha = (rng.choice((1.0, -0.3)),) if name == "add" else ()
    return (inp, other, *qparams, *other_qparams), alpha


def lookup_table(rng, name):
    inp, qparams = random_operand([2, 3, 5], rng.choice((*BYTES, torch.int16, torch.uint16)))
    table, table_qparams = pick_operand(rng, [256 ** inp.element_size()])
    return (inp, table, *qparams, *table_qparams), ()


def windowed(rng, name):
    axes = 3 if "3d" in name else 2
    inp, qparams = image(rng, axes)

    def draw(low, high):
        return [rng.randint(low, high) for _ in range(rng.choice((1, axes)))]

    def flag():
        return rng.random() < 0.5

    window = (draw(2, 3), rng.choice(([], draw(1, 3))), draw(0, 1))
    size, factors = rng.choice(((draw(1, 14), None), (None, [rng.choice((0.5, 1.7, 2.0, 2.05))])))
    attributes = {
        "max": (*window, draw(1, 2) if min(inp.shape[-axes:]) > 4 else [1], flag()),
        "avg": (*window, flag(), flag(), rng.choice((None, None, 5))),
        "adaptive": (draw(1, 7),),
        "upsample": (size, flag(), factors) if "bilinear" in name else (size, factors),
    }
    return (inp, *qparams), attributes[name.partition("_")[0]]


def unpool(rng, name):
    inp, qparams = image(rng)
    return (inp, torch.randint(42, inp.shape), *qparams), ([6, 7],)


def cat(rng, name):
    dtype, dim = pick_encoding(rng, 0)[0], rng.choice((-2, 1))
    parts = [random_operand([2, rng.randint(0, 4), 3], dtype) for _ in range(3)]
    tensors, blocks = zip(*parts, strict=True)
    qparams = blocks[0]
    if qparams.scale is not None and rng.random() < 0.7:
        qparams = block(
            [q.scale.item() for q in blocks], [q.zero_point.item() for q in blocks], dtype
        )
    return (list(tensors), *qparams), (dim,)


def pad(rng, name):
    inp, qparams = image(rng)
    amounts = [rng.randint(-1, 2) for _ in range(rng.choice((2, 4)))]
    mode = rng.choice(("constant", "reflect", "replicate", "circular"))
    return (inp, *qparams), (amounts, mode, rng.uniform(-1, 1))


CASES = {
    **dict.fromkeys(("relu", "hardswish", "quantize", "dequantize", "requantize"), unary),
    **{name: windowed for name in schemas() if "pool" in name or "upsample" in name},
    "add": binary,
    "mul": binary,
    "lookup_table": lookup_table,
    "max_unpool2d": unpool,
    "cat": cat,
    "pad": pad,
}


def test_every_operator_is_implemented():
    assert CASES.keys() == cuda.siblings.OPERATORS.keys()
    assert CASES.keys() | cuda.products.OPERATORS.keys() == schemas().keys()


@pytest.mark.parametrize("name", CASES)
def test_the_bytes_of_the_cpu(name):
    for rng in seeded(60):
        operands, attributes = CASES[name](rng, name)
        real = assert_matches_cpu(name, (*operands, *FLOAT, *attributes))
        out = covering(real, *pick_encoding(rng, real.dim()))
        assert_matches_cpu(name, (*operands, *out, *attributes))


def test_equal_qparams_copy_every_int32():
    inp, qparams = (
        torch.tensor([2**31 - 1, 1 - 2**31], dtype=torch.int32),
        block(0.3, 5, torch.int32),
    )
    assert torch.equal(assert_matches_cpu("requantize", (inp, *qparams, *qparams)), inp)


@pytest.mark.parametrize("scale", [1e-44, 1e-8, 1.0])
def test_extreme_values_and_scales(scale):
    inp = torch.tensor([0, 0.5, 2.5, 2.0**32, torch.inf, -torch.inf, torch.nan])
    for dtype in (torch.uint8, torch.int32):
        assert_matches_cpu("quantize", (inp, *FLOAT, *block(scale, 1, dtype)))
    pixels = torch.tensor([[[1, -1, 0, 1], [0, 0, 0, 0]]], dtype=torch.int8)
    assert_matches_cpu("adaptive_avg_pool2d", (pixels, *block(), *block(scale), [1, 2]))
