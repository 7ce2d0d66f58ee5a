"""Random graphs with fan-out, views and in-place calls fuse to within one step."""

import random

import pytest
import torch
from torch.nn import functional as f

from tests.passes.graphs import dq, fuse_checked, q, random_int8

GRIDS = [(0.03, -5, torch.int8), (0.05, 100, torch.uint8), (0.04, 9, torch.int8)]


def steps(weight, channels):
    """Functions of two [2, 4, 4, 4] tensors that give a third."""
    return [
        lambda x, _: f.conv2d(x, dq(weight, 0.003), channels, padding=1),
        lambda x, _: f.conv2d(f.pad(x, (2, 0, 1, 1)), dq(weight, 0.003)),
        lambda x, _: f.batch_norm(x, channels, 1 + channels**2),
        lambda x, _: x.relu(),
        lambda x, _: x.relu_(),
        lambda x, _: f.hardtanh_(x, 0.3, 1.1),
        lambda x, _: f.silu(x, inplace=True),
        lambda x, _: x * 0.5 + 0.1,
        lambda x, _: x * channels.view(4, 1, 1),
        lambda x, _: x.clone(),
        lambda x, _: x.transpose(1, 2),
        lambda x, _: x.contiguous().view(2, 16, 4).view(2, 4, 4, 4),
        lambda x, _: f.dropout(x, training=False),
        lambda x, _: f.max_pool2d(x, 3, 1, 1),
        lambda x, _: f.interpolate(f.avg_pool2d(x, 2), scale_factor=2.0),
        lambda x, _: f.pad(x[..., 1:], (0, 1), value=0.21),
        lambda x, y: torch.cat([x.chunk(2, 1)[1], y[:, :2]], 1),
        lambda x, y: x + y,
        lambda x, y: x.add_(y.clone()),
        lambda x, y: x * y.mean((2, 3), keepdim=True).sigmoid(),
        lambda x, y: (x[1].copy_(y[0].clone()), x)[1],
    ]


def random_graph(seed):
    generator = torch.Generator().manual_seed(seed)
    weight = torch.randint(-128, 128, (4, 4, 3, 3), dtype=torch.int8, generator=generator)
    channels = torch.randn(4, generator=generator)

    def graph(stored):
        chance = random.Random(seed)
        tensors = [dq(stored, *GRIDS[0][:2])]
        for _ in range(10):
            operands = chance.choice(tensors[-2:]), chance.choice(tensors)
            real = chance.choice(steps(weight, channels))(*operands)
            if chance.random() < 0.6:
                grid = chance.choice(GRIDS)
                real = dq(q(real, *grid), *grid[:2])
            tensors.append(real)
        return q(tensors[-1], *GRIDS[0]), chance.choice(tensors)

    return graph


@pytest.mark.parametrize("seed", range(20))
def test_random_graph(seed):
    fuse_checked(random_graph(seed), random_int8(2, 4, 4, 4))
