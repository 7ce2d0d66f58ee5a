"""Seeded operands in many encodings and layouts, and one check of an operator against ATen."""

import random

import torch

from tests.support import (
    FLOAT_TYPES,
    STORED_TYPES,
    assert_represents,
    channels_innermost,
    covering,
    dequantized,
    random_operand,
)

ops = torch.ops.fused_quant

# On both sides of every register width.
CHANNELS = (1, 2, 3, 4, 5, 9, 16, 17, 24, 33, 64, 67, 130)
BYTES = (torch.int8, torch.uint8)


def seeded(count):
    """One generator for each case, so that a failure can be run again alone."""
    for seed in range(count):
        torch.manual_seed(seed)
        yield random.Random(seed)


def pick_encoding(rng, rank):
    """A dtype and an axis. Most are plain bytes, which have kernels of their own."""
    if rng.random() < 0.6:
        return rng.choice(BYTES), None
    axis = rng.randrange(-rank, rank) if rank and rng.random() < 0.4 else None
    return rng.choice(STORED_TYPES + FLOAT_TYPES), axis


def pick_operand(rng, shape):
    tensor, qparams = random_operand(shape, *pick_encoding(rng, len(shape)))
    return relaid(rng, tensor)[0], qparams


def relaid(rng, tensor):
    """The same values with other strides, and the buffer that they are a part of."""
    order = list(range(tensor.dim()))
    kind = rng.choice(("contiguous", "channels_last", "channels_last", "any"))
    if kind == "any":
        rng.shuffle(order)
    elif kind == "channels_last" and tensor.dim() > 2:
        order.append(order.pop(1))
    sizes = list(tensor.shape)
    part = [slice(None)] * len(sizes)
    if sizes and rng.random() < 0.4:
        axis = rng.choice((min(1, len(sizes) - 1), rng.randrange(len(sizes))))
        step = rng.choice((1, 1, 1, 2))
        part[axis] = slice(1, 1 + sizes[axis] * step, step)
        sizes[axis] = sizes[axis] * step + 3
    buffer = torch.empty_permuted(sizes, order, dtype=tensor.dtype).fill_(77)
    return buffer[tuple(part)].copy_(tensor), buffer


def check_call(rng, name, arguments, real, out_block, error):
    """Checks the result, its strides against the fake kernel's, and ``.out`` with any strides."""
    operator = getattr(ops, name)
    result = operator(*arguments)
    assert_represents(result, real, out_block, error)

    fake = operator(*torch.utils._pytree.tree_map_only(torch.Tensor, _meta, arguments))
    assert fake.shape == result.shape
    if result.numel():
        assert _strides(fake) == _strides(result)

    out, buffer = relaid(rng, torch.zeros_like(result))
    operator.out(*arguments, out=out)
    assert torch.equal(out, result)
    out.fill_(77)
    assert (buffer.double() == 77).all(), "wrote outside of out"
    return result


def check(rng, name, operands, reference, *attributes, error=2e-6):
    """``reference`` takes the real operands in float64. ``error`` allows for float32."""
    tensors, blocks = zip(*operands, strict=True)
    real = reference(*map(dequantized, tensors, blocks))
    out_block = covering(real, *pick_encoding(rng, real.dim()))
    if blocks[0].axis is None and rng.random() < 0.3:
        out_block = blocks[0]
    fields = [field for each in (*blocks, out_block) for field in each]
    return check_call(rng, name, (*tensors, *fields, *attributes), real, out_block, error)


def both_layouts(tensor):
    return tensor, channels_innermost(tensor)


def _meta(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
