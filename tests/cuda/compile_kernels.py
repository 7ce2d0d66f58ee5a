"""Compiles the kernels of a few layers for a GPU that need not be there, down to machine code."""

import torch
import triton
from triton.backends.compiler import GPUTarget

from fused_quant.cuda.launch import launches
from fused_quant.cuda.layer import Geometry, Layer
from fused_quant.cuda.operand import Operand


class AbsentDriver:
    """As much of a driver as compiling asks for."""

    def __init__(self, capability):
        self.capability = capability

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0


def layer(inputs, outputs, kernel, groups=1, dtype=torch.int8, out_dtype=torch.int8):
    def image(channels, stored):
        tensor = torch.empty(64, 28, 28, channels, dtype=stored).movedim(-1, 1)
        if stored.is_floating_point:
            return Operand(tensor)
        return Operand(tensor, torch.tensor(0.1), torch.tensor(3), 0, 127)

    weight = torch.empty(outputs, inputs // groups, kernel, kernel, dtype=torch.int8)
    padding = (kernel // 2,) * 2
    return Layer(
        image(inputs, dtype),
        Operand(weight, torch.ones(outputs, 1, 1, 1), torch.zeros(outputs, 1, 1, 1).long()),
        Operand(torch.empty(outputs)),
        image(outputs, out_dtype),
        Geometry((1, 1), (1, 1), padding, padding, groups),
    )


def bare(inp_sizes, weight_sizes, out_sizes, geometry):
    """With no bias and no zero points."""
    inp, weight, out = (
        Operand(torch.empty(sizes, dtype=dtype), torch.tensor(0.1, dtype=torch.float64), None, 0, 9)
        for sizes, dtype in (
            (inp_sizes, torch.int8),
            (weight_sizes, torch.uint8),
            (out_sizes, torch.uint16),
        )
    )
    return Layer(inp, weight, None, out, geometry)


LAYERS = {
    "dense": layer(128, 128, 3),
    "stem": layer(3, 64, 7, dtype=torch.uint8, out_dtype=torch.bfloat16),
    "depthwise": layer(144, 144, 3, groups=144),
    "deep linear": bare((1, 2**17, 1), (1, 2**17, 1), (1, 1, 1), Geometry()),
    "transposed": bare(
        (1, 16, 1, 2, 2),
        (4, 8, 2, 2, 2),
        (1, 4, 2, 4, 4),
        Geometry((2, 2, 2), (1, 1, 1), (0, 0, 0), (0, 0, 0), groups=2, transposed=True),
    ),
}


def compiled(capability):
    """For each layer, the compiled forms of its two kernels."""
    triton.runtime.driver.set_active(AbsentDriver(capability))
    return {
        name: [
            kernel.warmup(*arguments, grid=(programs,), **options)
            for kernel, programs, arguments, options in launches(each)
        ]
        for name, each in LAYERS.items()
    }
