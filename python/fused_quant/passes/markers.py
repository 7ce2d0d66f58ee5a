"""One spelling for every quantize and dequantize node, used while the passes run."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.ao.quantization.fx._decomposed  # Registers quantized_decomposed.
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .editor import Editor
from .nodes import arguments, example, family, is_float, is_tensor, note, sole_reader, source

decomposed = torch.ops.quantized_decomposed

FLOAT_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_STORED_TYPES = (torch.int8, torch.uint8, torch.int16, torch.uint16, torch.int32)


class UnfusableError(Exception):
    """Says why a node is left as it is."""


class QParams(NamedTuple):
    """One block of qparams, in schema order. Scale and zero point are numbers or nodes."""

    scale: Any
    zero_point: Any
    dtype: torch.dtype
    quant_min: int
    quant_max: int
    axis: int | None

    @property
    def is_grid(self) -> bool:
        """Tell whether one known scale applies throughout, to few enough values to try them all."""
        return isinstance(self.scale, float) and self.scale > 0 and self.dtype.itemsize <= 2

    def within(self, low: int, high: int) -> "QParams":
        return self._replace(quant_min=low, quant_max=high)

    def widened(self) -> "QParams":
        limits = torch.iinfo(self.dtype)
        return self.within(limits.min, limits.max)


def _apply(kind: str, tensor: torch.Tensor, q: QParams, **kwargs: Any) -> torch.Tensor:
    form, axis = ("per_tensor", []) if q.axis is None else ("per_channel", [q.axis])
    call: Callable[..., torch.Tensor] = getattr(decomposed, f"{kind}_{form}")
    return call(tensor, q.scale, q.zero_point, *axis, q.quant_min, q.quant_max, q.dtype, **kwargs)


def quantize(tensor: torch.Tensor, q: QParams) -> torch.Tensor:
    return _apply("quantize", tensor, q)


def dequantize(tensor: torch.Tensor, q: QParams, dtype: torch.dtype) -> torch.Tensor:
    return _apply("dequantize", tensor, q, out_dtype=dtype)


def is_marker(node: Node) -> bool:
    return node.target is quantize or node.target is dequantize


def qparams(marker: Node) -> QParams:
    found = marker.args[1]
    assert isinstance(found, QParams)
    return found


def is_grid(node: Node | None, kind: Callable[..., torch.Tensor]) -> bool:
    """Tell whether a node is a marker of this kind whose qparams are a grid."""
    return node is not None and node.target is kind and qparams(node).is_grid


def sole_quantize(node: Node) -> Node | None:
    """Return the grid quantize that alone reads a node, if there is one."""
    reader = sole_reader(node)
    return reader if is_grid(reader, quantize) else None


def stored_values(dtype: torch.dtype, device: torch.device | str = "cpu") -> torch.Tensor:
    limits = torch.iinfo(dtype)
    return torch.arange(limits.min, limits.max + 1, device=device).to(dtype)


@functools.lru_cache(maxsize=1024)
def as_clamp(before: QParams, through: torch.dtype, after: QParams) -> tuple[int, int] | None:
    """Return the bounds of the clamp that equals a dequantize then a quantize, if one does."""
    if before.dtype != after.dtype:
        return None
    values = stored_values(before.dtype)
    mapped = quantize(dequantize(values, before, through), after).int()
    low, high = int(mapped[0]), int(mapped[-1])
    return (low, high) if torch.equal(mapped, values.int().clamp(low, high)) else None


def is_quantization(node: Node) -> bool:
    return str(family(node)) in _SPELLINGS


def mark_quantization(editor: Editor) -> None:
    """Replace each q/dq node that our operators can express with a marker."""
    for node in editor.calls():
        if not is_quantization(node):
            continue
        kind, read = _SPELLINGS[str(family(node))]
        try:
            found = _checked(editor, node, kind, read(editor, node))
        except UnfusableError as reason:
            note(node, reason=str(reason))
            continue
        float_type = [example(node).dtype] if kind is dequantize else []
        editor.respell(node, kind, source(node), found, *float_type)


def _read_decomposed(editor: Editor, node: Node) -> QParams:
    args = arguments(node)
    limits = [args["quant_min"], args["quant_max"]]
    if any(isinstance(limit, Node) and limit not in editor.static for limit in limits):
        raise UnfusableError("its range is only known at run time")
    low, high = (int(editor.value(each)) if isinstance(each, Node) else each for each in limits)
    if "axis" not in args:
        return QParams(args["scale"], args["zero_point"], args["dtype"], low, high, None)
    axis = args["axis"] % example(node).dim()
    return QParams(args["scales"], args["zero_points"], args["dtype"], low, high, axis)


def _read_affine(editor: Editor, node: Node) -> QParams:
    args = arguments(node)
    blocks, shape = args["block_size"], example(node).shape
    varying = [axis for axis, block in enumerate(blocks) if not _spans(block, shape[axis])]
    if len(varying) > 1 or any(blocks[axis] != 1 for axis in varying):
        raise UnfusableError("its scales vary by block, and not along one axis")
    if varying and args["scale"] not in editor.static:
        raise UnfusableError("its scales are only known at run time")
    dtype = args.get("input_dtype", args["output_dtype"])
    if dtype not in _STORED_TYPES:
        raise UnfusableError(f"{dtype} is not a supported stored type")
    limits = torch.iinfo(dtype)
    low = limits.min if args["quant_min"] is None else args["quant_min"]
    high = limits.max if args["quant_max"] is None else args["quant_max"]
    axis = varying[0] if varying else None
    return QParams(args["scale"], args["zero_point"], dtype, low, high, axis)


def _spans(block: int | Node, size: int | torch.SymInt) -> bool:
    length = block.meta["val"] if isinstance(block, Node) else block
    return statically_known_true(length == size)


_SPELLINGS: dict[str, tuple[Callable[..., torch.Tensor], Callable[[Editor, Node], QParams]]] = {
    "quantized_decomposed.quantize_per_tensor": (quantize, _read_decomposed),
    "quantized_decomposed.quantize_per_channel": (quantize, _read_decomposed),
    "quantized_decomposed.dequantize_per_tensor": (dequantize, _read_decomposed),
    "quantized_decomposed.dequantize_per_channel": (dequantize, _read_decomposed),
    "torchao.quantize_affine": (quantize, _read_affine),
    "torchao.dequantize_affine": (dequantize, _read_affine),
}


def _checked(editor: Editor, node: Node, kind: object, q: QParams) -> QParams:
    """Refuse what the operators would refuse, and turn known qparams into their plainest form."""
    real, stored = (source(node), node) if kind is quantize else (node, source(node))
    if example(real).dtype not in FLOAT_TYPES:
        raise UnfusableError(f"{example(real).dtype} is not a supported float type")
    if q.dtype not in _STORED_TYPES or example(stored).dtype != q.dtype:
        raise UnfusableError(f"{example(stored).dtype} is not a supported stored type")
    if any(isinstance(each, Node) and each not in editor.static for each in q[:2]):
        if not all(isinstance(each, Node) and is_tensor(each) for each in q[:2]):
            raise UnfusableError("its qparams are computed at run time, and not as tensors")
        if example(q.scale).element_size() < 4 or is_float(q.zero_point):
            raise UnfusableError("it has a half-precision scale or a float zero point")
        return q

    scale = _known(editor, q.scale)
    zero_point = torch.zeros_like(scale) if q.zero_point is None else _known(editor, q.zero_point)
    usable = scale.float() > 0 if kind is quantize else scale >= 0
    if not (usable & scale.float().isfinite()).all():
        raise UnfusableError("its scale is not a positive, finite float32")
    if not torch.equal(zero_point, zero_point.round().clamp(*q.widened()[3:5])):
        raise UnfusableError(f"its zero point is not a value of {q.dtype}")
    if scale.numel() == 1:
        return q._replace(scale=float(scale), zero_point=int(zero_point), axis=None)
    return q._replace(
        scale=editor.constant(scale.float(), "scale"),
        zero_point=editor.constant(zero_point.long().to(scale.device), "zero_point"),
    )


def _known(editor: Editor, value: Node | float) -> torch.Tensor:
    known = editor.value(value) if isinstance(value, Node) else value
    return torch.as_tensor(known, dtype=torch.float64).flatten()
