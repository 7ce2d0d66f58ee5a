"""Report what `fuse` does to a program, node by node."""

import dataclasses
import operator
import time
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node, map_arg
from torch.utils._pytree import tree_leaves, tree_map_only

from fused_quant.kernel_choice import kernel_for

from . import fuse
from .kinds import is_pointwise, is_view
from .nodes import constant, family, namespace, notes
from .program import Program, as_module

_TIMED_RUNS = 5


@dataclasses.dataclass(frozen=True)
class Row:
    """One call in a fused graph.

    Attributes:
        node: Its name in `fuse(program).graph`.
        module: The path of the submodule that it came from.
        operator: What it calls, such as `fused_quant.convolution`.
        result: The type and shape that it gives.
        replaces: The q/dq program's nodes whose work it does.
        kernel: The kernel that runs, if the operator is ours.
        reason: Why it computes in float, if it does.
        seconds: Its best time on the example inputs, if there were any.
    """

    node: str
    module: str
    operator: str
    result: str
    replaces: tuple[str, ...]
    kernel: str | None
    reason: str | None
    seconds: float | None


class Report(str):
    """The text of a report. `rows` holds the same facts as data."""

    rows: list[Row]

    def __repr__(self) -> str:
        return str(self)


def explain(program: Program, example_inputs: Any = None) -> Report:
    """Say what fused, which kernel runs, and why anything stayed in float.

    Args:
        program: A q/dq program that `fuse` accepts, or one that it returned.
        example_inputs: A tensor, a tuple of arguments, or an `(args, kwargs)` pair. With them each
            node is timed, and kernels are chosen for their sizes, not for the traced ones.
    """
    module = as_module(fuse(program))  # type: ignore[type-var]
    profiler = _Profiler(module)
    if example_inputs is not None:
        is_tuple = isinstance(example_inputs, tuple | list)
        profiler.measure(example_inputs if is_tuple else [example_inputs])
    rows = [_row(node, profiler) for node in module.graph.nodes if _is_reported(node)]
    report = Report(_render(rows))
    report.rows = rows
    return report


class _Profiler(Interpreter):
    """Keeps each node's best time, and the shape of its result."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.seconds: dict[Node, float] = {}
        self.results: dict[Node, Any] = {node: node.meta.get("val") for node in module.graph.nodes}

    @torch.no_grad()
    def measure(self, inputs: Sequence[Any]) -> None:
        for _ in range(_TIMED_RUNS):
            # The program may write to its inputs.
            self.run(*tree_map_only(torch.Tensor, torch.clone, inputs))

    def run_node(self, n: Node) -> Any:
        start = time.perf_counter()
        result = super().run_node(n)
        elapsed = time.perf_counter() - start
        self.seconds[n] = min(elapsed, self.seconds.get(n, elapsed))
        self.results[n] = tree_map_only(torch.Tensor, lambda each: _like(each, "meta"), result)
        return result


def _tensors(value: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def _is_reported(node: Node) -> bool:
    is_call = node.op == "call_function" and node.target is not operator.getitem
    return is_call and bool(_tensors(node.meta.get("val")))


def _is_ours(node: Node) -> bool:
    return namespace(node) == "fused_quant"


def _row(node: Node, profiler: _Profiler) -> Row:
    results = _tensors(profiler.results[node])
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    is_float = any(each.is_floating_point() for each in results)
    return Row(
        node=node.name,
        module=paths[-1] if paths else "",
        operator=str(family(node) or getattr(node.target, "__name__", node.target)),
        result=_type_and_shape(results[0]),
        replaces=tuple(notes(node).get("replaces", ())) if _is_ours(node) else (),
        kernel=_kernel(node, profiler.results) if _is_ours(node) else None,
        reason=notes(node).get("reason") or (_why_float(node) if is_float else None),
        seconds=profiler.seconds.get(node),
    )


def _type_and_shape(tensor: torch.Tensor) -> str:
    sizes = (str(size) if isinstance(size, int) else "?" for size in tensor.shape)
    return f"{str(tensor.dtype).removeprefix('torch.')}[{', '.join(sizes)}]"


def _why_float(node: Node) -> str:
    if _is_ours(node):
        if any(user.op == "output" for user in node.users):
            return "the program returns it in float"
        return "it is read in float by " + ", ".join(user.name for user in node.users)
    if is_view(node):
        return "its input is float"
    if is_pointwise(node.target):
        return "it is not a function of one tensor that is quantized with a fixed scale"
    if "choose_qparams" in str(node.target):
        return "dynamic quantization measures a float tensor"
    return "no fused operator computes it"


def _traced(size: Any) -> Any:
    """Return the value that a size had when it was traced."""
    return (size.node.hint or 1) if isinstance(size, torch.SymInt) else size


def _like(tensor: torch.Tensor, device: str) -> torch.Tensor:
    sizes, strides = (list(map(_traced, each)) for each in (tensor.shape, tensor.stride()))
    return torch.empty_strided(sizes, strides, dtype=tensor.dtype, device=device)


def _kernel(node: Node, results: dict[Node, Any]) -> str:
    def stand_in(each: Node) -> Any:
        if (known := constant(each)) is not None:
            return known
        value = results[each]
        return _like(value, "cpu").fill_(1) if isinstance(value, torch.Tensor) else _traced(value)

    device = _tensors(node.meta["val"])[0].device.type
    if device != "cpu":
        return device
    return kernel_for(family(node).__name__, map_arg(node.args, stand_in))


def _render(rows: list[Row]) -> str:
    timed = [row.seconds for row in rows if row.seconds is not None]
    table = [["node", "module", "operator", "result", "kernel", "time" if timed else "", "notes"]]
    for row in rows:
        duration = "" if row.seconds is None else _milliseconds(row.seconds)
        work = [name for name in row.replaces if "quantize_" not in name]
        remarks = [f"fuses {', '.join(work)}"] if work else []
        remarks += [f"float: {row.reason}"] if row.reason else []
        cells = [row.node, row.module, row.operator, row.result, row.kernel or "", duration]
        table.append([*map(_printable, [*cells, "; ".join(remarks)])])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True) if width)
        for line in table
    ]
    fused = sum(row.kernel is not None for row in rows)
    left = sum(row.kernel is None and row.reason is not None for row in rows)
    summary = f"{fused} fused, {len(rows) - fused - left} on integers in PyTorch, {left} in float"
    summary += f"; {_milliseconds(sum(timed))} in all" if timed else ""
    return "\n".join([*map(str.rstrip, lines), "", summary])


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3f} ms"


def _printable(text: str) -> str:
    """Escape line breaks and terminal controls, which the names of modules may hold."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
