"""Bounds on weights that let the kernels add byte products in 16 bits, exactly.

The AVX2 kernel takes a filter in channels-last order, four weights a step, each row of the kernel
padded to whole steps. The first two weights of a step go to one int16 lane and the last two to
another, and a lane adds up `run` steps before it is widened. Inputs are at most 255, so the lane
cannot overflow if its positive weights sum to at most 128, and its negative ones too. The kernel
checks that for itself; here a coarser scale and a little clipping make it true.
"""

import math
from dataclasses import dataclass

import torch

from fused_quant.quantizer.grid import MIN_SCALE, WEIGHT_MAX
from fused_quant.quantizer.layer import Layer

LANE_LIMIT = 128
#: The kernel's relative speed by run length; 0 is the loop that takes any weights.
RATES = {0: 82, 1: 99, 2: 121, 4: 137}
_SHRINKS = (1.0, 0.93, 0.86, 0.8, 0.73, 0.66)
#: Below this many input channels, a 3x3 convolution is a stem and not worth Winograd's transforms.
_WINOGRAD_CHANNELS = 8


@dataclass(frozen=True)
class Lanes:
    """Which lane each weight of a filter goes to, in the order of `Layer.matrices`."""

    index: torch.Tensor
    count: int

    @classmethod
    def of(cls, layer: Layer, run: int) -> "Lanes":
        channels, taps = layer.filters.shape[2:]
        width = layer.weight.shape[-1] if layer.weight.ndim > 2 else 1
        channel, tap = torch.arange(channels)[:, None], torch.arange(taps)
        row_length = math.ceil(width * channels / 4) * 4
        place = (tap // width * row_length + tap % width * channels + channel).flatten()
        index = place // (4 * run) * 2 + place % 4 // 2
        return cls(index, int(index.max()) + 1)

    def sums(self, magnitudes: torch.Tensor) -> torch.Tensor:
        """From [..., weights] to [..., lanes]."""
        zeros = magnitudes.new_zeros(*magnitudes.shape[:-1], self.count)
        return zeros.index_add_(-1, self.index, magnitudes)


def by_sign(weights: torch.Tensor) -> torch.Tensor:
    """The positive parts, and the magnitudes of the negative parts, on a new first axis."""
    return torch.stack([weights, -weights]).relu_()


def gains_from_runs(layer: Layer) -> bool:
    """Whether the layer runs on the kernel that the bound speeds up."""
    if layer.transposed or layer.groups > 1:
        return False
    is_3x3 = layer.weight.shape[2:] == (3, 3) and layer.weight.shape[1] >= _WINOGRAD_CHANNELS
    return not (is_3x3 and set(layer.geometry("stride")) == {1})


def bounded_scales(weights: torch.Tensor, lanes: Lanes) -> tuple[torch.Tensor, torch.Tensor]:
    """For [filters, weights]: each filter's best scale, and its mean squared error per weight."""
    parts = by_sign(weights)
    sums, counts = lanes.sums(parts), lanes.sums(parts.sign()).clamp(min=1)
    finest = (weights.abs().amax(1) / WEIGHT_MAX).clamp(min=MIN_SCALE)
    scales = (sums.amax((0, 2)) / LANE_LIMIT * torch.tensor(_SHRINKS)[:, None]).maximum(finest)
    # The weights of a lane that is over the limit share the excess between them.
    clipping = torch.stack(
        [((sums - LANE_LIMIT * s[:, None]).relu_().square_() / counts).sum((0, 2)) for s in scales]
    )
    errors, best = (scales.square() / 12 + clipping / weights.shape[1]).min(0)
    return scales.gather(0, best[None])[0], errors


class LaneBudget:
    """Hands out each lane's 128 to its weights, as they are rounded one by one in any order."""

    def __init__(self, steps: torch.Tensor, lanes: Lanes) -> None:
        """`steps` holds the unrounded weights, as [filters, weights]."""
        parts = by_sign(steps)
        shares = (LANE_LIMIT / lanes.sums(parts)).clamp(max=1)[..., lanes.index]
        # What is set aside for each weight, so that earlier ones cannot use up its lane.
        reserved = (parts * shares).floor()
        self._free = (LANE_LIMIT - lanes.sums(reserved)).permute(2, 0, 1).contiguous()
        self._reserved = reserved.permute(2, 0, 1).contiguous()
        self._lanes = lanes.index.tolist()

    def take(self, column: int, wanted: torch.Tensor) -> torch.Tensor:
        """As much of the wanted integers as fits."""
        free = self._free[self._lanes[column]].add_(self._reserved[column])
        granted = wanted.clamp(-free[1], free[0])
        free.sub_(by_sign(granted.flatten()))
        return granted
