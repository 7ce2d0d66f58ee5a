"""What a matcher reports: the fused operator for a float node, and its arguments."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import Node

from .editor import Editor
from .markers import UnfusableError
from .nodes import is_tensor

# An ATen view, and its arguments after the tensor.
View = tuple[Any, ...]


@dataclasses.dataclass
class Match:
    """A fused operator that computes a float node.

    Attributes:
        operator: Its name in `torch.ops.fused_quant`.
        inputs: The float tensors that take qparams, by their names in the schema.
        attributes: Its other arguments, by name.
        views: For some inputs, the views that give them the shape that the operator expects.
        result_views: The views that give its result the float node's shape.
        needs: The inputs that must be quantized for it to be faster than PyTorch's operator.
        per_axis: Whether to take in qparams that vary along an axis.
    """

    operator: str
    inputs: dict[str, Any]
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    views: dict[str, Sequence[View]] = dataclasses.field(default_factory=dict)
    result_views: Sequence[View] = ()
    needs: Sequence[str] = ()
    per_axis: bool = False


Matcher = Callable[[Editor, Node, dict[str, Any]], Match]


def per_axis(values: int | Sequence[Any], axes: int) -> list[Any]:
    """Spell out an argument in which one value stands for every axis."""
    listed = list(values) if isinstance(values, Sequence) else [values]
    return listed * axes if len(listed) == 1 else listed


def require_fixed_geometry(node: Node) -> None:
    """Refuse a call whose window or strides are computed, since our schemas take plain ints."""
    if not all(map(is_tensor, node.all_input_nodes)):
        raise UnfusableError("its geometry is only known at run time")
