"""Reads a calibration set once, checks it, and keeps a sample of bounded size."""

import heapq
import inspect
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader

from fused_quant.quantizer.progress import progress

Arguments = tuple[Any, ...]

MAX_EXAMPLES = 1024
MAX_ELEMENTS = 64 * 3 * 224 * 224
#: Examples are regrouped into batches large enough to run well and small enough to differentiate.
_BATCH_ELEMENTS = 4 * 3 * 224 * 224
_MIN_BATCHES = 8


@dataclass(frozen=True)
class Sample:
    batches: list[Arguments]
    #: One example of each shape, the largest first.
    shapes: list[Arguments]
    #: Whether the first axis of each tensor counts examples.
    is_batched: bool
    #: Whether the other axes should be dynamic.
    is_resizable: bool


def tensors(arguments: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]


def read(model: nn.Module, calibration: Iterable[Any]) -> Sample:
    """Iterates once. The model only runs on a few inputs, to see which sizes may vary."""
    items = _checked_items(model, calibration)
    first = next(items, None)
    if first is None:
        raise ValueError("the calibration set is empty: quantize needs at least one input")
    items = itertools.chain([first], items)
    is_batched = _is_batch(model, first)
    if not is_batched and not _outputs(model, first) and _is_batch(model, _as_batch(first)):
        items, is_batched = map(_as_batch, items), True  # Such as the items of a Dataset.
    examples = itertools.chain.from_iterable(map(_split, items)) if is_batched else items

    by_shape = defaultdict(list)
    for example in _bounded(map(_own_copy, examples)):
        by_shape[tuple(tensor.shape for tensor in tensors(example))].append(example)
    groups = sorted(by_shape.values(), key=lambda alike: -_elements(alike[0]))
    batches = [batch for alike in groups for batch in (_regroup(alike) if is_batched else alike)]
    is_resizable = len(groups) > 1 or not _pads_by_size(model, groups[0][0])
    return Sample(batches, [alike[0] for alike in groups], is_batched, is_resizable)


def _elements(arguments: Arguments) -> int:
    return sum(tensor.numel() for tensor in tensors(arguments))


def _checked_items(model: nn.Module, calibration: Iterable[Any]) -> Iterator[Arguments]:
    count = _argument_count(model, only_required=isinstance(calibration, DataLoader))
    items = [calibration] if isinstance(calibration, torch.Tensor) else calibration
    for index, item in enumerate(progress(items, "Reading calibration inputs")):
        arguments = tuple(item[:count]) if isinstance(item, tuple | list) else (item,)
        if not tensors(arguments):
            raise TypeError(f"calibration input {index} holds no tensor: {type(item).__name__}")
        arguments = pytree.tree_map_only(torch.Tensor, _as_float32, arguments)
        if not all(tensor.isfinite().all() for tensor in tensors(arguments)):
            raise ValueError(f"calibration input {index} is not finite: it holds NaN or infinity")
        if _elements(arguments):
            yield arguments


def _as_float32(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to("cpu", torch.float32 if tensor.is_floating_point() else None)


def _own_copy(example: Arguments) -> Arguments:
    """A slice would keep its whole batch alive, and a generator may overwrite its buffer."""
    return _map(lambda tensor: tensor.clone(memory_format=torch.contiguous_format), example)


def _map(function: Any, arguments: Arguments) -> Arguments:
    return tuple(pytree.tree_map_only(torch.Tensor, function, arguments))


def _argument_count(model: nn.Module, only_required: bool) -> int | None:
    """How much of a tuple is for `forward`; the rest is labels."""
    parameters = inspect.signature(model.forward).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return None
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = [parameter for parameter in positional if parameter.default is parameter.empty]
    return max(len(required if only_required else positional), 1)


def _outputs(model: nn.Module, arguments: Arguments) -> list[torch.Tensor]:
    """Nothing if the model refuses the arguments. If no form suits it, export will say why."""
    try:
        return tensors(model(*_own_copy(arguments)))
    except (RuntimeError, ValueError, IndexError, AssertionError):
        return []


def _is_batch(model: nn.Module, arguments: Arguments) -> bool:
    """Whether the first axis of all inputs and outputs counts examples."""
    if len({tensor.shape[:1] for tensor in tensors(arguments) if tensor.ndim}) != 1:
        return False
    example = next(_split(arguments))
    single, double = _outputs(model, example), _outputs(model, join([example, example]))
    doubled = [(2 * len(output), *output.shape[1:]) for output in single if output.ndim]
    return bool(doubled) and doubled == [output.shape for output in double if output.ndim]


class _PadRecorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.amounts: list[Any] = []

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.pad:
            self.amounts.append(args[1])
        return func(*args, **(kwargs or {}))


def _pads_by_size(model: nn.Module, example: Arguments) -> bool:
    """As TensorFlow's "same" padding does. Tracing that for all sizes takes many minutes."""
    larger = _map(lambda tensor: nn.functional.pad(tensor, [0, 1] * (tensor.ndim - 2)), example)
    with _PadRecorder() as given:
        _outputs(model, example)
    with _PadRecorder() as changed:
        is_accepted = bool(given.amounts and _outputs(model, larger))
    return is_accepted and given.amounts != changed.amounts


def _as_batch(example: Arguments) -> Arguments:
    return _map(lambda tensor: tensor[None], example)


def _split(batch: Arguments) -> Iterator[Arguments]:
    for row in range(next(len(tensor) for tensor in tensors(batch) if tensor.ndim)):
        yield _map(lambda tensor, row=row: tensor[row : row + 1] if tensor.ndim else tensor, batch)


def join(examples: Sequence[Arguments]) -> Arguments:
    def join_leaves(*leaves: Any) -> Any:
        return torch.cat(leaves) if torch.is_tensor(leaves[0]) and leaves[0].ndim else leaves[0]

    return tuple(pytree.tree_map(join_leaves, *examples))


def _regroup(alike: list[Arguments]) -> list[Arguments]:
    size = min(_BATCH_ELEMENTS // _elements(alike[0]), math.ceil(len(alike) / _MIN_BATCHES)) or 1
    return [join(alike[start : start + size]) for start in range(0, len(alike), size)]


def _bounded(examples: Iterable[Arguments]) -> list[Arguments]:
    """The examples with the lowest and the highest values, then a uniform random sample."""
    generator = random.Random(0)
    # Each example draws a number, and the highest numbers stay, wherever they are in the stream.
    kept: list[tuple[float, int, Arguments]] = []
    extremes: dict[tuple[int, int], tuple[float, int, Arguments]] = {}
    size = 0
    for index, example in enumerate(examples):
        for position, tensor in enumerate(tensors(example)):
            for sign in (-1, 1) if tensor.is_floating_point() and tensor.numel() else ():
                record = (float((sign * tensor).max()), index, example)
                extremes[position, sign] = max(record, extremes.get((position, sign), record))
        heapq.heappush(kept, (generator.random(), index, example))
        size += _elements(example)
        while len(kept) > MAX_EXAMPLES or (size > MAX_ELEMENTS and len(kept) > 1):
            size -= _elements(heapq.heappop(kept)[2])
    chosen = {index: example for _, index, example in [*extremes.values(), *sorted(kept)]}
    return list(chosen.values())
