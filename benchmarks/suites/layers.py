"""Single convolutions through `torch.ops`, on channels-last input, beside five peers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch

from benchmarks.layer import Layer, LayerRunner, QuantizedLayer
from benchmarks.layer_sets import LAYER_SETS, TINY_LAYER
from benchmarks.options import Options
from benchmarks.peers import onnx_runtime, pytorch, tencent_ncnn
from benchmarks.report import OURS, Row, Table, comparison, speedups, summarize, threads_label
from benchmarks.timing import take_turns

PEERS: dict[str, Callable[[QuantizedLayer, int], LayerRunner]] = {
    "FBGEMM": partial(pytorch.layer_runner, engine="fbgemm"),
    "oneDNN": partial(pytorch.layer_runner, engine="onednn"),
    "ORT": partial(onnx_runtime.layer_runner, exact=False),
    "ORT exact": partial(onnx_runtime.layer_runner, exact=True),
    "ncnn": tencent_ncnn.layer_runner,
}
_PEERS_HELD_TO_AVX2 = ("FBGEMM", "oneDNN")
_OTHER_INPUTS = ("NCHW", "int8")


def _our_runners(data: QuantizedLayer) -> dict[str, LayerRunner]:
    return {
        OURS: data.our_runner(data.input),
        "NCHW": data.our_runner(data.input.contiguous()),
        "int8": data.our_runner(data.input.view(torch.int8) ^ -128),
    }


class _Measurements:
    """Times and shares of wrong outputs, by thread count, then layer, then runner."""

    def __init__(self, layers: Sequence[Layer], options: Options) -> None:
        self.macs = {str(layer): layer.macs for layer in layers}
        self.peers = _PEERS_HELD_TO_AVX2 if options.avx2 else tuple(PEERS)
        self.times: dict[int, dict[str, dict[str, float]]] = defaultdict(dict)
        self.wrong: dict[int, dict[str, dict[str, float]]] = defaultdict(dict)
        for layer in layers:
            data = QuantizedLayer(layer)
            for threads in options.threads:
                self._measure(data, threads, options)

    def _measure(self, data: QuantizedLayer, threads: int, options: Options) -> None:
        torch.set_num_threads(threads)
        runners = _our_runners(data) | {name: PEERS[name](data, threads) for name in self.peers}
        calls = {name: runner.run for name, runner in runners.items()}
        case = str(data.layer)
        self.times[threads][case] = take_turns(calls, threads, options.effort)
        self.wrong[threads][case] = {
            name: data.wrong_share(runner.result()) for name, runner in runners.items()
        }

    def speed(self, title: str, threads: int) -> Table:
        times = {
            case: {name: seconds[name] for name in (OURS, *self.peers)}
            for case, seconds in self.times[threads].items()
        }
        table = comparison(f"{title}, {threads_label(threads)}", times, self.peers)
        for row, (case, seconds) in zip(table.rows, times.items(), strict=True):
            row["our GMAC/s"] = self.macs[case] / seconds[OURS] / 1e9
            fastest = min(seconds[peer] for peer in self.peers)
            row["best peer's GMAC/s"] = self.macs[case] / fastest / 1e9
        for peers in (("FBGEMM", "oneDNN", "ORT"), ("ORT exact",)):
            if set(peers) < set(self.peers):
                label = f"Over {' or '.join(peers)}"
                table.notes.append(summarize(label, speedups(times, OURS, peers)))
        table.failures = [
            f"{case} ({name}): {wrong[name]:.2%} of outputs are off by more than one step"
            for case, wrong in self.wrong[threads].items()
            for name in (OURS, *_OTHER_INPUTS)
            if wrong[name] > 0
        ]
        return table

    def accuracy(self, title: str) -> Table:
        rows: list[Row] = [
            {"case": case, **{name: 100 * wrong[name] for name in (OURS, *self.peers)}}
            for case, wrong in self.wrong[min(self.wrong)].items()
        ]
        return Table(f"{title}: outputs off by more than one step (%)", rows)

    def variants(self, title: str) -> Table:
        """What other inputs cost us, and what more threads gain, from the fewest threads."""
        fewest, *more = sorted(self.times)
        rows: list[Row] = [
            {
                "case": case,
                f"ms, {threads_label(fewest)}": 1e3 * seconds[OURS],
                **{f"{name} time ratio": seconds[name] / seconds[OURS] for name in _OTHER_INPUTS},
                **{
                    f"gain, {threads} threads": seconds[OURS] / self.times[threads][case][OURS]
                    for threads in more
                },
            }
            for case, seconds in self.times[fewest].items()
        ]
        return Table(f"{title}: {OURS} on other inputs and more threads", rows)


def _call_overhead(options: Options) -> Table:
    measured = _Measurements([TINY_LAYER], options)
    rows: list[Row] = [
        {"threads": threads, **{name: 1e6 * seconds[name] for name in (OURS, *measured.peers)}}
        for threads, times in measured.times.items()
        for seconds in times.values()
    ]
    return Table(f"One call of a tiny layer, {TINY_LAYER} (us)", rows)


def run(options: Options) -> Iterator[Table]:
    for group, layers in LAYER_SETS.items():
        if chosen := [layer for layer in layers if options.selects(str(layer), group)]:
            measured = _Measurements(chosen, options)
            title = f"{group.capitalize()} layers"
            yield from (measured.speed(title, threads) for threads in options.threads)
            yield measured.accuracy(title)
            yield measured.variants(title)
    if options.selects("tiny"):
        yield _call_overhead(options)
