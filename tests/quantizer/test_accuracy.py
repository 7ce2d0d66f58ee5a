"""Crafted cases on which min-max ranges and plain rounding do badly, and the lane bound."""

import pytest
import torch
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from fused_quant import FusedQuantQuantizer, fuse, quantize
from fused_quant.quantizer import calibration
from fused_quant.quantizer.rounding import Observations, round_weights
from tests.quantizer.helpers import batches, integer_weights, sqnr


def gain_over_min_max(model, inputs, unseen):
    prepared = prepare_pt2e(torch.export.export(model, (unseen,)).module(), FusedQuantQuantizer())
    for batch in inputs:
        prepared(batch)
    plain = sqnr(model, convert_pt2e(prepared), unseen)
    return sqnr(model, quantize(model, inputs), unseen) - plain


@pytest.mark.parametrize("activation", [nn.ReLU6, nn.Hardswish, nn.SiLU])
def test_narrow_channels_beside_wide_ones(activation):
    expand = nn.Conv2d(4, 8, 1, bias=False)
    depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False)
    widths = torch.tensor([0.05, 10.0] * 4).view(-1, 1, 1, 1)
    with torch.no_grad():
        expand.weight *= widths
        depthwise.weight /= widths
    model = nn.Sequential(expand, activation(), depthwise)
    assert gain_over_min_max(model, batches(4, 4, 12, 12), torch.randn(4, 4, 12, 12)) > 8


def test_range_before_a_saturating_activation():
    model = nn.Sequential(nn.Conv2d(16, 1, 3), nn.Tanh(), nn.Conv2d(1, 1, 1, bias=False))
    nn.init.normal_(model[0].weight, std=2.0)
    *inputs, unseen = torch.randint(2, (5, 4, 16, 12, 12)).float()
    assert gain_over_min_max(model, inputs, unseen) > 3


def test_bias_makes_up_for_rounding_that_a_large_mean_multiplies():
    model = nn.Sequential(nn.Conv2d(32, 4, 3, bias=False))
    with torch.no_grad():
        model[0].weight[:, 0, 0, 0] = 3.0
        model[0].weight -= model[0].weight.mean((1, 2, 3), keepdim=True)
    *inputs, unseen = (4 + torch.rand(4, 32, 8, 8) for _ in range(5))
    assert gain_over_min_max(model, inputs, unseen) > 6


def test_a_tensor_that_cannot_be_equalized_is_widened():
    model = nn.Sequential(
        *(nn.Conv2d(64, 2, 1, bias=False), nn.ChannelShuffle(2)),
        *(nn.Conv2d(2, 2, 1, groups=2, bias=False), nn.Conv2d(2, 32, 1, bias=False)),
    )
    with torch.no_grad():
        model[0].weight[0] /= 300
        model[2].weight.copy_(torch.tensor([300, 1]).view(2, 1, 1, 1))
    program, unseen = quantize(model, batches(4, 64, 8, 8)), torch.randn(4, 64, 8, 8)
    stored = [node.meta["val"].dtype for node in program.graph.nodes if "quantize" in node.name]
    assert {torch.int16, torch.uint8} <= set(stored)
    assert sqnr(model, fuse(program), unseen) > 25


def test_rounding_errors_cancel_on_correlated_inputs():
    weights, mixing = torch.randn(1, 8, 64), torch.randn(8, 64)
    seen, unseen = (torch.randn(1, 2000, 8) @ mixing + torch.randn(2000, 64) / 10 for _ in range(2))
    scales = weights.abs().amax(2, keepdim=True) / 127
    steps = round_weights(weights, scales, Observations(seen, seen @ weights.mT), None)

    def error(integers):
        return (unseen @ (integers * scales - weights).mT).norm()

    assert torch.equal(steps, steps.round().clamp(-127, 127))
    assert error(steps) < error((weights / scales).round()) / 2


def longest_exact_run(weight):
    """The kernel's rule, spelled out: rows of (kx, c), padded to steps of four weights."""
    rows = weight.long().movedim(1, -1).flatten(-2) if weight.ndim > 2 else weight.long()
    steps = nn.functional.pad(rows, (0, -rows.shape[-1] % 4)).flatten(1)
    for run in (4, 2, 1):
        lanes = nn.functional.pad(steps, (0, -steps.shape[1] % (4 * run))).view(-1, run, 2, 2)
        if all((sign * lanes).clamp(min=0).sum((1, 3)).max() <= 128 for sign in (1, -1)):
            return run
    return 0


@pytest.mark.parametrize("run", [1, 2, 4])
def test_weights_keep_the_bound_of_their_run_length(run, monkeypatch):
    monkeypatch.setattr(calibration, "choose_runs", lambda layers, *_: dict.fromkeys(layers, run))
    model = nn.Sequential(
        *(nn.Conv2d(3, 10, (5, 7), stride=2), nn.ReLU(), nn.Conv2d(10, 37, 3, stride=2)),
        *(nn.ReLU(), nn.Conv2d(37, 20, 1), nn.Flatten(2), nn.Conv1d(20, 9, 3), nn.Linear(14, 6)),
    )
    program = quantize(model, batches(8, 3, 21, 23))
    assert [longest_exact_run(weight) for weight in integer_weights(program)] == [run] * 5
    assert sqnr(model, program, torch.randn(4, 3, 21, 23)) > 25


def test_only_layers_that_gain_from_runs_pay_for_them():
    model = nn.Sequential(
        *(nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3, groups=16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 1), nn.ReLU(), nn.Conv2d(32, 32, 3)),
    )
    dense, depthwise, pointwise, _ = integer_weights(quantize(model, batches(4, 16, 12, 12)))
    assert longest_exact_run(pointwise) > 0
    assert longest_exact_run(dense) == 0
    assert depthwise.flatten(1).abs().amax(1).min() > 120
