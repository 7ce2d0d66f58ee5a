"""One convolution layer: its shape, seeded quantized tensors, and the exact answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F

from benchmarks.timing import Runner

# Mid-range, so that a peer without zero points computes the same layer on signed bytes.
ZERO_POINT = 128
INPUT_SCALE = 0.02


@dataclass(frozen=True)
class Layer:
    """A square 2-D convolution whose padding keeps the size at stride 1."""

    in_channels: int
    out_channels: int
    size: int
    kernel: int
    stride: int = 1
    groups: int = 1
    dilation: int = 1
    batch: int = 1

    @property
    def padding(self) -> int:
        return self.dilation * (self.kernel // 2)

    @property
    def out_size(self) -> int:
        return (self.size - 1) // self.stride + 1

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        return self.out_channels, self.in_channels // self.groups, self.kernel, self.kernel

    @property
    def macs(self) -> int:
        return self.batch * self.out_size**2 * math.prod(self.weight_shape)

    @property
    def geometry(self) -> tuple[list[int], list[int], list[int], int]:
        """Stride, padding, dilation and groups, as PyTorch orders them."""
        return [self.stride] * 2, [self.padding] * 2, [self.dilation] * 2, self.groups

    def __str__(self) -> str:
        depthwise = 1 < self.groups == self.in_channels
        words = [
            "depthwise" * depthwise,
            f"{self.kernel}x{self.kernel}",
            f"s{self.stride}" * (self.stride > 1),
            f"d{self.dilation}" * (self.dilation > 1),
            f"g{self.groups}" * (self.groups > 1 and not depthwise),
            f"{self.in_channels}-{self.out_channels} @{self.size}",
        ]
        return " ".join(filter(None, words))


@dataclass(frozen=True)
class LayerRunner:
    """A library's call, which is timed, and an untimed one that gives NCHW values in 0..255."""

    run: Runner
    result: Callable[[], torch.Tensor]


class QuantizedLayer:
    """Full-range uint8 channels-last activations and bell-shaped per-channel int8 weights."""

    def __init__(self, layer: Layer) -> None:
        generator = torch.Generator().manual_seed(0)
        self.layer = layer
        shape = (layer.batch, layer.size, layer.size, layer.in_channels)
        pixels = torch.randint(256, shape, dtype=torch.uint8, generator=generator)
        self.input = pixels.permute(0, 3, 1, 2)

        weight = torch.randn(layer.weight_shape, generator=generator)
        # Channels of one narrow group share a scale, which is all that ncnn can store.
        sharing = 1 if layer.groups == 1 else layer.out_channels // layer.groups
        peaks = weight.abs().view(layer.out_channels // sharing, -1).amax(1)
        self.distinct_weight_scales = peaks / 127
        self.weight_scale = self.distinct_weight_scales.repeat_interleave(sharing)
        self.weight = (weight / self.weight_scale.view(-1, 1, 1, 1)).round().to(torch.int8)
        self.bias = torch.randn(layer.out_channels, generator=generator)

        # Integer sums stay far below 2^53, so float64 holds them exactly.
        sums = F.conv2d(
            self.input.double() - ZERO_POINT, self.weight.double(), None, *layer.geometry
        )
        real = sums * (INPUT_SCALE * self.weight_scale).view(-1, 1, 1) + self.bias.view(-1, 1, 1)
        self.out_scale = float(real.abs().max() / 127)
        self.expected = (real / self.out_scale).round() + ZERO_POINT

    def wrong_share(self, result: torch.Tensor) -> float:
        """The share of outputs that are more than one step from the exact answer."""
        return float(((result - self.expected).abs() > 1).double().mean())

    def operator_arguments(self, inp: torch.Tensor) -> tuple[object, ...]:
        """The arguments of `fused_quant::convolution`, for `self.input` in any layout or sign."""
        limits = torch.iinfo(inp.dtype)
        zero_point = torch.tensor([limits.min + ZERO_POINT])
        stored = (zero_point, inp.dtype, limits.min, limits.max, None)
        return (
            *(inp, self.weight, self.bias),
            *(torch.tensor([INPUT_SCALE]), *stored),
            *(self.weight_scale, None, torch.int8, -127, 127, 0),
            *(None, None, torch.float32, 0, 0, None),
            *(torch.tensor([self.out_scale]), *stored),
            *self.layer.geometry,
        )

    def our_runner(self, inp: torch.Tensor) -> LayerRunner:
        run = partial(torch.ops.fused_quant.convolution.default, *self.operator_arguments(inp))
        return LayerRunner(run, lambda: run().int() - torch.iinfo(inp.dtype).min)
