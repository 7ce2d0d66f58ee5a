"""Memory stays flat under load, and running out of it is an error that does no harm."""

import multiprocessing
import resource
import sys
from pathlib import Path

import pytest
import torch

import fused_quant
from tests.operators.layers import random_layer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MIB = 1 << 20


def memory(field):
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024


def ones(*shape):
    return torch.ones(1, dtype=torch.int8).expand(shape)


def test_memory_is_flat_over_many_calls_and_refusals():
    layer = random_layer()
    op, good, bad = layer.op.default, layer.arguments(), layer.but(groups=3).arguments()

    def resident_after(calls):
        for _ in range(calls):
            op(*good)
        for _ in range(calls // 50):
            with pytest.raises((RuntimeError, ValueError), match="groups"):
                op(*bad)
        return memory("VmRSS")

    before = resident_after(1000)
    # One leaked block a call, of the least size, would take 1.5 MiB.
    assert resident_after(50_000) - before < MIB


def test_memory_is_flat_over_many_weights_and_shapes(request):
    limit = fused_quant.cache_limit()
    request.addfinalizer(lambda: fused_quant.set_cache_limit(limit))
    fused_quant.set_cache_limit(MIB)
    layer = random_layer(batch=(1,), channels=(64, 64), size=(3, 60), kernel=(3, 3))

    def resident_after(calls):
        for call in range(calls):
            weight = torch.randint_like(layer.weight, -128, 128)
            layer.but(weight=weight, inp=layer.inp[..., : 3 + call % 57]).run()
        return memory("VmRSS")

    before = resident_after(100)
    assert resident_after(1000) - before < 1000 * layer.weight.nbytes / 4


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("operator", "changes"),
    [
        ("convolution", {"inp": ones(1, 5, 20_000, 20_000)}),
        ("convolution", {"inp": ones(1, 1 << 24, 3, 2), "weight": ones(7, 1 << 24, 3, 2)}),
        ("convolution_transposed", {"inp": ones(1, 5, 2500, 2500), "stride": [2]}),
    ],
    ids=["output", "weights", "workspace"],
)
def test_a_request_past_a_memory_cap(operator, changes):
    layer = random_layer(operator)
    expected = layer.check()

    def in_child():
        torch.set_num_threads(1)
        cap = memory("VmSize") + 256 * MIB
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        with pytest.raises((RuntimeError, MemoryError), match="allocate"):
            layer.but(**changes).run()
        assert torch.equal(layer.run(), expected)

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
