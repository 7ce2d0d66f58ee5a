"""TOSA's convolutions and matrix product against the reference model."""

import contextlib

import numpy as np
import pytest
import torch

import fused_quant
from benchmarks.peers.tosa_model import Node, runner
from fused_quant import tosa
from tests.npu.checks import assert_everywhere, check, draw, share_unclamped, zero_point

OPERATORS = ("conv2d", "depthwise_conv2d", "conv3d", "transpose_conv2d")


def random_convolution(rng, operator, dtype, bias_limit):
    axes = 3 if operator == "conv3d" else 2
    kernel, stride, dilation = rng.integers(1, 4, (3, axes))
    channels, outputs = int(rng.choice([1, 3, 8, 21])), int(rng.choice([1, 5, 16, 35, 70]))
    sizes = rng.integers(2, 14 - 3 * axes, axes)
    if operator == "transpose_conv2d":
        sizes += 2
        pad = rng.integers(1 - kernel.repeat(2), 5)
        geometry = {"out_pad": pad.tolist(), "stride": stride.tolist()}
    else:
        pad = rng.integers(0, 3, 2 * axes)
        sizes = sizes * stride + (kernel - 1) * dilation + 1 - pad[::2] - pad[1::2]
        sizes += 4 * stride * (sizes < 1)
        geometry = {"pad": pad.tolist(), "stride": stride.tolist(), "dilation": dilation.tolist()}
    weight_shape = (outputs, *kernel, channels)
    if operator == "depthwise_conv2d":
        weight_shape = (*kernel, channels, rng.integers(1, 4))
        outputs = channels * weight_shape[-1]
    wide = dtype == np.int16
    bias = rng.integers(-bias_limit, bias_limit, rng.choice([1, outputs, outputs]))
    return {
        "input": draw(rng, dtype, rng.integers(1, 3), *sizes, channels),
        "weight": draw(rng, np.int8, *weight_shape),
        "bias": bias.astype(np.int64 if wide else np.int32),
        "input_zp": zero_point(rng, dtype),
        "weight_zp": zero_point(rng, np.int8) * np.int8(rng.integers(2)),
        "acc_type": "INT48" if wide else "INT32",
        **geometry,
    }


def scaling(rng, sums, dtype, scales, rounding_mode="SINGLE_ROUND", scale32=True):
    multiplier, shift = tosa.multiplier_and_shift(scales, scale32)
    return {
        "multiplier": multiplier,
        "shift": shift,
        "input_zp": np.zeros(1, sums.dtype),
        "output_zp": zero_point(rng, dtype) // 4,
        "scale32": scale32,
        "rounding_mode": rounding_mode,
        "per_channel": multiplier.size > 1,
        "output_unsigned": False,
    }


def chained(operator, arguments, rescale):
    """The fused call, and what the model makes of the two operators in turn."""
    function = getattr(tosa, operator)

    def fused():
        return function(**arguments, rescale=tosa.Rescale(**rescale))

    first = Node(operator, arguments, function(**arguments))
    return fused, runner(first, Node("rescale", {**rescale, "input_unsigned": False}, fused()))()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("operator", OPERATORS)
def test_sums(operator, dtype, seed):
    limit = 2**31 - 2**26 if dtype == np.int8 else 2**47 - 2**34
    check(operator, **random_convolution(np.random.default_rng(seed), operator, dtype, limit))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("dtype", "output_dtype", "rounding_mode", "scale32"),
    [
        (np.int8, np.int8, "SINGLE_ROUND", True),
        (np.int8, np.int8, "DOUBLE_ROUND", True),
        (np.int8, np.int8, "SINGLE_ROUND", False),
        (np.int8, np.int16, "DOUBLE_ROUND", True),
        (np.int16, np.int16, "SINGLE_ROUND", False),
        (np.int16, np.int8, "SINGLE_ROUND", False),
    ],
)
@pytest.mark.parametrize("operator", OPERATORS)
def test_fused_rescale(operator, dtype, output_dtype, rounding_mode, scale32, seed):
    rng = np.random.default_rng([seed, OPERATORS.index(operator), scale32, len(rounding_mode)])
    arguments = random_convolution(rng, operator, dtype, 1000)
    sums = getattr(tosa, operator)(**arguments)
    spread = rng.uniform(0.7, 1.4, sums.shape[-1] if seed else 1)
    scales = np.iinfo(output_dtype).max / np.abs(sums).max() * spread
    rescale = scaling(rng, sums, output_dtype, scales, rounding_mode, scale32)
    fused, expected = chained(operator, arguments, rescale)
    assert share_unclamped(expected) > 0.5
    assert_everywhere(fused, expected)


