"""Each pattern becomes the expected operators, within one step of the nodes it replaces."""

from collections import Counter

import pytest
import torch
from torch.nn import functional as f

import fused_quant
from tests.passes.checks import calls, float_work, fused_calls, run
from tests.passes.graphs import dq, dq_along, export, fuse_checked, q, random_int8

with torch.random.fork_rng():
    torch.manual_seed(0)
    WEIGHT, MATRIX = random_int8(4, 4, 3, 3), random_int8(5, 6)
    SCALES, CHANNELS = (1 + torch.rand(5)) / 600, torch.randn(4)
GAINS = CHANNELS.view(4, 1, 1)


def conv(x, **options):
    return f.conv2d(x, dq_along(WEIGHT, SCALES[:4], 0), CHANNELS, **options)


def unpooled(x):
    pooled, indices = f.max_pool2d(x, 2, return_indices=True)
    return f.max_unpool2d(pooled, indices, 2)


def shuffled(x):
    return x.view(2, 2, 2, 6, 6).transpose(1, 2).contiguous().view(2, 4, 6, 6)


def rounded(x):
    return dq(q(x, 0.02, -5), 0.02, -5)


# A function of a dequantized [2, 4, 6, 6] tensor, and what it becomes once a quantize follows.
PATTERNS = {
    "relu6": (lambda x: f.relu6(3 * CHANNELS[0] + conv(x)), None),
    "clamp": (lambda x: conv(x).clamp(0.25, 1.5), "convolution"),
    "rounded clamp": (lambda x: f.hardtanh_(dq(q(conv(x), 0.03, 7), 0.03, 7)), "convolution"),
    "zero pad": (lambda x: conv(f.pad(x, (0, 2, 1, 0)), padding=1, stride=2), "convolution"),
    "crop": (lambda x: conv(f.pad(x, (-1, 0, 1, 0))), "pad convolution"),
    "unbatched": (lambda x: conv(x[1], padding="valid"), "convolution"),
    "float weight": (lambda x: f.conv2d(x, WEIGHT * SCALES[0]), "convolution"),
    "pool after relu": (lambda x: f.max_pool2d(conv(x).relu(), 2), "convolution max_pool2d"),
    "cat after relu": (lambda x: torch.cat([conv(x, padding=1).relu(), x]), "convolution cat"),
    "hardswish": (lambda x: f.hardswish(conv(x)), None),
    "linear": (lambda x: f.linear(x, dq_along(MATRIX, SCALES, 0), SCALES).relu(), "linear"),
    "matmul": (lambda x: x @ dq_along(MATRIX, SCALES, 0).t(), "linear"),
    "transposed": (lambda x: x @ dq_along(MATRIX, SCALES, 0).transpose(1, 0), "linear"),
    "strided linear": (lambda x: x[:, 0, :4] @ dq_along(MATRIX, SCALES, 0).T, "linear"),
    "mixed cat": (
        lambda x: torch.cat([x, dq(q(x, 1e-4, 0, torch.int16), 1e-4)]),
        "lookup_table cat",
    ),
    "one element": (lambda x: x[0, 1, 2, 3] * x, "mul"),
    "attention": (lambda x: x @ x.transpose(-1, -2), "bmm"),
    "add": (lambda x: torch.add(x, x.flip(1), alpha=0.5), "add"),
    "sub": (lambda x: x - x[:, :1], "add"),
    "layer scale": (lambda x: x * GAINS, "mul"),
    "frozen batch norm": (lambda x: ((x - GAINS) / (GAINS - 3)).relu(), "convolution"),
    "batch norm": (lambda x: f.batch_norm(x, CHANNELS, CHANNELS**2, -CHANNELS), "convolution"),
    "batch norm of rows": (lambda x: f.batch_norm(x[..., 0, 0], CHANNELS, CHANNELS**2), None),
    "silu": (f.silu, "lookup_table"),
    "rounded gate": (lambda x: x * rounded(x.sigmoid()), "lookup_table"),
    "branches": (lambda x: torch.where(x > 0, f.gelu(x), 1 - x * 0.3), "lookup_table"),
    "mean": (lambda x: x.mean((2, 3)), "adaptive_avg_pool2d"),
    "mean of rows": (lambda x: x.mean(-1, keepdim=True), "adaptive_avg_pool2d"),
    "mean, channels last": (lambda x: x.mean((1, 2)), "adaptive_avg_pool2d"),
    "mean of tokens": (lambda x: x[0].mean(1), "adaptive_avg_pool2d"),
    "sum": (lambda x: x.sum(2), "avg_pool2d"),
    "average": (lambda x: f.avg_pool2d(x, 3, 2, 1, True, False), "avg_pool2d"),
    "average 1d": (lambda x: f.avg_pool1d(x[0], 3, 2, 1), "avg_pool2d"),
    "average 3d": (lambda x: f.avg_pool3d(x, 2), "avg_pool3d"),
    "adaptive 1d": (lambda x: f.adaptive_avg_pool1d(x[0], 4), "adaptive_avg_pool2d"),
    "global maximum": (lambda x: f.adaptive_max_pool2d(x, 1), "requantize"),
    "unpool": (unpooled, None),
    "nearest": (lambda x: f.interpolate(x, size=(9, 4)), "upsample_nearest2d"),
    "nearest 1d": (lambda x: f.interpolate(x[0], scale_factor=2.5), None),
    "linear 1d": (lambda x: f.interpolate(x[0], 9, mode="linear", align_corners=True), None),
    "circular": (lambda x: f.pad(x, (1, 2, 0, 1), "circular"), None),
    "replicate": (lambda x: f.pad(x, (1, 2, 0, 1), "replicate"), None),
    "shuffle": (lambda x: f.dropout(shuffled(x).float(), training=False), "requantize"),
    "pixel shuffle": (lambda x: f.pixel_shuffle(x, 2), "requantize"),
    "split": (lambda x: torch.cat(x.split([1, 3], 1)[::-1], 1), "cat"),
}


