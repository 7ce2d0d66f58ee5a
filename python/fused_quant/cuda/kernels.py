"""Triton kernels for convolution of bytes. launch.py describes their arguments.

Tensor cores multiply signed bytes, so uint8 values and their zero points are lowered by 128. With
x and w those bytes, and a tap in the padding reading the zero point itself,

    sum (x - x0)(w - w0) = sum x w - w0 sum x - x0 sum (w - w0).

`prepare` runs on every call, so that a result depends only on the arguments' present contents.
"""

import triton
import triton.language as tl

_FLOAT32_MAX = tl.constexpr(3.4028234663852886e38)
# Adding one of these leaves a float no bits for a fraction, and so rounds it to even.
_ROUND_FLOAT32 = tl.constexpr(1.5 * 2**23)
_ROUND_FLOAT32_BITS = tl.constexpr(0x4B400000)
_ROUND_FLOAT64 = tl.constexpr(1.5 * 2**52)
# A product is at most 2^14, so this many fit int32.
_PRODUCTS_AT_ONCE = tl.constexpr(2**16)


@triton.jit
def _read(vector, channel, absent: tl.constexpr, dtype: tl.constexpr):
    if vector.data is None:
        values = tl.full(channel.shape, absent, dtype)
    else:
        values = tl.load(vector.data + channel.to(tl.int64) * vector.stride).to(dtype)
    return values


@triton.jit
def _scale(operand, channel):
    return _read(operand.scale, channel, 1, tl.float32).to(tl.float64)


@triton.jit
def _signed(stored):
    if stored.dtype == tl.uint8:
        stored = (stored ^ 0x80).to(tl.int8, bitcast=True)
    return stored


@triton.jit
def _signed_zero_point(operand, channel):
    stored = _read(operand.zero_point, channel, 0, operand.data.dtype.element_ty)
    return _signed(stored).to(tl.int32)


@triton.jit
def _finite(value):
    return tl.where(
        value > _FLOAT32_MAX, _FLOAT32_MAX, tl.where(value < -_FLOAT32_MAX, -_FLOAT32_MAX, value)
    )


@triton.jit
def _pack(weight, scratch, channel, SPEC: tl.constexpr):
    """Writes filters in the order [tap][input], padded with zeros, and returns their sums."""
    filters = channel.to(tl.int64)[:, None]
    sums = tl.zeros(channel.shape, tl.int64)
    for first in range(0, SPEC.padded_terms, SPEC.block_terms):
        term = first + tl.arange(0, SPEC.block_terms).to(tl.int64)[None, :]
        offset = filters * weight.strides[0] + term % SPEC.group_inputs * weight.strides[1]
        tap = term // SPEC.group_inputs
        for axis in tl.static_range(SPEC.axes - 1, -1, -1):
            offset += tap % SPEC.kernel[axis] * weight.strides[axis + 2]
            tap //= SPEC.kernel[axis]
        stored = tl.load(weight.data + offset, mask=term < SPEC.terms)
        values = tl.where(term < SPEC.terms, _signed(stored).to(tl.int32), 0)
        place = filters * SPEC.filter_stride + term * SPEC.term_stride
        tl.store(scratch.weights + place, values.to(tl.int8))
        sums += tl.sum(values, 1)
    return sums


