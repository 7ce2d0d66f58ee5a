"""What TOSA calls an error names its cause."""

import numpy as np
import pytest

from fused_quant import ascend, tosa

BYTES = np.zeros((1, 6, 6, 2), np.int8)
WORDS, SUMS, WIDE = (BYTES.astype(dtype) for dtype in (np.int16, np.int32, np.int64))
REALS = np.zeros((4, 6), np.float32)
WEIGHT = np.zeros((4, 3, 3, 2), np.int8)

CASES = [
    ("stride 2 must exactly divide 3", lambda: tosa.conv2d(BYTES, WEIGHT, stride=[2, 1])),
    ("stride must be between 1", lambda: tosa.conv2d(BYTES, WEIGHT, stride=0)),
    ("kernel spans 7", lambda: tosa.conv2d(BYTES, WEIGHT, dilation=3)),
    ("pad must be between 0", lambda: tosa.conv2d(BYTES, WEIGHT, pad=[-1, 1, 0, 0])),
    ("pad must have 4 values", lambda: tosa.conv2d(BYTES, WEIGHT, pad=[1, 1])),
    ("input_zp must be 0 for int16", lambda: tosa.conv2d(WORDS, WEIGHT, input_zp=1)),
    ("weight_zp must be between", lambda: tosa.conv2d(BYTES, WEIGHT, weight_zp=128)),
    ("input_zp must have one element", lambda: tosa.conv2d(BYTES, WEIGHT, input_zp=[1, 2])),
    ("bias has 3 values", lambda: tosa.conv2d(BYTES, WEIGHT, [1, 2, 3])),
    ("bias must be between", lambda: tosa.conv2d(WORDS, WEIGHT, 2**47)),
    ("bias must hold integers", lambda: tosa.conv2d(BYTES, WEIGHT, 0.5)),
    ("acc_type must be INT48", lambda: tosa.conv2d(WORDS, WEIGHT, acc_type="INT32")),
    ("dtype of input must be int8 or int16", lambda: tosa.conv2d(SUMS, WEIGHT)),
    ("input must have 5 axes", lambda: tosa.conv3d(BYTES, WEIGHT)),
    ("input has 2 channels", lambda: tosa.depthwise_conv2d(BYTES, WEIGHT)),
    ("out_pad must be above -3", lambda: tosa.transpose_conv2d(BYTES, WEIGHT, out_pad=-3)),
    ("rescale must be a tosa.Rescale", lambda: tosa.conv2d(BYTES, WEIGHT, rescale=0.5)),
    ("scale32 must be false", lambda: tosa.conv2d(WORDS, WEIGHT, rescale=tosa.Rescale(1, 9))),
    ("a and b must have sizes", lambda: tosa.matmul(BYTES[0], BYTES[0])),
    ("b_zp must be 0", lambda: tosa.matmul(WORDS[0], WORDS[0].swapaxes(1, 2), b_zp=1)),
    ("multiplier must be between 0", lambda: tosa.rescale(SUMS, -1, 9)),
    ("and 32767, got 32768", lambda: tosa.rescale(SUMS, 2**15, 9, scale32=False)),
    ("shift must be between 2 and 62", lambda: tosa.rescale(SUMS, 1, 63)),
    ("must have length 2", lambda: tosa.rescale(SUMS, 1, 9, per_channel=True)),
    ("per_channel needs", lambda: tosa.rescale(np.int32(1), 1, 9, per_channel=True)),
    ("scale32 must be false", lambda: tosa.rescale(WIDE, 1, 9)),
    ("needs scale32", lambda: tosa.rescale(SUMS, np.int16(1), 9, rounding_mode="DOUBLE_ROUND")),
    ("rounding_mode must be one of", lambda: tosa.rescale(SUMS, 1, 9, rounding_mode="UP")),
    ("input_zp must be 0 for int32", lambda: tosa.rescale(SUMS, 1, 9, 1)),
    ("output_zp must be 0 or 32768", lambda: tosa.rescale(BYTES, 1, 9, 0, np.uint16(1))),
    ("both be set", lambda: tosa.rescale(BYTES, 1, 9, input_unsigned=True, output_unsigned=True)),
    ("8 or 16 bits on both sides", lambda: tosa.rescale(SUMS, 1, 9, output_unsigned=True)),
    ("input_unsigned cannot be True", lambda: tosa.rescale(SUMS, 1, 9, input_unsigned=True)),
    ("scale must be finite", lambda: tosa.multiplier_and_shift(float("nan"))),
    ("too large for a multiplier", lambda: tosa.multiplier_and_shift(2.0**29)),
    ("less than kernel", lambda: tosa.max_pool2d(BYTES, kernel=2, pad=[0, 2, 0, 0])),
    ("must exactly divide", lambda: tosa.avg_pool2d(BYTES, kernel=3, stride=2)),
    ("output_zp must be 0", lambda: tosa.avg_pool2d(WORDS, 0, 1, kernel=2)),
    ("numerator in scale", lambda: tosa.resize(BYTES, [2049, 1, 1, 1], mode="NEAREST")),
    ("denominator in scale", lambda: tosa.resize(BYTES, [1, 16, 1, 1], mode="NEAREST")),
    ("must exactly divide", lambda: tosa.resize(BYTES, [1, 2, 1, 1], mode="NEAREST")),
    ("offset must be", lambda: tosa.resize(BYTES, [2, 1, 2, 1], [-3, 0], mode="BILINEAR")),
    ("border must be", lambda: tosa.resize(BYTES, [2, 1, 2, 1], [0, 0], [0, 2], mode="BILINEAR")),
    ("table must have 513", lambda: tosa.table(WORDS, np.zeros(256, np.int16))),
    ("above max_val", lambda: tosa.clamp(BYTES, 2, 1)),
    ("input1_zp must be 0", lambda: tosa.negate(WORDS, 1)),
    ("padding must be between 0", lambda: tosa.pad(BYTES, [0] * 7 + [-1])),
    ("pad_const must be between", lambda: tosa.pad(BYTES, [0] * 8, 128)),
    ("shift must be 0 for int8", lambda: tosa.mul(BYTES, BYTES, 1)),
    ("input2 must have 4 axes", lambda: tosa.mul(BYTES, BYTES[0])),
    ("do not broadcast", lambda: tosa.mul(BYTES, WEIGHT)),
    ("between 0 and 7", lambda: tosa.arithmetic_right_shift(BYTES, BYTES + 8)),
    ("between 0 and 31", lambda: tosa.arithmetic_right_shift(SUMS, SUMS - 1)),
    ("dtype of x must be", lambda: ascend.quantize(BYTES, 1)),
    ("scale must be finite", lambda: ascend.quantize(REALS, np.inf)),
    ("offset has sizes", lambda: ascend.quantize(REALS, 1, np.ones(4))),
    (r"broadcast to \[4, 2\]", lambda: ascend.quantize(REALS, np.ones((4, 3)), group_size=4)),
    ("round_mode must be one of", lambda: ascend.quantize(REALS, 1, round_mode="ODD")),
]


@pytest.mark.parametrize(("message", "call"), CASES, ids=[message for message, _ in CASES])
def test_bad_input_names_its_cause(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_an_empty_batch_gives_an_empty_result():
    empty = BYTES[:0]
    assert tosa.conv2d(empty, WEIGHT).shape == (0, 4, 4, 4)
    assert tosa.avg_pool2d(empty, kernel=2).shape == (0, 5, 5, 2)
    assert tosa.resize(empty, [2, 1, 2, 1], mode="NEAREST").shape == (0, 11, 11, 2)
    assert tosa.rescale(empty, [1, 1], [9, 9]).shape == empty.shape
    assert ascend.quantize(REALS[:0], 1, group_size=4).shape == (0, 6)
