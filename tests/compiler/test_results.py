"""A compiled module gives what its fused program does, which runs operator by operator."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import fused_quant
from fused_quant.compiler import batches
from tests.compiler.graphs import (
    UNIT,
    RandomNet,
    assert_same,
    convolve,
    exported,
    noise,
    ops,
    scaled,
)
from tests.passes import flows, nets
from tests.support import FLOAT, channels_innermost


def kernels(module, *inputs):
    return {node.name: node.kernel for node in module.profile(*inputs, runs=1)}


@pytest.mark.parametrize(
    ("net", "quantizer", "stage"),
    [
        (nets.Residual, "xnnpack", "converted"),
        (nets.Residual, "x86", "decomposed"),
        (nets.Residual, "xnnpack-dynamic", "exported"),
        (nets.Mobile, "xnnpack", "exported"),
        (nets.Mobile, "x86", "converted"),
        (nets.UNet, "xnnpack", "decomposed"),
        (nets.UNet, "tosa-a16w8", "converted"),
        (nets.Audio, "xnnpack", "converted"),
        (nets.Video, "xnnpack", "converted"),
        (nets.Shared, "xnnpack", "converted"),
    ],
)
def test_stock_programs(net, quantizer, stage):
    model, inputs = nets.build(net)
    program = flows.at_stage(flows.convert(model, inputs, quantizer), inputs, stage)
    fused = fused_quant.fuse(program)
    reference = fused if stage == "converted" else fused.module()
    for module in (fused_quant.compile(program), fused_quant.compile(fused)):
        for x in (inputs[0], channels_innermost(inputs[0])):
            assert_same(module(x), reference(x))


@pytest.mark.parametrize("net", [nets.Residual, nets.Mobile, nets.UNet])
def test_changing_shapes_and_layouts(net):
    model, inputs = nets.build(net)
    program = fused_quant.quantize(model, [inputs])
    reference, module = fused_quant.fuse(program).module(), fused_quant.compile(program)
    wide = torch.randn(3, 6, 20, 48)
    odd_layouts = [
        wide[:, 3:, :, ::2],
        wide[:, :3].transpose(2, 3),
        wide[:1, :3].expand(4, -1, -1, -1),
    ]
    sizes = [(1, 3, 16, 16), (5, 3, 8, 24), (19, 3, 64, 64)]
    # Exporting a bilinear resize makes torch guard against an empty batch.
    if net is not nets.UNet:
        sizes.append((0, 3, 16, 16))
    for threads in (1, 2):
        torch.set_num_threads(threads)
        for x in [*map(torch.randn, sizes), *odd_layouts]:
            assert_same(module(x), reference(x))


@pytest.mark.parametrize("seed", range(24))
def test_random_graphs(seed, monkeypatch):
    # Small enough that these tensors fall into several segments.
    monkeypatch.setattr(batches, "_SLICE_BYTES", 6000)
    x = torch.randn(11, 4, 6, 6) * 2
    program = exported(RandomNet(seed, mixes_samples=seed % 4 == 0), x)
    expected, module = program.module()(x), fused_quant.compile(program)
    for threads in (1, 3):
        torch.set_num_threads(threads)
        assert_same(module(x), expected)


def test_each_instruction_set(isa):
    x = torch.randn(2, 4, 6, 6)
    program = exported(RandomNet(1, mixes_samples=False), x)
    module = fused_quant.compile(program)
    assert_same(module(x), program.module()(x))
    assert any(kernel.endswith(isa) for kernel in kernels(module, x).values())


def test_residual_is_rounded_between_and_left_intact():
    weight = torch.tensor([[[[2]]]], dtype=torch.int8)

    def net(x):
        image, residual = ops.relu(x[:, :1], *UNIT, *UNIT), ops.requantize(x[:, 1:], *UNIT, *UNIT)
        total = ops.add(convolve(image, weight), residual, *UNIT, *UNIT, *UNIT, 1.0)
        return [ops.dequantize(each, *UNIT, *FLOAT) for each in (total, residual)]

    x = torch.tensor([[[[3, 100]], [[5, -100]]]], dtype=torch.int8)
    before = x.clone()
    total, residual = fused_quant.compile(exported(net, x))(x)
    assert total.flatten().tolist() == [11, 27]
    assert residual.flatten().tolist() == [5, -100]
    assert torch.equal(x, before)


def test_activation_is_not_merged_past_a_second_reader():
    weight = torch.ones(1, 1, 1, 1, dtype=torch.int8)

    def net(x):
        y = convolve(x, weight)
        return [ops.dequantize(each, *UNIT, *FLOAT) for each in (ops.relu(y, *UNIT, *UNIT), y)]

    x = torch.tensor([[[[-3, 4]]]], dtype=torch.int8)
    results = fused_quant.compile(exported(net, x))(x)
    assert [each.flatten().tolist() for each in results] == [[0, 4], [-3, 4]]


def test_tables_and_residual_adds_join_their_convolution():
    def net(x):
        x = convolve(x, noise(16, 16, 1, 1), weight_scale=0.003)
        y = convolve(x, noise(16, 16, 3, 3), weight_scale=0.001)
        y = ops.lookup_table(y, noise(256), *UNIT, *UNIT, *UNIT)
        return ops.dequantize(ops.add(x, y, *UNIT, *UNIT, *scaled(2.0), 1.0), *scaled(2.0), *FLOAT)

    x = noise(1, 16, 9, 9)
    program = exported(net, x)
    module = fused_quant.compile(program)
    assert_same(module(x), program.module()(x))
    assert "convolution_1+lookup_table+add" in kernels(module, x)


def test_convolutions_write_into_their_concatenation():
    def net(x):
        branches = [convolve(x, noise(24, 8, k, k), weight_scale=0.002) for k in (1, 3)]
        return ops.dequantize(ops.cat(branches, *UNIT, *UNIT, 1), *UNIT, *FLOAT)

    x = noise(2, 8, 5, 7)
    program = exported(net, x)
    module = fused_quant.compile(program)
    assert_same(module(x), program.module()(x))
    assert list(kernels(module, x)) == ["convolution", "convolution_1", "dequantize"]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: functional.pixel_shuffle(x, 2),
        lambda x: functional.pixel_unshuffle(x, 2),
        lambda x: functional.channel_shuffle(x, 3),
        lambda x: x.flatten(1),
        lambda x: x.reshape(-1, 4, 6),
        lambda x: x.permute(1, 0, 3, 2).contiguous(),
        lambda x: x[:, 1:9:3, ::2, 1:],
        lambda x: x[:, :1].expand_as(x),
        lambda x: x.unbind(1)[5].unsqueeze(0),
        lambda x: x.split([5, 7], dim=1)[1].reshape(x.shape[0], 7, -1),
    ],
)
def test_views_stay_in_the_stretch(view):
    def net(x):
        y = ops.avg_pool2d(x, *UNIT, *UNIT, [2], [1], [0], False, True, None)
        return ops.dequantize(view(y), *UNIT, *FLOAT)

    x = noise(4, 12, 5, 7)
    program = exported(net, x)
    module = fused_quant.compile(program)
    torch.set_num_threads(2)
    assert_same(module(x), program.module()(x))
    assert "pytorch" not in kernels(module, x).values()


def test_pooling_indices():
    def net(x):
        window = ([2], [2], [0], [1], False)
        pooled, indices = ops.max_pool2d_with_indices(x, *UNIT, *UNIT, *window)
        again, _ = ops.max_pool2d_with_indices(pooled, *UNIT, *UNIT, *window)
        return ops.max_unpool2d(pooled, indices, *UNIT, *UNIT, [8, 8]), indices.flatten(1), again

    x = noise(4, 5, 8, 8)
    program = exported(net, x)
    torch.set_num_threads(2)
    assert_same(fused_quant.compile(program)(x), program.module()(x))


class Stateful(nn.Module):
    """Reads its state and its input both before and after it overwrites them."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 2, 3, 3))

    def forward(self, x):
        before = ops.quantize(self.total, *FLOAT, *UNIT), ops.quantize(x, *FLOAT, *UNIT)
        self.total[0].add_(x[0])
        x.mul_(2)
        return before, ops.quantize(self.total, *FLOAT, *UNIT), ops.quantize(x, *FLOAT, *UNIT)


def test_writes_keep_their_order():
    x = torch.randn(1, 2, 3, 3) * 9
    module, model = fused_quant.compile(torch.export.export(Stateful(), (x.clone(),))), Stateful()
    for _ in range(3):
        assert_same(module(x.clone()), model(x.clone()))