@pytest.mark.parametrize("largest", [0.375, 0.75, 3])
@pytest.mark.parametrize("operator", ["conv2d", "depthwise_conv2d"])
def test_ties_on_every_kernel(operator, largest):
    """Small sums and short multipliers land on ties, where the two roundings disagree."""
    rng = np.random.default_rng(0)
    shape = (37, 3, 3, 37) if operator == "conv2d" else (3, 3, 37, 1)
    arguments = {
        "input": rng.integers(-3, 4, (1, 9, 11, 37), np.int8),
        "weight": rng.integers(-3, 4, shape, np.int8),
        "bias": rng.integers(-9, 9, 37, np.int32),
        "input_zp": np.int8([1]),
        "weight_zp": np.int8([0]),
        "pad": [1, 0, 2, 1],
        "stride": [1, 1],
        "dilation": [1, 1],
        "acc_type": "INT32",
    }
    scales = np.resize([largest, 1 / 4, 1 / 8, 3 / 32, 0, 1e-12], 37)
    results = []
    for mode in ("SINGLE_ROUND", "DOUBLE_ROUND"):
        rescale = scaling(rng, arguments["bias"], np.int8, scales, mode)
        fused, expected = chained(operator, arguments, {**rescale, "output_zp": np.int8([-5])})
        results.append(expected)
        for isa in fused_quant.available_isas():
            with fused_quant.forced(isa=isa):
                kernels = fused_quant.convolution_kernels()
            outcomes = []
            for kernel in kernels:
                # A kernel that does not apply refuses.
                with fused_quant.forced(isa=isa, kernel=kernel), contextlib.suppress(RuntimeError):
                    outcomes.append(np.array_equal(fused(), expected))
            assert outcomes and all(outcomes)
    assert np.mean(results[0] != results[1]) > 0.03


@pytest.mark.parametrize("operator", OPERATORS)
def test_int4_weights(operator):
    rng = np.random.default_rng(0)
    arguments = random_convolution(rng, operator, np.int8, 1000)
    arguments["weight"] = rng.integers(-7, 8, arguments["weight"].shape, np.int8)
    arguments["weight_zp"] = np.int8([0])
    function = getattr(tosa, operator)
    node = Node(operator, arguments, function(**arguments), int4=("weight", "weight_zp"))
    assert_everywhere(lambda: function(**arguments), runner(node)())


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (2, 7, 19, 5), (1, 30, 700, 67)])
def test_matmul(dtype, sizes):
    rng = np.random.default_rng(0)
    batch, rows, depth, columns = sizes
    a, b = draw(rng, dtype, batch, rows, depth), draw(rng, dtype, batch, depth, columns)
    a[:, 0], b[..., 0] = np.iinfo(dtype).min, np.iinfo(dtype).min
    check("matmul", a=a, b=b, a_zp=zero_point(rng, dtype), b_zp=zero_point(rng, dtype))


def test_sums_past_the_accumulator_saturate(isa):
    x, weight = np.int8([-100, 1, 100]).reshape(1, 1, 3, 1), np.ones((2, 1, 1, 1), np.int8)
    top = 2**31 - 1
    sums = tosa.conv2d(x, weight, [top - 5, 5 - top])
    assert sums[0, 0].T.tolist() == [[top - 105, top - 4, top], [~top, 6 - top, 105 - top]]


@pytest.mark.parametrize("operator", OPERATORS)
def test_changed_constants_are_noticed(operator):
    arguments = random_convolution(np.random.default_rng(1), operator, np.int8, 1000)
    function = getattr(tosa, operator)
    function(**arguments)
    held = fused_quant.cache_bytes()
    function(**arguments)
    assert fused_quant.cache_bytes() == held > 0
    for role in ("weight", "bias"):
        arguments[role] //= 2
        np.testing.assert_array_equal(
            function(**arguments), function(**{**arguments, role: arguments[role].copy()})
        )
    check(operator, **arguments)


def test_threads_and_large_layers():
    rng = np.random.default_rng(0)
    x, weight = draw(rng, np.int8, 1, 40, 40, 48), draw(rng, np.int8, 80, 3, 3, 48)
    planes = [torch.from_numpy(array).permute(0, 3, 1, 2).double() for array in (x, weight)]
    expected = torch.conv2d(planes[0] - 7, planes[1] + 3, padding=1).permute(0, 2, 3, 1).int()
    constants = tosa.multiplier_and_shift(rng.uniform(1e-4, 3e-4, 80))
    rescale = tosa.Rescale(*constants, rounding_mode="DOUBLE_ROUND")
    torch.set_num_threads(3)
    assert_everywhere(lambda: tosa.conv2d(x, weight, None, 7, -3, pad=1), expected.numpy())
    assert_everywhere(
        lambda: tosa.conv2d(x, weight, None, 7, -3, pad=1, rescale=rescale),
        tosa.rescale(expected, *constants, rounding_mode="DOUBLE_ROUND"),
    )
