"""Fused programs written by hand, and the comparison that every test here makes."""

import random

import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from tests.support import FLOAT, block

ops = torch.ops.fused_quant
UNIT = block()


def untraced(function):
    """What the function makes while a graph is being traced becomes a constant of that graph."""

    def call(*args, **kwargs):
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            return function(*args, **kwargs)

    return call


scaled = untraced(block)


@untraced
def noise(*shape):
    return torch.randint(-127, 128, shape, dtype=torch.int8)


@untraced
def one_per_tensor(*grids):
    return block(*(torch.cat([grid[field] for grid in grids]) for field in (0, 1)))


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def exported(function, example, dynamic_axes=()):
    shapes = [dict.fromkeys(dynamic_axes, torch.export.Dim.AUTO)]
    return torch.export.export(Function(function), (example,), dynamic_shapes=shapes)


def convolve(x, weight, inp=UNIT, out=UNIT, weight_scale=1.0, groups=1):
    padding = [weight.shape[-1] // 2]
    blocks = (*inp, *scaled(weight_scale), *FLOAT, *out)
    return ops.convolution(x, weight, None, *blocks, [1], padding, [1], groups)


def assert_same(actual, expected):
    """The same containers, and tensors with the same types, strides and values."""
    assert pytree.tree_structure(actual) == pytree.tree_structure(expected)
    for got, wanted in zip(pytree.tree_leaves(actual), pytree.tree_leaves(expected), strict=True):
        if isinstance(wanted, torch.Tensor):
            torch.testing.assert_close(got, wanted, rtol=0, atol=0, check_stride=got.numel() > 0)
        else:
            assert got == wanted


class RandomNet:
    """Fused operators and views, chained at random on int8 tensors of one spatial size."""

    GRIDS = (block(0.05, -7), block(0.05, -7), block(0.04, 20)._replace(quant_min=-90))

    def __init__(self, seed, mixes_samples):
        self.seed = seed
        self.layers = [self.conv, self.conv, self.depthwise, self.add, self.gate, self.table]
        self.layers += [self.cat, self.cat, self.pool, self.shuffle, self.half, self.mirror]
        self.layers += [self.island] + [self.roll] * mixes_samples

    def __call__(self, x):
        self.random = random.Random(self.seed)
        self.values = [(ops.quantize(x, *FLOAT, *self.GRIDS[0]), self.GRIDS[0])]
        for _ in range(16):
            layer, out = self.random.choice(self.layers), self.random.choice(self.GRIDS)
            self.values.append(layer(*self.random.choice(self.values[-3:]), out))
        real = [ops.dequantize(x, *grid, *FLOAT) for x, grid in self.values[-3:]]
        return real, self.random.choice(self.values)[0]

    def conv(self, x, grid, out):
        kernel = self.random.choice([1, 3])
        weight = noise(self.random.choice([8, 16, 20]), x.shape[1], kernel, kernel)
        return convolve(x, weight, grid, out, 0.012 / (kernel * x.shape[1] ** 0.5)), out

    def depthwise(self, x, grid, out):
        return convolve(x, noise(x.shape[1], 1, 3, 3), grid, out, 0.004, x.shape[1]), out

    def add(self, x, grid, out):
        other, its = self.random.choice([each for each in self.values if each[0].shape == x.shape])
        return ops.add(x, other, *grid, *its, *out, 0.5), out

    def gate(self, x, grid, out):
        if self.random.random() < 0.5:
            return ops.mul(x, noise(x.shape[1], 1, 1), *grid, *scaled(0.01), *out), out
        return ops.mul(x, ops.adaptive_avg_pool2d(x, *grid, *grid, [1, 1]), *grid, *grid, *out), out

    def table(self, x, grid, out):
        return ops.lookup_table(x, noise(256), *grid, *out, *out), out

    def cat(self, x, grid, out):
        other, its = self.random.choice([each for each in self.values if each[0].shape[1] <= 20])
        return ops.cat([x, other], *one_per_tensor(grid, its), *out, 1), out

    def pool(self, x, grid, _):
        return ops.max_pool2d(x, *grid, *grid, [3], [1], [1], [1], False), grid

    def shuffle(self, x, grid, _):
        groups = 2 - x.shape[1] % 2
        return x.unflatten(1, (groups, -1)).transpose(1, 2).reshape(x.shape), grid

    def half(self, x, grid, _):
        return x.chunk(2, dim=1)[-1], grid

    def mirror(self, x, grid, _):
        return x.transpose(2, 3), grid

    def island(self, x, grid, out):
        return ops.quantize(ops.dequantize(x, *grid, *FLOAT).flip(3), *FLOAT, *out), out

    def roll(self, x, grid, _):
        return ops.cat([x[1:], x[:1]], *grid, *grid, 0), grid
