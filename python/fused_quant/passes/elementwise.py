"""Matchers for arithmetic on two tensors, concatenation and padding."""

from typing import Any

from torch.fx import Node

from . import kinds
from .editor import Editor
from .markers import UnfusableError
from .match import Match, Matcher, require_fixed_geometry
from .nodes import aten, example, family, is_tensor, source

_PAD_MODES = {"reflection": "reflect", "replication": "replicate"}


def _pair(args: dict[str, Any]) -> dict[str, Node]:
    pair = {"inp": args["self"], "other": args["other"]}
    if not all(isinstance(each, Node) and is_tensor(each) for each in pair.values()):
        raise UnfusableError("it combines a number with a tensor that has no fixed scale")
    return pair


def _add(_: Editor, node: Node, args: dict[str, Any]) -> Match:
    pair = _pair(args)
    require_fixed_geometry(node)
    sign = -1.0 if family(node) is aten.sub else 1.0
    return Match("add", pair, {"alpha": sign * args["alpha"]}, per_axis=True)


def _mul(_: Editor, __: Node, args: dict[str, Any]) -> Match:
    return Match("mul", _pair(args), per_axis=True)


def _hardswish(_: Editor, node: Node, __: dict[str, Any]) -> Match:
    return Match("hardswish", {"inp": source(node)})


def _cat(_: Editor, node: Node, args: dict[str, Any]) -> Match:
    rank = example(node).dim()
    if any(example(each).dim() != rank for each in args["tensors"]):
        raise UnfusableError("its inputs differ in rank")
    return Match("cat", {"inp": list(args["tensors"])}, {"dim": args["dim"] % rank})


def _pad(_: Editor, node: Node, args: dict[str, Any]) -> Match:
    mode = args.get("mode") or _PAD_MODES.get(family(node).__name__.partition("_")[0], "constant")
    value = args.get("value") or 0.0
    if isinstance(value, Node):
        raise UnfusableError("its fill value is only known at run time")
    amounts = list(args["pad" if "pad" in args else "padding"])
    return Match(
        "pad", {"inp": source(node)}, {"pad": amounts, "mode": mode, "value": float(value)}
    )


MATCHERS: dict[Any, Matcher] = {
    aten.add: _add,
    aten.sub: _add,
    aten.mul: _mul,
    aten.hardswish: _hardswish,
    **dict.fromkeys(kinds.CONCATENATIONS, _cat),
    **dict.fromkeys(kinds.PADS, _pad),
}
