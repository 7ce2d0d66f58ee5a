"""Exported programs give, in the ExecuTorch runtime, the bytes that they give in PyTorch."""

import functools

import pytest
import torch
from torch import nn
from torch.export import Dim

import fused_quant
from fused_quant.executorch import export, library, load_kernels
from tests.passes import flows, nets

both_forms = pytest.mark.parametrize("delegate", [True, False], ids=["delegate", "kernels"])


@functools.cache
def quantized(net):
    model, inputs = nets.build(net)
    return fused_quant.fuse(fused_quant.quantize(model, [inputs])), inputs[0]


def plan_of(exported):
    return exported.executorch_program.execution_plan[0]


def operator_names(exported):
    return {operator.name for operator in plan_of(exported).operators}


def assert_same(method, fused, *inputs):
    expected = torch.utils._pytree.tree_leaves(fused.module()(*inputs))
    torch.testing.assert_close(method(*inputs), expected, rtol=0, atol=0)


@both_forms
@pytest.mark.parametrize("net", [nets.Residual, nets.Mobile, nets.UNet, nets.Audio, nets.Video])
def test_networks(load, net, delegate):
    fused, image = quantized(net)
    exported = export(fused, (image,), delegate=delegate)
    assert len(plan_of(exported).delegates) == delegate
    assert not [name for name in operator_names(exported) if "aten::conv" in name]
    method = load(exported.buffer)
    for _ in range(2):
        assert_same(method, fused, torch.randn_like(image))


def test_kernels_are_channels_last_inside_with_no_copies():
    exported = export(quantized(nets.UNet)[0], delegate=False)
    assert {name.split("::")[0] for name in operator_names(exported)} == {"fused_quant"}
    plan = plan_of(exported)
    results = [plan.values[step.instr_args.args[-1]].val for step in plan.chains[0].instructions]
    orders = [tuple(result.dim_order) for result in results]
    assert set(orders[1:-1]) == {(0, 2, 3, 1)}
    assert orders[-1] == (0, 1, 2, 3)


@both_forms
def test_channels_last_input(load, delegate):
    fused, image = quantized(nets.UNet)
    image = image.contiguous(memory_format=torch.channels_last)
    exported = export(fused, (image,), delegate=delegate)
    assert [name for name in operator_names(exported) if not name.startswith("fused_quant::")] == []
    method = load(exported.buffer)
    assert_same(method, fused, image)
    assert method(image)[0].is_contiguous()


@both_forms
def test_dynamic_batch(load, delegate):
    fused, image = quantized(nets.Mobile)
    exported = export(fused, dynamic_shapes=[{0: Dim("batch", max=5)}], delegate=delegate)
    assert len(plan_of(exported).delegates) == delegate
    method = load(exported.buffer)
    for batch in (3, 1, 5):
        assert_same(method, fused, torch.randn(batch, *image.shape[1:]))


def test_bounded_sizes_stay_dynamic(load):
    fused, image = quantized(nets.Residual)
    sizes = [{2: Dim.DYNAMIC(min=8, max=20), 3: Dim.DYNAMIC(min=8, max=24)}]
    bounded = torch.export.export(fused.module(), (image,), dynamic_shapes=sizes)
    method = load(export(bounded).buffer)
    for shape in [(16, 16), (20, 24), (8, 11)]:
        assert_same(method, fused, torch.randn(2, 3, *shape))
    with pytest.raises(RuntimeError):
        method(torch.randn(2, 3, 21, 25))


def test_qparams_chosen_at_run_time(load):
    inputs = (torch.randn(3, 8),)
    converted = flows.convert(nn.Sequential(nn.Linear(8, 4)), inputs, "xnnpack-dynamic")
    actual = load(export(converted).buffer)(*inputs)[0]
    torch.testing.assert_close(actual, fused_quant.fuse(converted)(*inputs))


class MixesSamples(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 1)

    def forward(self, x):
        y = self.conv(x)
        return self.conv(y + y[:1])


def test_a_batch_whose_samples_mix_is_not_split(load):
    fused = fused_quant.fuse(fused_quant.quantize(MixesSamples(), [torch.randn(3, 4, 5, 5)]))
    method = load(export(fused, dynamic_shapes=[{0: Dim("batch", max=4)}]).buffer)
    assert_same(method, fused, torch.randn(4, 4, 5, 5))


