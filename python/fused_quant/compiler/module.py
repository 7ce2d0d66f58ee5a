"""`compile`, and the module that it returns. Pickles name the class by this path."""

from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from fused_quant.compiler.profile import NodeTime, profile
from fused_quant.compiler.signature import Signature, store_signature
from fused_quant.compiler.stored import load_graph, store_graph
from fused_quant.compiler.stretch import assemble
from fused_quant.passes import fuse
from fused_quant.passes.program import as_module

_FORMAT = 1


class CompiledModule(torch.nn.Module):
    """A frozen program: its weights are private, so it has no parameters and no buffers."""

    def __init__(self, stored: dict[str, Any]) -> None:
        super().__init__()
        self.training = False
        self._stored = stored
        self._runner = _load(stored)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # A tracer would record the results being allocated, but not being computed.
        if torch._C._is_tracing() or (torch._C._len_torch_dispatch_stack() and get_proxy_mode()):
            raise RuntimeError("a compiled module cannot be traced or exported; use fuse(program)")
        signature, graph = self._runner
        return signature.unflatten(graph.forward(*signature.flatten(args, kwargs)))

    def profile(self, *args: Any, runs: int = 20, **kwargs: Any) -> list[NodeTime]:
        """What runs for these inputs, in order, with each node's best time in `runs` calls."""
        signature, graph = self._runner
        return profile(graph, signature.flatten(args, kwargs), runs)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = torch.nn.Module.__getstate__(self)
        del state["_runner"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        torch.nn.Module.__setstate__(self, state)
        self._runner = _load(self._stored)


def _load(stored: dict[str, Any]) -> tuple[Signature, fx.GraphModule]:
    if stored["format"] > _FORMAT:
        raise ValueError(
            f"this module was saved in format {stored['format']} by a later release of "
            f"fused_quant; this one reads up to format {_FORMAT}"
        )
    return Signature(stored["signature"]), assemble(*load_graph(stored["graph"]))


def compile(program: ExportedProgram | fx.GraphModule) -> CompiledModule:
    """Returns a module for the fastest inference, which gives the same bytes as `fuse(program)`.

    `program` is a q/dq or fused `ExportedProgram`, or the `GraphModule` from `convert_pt2e`. The
    module keeps its own copy of the weights. It packs them on the first call, and makes a plan for
    each new input shape. It can be called from several threads, deep-copied and pickled.
    """
    # The fused program has copies of the tensors, which become the module's own.
    module = as_module(fuse(program))  # type: ignore[type-var]
    signature = store_signature(module, guarded=isinstance(program, ExportedProgram))
    return CompiledModule({"format": _FORMAT, "signature": signature, "graph": store_graph(module)})
