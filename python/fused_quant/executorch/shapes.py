"""Which sizes may vary in a `.pte` file. ExecuTorch plans memory, so each needs an upper bound."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.export import Dim, ExportedProgram
from torch.fx.experimental import _config as shape_config

Bounds = dict[Any, Any]  # From a size's expression to its range.

# Without this a size of 1 in an example would be fixed.
allow_any_size = shape_config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]


def example_of(value: Any) -> Any:
    """Dense zeros like an input, or like the one that a placeholder's value was traced with."""
    if isinstance(value, torch.SymInt):
        return value.node.hint
    if not isinstance(value, torch.Tensor):
        return value
    sizes, strides = ([example_of(n) for n in each] for each in (value.shape, value.stride()))
    return torch.empty_like(torch.empty_strided(sizes, strides, dtype=value.dtype)).zero_()


def bounded_axes(value: Any, bounds: Bounds) -> dict[int, Any] | None:
    """An entry of `dynamic_shapes` that keeps the axes of a placeholder that have a bound."""
    if not isinstance(value, torch.Tensor):
        return None
    sizes: Sequence[Any] = value.shape
    ranges = {
        axis: bounds.get(size.node.expr)
        for axis, size in enumerate(sizes)
        if isinstance(size, torch.SymInt)
    }
    return {
        axis: Dim.AUTO(min=int(allowed.lower), max=int(allowed.upper))
        for axis, allowed in ranges.items()
        if allowed is not None and allowed.upper.is_Integer
    }


def trace(module: torch.nn.Module, inputs: Sequence[Any], dynamic_shapes: Any) -> ExportedProgram:
    with allow_any_size:
        return torch.export.export(module, tuple(inputs), dynamic_shapes=dynamic_shapes)


def check_bounded(program: ExportedProgram) -> None:
    """ExecuTorch would take the example's size as the bound, and say nothing."""
    for node in program.graph.find_nodes(op="placeholder"):
        for axis, size in enumerate(getattr(node.meta.get("val"), "shape", ())):
            if isinstance(size, torch.SymInt) and not all(
                program.range_constraints[symbol].upper.is_Integer
                for symbol in size.node.expr.free_symbols
            ):
                raise ValueError(f"axis {axis} of {node.name} is dynamic, but its Dim has no max")


def batch_symbol(tensors: Sequence[fx.Node]) -> Any:
    """The symbol that is the first size of all the tensors, if no other size of theirs varies."""
    shapes = [node.meta["val"].shape for node in tensors]
    firsts = {
        shape[0].node.expr if shape and isinstance(shape[0], torch.SymInt) else None
        for shape in shapes
    }
    inner_fixed = all(isinstance(size, int) for shape in shapes for size in shape[1:])
    first = firsts.pop()
    return first if inner_fixed and not firsts and first is not None and first.is_Symbol else None
