"""Whole networks at batch 1 beside every peer: time, accuracy, and what preparing them costs."""

import copy
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch

import fused_quant
from benchmarks import models
from benchmarks.chart import draw_speedups
from benchmarks.memory import peak_megabytes
from benchmarks.options import Options
from benchmarks.peers import onnx_runtime, open_vino, pytorch, xnnpack
from benchmarks.prepared import Model, Prepared
from benchmarks.report import OURS, Row, Table, comparison, speedups, threads_label
from benchmarks.timing import Effort, take_turns, timed

PEERS: dict[str, Callable[[Prepared, int], Model]] = {
    "torch x86": pytorch.model_runner,
    "XNNPACK": xnnpack.model_runner,
    "ORT": partial(onnx_runtime.model_runner, exact=False),
    "ORT exact": partial(onnx_runtime.model_runner, exact=True),
    "OpenVINO": open_vino.model_runner,
}
_PEERS_HELD_TO_AVX2 = ("torch x86", "OpenVINO")
# OpenVINO 2026.5 ends the process with a segmentation fault while it compiles this QDQ model.
_PEER_CRASHES = {("densenet121", "OpenVINO")}

_STOCK_COMPILED = "stock, compiled"
_STOCK_FUSED = "stock, fused"
_LEGEND = (
    f'"{OURS}" is `compile(quantize(...))`. "stock" is the per-channel program from ExecuTorch\'s '
    "XNNPACK quantizer, after `compile` or only `fuse`. Float is eager and channels-last. "
    "A peer's cell is empty if it crashes on that model."
)
_LARGE_BATCH = 16
# One-step differences from the q/dq program grow through a deep net, in either direction.
_SQNR_TOLERANCE_DB = 2.0


@dataclass
class _Result:
    """All that is measured on one network."""

    name: str
    pretrained: bool
    times: dict[int, dict[str, float]] = field(default_factory=dict)
    sqnr: dict[str, float] = field(default_factory=dict)
    costs: Row = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def check_against(self, unfused: dict[str, float]) -> None:
        """Our runners must be as accurate as the q/dq programs that they came from."""
        self.failures += [
            f"{self.name} ({name}) has {self.sqnr[name]:.1f} dB, its q/dq program {wanted:.1f} dB"
            for name, wanted in unfused.items()
            if not self.sqnr[name] >= wanted - _SQNR_TOLERANCE_DB
        ]


def _peer_names(options: Options) -> Sequence[str]:
    return _PEERS_HELD_TO_AVX2 if options.avx2 else tuple(PEERS)


def _peer_models(prepared: Prepared, threads: int, options: Options) -> dict[str, Model]:
    return {
        name: PEERS[name](prepared, threads)
        for name in _peer_names(options)
        if (prepared.network.name, name) not in _PEER_CRASHES
    }


def _sqnr(model: Model, images: torch.Tensor, expected: torch.Tensor) -> float:
    # A peer may reuse its output buffer.
    return models.sqnr(expected, torch.cat([model(image).clone() for image in images.split(1)]))


def _measure(network: models.Network, options: Options) -> _Result:
    torch.set_num_threads(max(options.threads))
    prepared = Prepared(network, options.cache)
    quantized, stock = prepared.quantized(), prepared.stock_program()
    compiled, compile_seconds = timed(partial(fused_quant.compile, quantized))
    stock_fused, fuse_seconds = timed(partial(fused_quant.fuse, stock))
    ours: dict[str, Model] = {
        OURS: compiled,
        _STOCK_COMPILED: fused_quant.compile(stock_fused),
        _STOCK_FUSED: stock_fused.module(),
    }
    float_model = copy.deepcopy(network.module).to(memory_format=torch.channels_last)
    images = network.evaluation()
    result = _Result(network.name, network.pretrained)
    with torch.no_grad():
        sqnr = partial(_sqnr, images=images, expected=float_model(images))
        unfused = {OURS: sqnr(quantized.module())}
        unfused |= dict.fromkeys((_STOCK_COMPILED, _STOCK_FUSED), sqnr(stock.module()))
        for threads in options.threads:
            torch.set_num_threads(threads)
            peers = _peer_models(prepared, threads, options)
            result.sqnr = {name: sqnr(model) for name, model in (ours | peers).items()}
            result.check_against(unfused)
            everyone = ours | {"float": float_model} | peers
            calls = {name: partial(model, images[:1]) for name, model in everyone.items()}
            result.times[threads] = take_turns(calls, threads, options.effort)
    result.costs = {
        "quantize, s": prepared.quantize_seconds(),
        "fuse, s": fuse_seconds,
        "compile, s": compile_seconds,
        **_memory(compiled, network.module, images[:1]),
        **_batching(compiled, images, options),
    }
    return result