@triton.jit
def prepare(inp, weight, bias, out, scratch, SPEC: tl.constexpr):
    """Packs a few filters, and finds their constants as the CPU's epilogue does."""
    index = tl.program_id(0) * SPEC.block_filters + tl.arange(0, SPEC.block_filters)
    # Lanes past the end repeat the last one's work.
    channel = tl.minimum(index, SPEC.outputs - 1)
    unit = _scale(inp, channel) * _scale(weight, channel)
    real_bias = tl.zeros(channel.shape, tl.float64)
    if bias.data is not None:
        stored = tl.load(bias.data + channel.to(tl.int64) * bias.strides[0])
        if stored.dtype.is_floating():
            stored = stored.to(tl.float32)
        centred = stored.to(tl.float64) - _read(bias.zero_point, channel, 0, tl.float64)
        real_bias = centred * _scale(bias, channel)
    units = real_bias / unit
    limit = tl.full(channel.shape, SPEC.terms * 2**17, tl.int64).to(tl.float64)
    whole = tl.where(tl.abs(units) <= limit, units + _ROUND_FLOAT64 - _ROUND_FLOAT64, 0)
    out_scale = _scale(out, channel)
    addend = (real_bias - whole * unit) / out_scale
    if out.scale.data is not None:
        addend = _finite(addend)
    tl.store(scratch.addend + channel, addend.to(tl.float32))
    tl.store(scratch.multiplier + channel, _finite(unit / out_scale).to(tl.float32))

    sums = _pack(weight, scratch, channel, SPEC)
    sums -= _signed_zero_point(weight, channel).to(tl.int64) * SPEC.terms
    offset = whole.to(tl.int64) - _signed_zero_point(inp, channel) * sums
    tl.store(scratch.offset + channel, offset.to(scratch.offset.dtype.element_ty))

    if tl.program_id(0) == 0:
        for first in range(0, SPEC.inputs, 256):
            lane = tl.minimum(first + tl.arange(0, 256), SPEC.inputs - 1)
            zero_point = _read(inp.zero_point, lane, 0, inp.data.dtype.element_ty)
            tl.store(scratch.padding + lane, zero_point)


@triton.jit
def _locate(block, out, SPEC: tl.constexpr):
    """A block of output pixels as columns: whether each exists, its image and its position."""
    pixel = block * SPEC.block_pixels + tl.arange(0, SPEC.block_pixels)[:, None]
    position = ()
    for axis in tl.static_range(SPEC.axes - 1, -1, -1):
        position = (pixel % out.sizes[axis + 2],) + position  # noqa: RUF005
        pixel //= out.sizes[axis + 2]
    return pixel < out.sizes[0], pixel.to(tl.int64), position


@triton.jit
def _tap_pointers(inp, scratch, pixels, tap, SPEC: tl.constexpr):
    """Where a tap of each pixel finds its channels: in the input, or in a row of zero points."""
    inside, image, position = pixels
    offset = image * inp.strides[0]
    for axis in tl.static_range(SPEC.axes - 1, -1, -1):
        shift = tap % SPEC.kernel[axis] * SPEC.dilation[axis] - SPEC.before[axis]
        tap //= SPEC.kernel[axis]
        if SPEC.transposed:
            source = (position[axis] - shift) // SPEC.stride[axis]
            inside = inside & (source * SPEC.stride[axis] == position[axis] - shift)
        else:
            source = position[axis] * SPEC.stride[axis] + shift
        inside = inside & (source >= 0) & (source < inp.sizes[axis + 2])
        offset = offset + source.to(tl.int64) * inp.strides[axis + 2]
    pointers = tl.where(inside, inp.data + offset, scratch.padding)
    # Triton loses track of alignment in that choice, and would then load single bytes.
    return tl.multiple_of(pointers, [SPEC.alignment, SPEC.alignment])


@triton.jit
def _load_terms(inp, scratch, pixels, group, first, SPEC: tl.constexpr):
    """A block of the matrix that is never built. Terms past the last wrap around."""
    lane = tl.arange(0, SPEC.block_terms)[None, :]
    if SPEC.group_inputs % SPEC.block_terms == 0:
        tap = first // SPEC.group_inputs
        channel = tl.multiple_of(first % SPEC.group_inputs, SPEC.block_terms) + lane
    else:
        tap = (first + lane) // SPEC.group_inputs
        channel = (first + lane) % SPEC.group_inputs
    pointers = _tap_pointers(inp, scratch, pixels, tap, SPEC)
    return _signed(tl.load(pointers + (group * SPEC.group_inputs + channel)))


