"""The forms that a calibration set may take."""

import weakref

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from fused_quant import quantize
from fused_quant.quantizer import progress, samples
from tests.quantizer.helpers import Net, batches, sqnr


@pytest.fixture
def model():
    layers = (nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 2, 1))
    return nn.Sequential(*layers).eval()


def from_one_buffer(images):
    buffer = torch.empty_like(images[:1])
    return (buffer.copy_(image) for image in images)


FORMS = {
    "one tensor": lambda images: images,
    "short last batch": lambda images: images.split(4),
    "empty first batch": lambda images: [images[:0], images],
    "argument tuples": lambda images: [(batch,) for batch in images.split(5)],
    "loader with labels": lambda images: DataLoader(TensorDataset(images, torch.ones(10)), 3),
    "dataset with labels": lambda images: TensorDataset(images, torch.arange(10)),
    "generator that reuses its buffer": from_one_buffer,
    "float64": lambda images: [images.double()],
    "channels last": lambda images: [images.contiguous(memory_format=torch.channels_last)],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sample(model, form):
    images = torch.randn(10, 3, 6, 6)
    sample = samples.read(model, FORMS[form](images))
    assert sorted(torch.cat([x for (x,) in sample.batches]).tolist()) == sorted(images.tolist())
    torch.testing.assert_close(sample.batches, samples.read(model, images.split(1)).batches)


def test_several_image_sizes(model):
    program = quantize(model, iter([*batches(2, 3, 6, 9), *batches(3, 3, 12, 8)]))
    assert sqnr(model, program, torch.randn(1, 3, 7, 7)) > 30


def test_sizes_that_take_different_branches_are_refused():
    model = Net(lambda m, x: m.conv(x) * (2 if x.shape[3] > 5 else 1), conv=nn.Conv2d(1, 1, 1))
    with pytest.raises(ValueError, match=r"shape \[\[1, 1, 4, 4\]\]"):
        quantize(model, [torch.randn(1, 1, 4, 4), torch.randn(1, 1, 8, 8)])
    # The name of the calling file changes whether torch makes guards.
    call = compile("quantize(model, [torch.randn(1, 1, 8, 8)])", "for_executorch.py", "eval")
    module = eval(call).module()
    assert module(torch.randn(3, 1, 2, 6)).shape == (3, 1, 2, 6)
    with pytest.raises(AssertionError, match="Guard failed"):
        module(torch.randn(1, 1, 4, 4))


def test_padding_by_size_is_traced_for_all_sizes_only_on_demand(model):
    padded = Net(lambda m, x: m.body(nn.functional.pad(x, [0, x.shape[3] % 2])), body=model)
    even, odd = torch.randn(8, 3, 6, 6), torch.randn(8, 3, 6, 7)
    assert samples.read(model, [even]).is_resizable
    assert samples.read(padded, [even, odd]).is_resizable
    program = quantize(padded, [even])
    assert len(program.range_constraints) == 1
    assert sqnr(padded, program, even[:3]) > 30


def test_several_arguments():
    class Conditioned(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.embedding = nn.Conv1d(2, 4, 3), nn.Embedding(5, 4)

        def forward(self, signal, kind, gain=1):
            return (self.conv(signal) + self.embedding(kind)[..., None]) * gain

    def inputs(count):
        return torch.randn(count, 2, 9), torch.randint(5, (count,)), 3

    model = Conditioned()
    assert sqnr(model, quantize(model, [inputs(8), inputs(5)]), *inputs(2)) > 30


def test_inputs_without_a_batch_axis():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 2, 1))
    assert sqnr(model, quantize(model, batches(3, 9, 9, count=8)), torch.randn(3, 9, 9)) > 25


@pytest.mark.parametrize(
    ("calibration", "error", "message"),
    [
        ([], ValueError, "empty"),
        (iter(()), ValueError, "empty"),
        ([torch.ones(0, 3, 4, 4)], ValueError, "empty"),
        ([torch.ones(1, 3, 4, 4), torch.ones(1, 3, 4, 4) / 0], ValueError, "input 1 is not finite"),
        ([torch.full((1, 3, 4, 4), torch.nan)], ValueError, "input 0 is not finite"),
        (["cat.jpg"], TypeError, "no tensor: str"),
    ],
)
def test_bad_sets_are_refused(model, calibration, error, message):
    with pytest.raises(error, match=message):
        quantize(model, calibration)


def test_long_sets_are_sampled_evenly_and_keep_their_extremes(model, monkeypatch):
    monkeypatch.setattr(samples, "MAX_EXAMPLES", 40)
    alive = weakref.WeakSet()

    def stream():
        for index in range(400):
            alive.add(image := torch.full((1, 3, 3, 3), 1e4 if index == 333 else float(index)))
            assert len(alive) < 5
            yield image

    kept = torch.cat([x for (x,) in samples.read(model, stream()).batches])[:, 0, 0, 0]
    assert len(kept) <= 42
    assert (kept.min(), kept.max()) == (0, 1e4)
    assert 150 < kept.median() < 250


def test_progress_shows_only_after_a_while(model, monkeypatch, capsys):
    samples.read(model, batches(1, 3, 4, 4))
    assert "Reading" not in capsys.readouterr().err
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    samples.read(model, batches(1, 3, 4, 4))
    assert "Reading calibration inputs" in capsys.readouterr().err
