"""Seeded random shapes and extreme values, on every instruction set, kernel and thread count."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import fused_quant
from tests.operators.layers import BYTES, OPERATORS, Layer, random_layer
from tests.support import FLOAT_TYPES, STORED_TYPES, block, channels_innermost, covering

I8, F32 = torch.int8, torch.float32


@st.composite
def layers(draw, inp_types, weight_types):
    torch.manual_seed(draw(st.integers(0, 2**31)))
    operator = draw(st.sampled_from(("convolution", *OPERATORS)))
    axes = draw(st.sampled_from([2, 2, 1, 3]))

    def per_axis(least, most):
        return draw(st.lists(st.integers(least, most), min_size=axes, max_size=axes))

    kernel, dilation, stride = per_axis(1, 4), per_axis(1, 2), per_axis(1, 3)
    slack = per_axis(0, {1: 70, 2: 9, 3: 3}[axes])
    geometry = {
        "stride": stride,
        "dilation": dilation,
        "padding": per_axis(0, 2) + per_axis(0, 2),
        "output_padding": [draw(st.integers(0, step - 1)) for step in stride],
        "groups": draw(st.sampled_from([1, 1, 2, 3, 19])),
    }
    least = 5 if operator == "convolution_transposed" else 1
    widths = st.integers(1, 2 if geometry["groups"] > 3 else 40 // geometry["groups"])
    any_type = st.sampled_from(STORED_TYPES + FLOAT_TYPES)
    layer = random_layer(
        operator,
        batch=(draw(st.integers(1, 3)),),
        channels=(draw(widths), draw(widths)),
        size=[d * (k - 1) + least + s for k, d, s in zip(kernel, dilation, slack, strict=True)],
        kernel=kernel,
        types=(
            draw(st.sampled_from(inp_types)),
            draw(st.sampled_from(weight_types)),
            draw(st.none() | any_type),
            draw(st.sampled_from(BYTES) | any_type),
        ),
        axes=(None, draw(st.sampled_from([None, "channel"])), None, None),
        symmetric=draw(st.booleans()),
        **(geometry if operator.startswith("convolution") else {}),
    )
    return layer.but(inp=channels_innermost(layer.inp)) if draw(st.booleans()) else layer


def at_the_limits(layer):
    """The same shapes, with every value and zero point at an end of its range."""

    def ends(like, dtype):
        limits = torch.iinfo(dtype)
        return torch.where(torch.rand(like.shape) < 0.9, limits.min, limits.max)

    for role in ("inp", "weight"):
        tensor, qparams = getattr(layer, role), getattr(layer, f"{role}_block")
        zero_point = (qparams.quant_min + qparams.quant_max) - ends(qparams.scale, tensor.dtype)
        changes = {
            role: torch.empty_like(tensor).copy_(ends(tensor, tensor.dtype)),
            f"{role}_block": qparams._replace(zero_point=zero_point),
        }
        layer = layer.but(**changes)
    dtype = layer.out_block.dtype
    return layer.but(out_block=covering(layer.real(), dtype))


def on_every_kernel(layer):
    """Names and results. A kernel may refuse a layer, but the free choice never does."""
    for isa in fused_quant.available_isas():
        with fused_quant.forced(isa=isa):
            yield isa, layer.run()
            for kernel in fused_quant.convolution_kernels():
                with fused_quant.forced(kernel=kernel):
                    try:
                        yield f"{kernel}/{isa}", layer.run()
                    except RuntimeError as refusal:
                        if kernel not in str(refusal):
                            raise


def assert_same_bytes_everywhere(layer):
    expected = layer.check()
    for name, result in on_every_kernel(layer):
        assert torch.equal(result, expected), name


exact_layers = layers((*BYTES, *STORED_TYPES[:4]), BYTES)


@settings(max_examples=120)
@given(exact_layers)
def test_exact_layers(layer):
    assert_same_bytes_everywhere(layer)


@settings(max_examples=60)
@given(exact_layers)
def test_extreme_values(layer):
    assert_same_bytes_everywhere(at_the_limits(layer))


@settings(max_examples=60)
@given(layers(FLOAT_TYPES + STORED_TYPES, FLOAT_TYPES + STORED_TYPES))
def test_layers_of_any_type(layer):
    for _, result in on_every_kernel(layer):
        layer.check(result)


LAYER_CLASSES = {
    "dense": {"channels": (48, 56), "kernel": (3, 3), "padding": [1]},
    "strided": {"channels": (33, 40), "kernel": (3, 3), "padding": [1], "stride": [2]},
    "pointwise": {"channels": (72, 90), "kernel": (1, 1)},
    "stem": {"channels": (3, 32), "kernel": (7, 7), "padding": [3], "stride": [2]},
    "depthwise": {"channels": (1, 1), "kernel": (5, 5), "padding": [2], "groups": 72},
    "multiplied": {"channels": (1, 2), "kernel": (3, 3), "dilation": [2], "groups": 35},
    "narrow groups": {"channels": (4, 4), "kernel": (3, 3), "padding": [1], "groups": 16},
    "transposed": {"operator": "convolution_transposed", "channels": (32, 24), "stride": [2]},
    "linear": {"operator": "linear", "channels": (130, 70)},
    "bmm": {"operator": "bmm", "channels": (200, 150)},
}


@pytest.mark.parametrize("name", LAYER_CLASSES)
@pytest.mark.parametrize("symmetric", [True, False])
def test_same_bytes_on_any_number_of_threads(name, symmetric):
    layer = random_layer(size=(29, 31), symmetric=symmetric, **LAYER_CLASSES[name])
    assert_same_bytes_everywhere(layer)
    expected = layer.run()
    for threads in (2, 5):
        torch.set_num_threads(threads)
        assert torch.equal(layer.run(), expected)
        assert torch.equal(layer.but(inp=channels_innermost(layer.inp)).run(), expected)


@pytest.mark.parametrize(("dtype", "depth"), [(torch.uint8, 70_001), (torch.uint16, 700)])
def test_sums_past_32_bits(dtype, depth):
    largest = torch.iinfo(dtype).max
    layer = Layer(
        torch.full((1, depth, 1, 2), largest, dtype=dtype),
        torch.full((3, depth, 1, 1), -128, dtype=I8),
        inp_block=block(dtype=dtype),
        weight_block=block(zero_point=127),
    )
    expected = torch.full((1, 3, 1, 2), -255.0 * largest * depth, dtype=F32)
    for name, result in on_every_kernel(layer):
        assert torch.equal(result, expected), name


def test_the_reported_kernel_follows_what_is_forced(isa):
    layer = random_layer(channels=(16, 16), kernel=(3, 3))
    chosen = fused_quant.kernel_for("convolution", layer.arguments())
    assert fused_quant.isa() == isa
    assert chosen.endswith(f"/{isa}")
    shapes_only = layer.but(inp=layer.inp.to("meta"))
    assert fused_quant.kernel_for("convolution", shapes_only.arguments()) == chosen
    with fused_quant.forced(kernel="no such kernel"), pytest.raises(Exception, match="no such"):
        layer.run()
