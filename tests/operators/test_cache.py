"""The cache of plans and packed weights never changes a result, and stays within its limit."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import fused_quant
from tests.operators.layers import OPERATORS, Layer, random_layer
from tests.support import block

I8, I32 = torch.int8, torch.int32


@pytest.fixture(autouse=True)
def _empty_cache():
    limit = fused_quant.cache_limit()
    fused_quant.clear_cache()
    yield
    fused_quant.set_cache_limit(limit)


def test_new_qparams_and_weights_take_effect():
    inp, weight = torch.full((1, 4, 1, 1), 10, dtype=I8), torch.ones(1, 4, 1, 1, dtype=I8)
    layer = Layer(inp, weight, inp_block=block(), weight_block=block(), out_block=block())
    assert layer.run().item() == 40
    layer = layer.but(inp_block=block(1, 3))
    assert layer.run().item() == 28
    weight *= 2
    assert layer.run().item() == 56


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("inference", [False, True])
def test_writes_that_bypass_version_counters(operator, inference):
    with torch.inference_mode(inference):
        layer = random_layer(operator, types=(I8, I8, I32, I32))
        previous = layer.check()
        for tensor in filter(torch.is_tensor, layer.arguments()):
            # The last element, since a sampled or truncated comparison would miss it.
            values = tensor.numpy().reshape(-1)
            values[-1] = values[-1] * 1.5 if tensor.is_floating_point() else values[-1] ^ 16
            result = layer.check()
            assert not torch.equal(result, previous)
            previous = result


def test_one_address_read_in_different_ways():
    layer = random_layer(channels=(4, 4), kernel=(3, 3), axes=(None,) * 4)
    for changes in (
        {},
        {"weight": layer.weight.transpose(0, 1)},
        {"weight": layer.weight.view(4, 4, 1, 9)[..., :3]},
        {"weight": layer.weight.view(torch.uint8), "weight_block": block(0.01, 99, torch.uint8)},
        {"operator": "convolution_transposed"},
        {"dilation": [2]},
        {"padding": [1]},
        {"bias": None},
    ):
        layer.but(**changes).check()


# Another shape may favour another kernel, which has a packed form of its own.
@fused_quant.forced(isa="portable", kernel="gemm_words")
def test_changes_to_anything_else_do_not_pack_again():
    layer = random_layer(channels=(256, 256), kernel=(1, 1), size=(8, 8))
    layer.run()
    once = fused_quant.cache_bytes()
    assert once >= layer.weight.nbytes
    layer.run()
    assert fused_quant.cache_bytes() == once
    for changes in ({"inp_block": block(0.01, 5)}, {"bias": -layer.bias}, {"inp": layer.inp[:1]}):
        before = fused_quant.cache_bytes()
        layer.but(**changes).check()
        assert fused_quant.cache_bytes() - before < layer.weight.nbytes


def test_the_limit_holds_over_many_weights_and_shapes():
    fused_quant.set_cache_limit(1 << 20)
    layer = random_layer(batch=(1,), channels=(16, 16), size=(4, 40), kernel=(3, 3))
    weights = torch.randint(-128, 128, (1000, *layer.weight.shape), dtype=I8)
    for index, weight in enumerate(weights):
        changed = layer.but(weight=weight, inp=layer.inp[..., : 3 + index % 37])
        changed.check() if index % 50 == 0 else changed.run()
        assert 0 < fused_quant.cache_bytes() <= 1 << 20
    fused_quant.set_cache_limit(0)
    layer.check()
    assert fused_quant.cache_bytes() == 0


@pytest.mark.parametrize("limit", [1 << 30, 60_000])
def test_threads_that_start_together_on_new_weights(limit):
    fused_quant.set_cache_limit(limit)
    layer = random_layer(batch=(1,), channels=(16, 16), size=(20, 30), kernel=(3, 3), padding=[1])
    layers = [layer.but(inp=layer.inp[..., : 20 + thread]) for thread in range(8)]
    start = threading.Barrier(len(layers))

    def repeat(layer):
        start.wait()
        return [layer.run() for _ in range(20)]

    with ThreadPoolExecutor(len(layers)) as pool:
        results = list(pool.map(repeat, layers))
    for layer, repeats in zip(layers, results, strict=True):
        expected = layer.check()
        assert all(torch.equal(result, expected) for result in repeats)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("child_threads", [1, None])
def test_a_forked_child_gets_the_same_bytes(child_threads):
    torch.set_num_threads(4)
    layer = random_layer(batch=(1,), channels=(32, 32), size=(56, 56), kernel=(3, 3))
    expected = layer.run().numpy().tobytes()

    def in_child():
        if child_threads:
            torch.set_num_threads(child_threads)
        assert layer.run().numpy().tobytes() == expected

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert layer.run().numpy().tobytes() == expected
