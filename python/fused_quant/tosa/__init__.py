"""TOSA 1.0's integer operators, bit for bit, on NumPy arrays.

Functions, operands and attributes have the specification's names in lower case, and enumerations
are strings. int4 is stored as int8 and int48 as int64. A zero point or any other one-element
operand may also be a plain integer.
"""

from fused_quant.tosa.elementwise import arithmetic_right_shift, clamp, mul, negate, pad, table
from fused_quant.tosa.products import conv2d, conv3d, depthwise_conv2d, matmul, transpose_conv2d
from fused_quant.tosa.rescaling import Rescale, multiplier_and_shift, rescale
from fused_quant.tosa.windows import avg_pool2d, max_pool2d, resize

__all__ = [
    "Rescale",
    "arithmetic_right_shift",
    "avg_pool2d",
    "clamp",
    "conv2d",
    "conv3d",
    "depthwise_conv2d",
    "matmul",
    "max_pool2d",
    "mul",
    "multiplier_and_shift",
    "negate",
    "pad",
    "rescale",
    "resize",
    "table",
    "transpose_conv2d",
]
