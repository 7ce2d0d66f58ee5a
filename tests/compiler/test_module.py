"""The compiled module as an object: calling it, sharing it, copying it and storing it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import fused_quant
from tests.compiler.graphs import UNIT, assert_same, convolve, exported, noise, ops, scaled
from tests.support import FLOAT, run_python

GRID = scaled(0.03, 5)


def net(x):
    """Two stretches, the second of which needs a size from the first."""
    y = convolve(ops.quantize(x, *FLOAT, *GRID), noise(32, 3, 3, 3), GRID, GRID, 0.003)
    batch = y.shape[0]
    y = ops.quantize(ops.dequantize(y, *GRID, *FLOAT).flip(2), *FLOAT, *GRID)
    y = convolve(y, noise(32, 32, 3, 3), GRID, GRID, 0.001)
    return ops.dequantize(y.reshape(batch, -1), *GRID, *FLOAT)


@pytest.fixture(scope="module")
def program():
    return exported(net, torch.randn(2, 3, 8, 10), dynamic_axes=(0, 2, 3))


class Pair(NamedTuple):
    total: torch.Tensor
    rows: int


class Structured(nn.Module):
    def forward(self, x, more, *, gain, flag):
        total = ops.add(x, more["pair"][1], *UNIT, *UNIT, *FLOAT, 1.0)
        chosen = torch.cond(total.sum() > 0, lambda t: t * 2, lambda t: t - 1, (total,))
        return {"pair": Pair(chosen * gain, x.shape[0]), "same": more["pair"][0], "none": None}


def test_containers_and_keywords():
    args = (noise(3, 4), {"pair": [noise(2), noise(4)]})
    kwargs = {"gain": torch.rand(4), "flag": True}
    module = fused_quant.compile(torch.export.export(Structured(), args, kwargs))
    expected = Structured()(*args, **kwargs)
    assert_same(module(*args, **kwargs), expected)
    assert_same(module(flag=True, gain=kwargs["gain"], more=args[1], x=args[0]), expected)
    assert_same(pickle.loads(pickle.dumps(module))(*args, **kwargs), expected)
    with pytest.raises(ValueError, match="flag == True"):
        module(*args, gain=kwargs["gain"], flag=False)
    with pytest.raises(ValueError, match=r"more\['pair'\]\[1\] has shape \[5\]"):
        module(args[0], {"pair": [noise(2), noise(5)]}, **kwargs)
    with pytest.raises(TypeError, match="gain"):
        module(*args, flag=True)


def test_bad_inputs_are_named_and_do_no_harm(program):
    module, x = fused_quant.compile(program), torch.randn(2, 3, 8, 10)
    cases = [
        (torch.randn(2, 4, 8, 8), r"x has shape \[2, 4, 8, 8\].*\[\*, 3, \*, \*\]"),
        (x[0], r"x has shape \[3, 8, 10\]"),
        (x.numpy(), "x must be a tensor, got ndarray"),
        (x.to("meta"), "runs on the CPU"),
        (x.double(), "float64"),
        (x[:1, :, :1, :1].expand(2, 3, 2**20, 2**20), "memory"),
    ]
    for bad, message in cases:
        with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
            module(bad)
        assert_same(module(x), program.module()(x))
    with pytest.raises(TypeError, match="ExportedProgram"):
        fused_quant.compile(nn.Conv2d(1, 1, 1))


def test_ranges_of_dynamic_sizes_are_kept():
    class Quantize(nn.Module):
        def forward(self, x):
            return ops.quantize(x, *FLOAT, *UNIT)

    shapes = [{0: torch.export.Dim("batch", max=8)}]
    program = torch.export.export(Quantize(), (torch.randn(2, 3),), dynamic_shapes=shapes)
    module = pickle.loads(pickle.dumps(fused_quant.compile(program)))
    assert module(torch.full((8, 3), 2.0)).unique().tolist() == [2]
    with pytest.raises(ValueError, match=r"x.size\(\)\[0\] <= 8.*\[9, 3\]"):
        module(torch.randn(9, 3))


def test_it_shares_memory_with_nothing(program):
    source, x = fused_quant.fuse(program), torch.randn(2, 3, 8, 10, requires_grad=True)
    expected, module = source.module()(x), fused_quant.compile(source).eval()
    for tensor in (source.constants | source.state_dict).values():
        tensor.zero_()
    first = module(x)
    module(-x)
    assert_same(first, expected)
    assert not first.requires_grad


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_tracers_are_refused_and_torch_compile_steps_aside(program):
    module, x = fused_quant.compile(program), torch.randn(2, 3, 8, 10)
    for trace in (torch.jit.trace, torch.export.export, lambda f, args: make_fx(f)(*args)):
        with pytest.raises(RuntimeError, match="cannot be traced"):
            trace(module, (x,))
    assert_same(torch.compile(module, backend="eager")(x), program.module()(x))


def test_first_format_still_opens():
    stored = Path(__file__).with_name("format1.pt")
    module, x, recorded = torch.load(stored, weights_only=False)
    assert_same(module(x), recorded)


def test_lazily_negated_input(program):
    x = torch.randn(2, 3, 8, 10, dtype=torch.complex64).conj().imag
    assert_same(fused_quant.compile(program)(x), program.module()(x.resolve_neg()))


def test_eight_threads_with_changing_shapes(program):
    torch.set_num_threads(2)
    inputs = [torch.randn(1 + i % 3, 3, 20, 8 + i) for i in range(40)]
    expected, module = list(map(program.module(), inputs)), fused_quant.compile(program)
    with ThreadPoolExecutor(8) as pool:
        assert_same(list(pool.map(module, inputs * 3)), expected * 3)


def test_copies_and_pickles(program, tmp_path):
    module, x = fused_quant.compile(program), torch.randn(3, 3, 9, 9)
    size_before_packing, expected = len(pickle.dumps(module)), module(x)
    assert abs(len(pickle.dumps(module)) - size_before_packing) < 200
    assert_same(copy.deepcopy(module)(x), expected)
    torch.save((module, x, expected), tmp_path / "saved.pt")
    source = """
import torch
module, x, expected = torch.load("saved.pt", weights_only=False)
import fused_quant
with fused_quant.forced(isa="portable"):
    print(torch.equal(module(x), expected))
"""
    assert run_python(source, cwd=tmp_path) == "True\n"


def test_later_formats_are_refused(program):
    state = fused_quant.compile(program).__getstate__()
    state["_stored"] = state["_stored"] | {"format": 1000}
    with pytest.raises(ValueError, match="later release"):
        fused_quant.compile(program).__setstate__(state)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_data_loader_worker(program):
    torch.set_num_threads(2)
    module, images = fused_quant.compile(program), list(torch.randn(3, 1, 3, 56, 56))
    expected = list(map(module, images))
    loader = torch.utils.data.DataLoader(
        images,
        batch_size=None,
        collate_fn=module,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert_same(list(loader), expected)
    assert_same(module(images[0]), expected[0])


def test_profile(program):
    times = fused_quant.compile(program).profile(torch.randn(1, 3, 8, 10), runs=2)
    names = ["quantize", "convolution", "dequantize", "flip", "quantize_1", "convolution_1"]
    assert [node.name for node in times][:6] == names
    assert [node.name for node in times if node.kernel == "pytorch"] == ["flip"]
    assert (times[1].inputs, times[1].outputs) == ([[1, 3, 8, 10]], [[1, 32, 8, 10]])
    assert all(node.seconds > 0 for node in times)
