"""Graphs from other people's quantizers, at each stage."""

import pytest
import torch

import fused_quant
from tests.passes import flows, nets
from tests.passes.checks import assert_within_steps, calls, float_work, fused_calls, run

STAGES = ("converted", "exported", "decomposed", "edge")


def fused_at(stage, module, inputs, steps=1, **options):
    program = flows.at_stage(module, inputs, stage, **options)
    fused = fused_quant.fuse(program)
    assert_within_steps(program, fused, inputs, steps)
    return fused


@pytest.mark.parametrize("name", flows.QUANTIZERS)
def test_every_quantized_weight_is_fused(name):
    model, inputs = nets.build(nets.Residual)
    module = flows.convert(model, inputs, name)
    weights = [
        node
        for node in module.graph.nodes
        if "conv2d" in str(node.target) and "dequantize" in str(node.args[1].target)
    ]
    fused = fused_at("converted", module, inputs)
    assert calls(fused)["aten.conv2d"] <= calls(module)["aten.conv2d"] - len(weights)
    assert weights or name == "x86-dynamic"
    assert {name for name in calls(fused) if "quantize_per" in name} == set()


@pytest.mark.parametrize(
    ("net", "name", "stages"),
    [
        (nets.Residual, "xnnpack", STAGES),
        (nets.Residual, "x86", ["decomposed"]),
        (nets.Mobile, "xnnpack", ["converted", "decomposed"]),
        (nets.Mobile, "tosa", ["exported"]),
        (nets.UNet, "xnnpack", ["converted", "decomposed"]),
        (nets.Audio, "xnnpack", ["converted", "decomposed"]),
        (nets.Video, "xnnpack", ["converted"]),
    ],
)
def test_whole_nets_stay_in_integers(net, name, stages):
    model, inputs = nets.build(net)
    module = flows.convert(model, inputs, name)
    for stage in stages:
        assert float_work(fused_at(stage, module, inputs)) == set()


def test_activations_cost_no_node():
    model, inputs = nets.build(nets.Residual)
    fused = fused_quant.fuse(flows.convert(model, inputs))
    others = ["quantize", "max_pool2d", "add", "adaptive_avg_pool2d", "linear", "dequantize"]
    assert fused_calls(fused) == {"convolution": 3, **dict.fromkeys(others, 1)}


def test_float_stretches_between_convolutions():
    model, inputs = nets.build(nets.Mobile)
    fused = fused_at("converted", flows.convert(model, inputs, "x86"), inputs)
    assert fused_calls(fused)["convolution"] == 5


def test_a_shared_weight_is_stored_once():
    model, inputs = nets.build(nets.Shared)
    fused = fused_at("converted", flows.convert(model, inputs, "tosa"), inputs)
    assert fused_calls(fused)["convolution"] == 3
    assert sum(each.dim() == 4 for each in fused.state_dict().values()) == 1


def test_unfolded_weights_are_stored_as_integers():
    model, inputs = nets.build(nets.Residual)
    fused = fused_at("exported", flows.convert(model, inputs, fold_quantize=False), inputs)
    assert fused_calls(fused)["quantize"] == 1
    assert {each.dtype for each in fused.state_dict.values() if each.dim() > 1} == {torch.int8}


def test_bfloat16():
    model, (x,) = nets.build(nets.Residual)
    inputs = (x.bfloat16(),)
    # The q/dq graph itself rounds every operand and result to 8 significant bits.
    fused = fused_at("converted", flows.convert(model.bfloat16(), inputs), inputs, steps=2)
    assert float_work(fused) == set()
    assert run(fused, *inputs).dtype == torch.bfloat16


@pytest.mark.parametrize("stage", ["converted", "decomposed"])
def test_dynamic_shapes(stage):
    model, inputs = nets.build(nets.Mobile)
    shapes = [dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)]
    module = flows.convert(model, inputs, dynamic_shapes=shapes)
    program = flows.at_stage(module, inputs, stage, shapes)
    fused = fused_quant.fuse(program)
    assert float_work(fused) == set()
    x = torch.randn(3, 3, 9, 14)
    assert_within_steps(program, fused, [x])
    assert torch.equal(run(fused, x), run(fused, x.contiguous(memory_format=torch.channels_last)))


# With a wider kernel, each tap has a scale of its own, which the operator cannot express.
@pytest.mark.parametrize(("kernel", "expected"), [(1, {"convolution": 1}), (3, {})])
def test_weight_only_quantization_leaves_plain_tensors(kernel, expected):
    from torchao.quantization import IntxWeightOnlyConfig, PerAxis, quantize_

    model, inputs = torch.nn.Sequential(torch.nn.Conv2d(4, 6, kernel)), (torch.randn(1, 4, 8, 8),)
    config = IntxWeightOnlyConfig(torch.int8, PerAxis(0))
    quantize_(model, config, lambda layer, _: isinstance(layer, torch.nn.Conv2d))
    fused = fused_quant.fuse(torch.export.export(model, inputs))
    assert fused_calls(fused) == expected
    assert {type(each) for each in fused.state_dict.values()} <= {torch.Tensor, torch.nn.Parameter}
    torch.testing.assert_close(run(fused, *inputs), run(model, *inputs))
