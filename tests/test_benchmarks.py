"""The benchmarks' arithmetic and checks. Nothing here is timed."""

import pytest
import torch

from benchmarks.layer import Layer, QuantizedLayer
from benchmarks.report import OURS, comparison
from benchmarks.suites.cuda import resnet50_layers
from benchmarks.suites.sweep import products, siblings
from benchmarks.suites.sweep.draws import Draw
from fused_quant.operators.schemas import schemas

FAMILIES = products.FAMILIES | siblings.FAMILIES


def test_comparison_uses_the_fastest_peer_of_each_case():
    times = {
        "wide": {OURS: 0.001, "a": 0.008, "b": 0.009},
        "deep": {OURS: 0.004, "a": 0.003, "b": 0.002},
    }
    table = comparison("Layers", times, peers=["a", "b"])
    assert [row[f"speed-up of {OURS}"] for row in table.rows] == [8, 0.5]
    assert "geometric mean 2.00x, worst 0.50x (deep)" in table.markdown()


def test_layer_oracle_accepts_our_result_and_counts_wrong_outputs():
    data = QuantizedLayer(Layer(6, 10, size=9, kernel=3, stride=2, groups=2))
    result = data.our_runner(data.input).result()
    assert result.float().std() > 20
    assert data.wrong_share(result) == 0
    result[:, 0] += 3
    assert data.wrong_share(result) == pytest.approx(0.1)


def test_sweep_covers_every_operator():
    operators = {build(Draw(0)).operator for build in FAMILIES.values()}
    assert operators == set(schemas())


@pytest.mark.parametrize("family", FAMILIES)
def test_sweep_check_tells_right_from_wrong(family):
    call = FAMILIES[family](Draw(family))
    result = getattr(torch.ops.fused_quant, call.operator)(*call.arguments)
    values = result[0] if isinstance(result, tuple) else result
    assert call.is_right(result)
    assert not call.is_right(values.float() + 3)


def test_cuda_suite_has_the_layers_of_resnet50():
    layers = resnet50_layers()
    assert layers.total() == 53
    # torchvision gives 4.089 GMAC, with 2.048 million in the classifier.
    assert round(sum(layer.macs * count for layer, count in layers.items()) / 1e6) == 4087
