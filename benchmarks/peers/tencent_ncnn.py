"""One int8 layer of ncnn, with input and output left in ncnn's own packed layout."""

import struct
import tempfile
from pathlib import Path

import ncnn
import torch

from benchmarks.layer import INPUT_SCALE, ZERO_POINT, LayerRunner, QuantizedLayer

_PARAM_MAGIC = 7767517
_INT8_WEIGHTS_TAG = 0x000D4B38
_REQUANTIZED_OUTPUT = 101
_INT8_PACK = 8
_KEEP_PACKING = 1


def _param_text(data: QuantizedLayer) -> str:
    layer = data.layer
    kind = "Convolution" if layer.groups == 1 else "ConvolutionDepthWise"
    fields = (
        f"0={layer.out_channels} 1={layer.kernel} 2={layer.dilation} 3={layer.stride} "
        f"4={layer.padding} 5=1 6={data.weight.numel()} 7={layer.groups} 8={_REQUANTIZED_OUTPUT}"
    )
    return f"{_PARAM_MAGIC}\n2 2\nInput input 0 1 x\n{kind} layer 1 1 x y {fields}\n"


def _model_bytes(data: QuantizedLayer) -> bytes:
    weight = data.weight.numpy().tobytes()
    scales = torch.cat([data.distinct_weight_scales, torch.tensor([INPUT_SCALE, data.out_scale])])
    floats = torch.cat([data.bias, 1 / scales]).numpy().tobytes()
    return struct.pack("<I", _INT8_WEIGHTS_TAG) + weight + bytes(-len(weight) % 4) + floats


def layer_runner(data: QuantizedLayer, threads: int) -> LayerRunner:
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.load_param_mem(_param_text(data))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "layer.bin")
        path.write_bytes(_model_bytes(data))
        net.load_model(str(path))
    # ncnn's range is symmetric, and its VNNI kernels misread -128.
    signed = (data.input[0].int() - ZERO_POINT).clamp(min=-127).to(torch.int8).contiguous()
    plain = ncnn.Mat(signed.numpy()).clone()
    inp = ncnn.convert_packing(plain, _INT8_PACK, net.opt)

    def run() -> ncnn.Mat:
        extractor = net.create_extractor()
        extractor.input("x", inp)
        return extractor.extract("y", _KEEP_PACKING)[1]

    def result() -> torch.Tensor:
        unpacked = ncnn.convert_packing(run(), 1, net.opt)
        return torch.tensor(unpacked.numpy()).view(torch.int8).int()[None] + ZERO_POINT

    return LayerRunner(run, result)
