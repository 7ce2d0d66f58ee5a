"""Convolution with double rounding equals LiteRT's reference kernels."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from fused_quant import tosa
from tests.npu.checks import assert_everywhere, share_unclamped

CHANNELS = 24
INPUT_SCALE, INPUT_ZP = np.float32(0.05), -9
OUTPUT_SCALE, OUTPUT_ZP = np.float32(0.03), 5


def record(kind, **fields):
    value = getattr(schema, f"{kind}T")()
    vars(value).update(fields)
    return value


def tensor(array, buffer, scales, zero_point=0, axis=0):
    scales = np.atleast_1d(scales).tolist()
    quantization = record(
        "QuantizationParameters",
        scale=scales,
        zeroPoint=[zero_point] * len(scales),
        quantizedDimension=axis,
    )
    kind = getattr(schema.TensorType, array.dtype.name.upper())
    return record("Tensor", shape=array.shape, type=kind, buffer=buffer, quantization=quantization)


def run_litert(x, weight, bias, weight_scales, depthwise):
    """One layer with stride 1 and "same" padding."""
    options_name = "DepthwiseConv2DOptions" if depthwise else "Conv2DOptions"
    code = schema.BuiltinOperator.DEPTHWISE_CONV_2D if depthwise else schema.BuiltinOperator.CONV_2D
    operator = record(
        "Operator",
        inputs=[0, 1, 2],
        outputs=[3],
        builtinOptionsType=getattr(schema.BuiltinOptions, options_name),
        builtinOptions=record(options_name, strideH=1, strideW=1, depthMultiplier=1),
    )
    tensors = [
        tensor(x, 0, INPUT_SCALE, INPUT_ZP),
        tensor(weight, 1, weight_scales, axis=3 if depthwise else 0),
        tensor(bias, 2, INPUT_SCALE * weight_scales),
        tensor(x, 0, OUTPUT_SCALE, OUTPUT_ZP),
    ]
    contents = [None, weight.view(np.uint8).ravel(), bias.view(np.uint8)]
    model = record(
        "Model",
        version=3,
        operatorCodes=[
            record("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, version=3)
        ],
        subgraphs=[
            record("SubGraph", tensors=tensors, inputs=[0], outputs=[3], operators=[operator])
        ],
        buffers=[record("Buffer", data=data) for data in contents],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(3)


@pytest.mark.parametrize("depthwise", [False, True])
def test_double_rounding_is_litert_reference(depthwise):
    rng = np.random.default_rng(0)
    # Small sums take scales near 1, where rounding twice often differs from rounding once.
    x = rng.integers(INPUT_ZP - 9, INPUT_ZP + 10, (2, 20, 20, CHANNELS), np.int8)
    weight = rng.integers(-7, 8, (1 if depthwise else CHANNELS, 3, 3, CHANNELS), np.int8)
    bias = rng.integers(-99, 99, CHANNELS, np.int32)
    weight_scales = rng.uniform(0.02, 0.08, CHANNELS).astype(np.float32)
    expected = run_litert(x, weight, bias, weight_scales, depthwise)

    scales = weight_scales.astype(np.float64) * float(INPUT_SCALE) / float(OUTPUT_SCALE)
    constants = tosa.multiplier_and_shift(scales)

    def ours(rounding_mode):
        rescale = tosa.Rescale(*constants, output_zp=OUTPUT_ZP, rounding_mode=rounding_mode)
        if depthwise:
            filters = weight[0, ..., None]
            return tosa.depthwise_conv2d(x, filters, bias, INPUT_ZP, pad=1, rescale=rescale)
        return tosa.conv2d(x, weight, bias, INPUT_ZP, pad=1, rescale=rescale)

    assert share_unclamped(expected) > 0.9
    assert_everywhere(lambda: ours("DOUBLE_ROUND"), expected)
    assert np.mean(ours("SINGLE_ROUND") != expected) > 0.01
