"""The program's calling convention and shape guards, with a quick path for shapes seen before."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils import _pytree as pytree

from fused_quant.compiler.stored import GUARDS

_GUARD_PREFIX = "Guard failed: "
_REMEMBERED_SHAPES = 1024

StoredSignature = dict[str, Any]


def store_signature(module: fx.GraphModule, *, guarded: bool) -> StoredSignature:
    """Plain data. `guarded` says that static sizes are binding even without a guard function."""
    placeholders = module.graph.find_nodes(op="placeholder")
    conditions = _conditions(module)
    info = getattr(module.graph._codegen, "pytree_info", None)
    if info is None:
        names = [node.target for node in placeholders]
        parameters, results = tuple(range(len(names))), None
    else:
        names = list(info.orig_args)
        args, kwargs = _skeleton(info.in_spec)
        parameters, results = (*args, *kwargs.values()), _skeleton(info.out_spec)
    return {
        "names": names,
        "parameters": parameters,
        "results": results,
        "shapes": [_shape(node, guarded or bool(conditions)) for node in placeholders],
        "conditions": conditions,
    }


def _skeleton(spec: pytree.TreeSpec) -> Any:
    """The user's own containers, filled with numbers. Unlike a TreeSpec, they pickle stably."""
    return pytree.tree_unflatten(range(spec.num_leaves), spec)


def _shape(placeholder: fx.Node, binding: bool) -> list[int | None] | None:
    value = placeholder.meta.get("val")
    if not isinstance(value, torch.Tensor):
        return None
    return [size if binding and isinstance(size, int) else None for size in value.shape]


def _conditions(module: fx.GraphModule) -> list[str]:
    """Python expressions over the parameters. Only the guards' messages still have them."""
    if not hasattr(module, GUARDS):
        return []
    wrapper = module.get_submodule(GUARDS).forward
    wrapped = inspect.getclosurevars(wrapper).nonlocals.values()
    return [
        text.removeprefix(_GUARD_PREFIX)
        for function in (wrapper, *wrapped)
        if inspect.isfunction(function)
        for text in function.__code__.co_consts
        if isinstance(text, str) and text.startswith(_GUARD_PREFIX)
    ]


class Signature:
    """Turns a call into the graph's flat inputs, and its flat outputs into the result."""

    def __init__(self, stored: StoredSignature) -> None:
        self._stored = stored
        self._names: list[str] = stored["names"]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self._binder = inspect.Signature([inspect.Parameter(name, kind) for name in self._names])
        self._in_spec = pytree.tree_structure(stored["parameters"])
        self._flat = all(isinstance(parameter, int) for parameter in stored["parameters"])
        results = stored["results"]
        self._out_spec = None if results is None else pytree.tree_structure(results)
        self._one_result = isinstance(results, int)
        self._accepted: set[tuple[Any, ...]] = set()

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        if kwargs or len(args) != len(self._names):
            args = self._binder.bind(*args, **kwargs).args
        leaves = args if self._flat else self._in_spec.flatten_up_to(args)
        key = tuple([x.shape if isinstance(x, torch.Tensor) else repr(x) for x in leaves])
        if key not in self._accepted:
            self._check_shapes(leaves)
            self._check_conditions(args)
            if len(self._accepted) >= _REMEMBERED_SHAPES:
                self._accepted.clear()
            self._accepted.add(key)
        return leaves

    def unflatten(self, outputs: Any) -> Any:
        if self._one_result:
            return outputs[0]
        return outputs if self._out_spec is None else self._out_spec.unflatten(outputs)

    def _check_shapes(self, leaves: Sequence[Any]) -> None:
        names = (
            name + pytree.keystr(path)
            for name, parameter in zip(self._names, self._stored["parameters"], strict=True)
            for path, _ in pytree.tree_leaves_with_path(parameter)
        )
        for name, leaf, shape in zip(names, leaves, self._stored["shapes"], strict=True):
            if shape is None:
                continue
            if not isinstance(leaf, torch.Tensor):
                raise TypeError(f"{name} must be a tensor, got {type(leaf).__name__}")
            if leaf.dim() != len(shape) or any(
                size not in (None, actual) for size, actual in zip(shape, leaf.shape, strict=True)
            ):
                wanted = ", ".join("*" if size is None else str(size) for size in shape)
                raise ValueError(
                    f"{name} has shape {list(leaf.shape)}, "
                    f"but the program was exported for [{wanted}]"
                )

    def _check_conditions(self, args: tuple[Any, ...]) -> None:
        parameters = dict(zip(self._names, args, strict=True))
        scope = {**SYMPY_INTERP, "math": math, "inf": math.inf, **parameters}
        for condition in self._stored["conditions"]:
            if not eval(condition, scope):
                given = pytree.tree_map_only(torch.Tensor, lambda x: list(x.shape), parameters)
                raise ValueError(f"the program was exported for {condition}, but got {given}")