def _memory(compiled: torch.nn.Module, original: torch.nn.Module, image: torch.Tensor) -> Row:
    ours, theirs = (peak_megabytes(module, image) for module in (compiled, original))
    return {"peak MB": ours, "float peak MB": theirs, "memory ratio": ours / theirs}


def _batching(compiled: Model, images: torch.Tensor, options: Options) -> Row:
    calls = {str(size): partial(compiled, images[:size]) for size in (1, _LARGE_BATCH)}
    effort = Effort(rounds=options.effort.rounds, turn_calls=1)
    row: Row = {}
    for threads in options.threads:
        torch.set_num_threads(threads)
        single, batched = take_turns(calls, threads, effort).values()
        row[f"batch {_LARGE_BATCH}, {threads_label(threads)}"] = batched / _LARGE_BATCH / single
    return row


def _accuracy_table(title: str, results: Sequence[_Result]) -> Table:
    table = Table(f"{title}: logit SQNR against float, on photos not used to calibrate (dB)")
    margins = {}
    for result in results:
        margin = result.sqnr[OURS] - max(result.sqnr[name] for name in result.sqnr.keys() & PEERS)
        weights = "pretrained" if result.pretrained else "random"
        table.rows.append(
            {"case": result.name, "weights": weights, **result.sqnr, "over best peer": margin}
        )
        table.failures += result.failures
        if result.pretrained:
            margins[result.name] = margin
    if margins:
        worst = min(margins, key=margins.__getitem__)
        mean = statistics.mean(margins.values())
        table.notes.append(
            f"Pretrained models, over the most accurate peer: mean {mean:+.1f} dB, "
            f"worst {margins[worst]:+.1f} dB ({worst})."
        )
    return table


def _cost_table(title: str, results: Sequence[_Result]) -> Table:
    note = (
        "`quantize` is timed when its program enters the cache, `fuse` on the stock program, and "
        "`compile` on the unfused one from `quantize`. Peak memory covers loading a saved module "
        "and running it. The batch columns give time per image, relative to batch 1."
    )
    rows: list[Row] = [{"case": result.name, **result.costs} for result in results]
    return Table(f"{title}: preparation, memory and batching", rows, [note])


def _times(results: Sequence[_Result], threads: int) -> dict[str, dict[str, float]]:
    return {result.name: result.times[threads] for result in results}


def run(options: Options) -> Iterator[Table]:
    peers = ("float", *_peer_names(options))
    measured: list[_Result] = []
    for group, names in models.MODEL_SETS.items():
        chosen = [name for name in names if options.selects(name, group)]
        results = [_measure(models.load(name), options) for name in chosen]
        if not results:
            continue
        title = f"{group.capitalize()} models"
        for threads in options.threads:
            heading = f"{title}, {threads_label(threads)}"
            table = comparison(heading, _times(results, threads), peers, (OURS, _STOCK_COMPILED))
            table.notes.append(_LEGEND)
            yield table
        yield _accuracy_table(title, results)
        yield _cost_table(title, results)
        measured += results

    # A partial or restricted run leaves the published chart alone.
    if not options.avx2 and {result.name for result in measured}.issuperset(models.MAIN_MODELS):
        series = {
            threads_label(threads): speedups(_times(measured, threads), OURS, peers)
            for threads in options.threads
        }
        draw_speedups(series, options.chart)
