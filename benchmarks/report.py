"""Tables of results, and the comparison with the fastest peer that most suites print."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cpuinfo
import numpy as np
from tabulate import tabulate

OURS = "fused_quant"

Row = dict[str, str | float]
# Seconds per call: case, then runner.
Times = Mapping[str, Mapping[str, float]]


@dataclass
class Table:
    """Rows map column names to values. Any failure makes the command's exit status non-zero."""

    title: str
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # Print only this many rows. The JSON file keeps them all.
    shown_rows: int | None = None

    def markdown(self) -> str:
        cells = [
            {column: _format(value) for column, value in row.items()}
            for row in self.rows[: self.shown_rows]
        ]
        grid = tabulate(cells, headers="keys", tablefmt="github", disable_numparse=True)
        failures = [f"**Wrong result:** {failure}" for failure in self.failures]
        return "\n\n".join(filter(None, [f"### {self.title}", grid, *self.notes, *failures]))


def _format(value: str | float) -> str:
    if isinstance(value, str | int):
        return str(value)
    if abs(value) >= 100:
        return f"{value:.0f}"
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def describe_machine(avx2: bool) -> str:
    import fused_quant  # Late, since it reads the environment that the command line prepares.

    cpu = cpuinfo.get_cpu_info()
    family = f" (family {cpu['family']})" if "family" in cpu else ""
    held = " Peers are held to AVX2; those that cannot be are left out." if avx2 else ""
    name = cpu.get("brand_raw", cpu["arch"])
    return f"{name}{family}, {cpu['count']} logical cores. {OURS} uses {fused_quant.isa()}.{held}"


def threads_label(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def speedups(times: Times, ours: str, peers: Sequence[str]) -> dict[str, float]:
    """For each case, the time of the fastest of `peers` that ran it, over the time of `ours`."""
    return {
        case: min(seconds[peer] for peer in peers if peer in seconds) / seconds[ours]
        for case, seconds in times.items()
    }


def summarize(label: str, ratios: Mapping[str, float]) -> str:
    """The geometric mean and the worst case of ratios where higher is better."""
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    return f"{label}: geometric mean {mean:.2f}x, worst {ratios[worst]:.2f}x ({worst})."


def comparison(
    title: str, times: Times, peers: Sequence[str], ours: Sequence[str] = (OURS,)
) -> Table:
    """Every runner's milliseconds, and the speed-up of each of `ours` over the fastest peer."""
    ratios = {name: speedups(times, name, peers) for name in ours}
    rows: list[Row] = [
        {
            "case": case,
            **{name: 1e3 * duration for name, duration in seconds.items()},
            **{f"speed-up of {name}": ratios[name][case] for name in ours},
        }
        for case, seconds in times.items()
    ]
    notes = [summarize(f"{name} over the fastest peer", ratios[name]) for name in ours]
    return Table(f"{title} (ms)", rows, notes)
