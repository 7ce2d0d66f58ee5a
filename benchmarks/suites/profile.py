"""Where the time of `compile(quantize(...))` goes, by class of layer. The JSON lists every node."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

import fused_quant
from benchmarks import models
from benchmarks.options import Options
from benchmarks.prepared import Prepared
from benchmarks.report import Row, Table, threads_label
from fused_quant.passes.nodes import arguments
from fused_quant.passes.program import as_module

_STEM_CHANNELS = 4
_SHOWN_NODES = 8


@dataclass(frozen=True)
class _Work:
    layer_class: str
    macs: int = 0


@dataclass(frozen=True)
class _Step:
    """Nodes that the compiled module runs as one."""

    name: str
    kernel: str
    shapes: str
    work: _Work
    seconds: float


def _convolution_class(call: dict[str, Any]) -> str:
    _, depth, *window = call["weight"].shape
    kernel = "x".join(map(str, window))
    if call["groups"] > 1:
        return f"{'depthwise' if depth == 1 else 'grouped'} {kernel}"
    if depth <= _STEM_CHANNELS:
        return "stem"
    if math.prod(call["inp"].shape[2:]) == 1:
        return "linear"
    return f"{kernel} strided" if max(call["stride"]) > 1 else kernel


def _work_of(node: fx.Node, values: dict[fx.Node, Any]) -> _Work:
    operator = getattr(node.target, "_opname", node.name)
    if operator not in ("convolution", "convolution_transposed", "linear"):
        return _Work(operator)
    call = dict(fx.map_arg(arguments(node), values.__getitem__))
    # Every element on the side of the weights' first axis meets one slice of them.
    side = call["inp"] if operator == "convolution_transposed" else values[node]
    macs = side.numel() * call["weight"][0].numel()
    return _Work(_convolution_class(call) if operator == "convolution" else operator, macs)


def _work_by_node(fused: torch.export.ExportedProgram, image: torch.Tensor) -> dict[str, _Work]:
    interpreter = fx.Interpreter(as_module(fused), garbage_collect_values=False)
    interpreter.run(image)
    return {node.name: _work_of(node, interpreter.env) for node in interpreter.env}


def _combined(parts: Sequence[_Work]) -> _Work:
    """A step is classed by its products, or by its first node if it has none."""
    products = [part.layer_class for part in parts if part.macs]
    return _Work(" + ".join(products) or parts[0].layer_class, sum(part.macs for part in parts))


def _steps(compiled: Any, work: dict[str, _Work], image: torch.Tensor) -> list[_Step]:
    return [
        _Step(
            node.name,
            node.kernel.replace(f"/{fused_quant.isa()}", ""),
            f"{node.inputs[:1]} -> {node.outputs[:1]}".replace("[[", "[").replace("]]", "]"),
            _combined([work.get(name, _Work("layout copy")) for name in node.name.split("+")]),
            node.seconds,
        )
        for node in compiled.profile(image)
    ]


def _cost(steps: Sequence[_Step], total_seconds: float) -> Row:
    seconds, macs = sum(step.seconds for step in steps), sum(step.work.macs for step in steps)
    return {
        "ms": 1e3 * seconds,
        "%": 100 * seconds / total_seconds,
        "GMAC/s": macs / seconds / 1e9 if macs else "",
    }


def _tables(title: str, steps: Sequence[_Step]) -> Iterator[Table]:
    total = sum(step.seconds for step in steps)
    classes = defaultdict(list)
    for step in steps:
        classes[step.work.layer_class].append(step)
    rows: list[Row] = [
        {
            "class": name,
            "steps": len(members),
            **_cost(members, total),
            "kernels": ", ".join(sorted({step.kernel for step in members})),
        }
        for name, members in {**classes, "all": steps}.items()
    ]
    rows[-1]["kernels"] = ""
    yield Table(f"{title}, by class", sorted(rows, key=lambda row: -float(row["ms"])))
    rows = [
        {
            "node": step.name,
            "class": step.work.layer_class,
            "shapes": step.shapes,
            "kernel": step.kernel,
            **_cost([step], total),
        }
        for step in sorted(steps, key=lambda step: -step.seconds)
    ]
    yield Table(f"{title}, slowest steps", rows, shown_rows=_SHOWN_NODES)


def run(options: Options) -> Iterator[Table]:
    for group, names in models.MODEL_SETS.items():
        for name in (name for name in names if options.selects(name, group)):
            network = models.load(name)
            fused = fused_quant.fuse(Prepared(network, options.cache).quantized())
            image = network.evaluation()[:1]
            work, compiled = _work_by_node(fused, image), fused_quant.compile(fused)
            for threads in options.threads:
                torch.set_num_threads(threads)
                steps = _steps(compiled, work, image)
                yield from _tables(f"{name}, {threads_label(threads)}", steps)
