"""The Ascend-style quantizer against the same steps in PyTorch."""

import numpy as np
import pytest
import torch

from fused_quant import ascend

ROUNDINGS = {
    "RINT": torch.round,
    "ROUND": lambda value: (value.abs() + 0.5).floor() * value.sign(),
    "FLOOR": torch.floor,
    "CEIL": torch.ceil,
    "TRUNC": torch.trunc,
}
FLOATS = [torch.float32, torch.float16, torch.bfloat16]


def by_steps(x, scale, offset, round_mode="RINT", precision=torch.float32):
    value = x.to(precision) * scale.to(precision) + offset.to(precision)
    return ROUNDINGS[round_mode](value.double()).clamp(-128, 127).to(torch.int8)


@pytest.mark.parametrize("round_mode", ROUNDINGS)
def test_rounding_around_every_tie(isa, round_mode):
    quarters = torch.arange(-140, 140, 0.25)
    neighbours = [quarters.nextafter(torch.tensor(side)) for side in (-torch.inf, torch.inf)]
    x = torch.cat([quarters, *neighbours, torch.tensor([-torch.inf, -3e38, 3e38, torch.inf])])
    expected = by_steps(x, torch.ones(1), torch.zeros(1), round_mode)
    assert torch.equal(ascend.quantize(x, 1, round_mode=round_mode), expected)


@pytest.mark.parametrize("precision", FLOATS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(1,), (333,), (41, 1)], ids=["tensor", "channel", "token"])
def test_granularities_and_precisions(isa, shape, dtype, precision):
    x = torch.randn(41, 333).to(dtype)
    scale, offset = 20 + 20 * torch.rand(shape), 9 * torch.randn(shape)
    expected = by_steps(x, scale, offset, precision=precision)
    for layout in (x, x.T.contiguous().T):
        assert torch.equal(ascend.quantize(layout, scale, offset, precision=precision), expected)


@pytest.mark.parametrize("group_size", [1, 32, 50, 1000])
@pytest.mark.parametrize("axis", [0, -1])
def test_groups(isa, axis, group_size):
    x = torch.randn(100, 160)
    group = torch.arange(x.shape[axis]) // group_size
    shape = list(x.shape)
    shape[axis] = int(group[-1]) + 1
    scale, offset = 20 + 20 * torch.rand(shape), 9 * torch.randn(shape)
    expected = by_steps(x, scale.index_select(axis, group), offset.index_select(axis, group))
    result = ascend.quantize(x, scale, offset, group_size=group_size, axis=axis)
    assert torch.equal(result, expected)


def test_arrays_give_arrays():
    x = np.float16([np.nan, -0.3, 0.2, 1000])
    result = ascend.quantize(x, 10.0, 0.5, precision="float16")
    np.testing.assert_array_equal(result, np.int8([-128, -2, 2, 127]), strict=True)
