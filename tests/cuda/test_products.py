import math

import pytest
import torch

from fused_quant.cuda import launch, products
from tests.cuda.device import DEVICE, assert_matches_cpu, call, moved
from tests.siblings.cases import BYTES, relaid, seeded
from tests.support import (
    FLOAT,
    FLOAT_TYPES,
    STORED_TYPES,
    block,
    covering,
    random_operand,
)

ops = torch.ops.fused_quant
UNIT = ([1], [0], [1], 1)

# The interpreter computes with NumPy, which warns of infinities that the formula means to have.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def kernels(monkeypatch):
    """Turns the Triton kernels on, and lists those that run."""
    names = []
    launches = launch.launches

    def recorded(layer):
        prepare, multiply = launches(layer)
        names.append(multiply.kernel.__name__)
        return prepare, multiply

    monkeypatch.setattr(launch, "launches", recorded)
    monkeypatch.setattr(products, "runs_triton", lambda device: True)
    return names


def random_shapes(rng):
    """An operator, the sizes of its input and weight, their channel axes, and its attributes."""
    name = rng.choice(
        ("convolution",) * 3 + ("convolution_channels_last", "convolution_transposed", "linear")
    )
    inputs, outputs = rng.choice((1, 3, 16, 32, 37, 64)), rng.choice((1, 5, 16, 40, 130))
    if name == "linear":
        return name, [*rng.choice(((), (70,), (2, 3))), inputs], [outputs, inputs], -1, 0, ()
    groups = rng.choice((1, 1, 1, 2, 3, 70))
    if groups > 1:
        depthwise = groups > 3 or rng.random() < 0.3
        inputs, outputs = (1, rng.choice((1, 1, 2))) if depthwise else (inputs, min(outputs, 16))
    axes = rng.choice((1, 2, 2, 2, 3))
    kernel, stride, dilation = (
        [rng.choice(choices) for _ in range(axes)] for choices in ((1, 2, 3), (1, 1, 2), (1, 1, 2))
    )
    padding = [rng.randint(0, 1) for _ in range(axes * rng.choice((1, 2)))]
    sizes = [
        max((k - 1) * d + 1, 3) + rng.randint(0, 6 // axes)
        for k, d in zip(kernel, dilation, strict=True)
    ]
    batch = rng.choice(([], [1], [2], [2]))
    attributes = (stride, padding, dilation, groups)
    if name == "convolution_channels_last":
        return (
            name,
            [*batch, *sizes, groups * inputs],
            [groups * outputs, *kernel, inputs],
            -1,
            0,
            attributes,
        )
    inp = [*batch, groups * inputs, *sizes]
    if name == "convolution":
        return name, inp, [groups * outputs, inputs, *kernel], len(batch), 0, attributes
    attributes = (stride, padding, [rng.randrange(s) for s in stride], dilation, groups)
    return (
        name,
        inp,
        [groups * inputs, outputs, *kernel],
        len(batch),
        0 if inputs == 1 else 1,
        attributes,
    )


def random_call(rng, shapes, inp, weight, out):
    """`inp`, `weight` and `out` are each a dtype and an axis."""
    name, inp_sizes, weight_sizes, channel, _, attributes = shapes
    x, x_block = random_operand(inp_sizes, *inp)
    w, w_block = random_operand(weight_sizes, *weight, symmetric=rng.random() < 0.5)
    x, w = relaid(rng, x)[0], relaid(rng, w)[0]
    real = getattr(ops, name)(x, w, None, *x_block, *w_block, *FLOAT, *FLOAT, *attributes)
    bias_type = rng.choice((torch.float32, torch.float32, torch.int32, torch.bfloat16, None))
    bias, bias_block = None, FLOAT
    if bias_type:
        bias, bias_block = random_operand([real.shape[channel]], bias_type, rng.choice((None, 0)))
    blocks = (*x_block, *w_block, *bias_block, *covering(real, *out))
    return name, (x, w, bias, *blocks, *attributes)


def test_kernels_give_the_bytes_of_the_cpu(kernels):
    # The interpreter truncates to bfloat16, where a GPU rounds.
    floats = FLOAT_TYPES if DEVICE == "cuda" else FLOAT_TYPES[:2]
    for rng in seeded(70):
        shapes = random_shapes(rng)
        channel, filter_axis = shapes[3:5]
        out_type = rng.choice(BYTES * 4 + (torch.int16, torch.uint16, *floats))
        inp = rng.choice(BYTES), None
        weight = rng.choice((torch.int8, *BYTES)), rng.choice((None, filter_axis, filter_axis))
        out = out_type, rng.choice((None, None, channel))
        assert_matches_cpu(*random_call(rng, shapes, inp, weight, out))
    assert len(kernels) == 70
    assert set(kernels) == {"gemm", "depthwise"}


def test_rare_integer_forms_give_the_bytes_of_the_cpu():
    for rng in seeded(150):
        shapes = random_shapes(rng)
        channel, rank = shapes[3], len(shapes[1])
        batched = rank == len(shapes[2]) and channel != 0
        inp = rng.choice(STORED_TYPES[:4]), rng.choice((None, 0)) if batched else None
        weight = rng.choice(BYTES), rng.choice((None, shapes[4]))
        out = rng.choice(STORED_TYPES + FLOAT_TYPES), rng.choice((None, rng.randrange(rank)))
        assert_matches_cpu(*random_call(rng, shapes, inp, weight, out))


def test_float_forms_are_as_close_as_float32():
    for rng in seeded(100):
        shapes = random_shapes(rng)
        inp, weight = (
            (rng.choice(STORED_TYPES + FLOAT_TYPES), rng.choice((None, rng.randrange(len(sizes)))))
            for sizes in shapes[1:3]
        )
        name, arguments = random_call(rng, shapes, inp, weight, (torch.float32, None))
        expected = getattr(ops, name)(*arguments)
        torch.testing.assert_close(
            call(name, moved(arguments)).cpu(), expected, rtol=1e-4, atol=1e-4
        )


def test_equal_scales_along_a_summed_axis_still_sum_integers(kernels):
    x, w = (torch.randint(-128, 128, (2, 5, 3, 3), dtype=torch.int8) for _ in range(2))
    equal = block([0.1] * 5, [3] * 5, axis=1)
    assert_matches_cpu("convolution", (x, w, None, *equal, *equal, *FLOAT, *FLOAT, *UNIT))
    assert kernels == ["gemm"]


@pytest.mark.parametrize("depth", [10922, 2**17 + 128])
def test_extreme_sums_are_exact_at_any_depth(kernels, depth):
    x, w = (torch.full((1, depth), -128, dtype=torch.int8) for _ in range(2))
    bias = torch.tensor([depth * 2.0**17])
    far = block(1.0, 127)
    result = assert_matches_cpu("linear", (x, w, bias, *far, *far, *FLOAT, *FLOAT))
    assert math.isclose(result.item(), x.numel() * 255**2 + bias.item(), rel_tol=1e-7)
    assert kernels == ["gemm"]


def test_ties_round_to_even(kernels):
    x = torch.tensor([[1], [3], [5], [-1], [-3], [-5]], dtype=torch.int8)
    w = torch.ones(1, 1, dtype=torch.int8)
    result = assert_matches_cpu("linear", (x, w, None, *block(), *block(), *FLOAT, *block(2.0, 1)))
    assert result.flatten().tolist() == [1, 3, 3, 1, -1, -1]


@pytest.mark.parametrize("through_triton", [True, False])
def test_the_formula_rounds_once(kernels, monkeypatch, through_triton):
    """4097 * 4097 and 4097 * 4099 are ties of float32, which the tiny biases decide."""
    monkeypatch.setattr(products, "runs_triton", lambda device: through_triton)
    x, w = torch.tensor([[241]], dtype=torch.uint8), torch.full((2, 1), 17, dtype=torch.int8)
    blocks = (*block(dtype=torch.uint8), *block([4097.0, 4099.0], axis=0), *FLOAT, *FLOAT)
    result = assert_matches_cpu("linear", (x, w, torch.tensor([1e-12, -1e-12]), *blocks))
    assert result.flatten().tolist() == [4097 * 4097 + 1, 4097 * 4099 - 1]


@pytest.mark.parametrize("out_scale", [1e-37, 1 / 16, 1e30])
def test_extreme_scales_and_biases(kernels, out_scale):
    x = torch.tensor([[-100], [0], [100]], dtype=torch.int8)
    w = torch.full((6, 1), 127, dtype=torch.int8)
    bias = torch.tensor([5, -4.5, 2, math.inf, math.nan, 0])
    scales = block([1e-9, 1e-9, 0, 1, 1, 1e30], axis=0)
    assert_matches_cpu("linear", (x, w, bias, *block(0.5), *scales, *FLOAT, *block(out_scale, -7)))


@pytest.mark.parametrize(("batch", "channels"), [(0, 3), (2, 0)])
def test_empty_tensors(kernels, batch, channels):
    x = torch.ones(batch, channels, 4, dtype=torch.int8)
    w = torch.ones(2, channels, 3, dtype=torch.int8)
    arguments = (x, w, torch.tensor([1.0, 2]), *block(), *block(), *FLOAT, *block(), *UNIT)
    assert_matches_cpu("convolution", arguments)


def test_writes_that_bypass_version_counters_are_seen(kernels):
    x, w = torch.ones(1, 2, dtype=torch.int8), torch.ones(1, 2, dtype=torch.int8)
    arguments = moved((x, w, None, *block(), *block(), *FLOAT, *FLOAT))
    assert call("linear", arguments).item() == 2
    arguments[1].data.fill_(3)
    arguments[3].data.fill_(5)
    assert call("linear", arguments).item() == 30


def test_bmm_gives_the_bytes_of_the_cpu():
    for rng in seeded(40):
        rows, depth, columns = (rng.randint(1, 40) for _ in range(3))
        a, a_block = random_operand((2, rows, depth), rng.choice(BYTES))
        b, b_block = random_operand(
            (2, depth, columns), rng.choice(BYTES), rng.choice((None, 2)), symmetric=True
        )
        real = ops.bmm(a, b, *a_block, *b_block, *FLOAT)
        out = covering(real, rng.choice(STORED_TYPES + FLOAT_TYPES), rng.choice((None, 1, 2)))
        assert_matches_cpu("bmm", (a, b, *a_block, *b_block, *out))
        floats = moved((a.float(), b.float(), *FLOAT, *FLOAT, *FLOAT))
        assert torch.equal(call("bmm", floats).cpu(), a.float() @ b.float())