def between_pair(function):
    return lambda x: q(function(dq(x, 0.02, -5)), 0.03, 7)


@pytest.mark.parametrize("name", PATTERNS)
def test_pattern(name):
    function, expected = PATTERNS[name]
    fused = fuse_checked(between_pair(function), random_int8(2, 4, 6, 6))
    assert float_work(fused) == set()
    assert expected is None or fused_calls(fused) == Counter(expected.split())


@pytest.mark.parametrize(
    "name", ["linear", "strided linear", "attention", "batch norm", "silu", "average 1d", "split"]
)
def test_decomposed_pattern(name):
    function, expected = PATTERNS[name]
    fused = fuse_checked(between_pair(function), random_int8(2, 4, 6, 6), decompose=True)
    assert float_work(fused) == set()
    assert fused_calls(fused) == Counter(expected.split())


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int16, torch.uint16])
@pytest.mark.parametrize("real", [torch.float32, torch.bfloat16])
def test_a_table_equals_its_nodes_at_every_value(dtype, real):
    limits = torch.iinfo(dtype)
    x = torch.arange(limits.min, limits.max + 1).to(dtype)
    scale, middle = 8 / len(x), (limits.min + limits.max) // 2

    def graph(x):
        return q(f.mish(dq(x, scale, middle, out_dtype=real)), scale / 2, limits.min + 9, dtype)

    assert fused_calls(fuse_checked(graph, x, steps=0)) == {"lookup_table": 1}


@pytest.mark.parametrize(("step", "pools"), [(0.004, 2), (0.0001, 1)])
def test_an_average_of_an_activation_uses_bytes_where_they_are_precise_enough(step, pools):
    def graph(x):
        real = f.silu(dq(x, 0.02))
        return q(real.mean((2, 3), True), step, -9000, torch.int16), q(real, 0.011, -103)

    fused = fuse_checked(graph, random_int8(4, 16, 3, 3))
    assert fused_calls(fused)["adaptive_avg_pool2d"] == pools
    assert float_work(fused) == set()


def test_integers_are_carried_as_far_as_they_can_go():
    fused = fuse_checked(
        lambda x: f.pad(f.max_pool2d(dq(x, 0.1, 9), 2), (1, 1)).flatten(1).softmax(1),
        random_int8(2, 4, 6, 6),
    )
    assert fused_calls(fused) == {"max_pool2d": 1, "pad": 1, "dequantize": 1}
    assert float_work(fused) == {"aten.softmax"}


def overwrite_a_slice(x):
    real = dq(x, 0.02)
    before = conv(real)
    real[:, :2] += 1
    return q(before, 0.03), q(conv(real), 0.03)


def read_an_older_view(x):
    real = conv(dq(x, 0.02))
    flat = real.view(-1)
    real.relu_()
    return q(flat, 0.03)


def overwrite_the_integers(x):
    real = dq(x, 0.02)
    x.zero_()
    return q(conv(real), 0.03)


def overwrite_a_copy(x):
    copy = f.max_pool2d(dq(x, 0.02), 2)
    copy[0] = 1
    return q(conv(copy), 0.03)


def overwrite_a_weight(x):
    weight = dq(WEIGHT, 0.002)
    weight[0] = 0
    return q(f.conv2d(dq(x, 0.02), weight), 0.03)


def write_through_out(x):
    total = torch.zeros(2, 4, 6, 6)
    first = total[:1]
    torch.add(dq(x, 0.02), dq(x, 0.01), out=total)
    return q(conv(first), 0.03)


def read_by_strides(x):
    return q(dq(x.transpose(1, 3), 0.02).as_strided((5, 7), (7, 1)) + conv(dq(x, 0.02)).sum(), 9.0)


@pytest.mark.parametrize(
    "graph",
    [
        overwrite_a_slice,
        read_an_older_view,
        overwrite_the_integers,
        overwrite_a_copy,
        overwrite_a_weight,
        write_through_out,
        read_by_strides,
    ],
)
def test_memory_that_matters_is_left_in_place(graph):
    x = random_int8(2, 4, 6, 6)
    fused = fuse_checked(graph, x)
    assert "aten.conv2d" not in calls(fused)
    torch.testing.assert_close(run(fused, x.clone()), graph(x.clone()), rtol=0, atol=1)


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (lambda x: dq(q(x, dtype=torch.float8_e5m2, limits=(-9, 9)), limits=(-9, 9)), "stored"),
        (lambda x: dq(q(x), -1.0), "scale is not a positive"),
        (lambda x: dq(q(x), out_dtype=torch.float64), "float64"),
        (lambda x: f.linear(dq(q(x)), MATRIX.float()), "'weight' is float"),
        (lambda x: dq(q(x)).mean(0), "spatial axes"),
        (lambda x: torch.cat([dq(q(x)), x]), "not all of its inputs"),
        (lambda x: dq(q(x)).softmax(0), "no fused operator"),
    ],
)
def test_what_is_left_has_a_reason(graph, reason):
    x = 5 * torch.randn(2, 4, 6)
    program = export(graph, x)
    torch.testing.assert_close(run(fused_quant.fuse(program), x), graph(x))
    assert reason in fused_quant.explain(program)
