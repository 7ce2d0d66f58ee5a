"""The chart of speed-ups over the fastest peer."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.report import describe_machine


def draw_speedups(series: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """Draws one bar per series and case. The suffix of `path` chooses the format."""
    cases = list(next(iter(series.values())))
    figure = Figure(figsize=(7.5, 1.6 + 0.2 * len(cases) * len(series)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(series)
    for index, (label, ratios) in enumerate(series.items()):
        positions = [row - 0.4 + (index + 0.5) * height for row in range(len(cases))]
        bars = axes.barh(positions, [ratios[case] for case in cases], height, label=label)
        axes.bar_label(bars, fmt="%.2fx", padding=3, fontsize=8)
    axes.axvline(1, color="dimgray", linestyle="--", linewidth=1, label="fastest peer", zorder=0)
    axes.set_yticks(range(len(cases)), cases)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(describe_machine(avx2=False), fontsize=9)
    figure.suptitle("Speed-up of compile(quantize(model)) over the fastest peer, batch 1")
    figure.legend(loc="outside lower center", ncols=len(series) + 1, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Text stays text, and equal figures give an equal file.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fused_quant"}):
        figure.savefig(path, metadata={"Date": None})
