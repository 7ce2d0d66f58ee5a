"""Calls of the operators that share the convolution's kernels, with their float64 answers."""

from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F

from tests.support import FLOAT, Block, assert_represents, covering, dequantized, random_operand

OPERATORS = ("convolution", "convolution_channels_last", "convolution_transposed", "linear", "bmm")
BYTES = (torch.int8, torch.uint8)


@dataclass(frozen=True)
class Layer:
    """For bmm, ``weight`` is the other operand."""

    inp: torch.Tensor
    weight: torch.Tensor
    bias: torch.Tensor | None = None
    inp_block: Block = FLOAT
    weight_block: Block = FLOAT
    bias_block: Block = FLOAT
    out_block: Block = FLOAT
    operator: str = "convolution"
    stride: list = field(default_factory=lambda: [1])
    padding: list = field(default_factory=lambda: [0])
    output_padding: list = field(default_factory=lambda: [0])
    dilation: list = field(default_factory=lambda: [1])
    groups: int = 1

    but = replace

    @property
    def op(self):
        return getattr(torch.ops.fused_quant, self.operator)

    def arguments(self):
        blocks = (*self.inp_block, *self.weight_block)
        if self.operator == "bmm":
            return (self.inp, self.weight, *blocks, *self.out_block)
        operands = (self.inp, self.weight, self.bias, *blocks, *self.bias_block, *self.out_block)
        if self.operator == "linear":
            return operands
        extra = [self.output_padding] if self.operator == "convolution_transposed" else []
        return (*operands, self.stride, self.padding, *extra, self.dilation, self.groups)

    def run(self, out=None):
        if out is None:
            return self.op.default(*self.arguments())
        return self.op.out(*self.arguments(), out=out)

    def real(self, each=lambda values: values):
        """The answer in float64, with ``each`` applied to the real operands first."""
        bias = None if self.bias is None else each(dequantized(self.bias, self.bias_block))
        inp = each(dequantized(self.inp, self.inp_block))
        return self.in_torch(inp, each(dequantized(self.weight, self.weight_block)), bias)

    def in_torch(self, inp, weight, bias):
        if self.operator == "bmm":
            return torch.bmm(inp, weight)
        if self.operator == "linear":
            return F.linear(inp, weight, bias)
        axes = weight.dim() - 2
        if inp.dim() == axes + 1:
            return self.in_torch(inp[None], weight, bias)[0]
        if self.operator == "convolution_channels_last":
            plain = self.but(operator="convolution")
            return plain.in_torch(inp.movedim(-1, 1), weight.movedim(-1, 1), bias).movedim(1, -1)
        stride, dilation = self._per_axis(self.stride), self._per_axis(self.dilation)
        if self.operator == "convolution":
            padded = F.pad(inp, self._torch_padding())
            conv = getattr(F, f"conv{axes}d")
            return conv(padded, weight, bias, stride, 0, dilation, self.groups)
        conv = getattr(F, f"conv_transpose{axes}d")
        extra = self._per_axis(self.output_padding)
        full = conv(inp, weight, bias, stride, 0, extra, self.groups, dilation)
        return F.pad(full, [-each for each in self._torch_padding()])

    def _per_axis(self, values):
        return values * (self.weight.dim() - 2) if len(values) == 1 else values

    def _torch_padding(self):
        pairs = self.padding
        if len(pairs) != 2 * (self.weight.dim() - 2):
            pairs = [each for each in self._per_axis(pairs) for _ in range(2)]
        return [each for end in range(len(pairs), 0, -2) for each in pairs[end - 2 : end]]

    @property
    def is_exact(self):
        """Whether the sum is promised to be exact, and so the bytes the same everywhere."""
        return (
            self.inp.dtype in (*BYTES, torch.int16, torch.uint16)
            and self.weight.dtype in BYTES
            and self.inp_block.axis is None
            and self.weight_block.axis in (None, out_channel_axis(self.operator))
        )

    def check(self, actual=None):
        """Compares a result, by default a new one, with the float64 answer."""
        actual = self.run() if actual is None else actual
        nearest = self.is_exact and self.out_block.dtype in BYTES
        error = 0.0 if nearest else 2e-6 * self.real(torch.abs)
        assert_represents(actual, self.real(), self.out_block, error)
        return actual


def out_channel_axis(operator):
    return {"convolution_transposed": 1, "bmm": 2}.get(operator, 0)


def random_layer(
    operator="convolution",
    *,
    batch=(2,),
    channels=(5, 7),
    size=(6, 7),
    kernel=(3, 2),
    types=(torch.int8, torch.int8, torch.float32, torch.int8),
    axes=(None, "channel", None, None),
    symmetric=False,
    **geometry,
):
    """``channels`` are per group. ``types`` and ``axes`` are those of inp, weight, bias and out."""
    groups = geometry.get("groups", 1)
    inputs, outputs = channels[0] * groups, channels[1] * groups
    inp_shape, weight_shape = {
        "convolution": ((*batch, inputs, *size), (outputs, channels[0], *kernel)),
        "convolution_channels_last": ((*batch, *size, inputs), (outputs, *kernel, channels[0])),
        "convolution_transposed": ((*batch, inputs, *size), (inputs, channels[1], *kernel)),
        "linear": ((*batch, *size, inputs), (outputs, inputs)),
        "bmm": ((*batch, *size[:1], inputs), (*batch, inputs, outputs)),
    }[operator]
    weight_axis = out_channel_axis(operator) if axes[1] == "channel" else axes[1]
    inp, inp_block = random_operand(inp_shape, types[0], axes[0])
    weight, weight_block = random_operand(weight_shape, types[1], weight_axis, symmetric)
    bias, bias_block = None, FLOAT
    if types[2] is not None and operator != "bmm":
        bias, bias_block = random_operand((outputs,), types[2], axes[2])
    layer = Layer(inp, weight, bias, inp_block, weight_block, bias_block, FLOAT, operator)
    layer = layer.but(**geometry)
    return layer.but(out_block=covering(layer.real(), types[3], axes[3]))
