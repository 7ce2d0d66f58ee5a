"""The node test vectors in the ONNX wheel, for the operators and integer types that we have."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx.backend.test.loader import load_model_tests

import fused_quant
from fused_quant import QParams
from tests.support import FLOAT, block

FOLDERS = {case.name: Path(case.model_dir) for case in load_model_tests(kind="node")}
VARIANTS = ["", "_axis", "_int16", "_uint16"]
CONVERSIONS = [
    *(
        f"quantizelinear{variant}"
        for variant in [*VARIANTS, "_blocked_asymmetric", "_blocked_symmetric"]
    ),
    *(f"dequantizelinear{variant}" for variant in [*VARIANTS, "_blocked"]),
]


def load(name):
    """The attributes, the inputs and the expected output."""
    folder = FOLDERS[f"test_{name}"]
    node = onnx.load(folder / "model.onnx").graph.node[0]
    attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    files = sorted(folder.glob("test_data_set_0/*.pb"))
    *inputs, output = (onnx.numpy_helper.to_array(onnx.load_tensor(file)).copy() for file in files)
    return attributes, inputs, output


def padding(attributes):
    top, left, bottom, right = attributes.get("pads", [0] * 4)
    return [top, bottom, left, right]


def test_qlinearconv(isa):
    attributes, (x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero), y = load("qlinearconv")
    result = fused_quant.convolution(
        x,
        w,
        inp_qparams=QParams(x_scale, x_zero),
        weight_qparams=QParams(w_scale, w_zero, axis=0),
        out_qparams=QParams(y_scale, y_zero, dtype=y.dtype),
        padding=padding(attributes),
    )
    np.testing.assert_array_equal(result, y, strict=True)


@pytest.mark.parametrize("name", ["convinteger_with_padding", "convinteger_without_padding"])
def test_convinteger(isa, name):
    attributes, (x, w, x_zero, *w_zero), y = load(name)
    result = fused_quant.convolution(
        x,
        w,
        inp_qparams=QParams(1.0, x_zero),
        weight_qparams=QParams(1.0, *w_zero, axis=0),
        out_qparams=QParams(1.0, dtype=np.int32),
        padding=padding(attributes),
    )
    np.testing.assert_array_equal(result, y, strict=True)


@pytest.mark.parametrize("name", CONVERSIONS)
def test_quantize_and_dequantize(isa, name):
    attributes, inputs, y = load(name)
    x, scale, *zero_point = map(torch.from_numpy, inputs)
    expected = torch.from_numpy(y)
    zero_point = zero_point[0].long() if zero_point else torch.zeros_like(scale, dtype=torch.int64)
    axis = attributes.get("axis", 1) if scale.numel() > 1 else None
    if "block_size" in attributes:
        # Blocks amount to qparams for every element of a flat tensor.
        scale, zero_point = (
            values.repeat_interleave(attributes["block_size"], axis)
            for values in (scale, zero_point)
        )
        x, expected, axis = x.flatten(), expected.flatten(), 0
    if x.is_floating_point():
        qparams = block(scale, zero_point, expected.dtype, axis)
        result = torch.ops.fused_quant.quantize(x, *FLOAT, *qparams)
    else:
        result = torch.ops.fused_quant.dequantize(
            x, *block(scale, zero_point, x.dtype, axis), *FLOAT
        )
    np.testing.assert_array_equal(result.numpy(), expected.numpy(), strict=True)
