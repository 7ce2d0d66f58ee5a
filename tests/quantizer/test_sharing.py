"""A skip connection takes its concatenation's range only where that costs no accuracy."""

import pytest
import torch
from torch import nn

from fused_quant import quantize
from tests.quantizer.helpers import batches, sqnr


class Skip(nn.Module):
    """The skip connection has a second reader, and is joined to a tensor `gain` times as wide."""

    def __init__(self, gain):
        super().__init__()
        self.skip, self.other, self.reader = (nn.Conv2d(4, 4, 1) for _ in range(3))
        self.head = nn.Conv2d(8, 4, 1)
        with torch.no_grad():
            self.other.weight.copy_(self.skip.weight * gain)
            self.other.bias.copy_(self.skip.bias * gain)
            self.head.weight /= gain

    def forward(self, x):
        skip = self.skip(x)
        return self.head(torch.cat([skip, self.other(x)], 1)) + self.reader(skip)


@pytest.mark.parametrize(("gain", "ranges"), [(0.1, 1), (1.3, 1), (1.6, 2), (100, 2)])
def test_a_range_is_shared_unless_it_is_much_wider(gain, ranges):
    torch.manual_seed(0)
    model, calibration = Skip(gain).eval(), batches(2, 4, 8, 8, count=16)
    program = quantize(model, calibration)
    (cat,) = program.graph.find_nodes(op="call_function", target=torch.ops.aten.cat.default)
    assert len({operand.args[1:3] for operand in cat.args[0]}) == ranges
    assert sqnr(model, program, torch.randn(2, 4, 8, 8)) > 30
