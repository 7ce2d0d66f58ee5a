"""Layers after a ReLU choose their kernel from the input's zeros, and the bytes never show it."""

import pytest
import torch
import torch.nn.functional as F

import fused_quant
from fused_quant import QParams


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8])
def test_one_plan_serves_every_density(layout, dtype):
    generator = torch.Generator().manual_seed(0)
    weight = torch.randint(-127, 128, (128, 320, 3, 3), dtype=torch.int8, generator=generator)
    lowest = torch.iinfo(dtype).min
    for density in (0.02, 1, 0, 0.3, 0.6, 0.1):
        values = torch.randint(1, 256, (2, 320, 7, 6), generator=generator)
        values *= torch.rand(values.shape, generator=generator) < density
        step = 2.0**13 if density > 0.2 else 2.0**11
        out = fused_quant.convolution(
            (values + lowest).to(dtype).contiguous(memory_format=layout),
            weight,
            inp_qparams=QParams(1.0, lowest),
            weight_qparams=QParams(1.0),
            out_qparams=QParams(step, dtype=torch.int8),
            padding=1,
        )
        sums = F.conv2d(values.double(), weight.double(), padding=1)
        expected = (sums.float() / step).round().clamp(-128, 127)
        assert torch.equal(out.float(), expected), density
