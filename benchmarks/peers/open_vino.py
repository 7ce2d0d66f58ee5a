"""OpenVINO, on the QDQ model that ONNX Runtime's quantizer makes."""

import openvino
import torch

from benchmarks.peers.onnx_runtime import qdq_model
from benchmarks.prepared import Model, Prepared


def model_runner(prepared: Prepared, threads: int) -> Model:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # Pinning would bind the calling thread, which every other runner shares.
        "ENABLE_CPU_PINNING": False,
    }
    compiled = openvino.Core().compile_model(qdq_model(prepared), "CPU", settings)
    request = compiled.create_infer_request()
    return lambda image: torch.from_numpy(request.infer(image.numpy(), share_inputs=True)[0])
