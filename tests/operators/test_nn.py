"""The eager modules in ``fused_quant.nn``."""

import copy
import io
import os
import pickle

import pytest
import torch

from fused_quant import QParams, nn
from tests.support import Block, assert_represents, dequantized, run_python

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

EDGES = {"inp_qparams": QParams(0.03, 120, torch.uint8), "out_qparams": QParams(0.02, 131)}
MODULES = [
    ("Conv1d", 1, {"stride": 2, "padding": 1}),
    ("Conv1d", 1, {"kernel_size": 4, "padding": "same", "padding_mode": "circular"}),
    ("Conv2d", 2, {"groups": 2, "bias": False, "padding": (1, 2)}),
    ("Conv2d", 2, {"kernel_size": (2, 3), "padding": "same", "dilation": (1, 2)}),
    ("Conv2d", 2, {"padding": (2, 1), "padding_mode": "reflect"}),
    ("Conv3d", 3, {"padding": (0, 1, 2), "padding_mode": "replicate"}),
    ("ConvTranspose2d", 2, {"stride": 2, "padding": 1, "output_padding": 1, "groups": 2}),
]
every_module = pytest.mark.parametrize(("name", "axes", "options"), MODULES)


def make(package, name, options):
    return getattr(package, name)(4, 6, **{"kernel_size": 3} | options)


def block_of(module, role):
    qparams = module.qparams(role)
    return Block() if qparams is None else Block(**vars(qparams))


@every_module
@pytest.mark.parametrize("edges", [{}, EDGES], ids=["float", "quantized"])
def test_matches_torch_on_the_dequantized_weights(name, axes, options, edges):
    original = make(torch.nn, name, options)
    module = getattr(nn, name).from_float(original, **edges)
    weight = dequantized(module.weight, block_of(module, "weight"))
    assert (weight - original.weight).abs().max() <= module.weight_scale.max() * 0.501
    shape = (2, 4, *(7, 6, 5)[:axes])
    inp = torch.randint(256, shape, dtype=torch.uint8) if edges else torch.randn(shape)
    real_inp = dequantized(inp, block_of(module, "inp"))
    original.double().weight.data = weight
    assert_represents(module(inp), original(real_inp), block_of(module, "out"), 1e-5)
    assert torch.equal(module(real_inp.float()), module(inp))
    torch.testing.assert_close(module(inp[0]), module(inp)[0])


@every_module
def test_every_way_of_copying_gives_the_same_bytes(name, axes, options):
    weight_qparams = QParams(0.004, 128, torch.uint8)
    original = make(torch.nn, name, options)
    module = getattr(nn, name).from_float(original, **EDGES, weight_qparams=weight_qparams)
    inp = torch.randn(1, 4, *[6] * axes)
    expected = module(inp)
    file = io.BytesIO()
    torch.save(module.state_dict(), file)
    reloaded = make(nn, name, options)
    reloaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    exported = torch.export.export(module, (inp,)).module()
    for other in (reloaded, exported, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert torch.equal(other(inp), expected)


def test_a_new_process_on_another_instruction_set_gives_the_same_bytes(tmp_path):
    module = nn.Conv2d.from_float(torch.nn.Conv2d(4, 6, 3, groups=2), **EDGES)
    inp = torch.randn(1, 4, 6, 6)
    torch.save((module.state_dict(), inp, module(inp)), tmp_path / "state.pt")
    torch.export.save(torch.export.export(module, (inp,)), tmp_path / "program.pt2")
    program = """
import torch, fused_quant
state, inp, expected = torch.load("state.pt")
module = fused_quant.nn.Conv2d(4, 6, 3, groups=2)
module.load_state_dict(state)
print([torch.equal(m(inp), expected) for m in (module, torch.export.load("program.pt2").module())])
"""
    portable = os.environ | {"FUSED_QUANT_ISA": "portable"}
    assert run_python(program, tmp_path, portable) == "[True, True]\n"


def test_the_float_module_is_neither_changed_nor_shared():
    original = torch.nn.Conv2d(4, 6, 3)
    original.weight.data[2] = 0
    before = copy.deepcopy(original.state_dict())
    module = nn.Conv2d.from_float(original)
    inp = torch.randn(1, 4, 3, 3)
    assert module(inp)[0, 2].item() == original.bias[2].item()
    for buffer in module.buffers():
        buffer.zero_()
    torch.testing.assert_close(original.state_dict(), before)


def test_transposed_output_size():
    module = nn.ConvTranspose2d.from_float(torch.nn.ConvTranspose2d(4, 6, 3, stride=2))
    assert module(torch.randn(1, 4, 3, 3), output_size=(8, 7)).shape == (1, 6, 8, 7)


def test_mistakes():
    with pytest.raises(TypeError, match=r"Conv2d.*Conv1d"):
        nn.Conv2d.from_float(torch.nn.Conv1d(4, 6, 3))
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        nn.Conv2d(4, 6, 3).load_state_dict(nn.Conv2d(4, 6, 1).state_dict())
    with pytest.raises(ValueError, match="inp_dtype"):
        nn.Conv2d(4, 6, 3, **EDGES)(torch.zeros(1, 4, 3, 3, dtype=torch.int8))
