"""Faults that graph rewrites have shown elsewhere, each with its right value."""

import pytest
import torch
from torch.nn import functional

from tests.passes.checks import float_work, fused_calls, run
from tests.passes.graphs import dq, dq_along, fuse_checked, int8, q, random_int8

both_stages = pytest.mark.parametrize("decompose", [False, True], ids=["exported", "decomposed"])


def values(function, *inputs, decompose=False):
    """Fuse a function, which must leave no float work, and return its flattened results."""
    fused = fuse_checked(function, *inputs, decompose=decompose)
    assert float_work(fused) == set()
    results = run(fused, *inputs)
    if isinstance(results, tuple):
        return [each.flatten().tolist() for each in results]
    return results.flatten().tolist()


def pixel(value):
    return int8(value, 1, 1, 1, -1)


def times(x, weight):
    return functional.conv2d(x, dq(weight))


def test_a_sum_is_rounded_only_where_the_graph_rounds_it():
    x, other, weight = pixel(100), pixel(-100), pixel(2)
    assert values(lambda x, r: q(times(dq(x), weight) + dq(r)), x, other) == [100]
    assert values(lambda x, r: q(dq(q(times(dq(x), weight))) + dq(r)), x, other) == [27]


@both_stages
def test_same_padding_with_an_even_kernel(decompose):
    weight = int8([1, 2, 3, 4], 1, 1, 4)

    def graph(x):
        return q(functional.conv1d(dq(x, 1.0, 10), dq(weight), padding="same"))

    x = int8([11, 12, 13, 14, 15], 1, 1, 5)
    assert values(graph, x, decompose=decompose) == [20, 30, 40, 26, 14]
    assert fused_calls(fuse_checked(graph, x, decompose=decompose)) == {"convolution": 1}


@both_stages
def test_output_padding_holds_the_bias(decompose):
    weight, bias = int8([1, 1, 1], 1, 1, 3), torch.tensor([10.0])

    def graph(x):
        return q(functional.conv_transpose1d(dq(x), dq(weight), bias, 2, output_padding=1))

    assert values(graph, int8([1, 2], 1, 1, 2), decompose=decompose) == [11, 11, 13, 12, 12, 10]


@pytest.mark.parametrize(
    ("axis", "groups", "expected"), [(1, 1, [3, 12]), (0, 1, [9, 9]), (1, 2, [1, 4, 2, 8])]
)
def test_scales_of_transposed_weights_keep_their_axis(axis, groups, expected):
    weight, scales = int8([1] * 4, 2, 2, 1, 1), torch.tensor([1.0, 4.0])

    def graph(x):
        return q(functional.conv_transpose2d(dq(x), dq_along(weight, scales, axis), groups=groups))

    assert values(graph, int8([1, 2], 1, 2, 1, 1)) == expected


def test_relu_does_not_reach_a_second_reader():
    weight = pixel(1)

    def graph(x):
        t = times(dq(x), weight)
        return q(t.relu()), q(t)

    def rounded_first(x):
        t = q(times(dq(x), weight))
        return q(dq(t).relu()), t

    assert values(graph, pixel([-3, 4])) == [[0, 4], [-3, 4]]
    assert values(rounded_first, pixel([-3, 4])) == [[0, 4], [-3, 4]]


@pytest.mark.parametrize("second", [2.0, 3.0])
def test_batch_norms_leave_a_shared_weight_alone(second):
    weight, zeros, ones = int8([1, 0, 0, 1], 2, 2, 1, 1), torch.zeros(2), torch.ones(2)

    def graph(x):
        def normalized(gain):
            t = dq(q(times(dq(x), weight)))
            return q(functional.batch_norm(t, zeros, ones, ones * gain, eps=1e-9))

        return normalized(2.0), normalized(second)

    assert values(graph, int8([10, 10], 1, 2, 1, 1)) == [[20, 20], [10 * second] * 2]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_residual_can_be_read_again(in_place):
    weight, x, residual = pixel(2), pixel(3), pixel(5)

    def graph(x, r):
        t, real = times(dq(x), weight), dq(r)
        return q(t.add_(real).relu_() if in_place else (t + real).relu()), q(real)

    assert values(graph, x, residual) == [[11], [5]]
    assert (x.item(), residual.item()) == (3, 5)


def test_bilinear_resize_samples_by_the_given_scale():
    def graph(x):
        return q(functional.interpolate(dq(x), scale_factor=(1.0, 1.5), mode="bilinear"))

    assert values(graph, pixel(list(range(0, 109, 18)))) == [0, 9, 21, 33, 45, 57, 69, 81, 93, 105]


@pytest.mark.parametrize(
    "graph",
    [
        lambda x: q(functional.max_pool2d(dq(x, 0.5, 3), 2), 0.7, -9),
        lambda x: q(dq(q(dq(x), 7.0), 7.0), 2.0),
        lambda x: q(dq(x, 0.5)[:, 1:], 2.0, 1),
        lambda x: q(dq(x, limits=(-100, 100)), limits=(-100, 100)).flatten(),
        lambda x: q(functional.pad(dq(x), (1, 1), value=0.4) * 10),
    ],
    ids=["max pool", "two pairs", "slice", "declared range", "fill off the grid"],
)
def test_no_rounding_step_is_lost_or_added(graph):
    x = random_int8(1, 4, 8, 8)
    assert torch.equal(run(fuse_checked(graph, x), x), graph(x))


def test_a_pad_keeps_its_own_rounding_before_a_convolution():
    weight = pixel([1, 1])

    def graph(x):
        return q(times(dq(q(functional.pad(dq(x), (1, 0)), 4.0), 4.0), weight))

    assert values(graph, pixel([5, 11])) == [4, 16]
