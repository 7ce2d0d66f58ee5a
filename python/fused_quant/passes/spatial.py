"""Matchers for pooling and resizing. One-dimensional forms run as two-dimensional ones."""

from typing import Any

import torch
from torch.fx import Node

from .editor import Editor
from .markers import UnfusableError
from .match import Match, Matcher, View, per_axis, require_fixed_geometry
from .nodes import aten, example, family, outputs, source

# The value of each per-axis argument that leaves an axis of length 1 as it is.
_NEUTRAL = {
    "kernel_size": 1,
    "stride": 1,
    "padding": 0,
    "dilation": 1,
    "output_size": 1,
    "scale_factors": 1.0,
}
_DEFAULTS: dict[str, Any] = {"divisor_override": None, "scale_factors": None}
_PLAIN_SUM: dict[str, Any] = {
    "padding": 0,
    "ceil_mode": False,
    "count_include_pad": True,
    "divisor_override": 1,
}


def _spatial(stem: str, axes: int, inp: Node, args: dict[str, Any]) -> Match:
    """Match the operator `stem` over the last `axes` axes."""
    attributes = _DEFAULTS | args
    for name in _NEUTRAL.keys() & attributes.keys():
        if attributes[name] is not None:
            extra = [_NEUTRAL[name]] if axes == 1 else []
            attributes[name] = extra + per_axis(attributes[name], axes)
    match = Match(f"{stem}{max(axes, 2)}d", {"inp": inp}, attributes)
    if axes == 1:
        match.views = {"inp": [(aten.unsqueeze.default, -2)]}
        match.result_views = [(aten.squeeze.dim, -2)]
    return match


def _stem_and_axes(node: Node) -> tuple[str, int]:
    name = family(node).__name__.removeprefix("_").removesuffix("_with_indices")
    return name[:-2], int(name[-2])


def _pool(_: Editor, node: Node, args: dict[str, Any]) -> Match:
    require_fixed_geometry(node)
    stride = args["stride"] or args["kernel_size"]
    return _spatial(*_stem_and_axes(node), source(node), args | {"stride": stride})


def _max_pool_with_indices(editor: Editor, node: Node, args: dict[str, Any]) -> Match:
    if set(outputs(node)) != {0, 1}:
        raise UnfusableError("only its indices are used")
    if example(source(node)).dtype != torch.float32:
        raise UnfusableError("half precision makes ties, and so indices, that integers do not")
    match = _pool(editor, node, args)
    match.operator, match.needs = "max_pool2d_with_indices", ["inp"]
    return match


def _max_unpool(_: Editor, node: Node, args: dict[str, Any]) -> Match:
    return Match("max_unpool2d", {"inp": source(node)}, args)


def _adaptive_avg_pool(_: Editor, node: Node, args: dict[str, Any]) -> Match:
    return _spatial(*_stem_and_axes(node), source(node), args)


def _resize(_: Editor, node: Node, args: dict[str, Any]) -> Match:
    if any(value is not None for name, value in args.items() if name.startswith("scales")):
        raise UnfusableError("it is given both a size and scales")
    if any(isinstance(factor, Node) for factor in args.get("scale_factors") or ()):
        raise UnfusableError("its scale factors are only known at run time")
    stem, axes = _stem_and_axes(node)
    return _spatial(stem.replace("_linear", "_bilinear"), axes, source(node), args)


def _reduction(_: Editor, node: Node, args: dict[str, Any]) -> Match:
    """Match a mean or sum over spatial axes, with the channels either second or last."""
    shape = example(source(node)).shape
    rank = len(shape)
    reduced = sorted(axis % rank for axis in args.get("dim") or ()) if rank else []
    channels = 1 if 1 not in reduced else rank - 1
    if not 3 <= rank <= 5 or not reduced or 0 in reduced or channels in reduced:
        raise UnfusableError("it does not reduce spatial axes alone")
    if example(node).dtype != example(source(node)).dtype:
        raise UnfusableError("it changes the float type")
    order = [0, channels, *(axis for axis in range(1, rank) if axis != channels)]
    match = _pool_whole_axes(node, [(shape[axis], axis in reduced) for axis in order[2:]])
    after: list[View] = list(match.result_views)
    if channels != 1:
        match.views = {"inp": [(aten.permute.default, order), *match.views.get("inp", ())]}
        after.append((aten.permute.default, [order.index(axis) for axis in range(rank)]))
    if not args["keepdim"]:
        after.append((aten.squeeze.dims, reduced))
    match.result_views = after
    return match


def _pool_whole_axes(node: Node, axes: list[tuple[Any, bool]]) -> Match:
    """Match a pool, given each spatial axis's size and whether it is reduced."""
    if family(node) is aten.mean:
        sizes = [1 if is_reduced else size for size, is_reduced in axes]
        stem, args = "adaptive_avg_pool", {"output_size": sizes}
    else:
        sizes = [size if is_reduced else 1 for size, is_reduced in axes]
        stem, args = "avg_pool", {"kernel_size": sizes, "stride": sizes} | _PLAIN_SUM
    if not all(isinstance(size, int) for size in sizes):
        raise UnfusableError("its window depends on a size that varies")
    return _spatial(stem, len(axes), source(node), args)


def _each(pattern: str, matcher: Matcher, axes: str = "123") -> dict[Any, Matcher]:
    return {getattr(aten, pattern.format(count)): matcher for count in axes}


MATCHERS: dict[Any, Matcher] = {
    **_each("max_pool{}d", _pool),
    **_each("avg_pool{}d", _pool),
    **_each("adaptive_avg_pool{}d", _adaptive_avg_pool),
    **_each("_adaptive_avg_pool{}d", _adaptive_avg_pool, "23"),
    **_each("upsample_nearest{}d", _resize),
    aten.upsample_linear1d: _resize,
    aten.upsample_bilinear2d: _resize,
    aten.max_pool2d_with_indices: _max_pool_with_indices,
    aten.max_unpool2d: _max_unpool,
    aten.mean: _reduction,
    aten.sum: _reduction,
}
