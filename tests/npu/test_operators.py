"""TOSA's other operators against the reference model."""

import numpy as np
import pytest

from fused_quant import tosa
from tests.npu.checks import check, draw, share_unclamped, zero_point

SIGNED = [np.int8, np.int16, np.int32]
RESCALE_TYPES = [
    *((source, result) for source in [*SIGNED, np.int64] for result in SIGNED),
    *((source, result) for source in (np.uint8, np.uint16) for result in SIGNED[:2]),
    *((source, result) for source in SIGNED[:2] for result in (np.uint8, np.uint16)),
]
RESCALE_MODES = [("SINGLE_ROUND", True), ("DOUBLE_ROUND", True), ("SINGLE_ROUND", False)]


def check_rescale(values, multiplier, shift, input_zp, output_zp, rounding_mode):
    return check(
        "rescale",
        input=values,
        multiplier=multiplier,
        shift=shift,
        input_zp=input_zp,
        output_zp=output_zp,
        scale32=multiplier.itemsize == 4,
        rounding_mode=rounding_mode,
        per_channel=multiplier.size > 1,
        input_unsigned=values.dtype.kind == "u",
        output_unsigned=output_zp.dtype.kind == "u",
    )


@pytest.mark.parametrize(("source", "result"), RESCALE_TYPES)
def test_rescale(source, result):
    rng = np.random.default_rng([ord(np.dtype(dtype).char) for dtype in (source, result)])
    values = draw(rng, source, 3, 5, 37) >> (16 if source == np.int64 else 0)
    bits = min(48, 8 * values.itemsize)
    for mode, scale32 in RESCALE_MODES[2 if source == np.int64 else 0 :]:
        # The model needs each value to be under 2^(shift - 1), and the result to fit int32.
        room = min(
            8 * np.dtype(result).itemsize - bits, 28 - bits if scale32 else min(30 - bits, 11)
        )
        scales = 2.0**room * rng.uniform(0.3, 1.1, rng.choice([1, 37]))
        constants = tosa.multiplier_and_shift(scales, scale32)
        zero_points = zero_point(rng, source), zero_point(rng, result)
        assert share_unclamped(check_rescale(values, *constants, *zero_points, mode)) > 0.15


@pytest.mark.parametrize("mode", ["SINGLE_ROUND", "DOUBLE_ROUND"])
def test_rescale_around_ties_for_every_shift(mode):
    shift = np.arange(2, 63)
    ties = np.arange(-7, 8, 2)[:, None] << np.clip(shift - 31, 0, 28)
    values = (ties + np.arange(-2, 3)[:, None, None]).clip(-(1 << shift - 1), (1 << shift - 1) - 1)
    multiplier = np.where(shift > 30, 2**30, 2 ** (shift - 1) + 2).astype(np.int32)
    zero = np.int32([0])
    check_rescale(values.astype(np.int32), multiplier, shift.astype(np.int8), zero, zero, mode)


def test_rescale_reads_signed_storage_as_unsigned_when_told():
    identity = {"multiplier": 4, "shift": 2}
    stored = np.int8([-128, -1, 0])
    wide = tosa.rescale(stored, **identity, input_zp=np.int8([-127]), input_unsigned=True)
    assert wide.tolist() == [-1, 126, -128]
    result = tosa.rescale(stored, **identity, output_zp=np.int16([-32768]), output_unsigned=True)
    np.testing.assert_array_equal(result, np.uint16([32640, 32767, 32768]), strict=True)


def test_multiplier_and_shift():
    scales = [0.5, 0.75, 1 - 2**-40, 3, 2**-40, 0]
    multiplier, shift = tosa.multiplier_and_shift(scales)
    assert multiplier.tolist() == [2**30, 3 * 2**29, 2**30, 3 * 2**29, 2**22, 0]
    assert shift.tolist() == [31, 31, 30, 29, 62, 31]
    multiplier, shift = tosa.multiplier_and_shift(0.1, scale32=False)
    assert (multiplier.dtype, multiplier.tolist(), shift.tolist()) == (np.int16, [26214], [18])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("dtype", SIGNED[:2])
