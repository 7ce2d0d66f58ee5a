"""What all the sibling operators promise: registration, equal bytes, bounds and clear errors."""

import ctypes
import mmap
import re

import pytest
import torch

import fused_quant
from tests.siblings.cases import both_layouts, ops
from tests.support import FLOAT, block

IN, OUT = block(0.021, -3), block(0.033, 5)
UNARY, BINARY = (*IN, *OUT), (*IN, *IN, *OUT)
WINDOW = ([3], [2], [1])
TABLE = torch.arange(127, -129, -1).to(torch.int8)

# Each takes an int8 image of at least 3x3 pixels.
CALLS = {
    "add": lambda x: (x, x[:, :, :1], *BINARY, 0.7),
    "mul": lambda x: (x, x, *BINARY),
    "relu": lambda x: (x, *UNARY),
    "hardswish": lambda x: (x, *UNARY),
    "lookup_table": lambda x: (x, TABLE, *BINARY),
    "quantize": lambda x: (x / 50, *FLOAT, *OUT),
    "dequantize": lambda x: (x, *IN, *FLOAT),
    "requantize": lambda x: (x, *IN, *IN),
    "max_pool2d": lambda x: (x, *UNARY, *WINDOW, [1], True),
    "max_pool3d": lambda x: (x[:, :, None], *UNARY, *WINDOW, [1], False),
    "max_pool2d_with_indices": lambda x: (x, *UNARY, *WINDOW, [1], False),
    "max_unpool2d": lambda x: (x, x.long() % 7, *UNARY, [3, 3]),
    "avg_pool2d": lambda x: (x, *UNARY, *WINDOW, True, False, None),
    "avg_pool3d": lambda x: (x[:, :, None], *UNARY, *WINDOW, False, True, None),
    "adaptive_avg_pool2d": lambda x: (x, *UNARY, [1, 1]),
    "adaptive_avg_pool3d": lambda x: (x[:, :, None], *IN, *FLOAT, [1, 2, 2]),
    "upsample_nearest2d": lambda x: (x, *UNARY, None, [2.0, 2.0]),
    "upsample_nearest3d": lambda x: (x[:, :, None], *UNARY, [2, 4, 5], None),
    "upsample_bilinear2d": lambda x: (x, *UNARY, None, False, [1.7, 2.0]),
    "cat": lambda x: ([x, x], *UNARY, 1),
    "pad": lambda x: (x, *UNARY, [2, 1, 1, 2], "reflect", 0.0),
}


