"""A search for slow corners: seeded random shapes over every operator and interface.

Each call is timed against PyTorch's float32 operator on the same shapes and layout.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from benchmarks.options import Options
from benchmarks.report import Row, Table, summarize, threads_label
from benchmarks.suites.sweep import products, siblings
from benchmarks.suites.sweep.call import Call
from benchmarks.suites.sweep.draws import Draw
from benchmarks.suites.sweep.interfaces import interfaces_for
from benchmarks.timing import Effort, take_turns, timed

# Each set of families, with the number of shapes drawn from each of its families.
_FAMILY_SETS = ((products.FAMILIES, 10), (siblings.FAMILIES, 6))
_EFFORT = Effort(rounds=2, turn_seconds=0.004, turn_calls=2)
# Below this, the fixed cost of a call hides the kernel's.
_LONG_SECONDS = 100e-6
_SHOWN_ROWS = 20


@dataclass(frozen=True)
class _Case:
    name: str
    family: str
    interface: str
    shapes: str
    right: bool
    # Our seconds and float's: on the first call, and in steady state by thread count.
    first: tuple[float, float]
    steady: dict[int, tuple[float, float]]

    def row(self, ours: float, in_float: float) -> Row:
        return {
            "case": self.name,
            "interface": self.interface,
            "call": self.shapes,
            "us": 1e6 * ours,
            "float us": 1e6 * in_float,
            "speed-up": in_float / ours,
        }


def _measure(family: str, index: int, call: Call, options: Options) -> _Case:
    interfaces = interfaces_for(call)
    interface = list(interfaces)[index % len(interfaces)]
    torch.set_num_threads(min(options.threads))
    _, float_first = timed(call.in_float)
    ours = interfaces[interface](call)
    result, our_first = timed(ours)
    steady = {}
    for threads in options.threads:
        torch.set_num_threads(threads)
        if threads != min(options.threads):
            ours = interfaces[interface](call)
        # A pause between turns is needed only where the two have different pools.
        spinning = threads if interface == "ExecuTorch" else 1
        seconds = take_turns({"ours": ours, "float": call.in_float}, spinning, _EFFORT)
        steady[threads] = seconds["ours"], seconds["float"]
    right = call.is_right(result) and call.is_right(ours())
    first = our_first, float_first
    return _Case(f"{family} {index}", family, interface, str(call), right, first, steady)


def _steady_table(cases: Sequence[_Case], threads: int) -> Table:
    long = [case for case in cases if case.steady[threads][0] > _LONG_SECONDS]
    title = f"Calls over {1e6 * _LONG_SECONDS:.0f} us, {threads_label(threads)}, worst first"
    rows = [case.row(*case.steady[threads]) for case in long]
    rows.sort(key=lambda row: float(row["speed-up"]))
    table = Table(title, rows, shown_rows=_SHOWN_ROWS)
    for label, chosen in {"Over float32, these": long, "With shorter calls": cases}.items():
        ratios = {case.name: case.steady[threads][1] / case.steady[threads][0] for case in chosen}
        if ratios:
            slower = sum(ratio < 1 for ratio in ratios.values())
            table.notes.append(f"{summarize(label, ratios)} {slower} of {len(ratios)} are slower.")
    return table


def _summary_table(cases: Sequence[_Case], field: str, threads: int) -> Table:
    ratios = defaultdict(list)
    for case in cases:
        ours, in_float = case.steady[threads]
        ratios[getattr(case, field)].append(in_float / ours)
    rows: list[Row] = [
        {field: name, "geometric mean": statistics.geometric_mean(values), "worst": min(values)}
        for name, values in ratios.items()
    ]
    rows.sort(key=lambda row: float(row["geometric mean"]))
    return Table(f"Speed-up over float32 by {field}, {threads_label(threads)}", rows)


def run(options: Options) -> Iterator[Table]:
    with torch.no_grad():
        cases = [
            # A seed per case, so that `--only` repeats exactly the case that a full run printed.
            _measure(family, index, build(Draw(f"{family} {index}")), options)
            for families, count in _FAMILY_SETS
            for family, build in families.items()
            for index in range(count)
            if options.selects(f"{family} {index}")
        ]
    if not cases:
        return
    yield from (_steady_table(cases, threads) for threads in options.threads)
    longest = sorted(cases, key=lambda case: case.first, reverse=True)
    rows = [case.row(*case.first) for case in longest]
    yield Table("First calls, which pack and plan, longest first", rows, shown_rows=_SHOWN_ROWS)
    yield _summary_table(cases, "family", min(options.threads))
    table = _summary_table(cases, "interface", min(options.threads))
    table.failures = [f"{case.name}: {case.shapes}" for case in cases if not case.right]
    yield table
