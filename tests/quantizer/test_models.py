"""Models that break the plain PT2E flow, and what the result must be able to do."""

import copy

import pytest
import torch
from torch import nn

from fused_quant import quantize
from tests.passes import nets
from tests.passes.checks import calls, run
from tests.quantizer.helpers import Net, batches, sqnr
from tests.support import run_python


def scaling_norm(gain, channels=1):
    norm = nn.BatchNorm2d(channels, eps=1e-12)
    nn.init.constant_(norm.weight, gain)
    return norm


def test_convolution_shared_by_two_batch_norms():
    conv = nn.Conv2d(1, 1, 1, bias=False)
    nn.init.ones_(conv.weight)
    model = Net(
        lambda m, x: (m.twice(m.conv(x)), m.thrice(m.conv(x))),
        conv=conv,
        twice=scaling_norm(2),
        thrice=scaling_norm(3),
    )
    ten = torch.full((1, 1, 1, 1), 10.0)
    assert [float(y) for y in run(quantize(model, [ten]), ten)] == pytest.approx([20, 30], abs=0.01)


def overwrite_a_slice(net, x):
    y = net.conv(x)
    y[:, :2].relu_()
    y[:, 2:] += 1
    return net.last(y)


def with_last(function, **parts):
    return Net(function, conv=nn.Conv2d(4, 4, 3, padding=1), last=nn.Conv2d(4, 4, 1), **parts)


AWKWARD = {
    "read before and after its batch norm": lambda: with_last(
        lambda m, x: m.last(m.norm(y := m.conv(x)) + y), norm=scaling_norm(3, 4)
    ),
    "write through a view": lambda: with_last(overwrite_a_slice),
    "normalization over channels": lambda: with_last(
        lambda m, x: m.last(m.norm(m.conv(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)),
        norm=nn.LayerNorm(4),
    ),
    "same padding first": lambda: nn.Sequential(
        nn.Conv2d(4, 4, (2, 4), padding="same"), nn.ReLU(), nn.Conv2d(4, 4, 3, padding="valid")
    ),
    "weight norm": lambda: nn.Sequential(
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 3)),
        scaling_norm(2, 4),
        nn.utils.weight_norm(nn.Conv2d(4, 4, 1)),
    ),
    "no running statistics": lambda: nn.Sequential(
        nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4, track_running_stats=False), nn.Conv2d(4, 4, 1)
    ),
    "grouped transposed": lambda: nn.Sequential(
        nn.ConvTranspose2d(4, 6, 3, stride=2, groups=2), scaling_norm(2, 6)
    ),
    "padding of minus infinity": lambda: with_last(
        lambda m, x: m.last(
            torch.max_pool2d(nn.functional.pad(m.conv(x), [0, 1, 0, 1], value=-torch.inf), 2)
        )
    ),
}


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_model_keeps_its_meaning(name):
    model = AWKWARD[name]().eval()
    program = quantize(model, batches(4, 4, 8, 8))
    assert all(sqnr(model, program, torch.randn(batch, 4, 8, 8)) > 25 for batch in (1, 5))
    found = calls(program)
    layers = sum(count for operator, count in found.items() if "conv" in operator)
    assert found["quantized_decomposed.dequantize_per_channel"] == layers > 0


def test_model_in_training_mode_is_quantized_as_in_eval_and_left_alone():
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, momentum=None), nn.Dropout(), nn.Conv2d(4, 2, 1)
    )
    state, inputs = copy.deepcopy(model.state_dict()), batches(2, 3, 8, 8)
    generator = torch.get_rng_state()
    with torch.inference_mode():
        program = quantize(model, inputs)
    assert torch.equal(generator, torch.get_rng_state())
    assert all(module.training for module in model.modules())
    assert all(weight.requires_grad and weight.grad is None for weight in model.parameters())
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert not any(vars(tensor) for tensor in inputs)
    assert sqnr(model.eval(), program, inputs[0]) > 30


def test_attention_mask_is_not_quantized():
    mask = torch.full((6, 6), -torch.inf).triu(1)
    model = Net(
        lambda m, x: m.out((m.query(x) @ x.mT + mask).softmax(-1) @ x),
        query=nn.Linear(8, 8),
        out=nn.Linear(8, 8),
    )
    assert sqnr(model, quantize(model, batches(8, 6, 8)), torch.randn(3, 6, 8)) > 20


def test_dead_and_tiny_channels():
    model = nn.Sequential(nn.Conv2d(2, 3, 1), nn.ReLU(), nn.Conv2d(3, 2, 1, bias=False))
    with torch.no_grad():
        model[0].weight[0] = model[0].bias[0] = 0
        model[2].weight *= 1e-9
    assert sqnr(model, quantize(model, batches(4, 2, 8, 8)), torch.randn(2, 2, 8, 8)) > 30


def test_result_without_a_derivative():
    model = with_last(lambda m, x: m.last(m.conv(x).relu()).argmax(1))
    program, image = quantize(model, batches(4, 4, 8, 8)), torch.randn(4, 4, 8, 8)
    assert (run(program, image) == model(image)).float().mean() > 0.95


def test_nan_in_the_model_is_refused():
    model = nn.Sequential(nn.Conv2d(2, 2, 1), nn.Conv2d(2, 2, 1))
    nn.init.constant_(model[1].bias, torch.nan)
    with pytest.raises(ValueError, match="NaN"):
        quantize(model, batches(1, 2, 4, 4))


@pytest.fixture(scope="module")
def residual():
    model, _ = nets.build(nets.Residual)
    return model, quantize(model, batches(1, 3, 16, 16, count=16))


@pytest.mark.parametrize("shape", [(1, 3, 16, 16), (5, 3, 16, 16), (2, 3, 23, 18)])
def test_any_batch_and_image_size_after_single_examples(residual, shape):
    assert sqnr(*residual, torch.randn(shape)) > 25


def test_view_by_len_takes_any_batch_and_layout():
    model = Net(lambda m, x: m.conv(x).view(len(x), -1), conv=nn.Conv2d(3, 4, 1))
    image = torch.randn(3, 3, 4, 4)
    program = quantize(model, [image])
    result = run(program, image.contiguous(memory_format=torch.channels_last))
    torch.testing.assert_close(result, run(program, image))


def test_no_float_weights_remain(residual):
    state = residual[1].state_dict | residual[1].constants
    assert {tensor.dtype for tensor in state.values() if tensor.ndim > 1} == {torch.int8}


def test_survives_copying_and_a_new_process(residual, tmp_path):
    program, image = residual[1], torch.randn(3, 3, 16, 16)
    assert torch.equal(run(copy.deepcopy(program), image), run(program, image))
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save((image, run(program, image)), tmp_path / "expected.pt")
    script = """
import fused_quant, torch
image, expected = torch.load("expected.pt")
torch.testing.assert_close(torch.export.load("model.pt2").module()(image), expected)
"""
    run_python(script, cwd=tmp_path)
