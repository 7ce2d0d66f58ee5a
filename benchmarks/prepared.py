"""Quantized forms of a network, which are slow to make and so are kept on disk."""

import ast
import copy
import hashlib
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torch.export import ExportedProgram
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from benchmarks.models import Network
from benchmarks.timing import timed
from fused_quant import quantizer

# A network, ready to run: [1, 3, H, W] floats to logits.
Model = Callable[[torch.Tensor], torch.Tensor]


class Prepared:
    """A network's folder in the cache. A file's name holds all that its contents depend on."""

    def __init__(self, network: Network, cache: Path) -> None:
        self.network = network
        weights = hashlib.sha256()
        for parameter in network.module.parameters():
            weights.update(parameter.detach().contiguous().numpy().data)
        self._folder = cache / f"{network.name}-{weights.hexdigest()[:12]}"
        self._folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def calibration(self) -> tuple[torch.Tensor, ...]:
        """The calibration crops, each as a batch of one."""
        return tuple(self.network.calibration().split(1))

    def file(self, name: str, make: Callable[[Path], object]) -> Path:
        """The file of that name. If it is missing, `make` writes it, and the time is recorded."""
        path = self._folder / name
        if not path.exists():
            # An interrupted run must not leave half a file under the final name.
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                _, seconds = timed(partial(make, Path(scratch, name)))
                _timing_file(path).write_text(str(seconds))
                Path(scratch, name).rename(path)
        return path

    def stock_program(self) -> ExportedProgram:
        """The q/dq program from ExecuTorch's per-channel XNNPACK quantizer."""
        return torch.export.load(
            self.file(f"stock-{version('executorch')}.pt2", self._quantize_with_stock)
        )

    def quantized(self) -> ExportedProgram:
        """The q/dq program from `fused_quant.quantize`, with default settings."""
        return torch.export.load(self._quantized_file())

    def quantize_seconds(self) -> float:
        """How long `quantized()` took to make and save, when it was not yet in the cache."""
        return float(_timing_file(self._quantized_file()).read_text())

    def _quantized_file(self) -> Path:
        def make(path: Path) -> None:
            batches = self.network.calibration().split(8)
            torch.export.save(quantizer.quantize(self.network.module, batches), path)

        return self.file(f"quantized-{_quantizer_fingerprint()}.pt2", make)

    def _quantize_with_stock(self, path: Path) -> None:
        example = (self.calibration[0].clone(),)
        graph = torch.export.export(copy.deepcopy(self.network.module), example).module()
        config = get_symmetric_quantization_config(is_per_channel=True)
        observed = prepare_pt2e(graph, XNNPACKQuantizer().set_global(config))
        with torch.no_grad():
            for image in self.calibration:
                observed(image)
        torch.export.save(torch.export.export(convert_pt2e(observed), example), path)


def _timing_file(path: Path) -> Path:
    return path.with_suffix(".seconds")


def _quantizer_fingerprint() -> str:
    """Changes with the quantizer's code, but not with its comments or formatting."""
    sources = sorted(Path(quantizer.__file__).parent.rglob("*.py"))
    code = "".join(ast.dump(ast.parse(path.read_bytes())) for path in sources)
    return hashlib.sha256(code.encode()).hexdigest()[:12]
