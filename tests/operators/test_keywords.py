"""``fused_quant.convolution``, on tensors and on NumPy arrays."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import fused_quant
from fused_quant import QParams
from tests.operators.layers import random_layer


def keywords(layer, convert=lambda tensor: tensor):
    def qparams(block):
        if block.scale is None:
            return None
        return QParams(convert(block.scale), convert(block.zero_point), *block[2:])

    roles = ("inp", "weight", "bias", "out")
    return {
        **{role: convert(getattr(layer, role)) for role in roles[:3]},
        **{f"{role}_qparams": qparams(getattr(layer, f"{role}_block")) for role in roles},
        **{name: getattr(layer, name) for name in ("stride", "padding", "dilation", "groups")},
    }


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint16, torch.float16, torch.float32])
def test_same_bytes_as_the_operator(dtype):
    types = (dtype, torch.int8, torch.int32, dtype)
    layer = random_layer(types=types, stride=[2, 1], padding=[0, 1, 2, 0], groups=2)
    expected = layer.check()
    assert torch.equal(fused_quant.convolution(**keywords(layer)), expected)
    arrays = keywords(layer, torch.Tensor.numpy)
    np.testing.assert_array_equal(fused_quant.convolution(**arrays), expected.numpy(), strict=True)
    assert torch.equal(fused_quant.convolution(**arrays | {"inp": layer.inp}), expected)
    mixed = fused_quant.convolution(**keywords(layer) | {"inp": layer.inp.numpy()})
    np.testing.assert_array_equal(mixed, expected.numpy(), strict=True)


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


@pytest.mark.parametrize(
    "disguise",
    [
        lambda array: np.flip(np.flip(array).copy()),
        lambda array: array.astype(array.dtype.newbyteorder()),
        lambda array: np.broadcast_to(array, array.shape),
        np.asfortranarray,
        unaligned,
    ],
    ids=["reversed", "byte order", "read-only", "fortran", "unaligned"],
)
def test_arrays_in_other_forms(disguise):
    layer = random_layer(types=(torch.int16, torch.int8, torch.float32, torch.int16))
    arrays = keywords(layer, lambda tensor: disguise(tensor.numpy()))
    np.testing.assert_array_equal(fused_quant.convolution(**arrays), layer.run().numpy())
    assert torch.equal(fused_quant.convolution(**arrays | {"inp": layer.inp}), layer.run())


@pytest.mark.parametrize("make", [torch.tensor, np.array])
def test_plain_numbers_and_default_types(make):
    integers = torch if make is torch.tensor else np
    inp, weight = make([[10, 20]], dtype=integers.uint8), make([[[1]], [[2]]], dtype=integers.int8)
    qparams = {"inp_qparams": QParams(0.5, 10), "weight_qparams": QParams([1, 3], axis=0)}
    real = fused_quant.convolution(inp, weight, **qparams)
    assert (real.dtype, real.tolist()) == (integers.float32, [[0, 5], [0, 30]])
    stored = fused_quant.convolution(inp, weight, **qparams, out_qparams=QParams(0.1, 1))
    assert (stored.dtype, stored.tolist()) == (integers.uint8, [[1, 51], [1, 255]])
    half = fused_quant.convolution(inp, weight, **qparams, out_dtype=np.float16)
    assert half.dtype == integers.float16


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid", 1, (0, 2)])
def test_padding_as_torch_spells_it(padding):
    inp, weight = torch.randn(2, 3, 9, 8), torch.randn(4, 3, 4, 2)
    geometry = {"padding": padding, "dilation": (1, 3)}
    expected = F.conv2d(inp, weight, **geometry)
    torch.testing.assert_close(fused_quant.convolution(inp, weight, **geometry), expected)


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, torch.Tensor.clone])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"padding": "full"}, "padding.*full"),
        ({"padding": "same", "stride": 2}, "stride"),
        ({"stride": 1.5}, "stride"),
        ({"stride": [1.5]}, "stride"),
        ({"groups": 1.5}, "groups"),
        ({"weight": [[1]]}, "weight"),
        ({"inp_qparams": 0.5}, "inp_qparams"),
        ({"inp_qparams": None}, "inp"),
        ({"inp_qparams": QParams(0.5, dtype=torch.uint8)}, "inp_qparams.*uint8"),
        ({"inp_qparams": QParams(0.5, 0.5)}, "inp_zero_point"),
        ({"out_qparams": QParams(0.0)}, "out_scale"),
        ({"out_dtype": torch.int16}, "out_qparams"),
    ],
)
def test_mistakes(convert, changes, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        fused_quant.convolution(**keywords(random_layer(), convert) | changes)


def test_it_traces_into_one_graph():
    layer = random_layer()
    arguments = keywords(layer) | {"inp_qparams": QParams(0.01, 3), "padding": "same"}
    compiled = torch.compile(fused_quant.convolution, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(**arguments), fused_quant.convolution(**arguments))
