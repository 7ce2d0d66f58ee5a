"""ONNX Runtime on QDQ models with uint8 activations and per-channel int8 weights."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnxruntime import quantization

from benchmarks.layer import INPUT_SCALE, ZERO_POINT, LayerRunner, QuantizedLayer
from benchmarks.prepared import Model, Prepared

# The transposes cancel those that ONNX Runtime puts around its channels-last kernel.
_LAYER_MODEL = """
<ir_version: 9, opset_import: ["": 19]>
layer (uint8[{shape.batch}, {shape.size}, {shape.size}, {shape.in_channels}] x)
   => (uint8[{shape.batch}, {shape.out_size}, {shape.out_size}, {shape.out_channels}] y) {{
  x_nchw = Transpose <perm = [0, 3, 1, 2]> (x)
  x_real = DequantizeLinear(x_nchw, x_scale, zero_point)
  w_real = DequantizeLinear <axis = 0> (w, w_scale, w_zero_point)
  b_real = DequantizeLinear <axis = 0> (b, b_scale)
  y_real = Conv <strides = {stride}, pads = {pads}, dilations = {dilation}, group = {groups}>
                (x_real, w_real, b_real)
  y_nchw = QuantizeLinear(y_real, y_scale, zero_point)
  y = Transpose <perm = [0, 2, 3, 1]> (y_nchw)
}}
"""


def _session(model: bytes | Path, threads: int, exact: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _layer_model(data: QuantizedLayer) -> bytes:
    stride, padding, dilation, groups = data.layer.geometry
    text = _LAYER_MODEL.format(
        shape=data.layer, stride=stride, pads=padding * 2, dilation=dilation, groups=groups
    )
    bias_scale = INPUT_SCALE * data.weight_scale
    constants = {
        "x_scale": np.float32(INPUT_SCALE),
        "y_scale": np.float32(data.out_scale),
        "zero_point": np.uint8(ZERO_POINT),
        "w": data.weight,
        "w_scale": data.weight_scale,
        "w_zero_point": np.zeros(data.layer.out_channels, np.int8),
        "b": (data.bias / bias_scale).round().int(),
        "b_scale": bias_scale,
    }
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    )
    return bytes(model.SerializeToString())


def layer_runner(data: QuantizedLayer, threads: int, exact: bool) -> LayerRunner:
    session = _session(_layer_model(data), threads, exact)
    binding = session.io_binding()
    binding.bind_cpu_input("x", data.input.permute(0, 2, 3, 1).numpy())
    binding.bind_output("y")
    run = partial(session.run_with_iobinding, binding)

    def result() -> torch.Tensor:
        run()
        return torch.from_numpy(binding.copy_outputs_to_cpu()[0]).permute(0, 3, 1, 2)

    return LayerRunner(run, result)


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: tuple[torch.Tensor, ...]) -> None:
        self._feeds = ({"image": image.numpy()} for image in images)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self._feeds, None)


def qdq_model(prepared: Prepared) -> Path:
    """The network as `quantize_static` leaves it."""

    def make(path: Path) -> None:
        exported, folded = path.with_name("float.onnx"), path.with_name("folded.onnx")
        module, example = prepared.network.module, prepared.calibration[:1]
        torch.onnx.export(module, example, exported, input_names=["image"], dynamo=False)
        quantization.quant_pre_process(exported, folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            path,
            _CalibrationReader(prepared.calibration),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )

    return prepared.file(f"qdq-{onnxruntime.__version__}.onnx", make)


def model_runner(prepared: Prepared, threads: int, exact: bool) -> Model:
    session = _session(qdq_model(prepared), threads, exact)
    return lambda image: torch.from_numpy(session.run(None, {"image": image.numpy()})[0])
