"""The memory that a module needs, measured in a process of its own. Linux only."""

import multiprocessing
import re
import tempfile
from pathlib import Path

import torch


def peak_megabytes(module: torch.nn.Module, example: torch.Tensor) -> float:
    """How far a process grows while it loads the saved module and runs it on `example`."""
    # Children of the server start with the libraries imported and nothing of ours in their heap.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fused_quant", "benchmarks.models"])
    with tempfile.TemporaryDirectory() as folder, context.Pool(1) as pool:
        path = Path(folder, "module.pt")
        # Plain pickle would hold a second copy of every tensor while loading.
        torch.save((module, example.clone()), path)
        return pool.apply(_load_and_run, (path,))


def _load_and_run(path: Path) -> float:
    torch.set_num_threads(1)
    before = _status_megabytes("RssAnon")
    module, example = torch.load(path, weights_only=False)
    with torch.no_grad():
        for _ in range(3):
            module(example)
    # Pages of library code are resident too, but belong to no model.
    return _status_megabytes("VmHWM") - _status_megabytes("RssFile") - before


def _status_megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6
