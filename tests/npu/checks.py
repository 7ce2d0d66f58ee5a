"""Random operands, and comparison with the TOSA reference model on every instruction set."""

import numpy as np

import fused_quant
from benchmarks.peers.tosa_model import Node, runner
from fused_quant import tosa


def draw(rng, dtype, *shape):
    """Values over the whole type, with both extremes common."""
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    extremes = rng.choice(np.array([limits.min, limits.max], dtype), shape)
    return np.where(rng.random(shape) < 0.1, extremes, values)


def zero_point(rng, dtype):
    """Any that TOSA allows for the type."""
    if np.dtype(dtype).itemsize == 1:
        return draw(rng, dtype, 1)
    return np.array([rng.choice([0, 32768]) if dtype == np.uint16 else 0], dtype)


def scattered(array):
    """The same values, with the order of the axes in memory reversed and the first one flipped."""
    return np.asfortranarray(array[::-1])[::-1]


def assert_everywhere(compute, expected):
    for isa in fused_quant.available_isas():
        with fused_quant.forced(isa=isa):
            np.testing.assert_array_equal(compute(), expected, strict=True, err_msg=isa)


def check(operator, **arguments):
    """Compares one call with the model, in two layouts, and returns the result."""
    function = getattr(tosa, operator)
    expected = runner(Node(operator, arguments, function(**arguments)))()
    assert_everywhere(lambda: function(**arguments), expected)
    strided = {
        role: scattered(value) if isinstance(value, np.ndarray) else value
        for role, value in arguments.items()
    }
    np.testing.assert_array_equal(function(**strided), expected, strict=True)
    return expected


def share_unclamped(result):
    limits = np.iinfo(result.dtype)
    return np.mean((result > limits.min) & (result < limits.max))
