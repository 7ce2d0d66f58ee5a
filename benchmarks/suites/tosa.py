"""TOSA's convolution beside its reference model and our float formula, and the quantizers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.ao.quantization.fx import _decomposed  # noqa: F401  (registers quantized_decomposed)

from benchmarks import report
from benchmarks.layer import INPUT_SCALE, ZERO_POINT, Layer, QuantizedLayer
from benchmarks.layer_sets import MAIN_LAYERS
from benchmarks.options import Options
from benchmarks.peers import tosa_model
from benchmarks.report import OURS, Table
from benchmarks.timing import Runner, take_turns, timed
from fused_quant import ascend, tosa

MODEL = "reference model"
FLOAT_FORMULA = "float formula"
ROUNDING = "DOUBLE_ROUND"
QUANTIZED_SIZES = ((64, 768), (512, 768), (2048, 4096))


class TosaLayer:
    """A benchmark layer as a TOSA convolution and rescale."""

    def __init__(self, layer: Layer) -> None:
        source = QuantizedLayer(layer)
        signed = (source.input.int() - ZERO_POINT).to(torch.int8)
        self.float_formula = source.our_runner(signed).run
        self.operator = "conv2d" if layer.groups == 1 else "depthwise_conv2d"
        order = (0, 2, 3, 1) if layer.groups == 1 else (2, 3, 0, 1)
        unit = INPUT_SCALE * source.weight_scale.double()
        # TOSA has no padding that goes unread.
        after = layer.padding - (layer.size - 1) % layer.stride
        self.arguments = {
            "input": signed.permute(0, 2, 3, 1).numpy(),
            "weight": source.weight.permute(order).contiguous().numpy(),
            "bias": (source.bias / unit).round().int().numpy(),
            "input_zp": np.int8([0]),
            "weight_zp": np.int8([0]),
            "pad": [layer.padding, after] * 2,
            "stride": [layer.stride] * 2,
            "dilation": [layer.dilation] * 2,
            "acc_type": "INT32",
        }
        multiplier, shift = tosa.multiplier_and_shift(unit / source.out_scale)
        self.rescale = {
            "multiplier": multiplier,
            "shift": shift,
            "input_zp": np.int32([0]),
            "output_zp": np.int8([0]),
            "scale32": True,
            "rounding_mode": ROUNDING,
            "per_channel": True,
            "output_unsigned": False,
        }
        self.sums = partial(getattr(tosa, self.operator), **self.arguments)
        self.fused = partial(self.sums, rescale=tosa.Rescale(**self.rescale))

    def model(self) -> Runner:
        return tosa_model.runner(
            tosa_model.Node(self.operator, self.arguments, self.sums()),
            tosa_model.Node("rescale", {**self.rescale, "input_unsigned": False}, self.fused()),
        )


def convolutions(options: Options, threads: int) -> Table | None:
    times, failures = {}, []
    for layer in MAIN_LAYERS:
        if layer.groups not in (1, layer.in_channels) or not options.selects(str(layer), "main"):
            continue
        case = TosaLayer(layer)
        runners = {OURS: case.fused, "sums alone": case.sums, FLOAT_FORMULA: case.float_formula}
        times[str(layer)] = take_turns(runners, threads, options.effort)
        # One run of the model is long enough to time.
        expected, times[str(layer)][MODEL] = timed(case.model())
        if not np.array_equal(case.fused(), expected):
            failures.append(f"{layer} differs from the {MODEL}")
    if not times:
        return None
    title = f"Convolution and rescale with {ROUNDING}, {report.threads_label(threads)}"
    table = report.comparison(title, times, [MODEL])
    ratios = report.speedups(times, OURS, [FLOAT_FORMULA])
    for row, ratio in zip(table.rows, ratios.values(), strict=True):
        row[f"speed over the {FLOAT_FORMULA}"] = ratio
    table.notes.append(report.summarize(f"Speed over our {FLOAT_FORMULA}", ratios))
    table.failures = failures
    return table


def quantizers(x: torch.Tensor, axis: int | None) -> dict[str, Runner]:
    """The same int8 values from each: the scales are powers of two, so their inverses are exact."""
    count = 1 if axis is None else x.shape[axis]
    scale = 2.0 ** -(4 + torch.arange(count) % 3)
    zero = torch.zeros(count, dtype=torch.int64)
    decomposed = torch.ops.quantized_decomposed
    if axis is None:
        qparams = (scale.item(), 0)
        peers = torch.quantize_per_tensor, decomposed.quantize_per_tensor.default
    else:
        qparams = (scale, zero, axis)
        peers = torch.quantize_per_channel, decomposed.quantize_per_channel.default
    blocks = (None, None, torch.float32, 0, 0, None, scale, zero, torch.int8, -128, 127, axis)
    return {
        "ascend.quantize": partial(
            ascend.quantize, x, 1 / (scale[:, None] if axis == 0 else scale)
        ),
        "quantize": partial(torch.ops.fused_quant.quantize.default, x, *blocks),
        "torch.quantize_per_*": partial(peers[0], x, *qparams, torch.qint8),
        "quantized_decomposed": partial(peers[1], x, *qparams, -128, 127, torch.int8),
    }


def quantization(options: Options, threads: int) -> Table | None:
    times, failures, names = {}, [], []
    for rows, columns in QUANTIZED_SIZES:
        for granularity, axis in {"tensor": None, "channel": 1, "token": 0}.items():
            case = f"{rows}x{columns} per {granularity}"
            if not options.selects(case, "main"):
                continue
            runners = quantizers(torch.randn(rows, columns), axis)
            names = list(runners)
            times[case] = take_turns(runners, threads, options.effort)
            expected = runners[names[-1]]()
            failures += [
                f"{name}, {case}" for name in names[:2] if not runners[name]().equal(expected)
            ]
    if not times:
        return None
    title = f"float32 to int8, {report.threads_label(threads)}"
    table = report.comparison(title, times, peers=names[2:], ours=names[:2])
    table.failures = failures
    return table


def run(options: Options) -> Iterator[Table]:
    for threads in options.threads:
        torch.set_num_threads(threads)
        yield from filter(None, (part(options, threads) for part in (convolutions, quantization)))
