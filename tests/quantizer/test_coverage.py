"""After `fuse`, the quantizer's graphs hold no float work."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

from fused_quant import FusedQuantQuantizer, fuse, quantize
from tests.passes import nets
from tests.passes.checks import calls, float_work, fused_calls
from tests.quantizer.helpers import batches, sqnr


class Dense(nn.Module):
    """Normalization before the activation, features that are concatenated again and again."""

    shape = (2, 3, 8, 8)

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, padding=1)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(n), nn.ReLU(), nn.Conv2d(n, 4, 1)) for n in (4, 8)
        )
        self.head = nn.Sequential(nn.Linear(12, 8), nn.ReLU(), nn.BatchNorm1d(8), nn.Linear(8, 4))

    def forward(self, x):
        features = [self.stem(x)]
        for layer in self.layers:
            features.append(layer(torch.cat(features, 1)))
        return self.head(torch.cat(features, 1).mean((2, 3)))


class Unpooling(nn.Module):
    """Indices, a product of two activations, and a product with a constant matrix."""

    shape = (2, 3, 8, 8)

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 1)
        self.matrix = nn.Parameter(torch.randn(4, 5))

    def forward(self, x):
        pooled, indices = functional.max_pool2d(self.first(x), 2, return_indices=True)
        x = functional.max_unpool2d(self.second(pooled), indices, 2)
        x = functional.avg_pool2d(x, 2).flatten(2)
        return torch.bmm(x, x.transpose(1, 2)) @ self.matrix


OPERATORS = {
    nets.Residual: "convolution max_pool2d add adaptive_avg_pool2d linear",
    nets.Mobile: "lookup_table mul cat",
    nets.UNet: "convolution_transposed upsample_bilinear2d upsample_nearest2d pad",
    nets.Audio: "convolution_transposed avg_pool2d",
    nets.Video: "max_pool3d adaptive_avg_pool3d",
    nets.Shared: "convolution",
    Dense: "cat linear",
    Unpooling: "max_pool2d_with_indices max_unpool2d bmm linear",
}


def assert_all_in_integers(program):
    fused = fuse(program)
    assert float_work(fused) <= {"aten.squeeze"}
    assert fused_calls(fused)["quantize"] == 1
    assert fused_calls(fused).get("dequantize", 0) <= 1
    return fused_calls(fused)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("net", OPERATORS)
def test_quantize_covers_the_whole_net(net):
    model, inputs = nets.build(net)
    program = quantize(model, batches(*net.shape, count=16))
    assert set(assert_all_in_integers(program)) >= set(OPERATORS[net].split())
    assert sqnr(model, program, *inputs) > (8 if net is Unpooling else 22)


def convert(model, inputs):
    prepared = prepare_pt2e(torch.export.export(model, inputs).module(), FusedQuantQuantizer())
    prepared(*inputs)
    return torch.export.export(convert_pt2e(prepared), inputs)


@pytest.mark.parametrize("net", [nets.Residual, Dense])
def test_quantizer_in_the_plain_flow(net):
    model, inputs = nets.build(net)
    program = convert(model, inputs)
    assert_all_in_integers(program)
    assert sqnr(model, program, *inputs) > 22


def test_clamps_and_chains_get_no_rounding_inside():
    class Mish(nn.Module):
        def forward(self, x):
            return x * functional.softplus(x).tanh() * 0.5

    layers = (nn.Conv2d(2, 2, 1), nn.ReLU6(), nn.Conv2d(2, 2, 1), Mish(), nn.Conv2d(2, 2, 1))
    program = convert(nn.Sequential(*layers), (torch.randn(1, 2, 4, 4),))
    # The input, the ReLU6's result, and the two ends of the chain.
    assert calls(program)["quantized_decomposed.quantize_per_tensor"] == 4
    assert assert_all_in_integers(program) == {"quantize": 1, "convolution": 3, "lookup_table": 1}


def test_quantization_aware_training():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(True), nn.ConvTranspose2d(4, 2, 2), nn.SiLU())
    inputs = (torch.randn(2, 3, 6, 6),)
    exported = torch.export.export(model, inputs).module()
    prepared = prepare_qat_pt2e(exported, FusedQuantQuantizer(is_qat=True))
    optimizer = torch.optim.SGD(prepared.parameters(), lr=0.01)
    before = prepared.get_parameter("0.weight").clone()
    for _ in range(3):
        optimizer.zero_grad()
        prepared(*inputs).square().mean().backward()
        optimizer.step()
    assert not torch.equal(before, prepared.get_parameter("0.weight"))
    program = torch.export.export(convert_pt2e(prepared), inputs)
    assert set(assert_all_in_integers(program)) >= {"convolution", "convolution_transposed"}