def image(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def results(name, inp):
    values = getattr(ops, name)(*CALLS[name](inp))
    return values if isinstance(values, tuple) else (values,)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(name):
    inp = both_layouts(image(2, 5, 4, 6))[1]
    torch.library.opcheck(getattr(ops, name).default, CALLS[name](inp))


@pytest.mark.parametrize("name", CALLS)
def test_same_bytes_for_every_isa_layout_and_thread_count(name, isa):
    inp = image(2, 67, 41, 45)
    with fused_quant.forced(isa="portable"):
        expected = results(name, inp)
    torch.set_num_threads(3)
    for layout in both_layouts(inp):
        assert_same(results(name, layout), expected)


def beside_guard_page(like, at_end):
    """A copy of a dense tensor that touches memory which cannot be read or written."""
    size = like.numel() * like.element_size()
    usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = torch.frombuffer(mmap.mmap(-1, usable + 2 * mmap.PAGESIZE), dtype=torch.uint8)
    for offset in (0, mmap.PAGESIZE + usable):
        address = ctypes.c_void_p(pages.data_ptr() + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (usable - size if at_end else 0)
    flat = pages[start : start + size].view(like.dtype)
    return flat.as_strided(like.shape, like.stride()).copy_(like)


@pytest.mark.parametrize("at_end", [False, True])
def test_no_byte_outside_a_tensor_is_touched(at_end, isa):
    for shape in [(1, 1, 3, 3), (1, 3, 3, 7), (1, 9, 5, 7), (1, 17, 3, 3), (1, 67, 3, 6)]:
        for inp in both_layouts(image(*shape)):
            guarded = beside_guard_page(inp, at_end)
            for name, arguments in CALLS.items():
                expected = results(name, inp)
                outs = [beside_guard_page(torch.zeros_like(each), at_end) for each in expected]
                keywords = dict(zip(("out", "indices"), outs, strict=False))
                getattr(ops, name).out(*arguments(guarded), **keywords)
                assert_same(outs, expected)


def test_offsets_past_32_bits():
    side = 46341
    untouched_pages = mmap.mmap(-1, side * side)
    inp = torch.frombuffer(untouched_pages, dtype=torch.int8).view(1, 1, side, side)
    inp[0, 0, -1, -1] = 7
    window = [1], [side - 1], [0], [1], False
    values, indices = ops.max_pool2d_with_indices(inp, *block(), *block(), *window)
    assert values.flatten().tolist() == [0, 0, 0, 7]
    assert indices[0, 0, 1, 1] == side * side - 1
    corners = inp[:, :, :: side - 1, :: side - 1]
    assert ops.dequantize(corners, *block(), *FLOAT).flatten().tolist() == [0, 0, 0, 7]


X = image(1, 2, 4, 4)
BAD_CALLS = [
    ("add", (X, image(3), *BINARY, 1.0), "do not broadcast"),
    ("add", (X, X, *BINARY, float("nan")), "alpha must be"),
    ("relu", (X, *IN, *block(0)), "out_scale must be positive"),
    ("lookup_table", (X, TABLE[:255], *BINARY), "table must have sizes [256]"),
    ("lookup_table", (X.float(), TABLE, *FLOAT, *UNARY), "8- or 16-bit integer, got float32"),
    ("max_pool2d", (X[0, 0], *UNARY, *WINDOW, [1], False), "must have 3 or 4 axes"),
    ("max_pool2d", (X[:, :, :0], *UNARY, *WINDOW, [1], False), "only the batch"),
    ("max_pool2d", (X, *UNARY, [5], [], [0], [1], False), "does not fit"),
    ("max_pool2d", (X, *UNARY, [3], [0], [0], [1], False), "stride must be"),
    ("max_pool2d", (X, *UNARY, [3], [], [2], [1], False), "more than half"),
    ("max_unpool2d", (X, X.int(), *UNARY, [8, 8]), "indices must be int64"),
    ("max_unpool2d", (X, X[0].long(), *UNARY, [8, 8]), "indices has sizes"),
    ("avg_pool2d", (X, *UNARY, *WINDOW, False, True, 0), "divisor_override"),
    ("adaptive_avg_pool2d", (X, *UNARY, [1, -1]), "output_size must be"),
    ("upsample_nearest2d", (X, *UNARY, [8, 8], [2.0, 2.0]), "exactly one of"),
    ("upsample_nearest2d", (X, *UNARY, None, [0.1, 2.0]), "scale_factors has 0.1"),
    ("upsample_nearest2d", (X, *UNARY, None, [float("nan"), 2.0]), "scale_factors has nan"),
    ("upsample_bilinear2d", (X, *UNARY, [2**30, 2**30], False, None), "too large"),
    ("cat", ([X, X[:, :, :2]], *UNARY, 1), "tensors[1] has sizes"),
    ("cat", ([X, X], *UNARY, 4), "dim is 4"),
    ("cat", ([X, X], *block([1, 2, 3]), *OUT, 1), "there are 2 tensors"),
    ("cat", ([X, X], *block([1, 2], axis=1), *OUT, 1), "inp_axis must be None"),
    ("pad", (X, *UNARY, [1], "constant", 0.0), "two values"),
    ("pad", (X, *UNARY, [-3, -2], "constant", 0.0), "removes more"),
    ("pad", (X, *UNARY, [4, 0], "reflect", 0.0), "more than this mode"),
    ("pad", (X, *UNARY, [5, 0], "circular", 0.0), "more than this mode"),
    ("pad", (X, *UNARY, [1, 1], "wrap", 0.0), "got 'wrap'"),
]


@pytest.mark.parametrize(("name", "arguments", "message"), BAD_CALLS)
def test_bad_input_is_named(name, arguments, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=re.escape(message)):
        getattr(ops, name)(*arguments)


@pytest.mark.parametrize("index", [-1, 64, 2**40])
def test_bad_index_leaves_out_untouched(index):
    indices = torch.zeros(X.shape, dtype=torch.int64)
    indices[0, -1, -1, -1] = index
    out = torch.full((1, 2, 8, 8), 77, dtype=torch.int8)
    with pytest.raises((ValueError, RuntimeError), match=f"indices has {index},"):
        ops.max_unpool2d.out(X, indices, *UNARY, [8, 8], out=out)
    assert (out == 77).all()


def test_out_may_not_overlap_an_input():
    with pytest.raises((ValueError, RuntimeError), match="overlaps"):
        ops.relu.out(X, *UNARY, out=X)