@triton.jit
def _finish(sums, out, scratch, pixels, channel, last, SPEC: tl.constexpr):
    """The formula of the CPU kernels. The launch forbids any other fused multiply-add."""
    safe = tl.minimum(channel, last)
    total = (sums + tl.load(scratch.offset + safe)).to(tl.float32)
    value = tl.fma(total, tl.load(scratch.multiplier + safe), tl.load(scratch.addend + safe))
    if out.scale.data is not None:
        # The bounds are whole numbers, so clamping first gives the same result. NaN gives `low`.
        zero_point = _read(out.zero_point, safe, 0, tl.int32)
        low = (SPEC.low - zero_point).to(tl.float32)
        high = (SPEC.high - zero_point).to(tl.float32)
        value = tl.minimum(tl.where(value > low, value, low), high)
        bits = (value + _ROUND_FLOAT32).to(tl.int32, bitcast=True)
        value = bits + (zero_point - _ROUND_FLOAT32_BITS)
    exists, image, position = pixels
    offset = image * out.strides[0]
    for axis in tl.static_range(SPEC.axes):
        offset += position[axis].to(tl.int64) * out.strides[axis + 2]
    pointers = out.data + offset + channel.to(tl.int64) * out.strides[1]
    tl.store(pointers, value.to(out.data.dtype.element_ty), mask=exists & (channel < last + 1))


@triton.jit
def gemm(inp, weight, out, scratch, SPEC: tl.constexpr):
    """Implicit GEMM: a block of pixels by a block of one group's output channels."""
    # Programs that run together share their pixels.
    panel = tl.program_id(0) % (SPEC.groups * SPEC.panels)
    pixels = _locate(tl.program_id(0) // (SPEC.groups * SPEC.panels), out, SPEC)
    group = panel // SPEC.panels
    last = (group + 1) * SPEC.group_outputs - 1
    channel = group * SPEC.group_outputs + panel % SPEC.panels * SPEC.block_channels
    channel += tl.arange(0, SPEC.block_channels)[None, :]
    lane = tl.arange(0, SPEC.block_terms)
    filters = scratch.weights + tl.minimum(channel, last).to(tl.int64) * SPEC.filter_stride

    sums = tl.zeros((SPEC.block_pixels, SPEC.block_channels), scratch.offset.dtype.element_ty)
    for start in range(0, SPEC.terms, _PRODUCTS_AT_ONCE):
        part = tl.zeros(sums.shape, tl.int32)
        for first in range(start, min(start + _PRODUCTS_AT_ONCE, SPEC.terms), SPEC.block_terms):
            inputs = _load_terms(inp, scratch, pixels, group, first, SPEC)
            weights = tl.load(filters + (first + lane[:, None]))
            part = tl.dot(inputs, weights, part, out_dtype=tl.int32)
        sums += part

    # Weights are nearly always symmetric, and then this second pass is skipped.
    zero_point = _signed_zero_point(weight, tl.minimum(channel, last))
    if tl.max(tl.abs(zero_point)) != 0:
        input_sums = tl.zeros((SPEC.block_pixels,), sums.dtype)
        for first in range(0, SPEC.terms, SPEC.block_terms):
            words = _load_terms(inp, scratch, pixels, group, first, SPEC).to(tl.int32)
            input_sums += tl.sum(tl.where(first + lane[None, :] < SPEC.terms, words, 0), 1)
        sums -= input_sums[:, None] * zero_point
    _finish(sums, out, scratch, pixels, channel, last, SPEC)


@triton.jit
def depthwise(inp, weight, out, scratch, SPEC: tl.constexpr):
    """One input channel for each output channel, with one channel in each lane."""
    pixels = _locate(tl.program_id(0) // SPEC.panels, out, SPEC)
    channel = tl.program_id(0) % SPEC.panels * SPEC.block_channels
    channel += tl.arange(0, SPEC.block_channels)[None, :]
    exists = channel < SPEC.outputs
    zero_point = _signed_zero_point(weight, tl.minimum(channel, SPEC.outputs - 1))
    sums = tl.zeros((SPEC.block_pixels, SPEC.block_channels), scratch.offset.dtype.element_ty)
    for tap in range(SPEC.terms):
        pointers = _tap_pointers(inp, scratch, pixels, tap, SPEC) + channel // SPEC.group_outputs
        inputs = _signed(tl.load(pointers, mask=exists)).to(tl.int32)
        row = scratch.weights + tl.cast(tap, tl.int64) * SPEC.term_stride
        sums += inputs * (tl.load(row + channel, mask=exists).to(tl.int32) - zero_point)
    _finish(sums, out, scratch, pixels, channel, SPEC.outputs - 1, SPEC)
