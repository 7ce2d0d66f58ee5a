"""Calls the CUDA implementation: on a GPU if there is one, and otherwise on CPU tensors."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from fused_quant import cuda
from fused_quant.operators.schemas import schemas

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def moved(values):
    def move(tensor):
        strided = torch.empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device=DEVICE
        )
        return strided.copy_(tensor)

    return tree_map_only(torch.Tensor, move, values)


def call(name, arguments, **outs):
    if DEVICE == "cuda":
        return getattr(torch.ops.fused_quant, name)(*arguments, **outs)
    return cuda.run(schemas()[name], *arguments, **outs)


def assert_matches_cpu(name, arguments):
    expected = tree_leaves(getattr(torch.ops.fused_quant, name)(*arguments))
    results = tree_leaves(call(name, moved(arguments)))
    for result, wanted in zip(results, expected, strict=True):
        torch.testing.assert_close(result.cpu(), wanted, rtol=0, atol=0, equal_nan=True)
    return expected[0]
