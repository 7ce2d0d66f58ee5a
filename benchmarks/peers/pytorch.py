"""PyTorch's own quantized kernels: FBGEMM, oneDNN, and the x86 engine that picks between them."""

import copy
from functools import partial
from pathlib import Path

import torch
from torch.ao.quantization import get_default_qconfig_mapping
from torch.ao.quantization.quantize_fx import convert_fx, prepare_fx

from benchmarks.layer import INPUT_SCALE, ZERO_POINT, LayerRunner, QuantizedLayer
from benchmarks.prepared import Model, Prepared


def layer_runner(data: QuantizedLayer, threads: int, engine: str) -> LayerRunner:
    torch.set_num_threads(threads)
    # The engine matters only when packing: the packed weights carry their own kernel.
    torch.backends.quantized.engine = engine
    zero_points = torch.zeros(data.layer.out_channels, dtype=torch.int64)
    weight = torch._make_per_channel_quantized_tensor(
        data.weight, data.weight_scale.double(), zero_points, 0
    )
    packed = torch.ops.quantized.conv2d_prepack(weight, data.bias, *data.layer.geometry)
    inp = torch._make_per_tensor_quantized_tensor(data.input, INPUT_SCALE, ZERO_POINT)
    run = partial(torch.ops.quantized.conv2d.new, inp, packed, data.out_scale, ZERO_POINT)
    return LayerRunner(run, lambda: run().int_repr())


def model_runner(prepared: Prepared, threads: int) -> Model:
    """FX-mode quantization, frozen as TorchScript so that no Python runs between layers."""

    def make(path: Path) -> None:
        example = prepared.calibration[:1]
        module = copy.deepcopy(prepared.network.module)
        observed = prepare_fx(module, get_default_qconfig_mapping("x86"), example)
        with torch.no_grad():
            for image in prepared.calibration:
                observed(image)
            torch.jit.freeze(torch.jit.trace(convert_fx(observed), example)).save(path)

    torch.set_num_threads(threads)
    torch.backends.quantized.engine = "x86"
    model: Model = torch.jit.load(prepared.file(f"x86-{torch.__version__}.pt", make))
    return model