class Interrupted(nn.Module):
    """Two inputs, two results, a constant operand, and a float operator between stretches."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(6, 2, 1)
        self.offset = nn.Parameter(torch.randn(4, 1, 1))

    def forward(self, x, y):
        features = self.first(x) + self.offset
        flipped = torch.maximum(features, y).permute(0, 2, 3, 1)
        return {"features": features, "out": self.second(flipped)[:, 1:]}


@pytest.mark.parametrize(("stage", "delegate"), [("converted", True), ("decomposed", False)])
def test_portable_operators_between_ours(load, stage, delegate):
    inputs = (torch.randn(2, 3, 6, 5), torch.randn(2, 4, 6, 5))
    converted = flows.convert(Interrupted(), inputs)
    exported = export(flows.at_stage(converted, inputs, stage), delegate=delegate)
    assert "aten::maximum" in operator_names(exported)
    assert_same(
        load(exported.buffer), fused_quant.fuse(torch.export.export(converted, inputs)), *inputs
    )


def test_float_convolutions_leave_the_portable_kernels(load):
    model = nn.Sequential(nn.Conv2d(3, 4, 4, padding="same"), nn.ConvTranspose2d(4, 2, 2, 2))
    image = torch.randn(1, 3, 6, 6)
    exported = export(torch.export.export(model, (image,)), delegate=False)
    assert operator_names(exported) == {
        "fused_quant::convolution",
        "fused_quant::convolution_transposed",
    }
    torch.testing.assert_close(load(exported.buffer)(image)[0], model(image))


@both_forms
def test_one_models_weights_never_serve_another(load, delegate):
    image = torch.randn(1, 8, 4, 4)
    programs = [fused_quant.fuse(fused_quant.quantize(nn.Conv2d(8, 8, 1), [image]))]
    # Equal in all but the weights' order, so that nothing else tells them apart.
    programs.append(fused_quant.fuse(programs[0]))
    weight = next(each for each in programs[1].state_dict.values() if each.dim() == 4)
    weight.copy_(weight.flip(1))
    files = [export(program, delegate=delegate).buffer for program in programs]
    for index in (0, 1, 0, 1):
        assert_same(load(files[index]), programs[index], image)


class Accumulates(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 1)
        self.register_buffer("total", torch.ones(1, 3, 4, 4))

    def forward(self, x):
        return self.conv(self.total.add_(self.conv(x)))


def test_state_starts_at_its_saved_value(load):
    inputs = (torch.randn(1, 3, 4, 4),)
    fused = fused_quant.fuse(torch.export.export(flows.convert(Accumulates(), inputs), inputs))
    method, module = load(export(fused, inputs).buffer), fused.module()
    for _ in range(2):
        torch.testing.assert_close(method(*inputs)[0], module(*inputs))


def test_sizes_default_to_one_calibration_sample(load):
    fused, images = quantized(nets.Residual)
    assert_same(load(export(fused).buffer), fused, images[:1])


def test_a_dynamic_size_needs_a_bound():
    with pytest.raises(ValueError, match=r"axis 0 of x .* no max"):
        export(quantized(nets.Residual)[0], dynamic_shapes=[{0: Dim("batch")}])


def test_inputs_that_the_program_refuses():
    model, inputs = nets.build(nets.Shared)
    program = flows.at_stage(flows.convert(model, inputs), inputs, "exported")
    with pytest.raises(RuntimeError, match="shape"):
        export(program, (torch.randn(1, 4, 7, 6),))


def test_a_damaged_or_later_blob_is_an_error(load, capfd):
    data = export(quantized(nets.Residual)[0]).buffer
    version = data.index(b"fused_quant stretch") + 24
    for position, message in [(version, "later release"), (version + 20, "damaged")]:
        with pytest.raises(RuntimeError):
            load(data[:position] + b"\x7f" + data[position + 1 :])
        assert message in capfd.readouterr().err


def test_loading_twice_is_harmless(load):
    load_kernels()
    fused, image = quantized(nets.Video)
    assert_same(load(export(fused).buffer), fused, image)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setattr(library, "BACKEND", "NotYetLoaded")
    with pytest.raises(FileNotFoundError, match=r"absent\.so.*FUSED_QUANT_EXECUTORCH"):
        load_kernels("absent.so")
