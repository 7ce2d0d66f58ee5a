"""ExecuTorch's XNNPACK delegate."""

from importlib.metadata import version
from pathlib import Path

from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.extension.pybindings import portable_lib

from benchmarks.prepared import Model, Prepared


def delegated_program(prepared: Prepared) -> Path:
    """The `.pte` file of the stock q/dq program, lowered to XNNPACK."""

    def make(path: Path) -> None:
        edge = to_edge_transform_and_lower(
            prepared.stock_program(), partitioner=[XnnpackPartitioner()]
        )
        path.write_bytes(edge.to_executorch().buffer)

    return prepared.file(f"xnnpack-{version('executorch')}.pte", make)


def model_runner(prepared: Prepared, threads: int) -> Model:
    """Replaces ExecuTorch's one thread pool: a program loaded earlier must not run again."""
    path = delegated_program(prepared)
    portable_lib._unsafe_reset_threadpool(threads)
    module = portable_lib._load_for_executorch(str(path))
    return lambda image: module.forward([image])[0]
