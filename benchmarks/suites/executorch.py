"""Whole networks as `.pte` files, beside the XNNPACK delegate in the same runtime."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from executorch.extension.pybindings import portable_lib

import fused_quant
from benchmarks import models
from benchmarks.options import Options
from benchmarks.peers import xnnpack
from benchmarks.prepared import Model, Prepared
from benchmarks.report import OURS, Table, comparison, threads_label
from benchmarks.timing import Runner, take_turns

_NETWORKS = ("resnet18", "mobilenetv2_100", "unet")
_PER_OPERATOR = "per operator"
_PEER = "XNNPACK"
_LEGEND = (
    f'"{OURS}" is `export(quantize(...))`, and "{_PER_OPERATOR}" the same with `delegate=False`. '
    '"compile" runs the same program in PyTorch.'
)


def _load(program: bytes) -> Model:
    module = portable_lib._load_for_executorch_from_buffer(program)
    return lambda image: module.forward([image])[0]


def _in_turn(model: Model, images: Sequence[torch.Tensor]) -> Runner:
    upcoming = itertools.cycle(images)
    return lambda: model(next(upcoming))


def run(options: Options) -> Iterator[Table]:
    fused_quant.executorch.load_kernels()
    times: dict[int, dict[str, dict[str, float]]] = defaultdict(dict)
    varied: dict[int, dict[str, dict[str, float]]] = defaultdict(dict)
    failures: dict[int, list[str]] = defaultdict(list)
    for name in (name for name in _NETWORKS if options.selects(name, "main")):
        prepared = Prepared(models.load(name), options.cache)
        images = prepared.network.evaluation().contiguous().split(1)
        image = images[0]
        fused = fused_quant.fuse(prepared.quantized())
        compiled, expected = fused_quant.compile(fused), fused.module()(image)
        programs = {
            label: fused_quant.executorch.export(fused, (image,), delegate=delegate).buffer
            for label, delegate in ((OURS, True), (_PER_OPERATOR, False))
        }
        for threads in options.threads:
            torch.set_num_threads(threads)
            peer = xnnpack.model_runner(prepared, threads)  # It sizes the pool, so it comes first.
            ours = {label: _load(program) for label, program in programs.items()}
            failures[threads] += [
                f"{name} ({label}) differs from the fused program in PyTorch"
                for label, model in ours.items()
                if not torch.equal(model(image), expected)
            ]
            everyone = ours | {"compile": compiled, _PEER: peer}
            calls = {label: partial(model, image) for label, model in everyone.items()}
            times[threads][name] = take_turns(calls, threads, options.effort)
            # The sparse kernel's time depends on the photo.
            turns = {label: _in_turn(everyone[label], images) for label in (OURS, _PEER)}
            effort = replace(options.effort, turn_calls=len(images))
            varied[threads][name] = take_turns(turns, threads, effort)

    for threads, measured in times.items():
        title = f"ExecuTorch, {threads_label(threads)}"
        table = comparison(title, measured, [_PEER], (OURS, _PER_OPERATOR))
        table.notes.append(_LEGEND)
        table.failures = failures[threads]
        yield table
        yield comparison(f"{title}, another test photo on each call", varied[threads], [_PEER])
