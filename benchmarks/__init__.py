"""Timings of fused_quant beside its peers. Run `python -m benchmarks --help`."""

import os
import sys

# ONNX Runtime and OpenVINO report usage as they are imported, so this has to come first.
# OpenVINO uses a silent stub when its telemetry package cannot be imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
