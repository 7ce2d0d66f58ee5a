"""The ways to make one call. Each runner is made for torch's present number of threads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime
from torch.utils import _pytree as pytree

import fused_quant
from benchmarks.suites.sweep.call import Call
from benchmarks.timing import Runner
from fused_quant import _C


def _operator(call: Call) -> Any:
    return getattr(torch.ops.fused_quant, call.operator).default


def _geometry(call: Call) -> dict[str, Any]:
    """A convolution's arguments after the qparams, by their names in its schema."""
    named = _operator(call)._schema.arguments[-len(call.attributes) :]
    return {argument.name: value for argument, value in zip(named, call.attributes, strict=True)}


def _through_torch_ops(call: Call) -> Runner:
    return partial(_operator(call), *call.arguments)


def _through_keywords(call: Call, as_numpy: bool) -> Runner:
    inp, weight, _ = call.operands
    tensors: list[Any] = [operand.stored for operand in call.operands]
    return partial(
        fused_quant.convolution,
        *(tensor.numpy() if as_numpy else tensor for tensor in tensors),
        inp_qparams=inp.qparams,
        weight_qparams=weight.qparams,
        out_qparams=call.out.qparams,
        out_dtype=call.out.stored.dtype,
        **_geometry(call),
    )


def _module_name(call: Call) -> str:
    axes = call.operands[0].stored.dim() - 2
    return f"{'Conv' if call.operator == 'convolution' else 'ConvTranspose'}{axes}d"


def _through_module(call: Call) -> Runner:
    inp, weight, bias = call.operands
    name = _module_name(call)
    channels = inp.stored.shape[1], len(bias.stored)
    in_float = getattr(torch.nn, name)(*channels, weight.stored.shape[2:], **_geometry(call))
    in_float.load_state_dict({"weight": weight.real, "bias": bias.real})
    quantized = getattr(fused_quant.nn, name).from_float(
        in_float, inp.qparams, call.out.qparams, weight.qparams
    )
    return partial(quantized, inp.stored)


class _OneCall(torch.nn.Module):
    def __init__(self, call: Call) -> None:
        super().__init__()
        self.operator = _operator(call)
        self.constants = call.arguments[call.inputs :]

    def forward(self, *inputs: Any) -> Any:
        return self.operator(*inputs, *self.constants)


def _through_compile(call: Call) -> Runner:
    inputs = tuple(call.arguments[: call.inputs])
    return partial(fused_quant.compile(torch.export.export(_OneCall(call), inputs)), *inputs)


def _through_executorch(call: Call) -> Runner:
    # ExecuTorch's Python binding takes channels-last inputs only if they have four axes.
    inputs = pytree.tree_map(
        lambda x: x if x.dim() == 4 else x.contiguous(), tuple(call.arguments[: call.inputs])
    )
    program = torch.export.export(_OneCall(call), inputs)
    saved = fused_quant.executorch.export(program, delegate=False).buffer
    fused_quant.executorch.load_kernels()
    portable_lib._unsafe_reset_threadpool(torch.get_num_threads())
    loaded, leaves = Runtime.get().load_program(saved), pytree.tree_leaves(inputs)
    # The program owns the constants, so it must outlive its method, which it caches.
    return lambda: loaded.load_method("forward").execute(leaves)


def _through_plan(call: Call) -> Runner:
    """As a C++ program would: plan once, then run into the same tensors."""
    inputs = pytree.tree_leaves(call.arguments[: call.inputs])
    outputs = [torch.zeros_like(out) for out in pytree.tree_leaves(_through_torch_ops(call)())]
    strides = [out.stride() for out in outputs]
    weights = _C.LayerWeights()
    plan = _C.plan_operator(
        call.operator, call.arguments, strides, torch.get_num_threads(), weights
    )

    def run() -> list[torch.Tensor]:
        plan.run(inputs, outputs)
        return outputs

    return run


def interfaces_for(call: Call) -> dict[str, Callable[[Call], Runner]]:
    """Those that offer this operator."""
    found: dict[str, Callable[[Call], Runner]] = {
        "torch.ops": _through_torch_ops,
        "compile": _through_compile,
        "C++": _through_plan,
        "ExecuTorch": _through_executorch,
    }
    if call.operator == "convolution":
        found["keywords"] = partial(_through_keywords, as_numpy=False)
        found["NumPy"] = partial(_through_keywords, as_numpy=True)
    if call.operator in ("convolution", "convolution_transposed"):
        has_module = hasattr(fused_quant.nn, _module_name(call))
        if has_module and call.operands[1].qparams is not None:
            found["nn"] = _through_module
    return found
