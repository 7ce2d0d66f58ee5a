"""Small models, and ways to look at a q/dq program."""

import torch
from torch import nn

from tests.passes.checks import run


class Net(nn.Module):
    """`function(net, x)` over the named modules and parameters."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        self.eval()

    def forward(self, x):
        return self.function(self, x)


def batches(*shape, count=4):
    return [torch.randn(shape) for _ in range(count)]


def sqnr(model, program, *inputs):
    """Of the program against the float model, in dB."""
    expected, actual = run(model, *inputs), run(program, *inputs)
    assert actual.shape == expected.shape
    return float(20 * torch.log10(expected.norm() / (expected - actual).norm()))


def integer_weights(program):
    """The int8 weights, in the order of their layers."""
    module = program.module()
    target = torch.ops.quantized_decomposed.dequantize_per_channel.default
    dequantized = (node for node in module.graph.nodes if node.target is target)
    return [module.get_buffer(node.args[0].target) for node in dequantized]
