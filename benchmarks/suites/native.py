"""Single convolutions through the C++ API, beside the same layers through `torch.ops`."""

import contextlib
import ctypes
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.layer import INPUT_SCALE, ZERO_POINT, LayerRunner, QuantizedLayer
from benchmarks.layer_sets import MAIN_LAYERS
from benchmarks.options import Options
from benchmarks.report import Table, comparison, threads_label
from benchmarks.timing import take_turns

_LIBRARY = Path(__file__).parents[2] / "build/benchmarks/native/liblayer.so"
_SIZES = (
    *("batch", "in_channels", "out_channels", "size", "kernel"),
    *("stride", "padding", "dilation", "groups"),
)


class _Description(ctypes.Structure):
    """As in benchmarks/native/layer.cpp."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in (*_SIZES, "zero_point", "threads")),
        *((name, ctypes.c_float) for name in ("inp_scale", "out_scale")),
        *((name, ctypes.c_void_p) for name in ("weight", "weight_scale", "bias")),
    )


@contextlib.contextmanager
def _native_runner(data: QuantizedLayer, threads: int) -> Iterator[LayerRunner]:
    library = ctypes.CDLL(str(_LIBRARY))
    library.create_layer.restype = ctypes.c_void_p
    description = _Description(
        *(getattr(data.layer, name) for name in _SIZES),
        *(ZERO_POINT, threads, INPUT_SCALE, data.out_scale),
        *(tensor.data_ptr() for tensor in (data.weight, data.weight_scale, data.bias)),
    )
    layer = ctypes.c_void_p(library.create_layer(ctypes.byref(description)))
    if not layer:
        raise RuntimeError(f"the C++ API refused {data.layer}")
    out = torch.zeros_like(data.expected, dtype=torch.uint8, memory_format=torch.channels_last)
    pointers = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (data.input, out))
    yield LayerRunner(partial(library.run_layer, layer, *pointers), out.int)
    library.destroy_layer(layer)


def run(options: Options) -> Iterator[Table]:
    chosen = [layer for layer in MAIN_LAYERS if options.selects(str(layer), "main")]
    if not chosen:
        return
    if not _LIBRARY.exists():
        yield Table("The C++ API", notes=["Not measured: `make bench` builds its program."])
        return
    for threads in options.threads:
        torch.set_num_threads(threads)
        times, failures = {}, []
        for data in map(QuantizedLayer, chosen):
            python = data.our_runner(data.input)
            with _native_runner(data, threads) as native:
                calls = {"C++": native.run, "torch.ops": python.run}
                times[str(data.layer)] = take_turns(calls, threads, options.effort)
                if not torch.equal(native.result(), python.result()):
                    failures.append(f"{data.layer}: C++ and torch.ops give different bytes")
        title = f"The C++ API, {threads_label(threads)}"
        table = comparison(title, times, peers=["torch.ops"], ours=["C++"])
        table.failures = failures
        yield table