def test_pools(dtype, seed):
    rng = np.random.default_rng(seed)
    kernel, stride = rng.integers(1, 7, 2), rng.integers(1, 4, 2)
    pad = rng.integers(0, kernel.repeat(2))
    sizes = rng.integers(5, 9, 2) * stride + kernel - pad[::2] - pad[1::2]
    values = draw(rng, dtype, 2, *sizes, [1, 3, 16, 21, 64, 75][seed])
    window = {"kernel": kernel.tolist(), "stride": stride.tolist(), "pad": pad.tolist()}
    check("max_pool2d", input=values, **window, nan_mode="PROPAGATE")
    zero_points = {role: zero_point(rng, dtype) // 4 for role in ("input_zp", "output_zp")}
    check("avg_pool2d", input=values, **zero_points, **window, acc_type="INT32")


@pytest.mark.parametrize(
    "scale", [(2, 1, 4, 2), (3, 2, 1, 3), (2048, 777, 2048, 1500), (1, 15, 33, 1)]
)
@pytest.mark.parametrize("mode", ["NEAREST", "BILINEAR"])
@pytest.mark.parametrize("dtype", SIGNED[:2])
def test_resize(dtype, mode, scale):
    rng = np.random.default_rng(scale)
    sizes, numerator, denominator = np.array([33, 7]), np.array(scale[::2]), np.array(scale[1::2])
    offset = rng.integers(-numerator, numerator)
    border = numerator - 1 - (sizes * numerator - 1 - offset) % denominator
    values = draw(rng, dtype, 2, *sizes, rng.choice([1, 3, 19]))
    shapes = {"offset": tuple(offset.tolist()), "border": tuple(border.tolist())}
    check("resize", input=values, scale=scale, **shapes, mode=mode)


def test_tables():
    rng = np.random.default_rng(0)
    check("table", input1=np.arange(-128, 128, dtype=np.int8), table=draw(rng, np.int8, 256))
    every_word = np.arange(-32768, 32768, dtype=np.int16).reshape(64, -1)
    check("table", input1=every_word, table=draw(rng, np.int16, 513) // 2)


@pytest.mark.parametrize("dtype", SIGNED[:2])
def test_clamp(dtype):
    values = draw(np.random.default_rng(0), dtype, 7, 45)
    limits = {"min_val": dtype(-100), "max_val": dtype(np.iinfo(dtype).max // 2)}
    check("clamp", input=values, **limits, nan_mode="IGNORE")


@pytest.mark.parametrize("dtype", SIGNED)
def test_negate_and_pad(dtype):
    rng = np.random.default_rng(0)
    values = draw(rng, dtype, 3, 5, 23).clip(-(2**31) + 1 if dtype == np.int32 else None, None)
    zero_points = {role: zero_point(rng, dtype) // 4 for role in ("input1_zp", "output_zp")}
    check("negate", input1=values, **zero_points)
    constant = np.array([np.iinfo(dtype).max - 2], dtype)
    check("pad", input1=values, padding=(1, 0, 0, 2, 3, 1), pad_const=constant)


def test_pad_booleans():
    padded = tosa.pad(np.array([False, True]), [[1, 2]], True)
    np.testing.assert_array_equal(padded, np.bool_([1, 0, 1, 1, 1]), strict=True)


@pytest.mark.parametrize(
    ("dtype", "shift"),
    [*((dtype, 0) for dtype in SIGNED), *((np.int32, s) for s in (1, 31, 40, 62))],
)
def test_mul(dtype, shift):
    rng = np.random.default_rng(shift)
    room = 16 if 0 < shift < 32 else 0
    first, second = draw(rng, dtype, 3, 1, 37) >> room, draw(rng, dtype, 1, 5, 37) >> room
    check("mul", input1=first, input2=second, shift=np.int8([shift]))


@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize("dtype", SIGNED)
def test_arithmetic_right_shift(dtype, rounds):
    values = draw(np.random.default_rng(0), dtype, 1, 77)
    amounts = np.arange(8 * values.itemsize, dtype=dtype)[:, None]
    check("arithmetic_right_shift", input1=values, input2=amounts, round=rounds)


def test_unpredictable_results_saturate(isa):
    extremes = np.int32([-(2**31), 2**31 - 1])
    assert tosa.negate(extremes).tolist() == [2**31 - 1, 1 - 2**31]
    assert tosa.mul(extremes, extremes[:1], 1).tolist() == [2**31 - 1, -(2**31)]
    assert tosa.mul(extremes, extremes[:1], 63).tolist() == [1, 0]
    assert tosa.rescale(extremes, 2**31 - 1, 2).tolist() == [-128, 127]
    assert tosa.rescale(np.int64([-(2**63), 2**62]), np.int16(2**14), 60).tolist() == [-2, 2]
