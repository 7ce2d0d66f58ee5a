"""Chooses each activation's range by weighing rounding error against clipping error."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from fused_quant.quantizer.profiling import TensorProfile
from fused_quant.quantizer.tables import Table

STEPS = 255
#: New inputs reach further than the calibration set did: by this share of the gap between the
#: highest example and the middle one.
_HEADROOM = 0.5
#: Where a map's peak is clipped so are its neighbours, and their errors add up coherently.
_PEAK_WEIGHT = 64
_ANY_INPUT = torch.linspace(-20, 20, 4001).sinh()
_FRACTIONS = 2 ** torch.linspace(0, -4, 33)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    #: The expected share of noise at the model's outputs, from rounding to 8 bits.
    noise: float


def rounding_noise(width: float | torch.Tensor) -> float | torch.Tensor:
    """The variance of the error when a range of that width is cut into 8-bit steps."""
    return (width / STEPS) ** 2 / 12


def choose_range(
    profiles: Sequence[TensorProfile], writer: Table | None, reader: Table | None
) -> Range:
    """One range for all of the tensors, given the function that alone writes or reads them."""
    lows = -torch.cat([_with_headroom(-profile.lows) for profile in profiles])
    highs = torch.cat([_with_headroom(profile.highs) for profile in profiles])
    if writer:
        reach = writer(_ANY_INPUT).nan_to_num(0.0)
        lows, highs = lows.clamp(min=min(reach.min(), 0)), highs.clamp(max=max(reach.max(), 0))
    if reader:
        low, high = _unsaturated(reader, float(lows.min()), float(highs.max()))
        lows, highs = lows.clamp(min=low), highs.clamp(max=high)
    weights = torch.cat([_peak_weights(profile).flatten() for profile in profiles]).double()
    sensitivity = sum(float(profile.rounding_sensitivity.sum()) for profile in profiles)
    below, below_costs = _clipping_costs(-lows, weights)
    above, above_costs = _clipping_costs(highs, weights)
    noise = sensitivity * torch.as_tensor(rounding_noise(below[:, None] + above))
    # Among equal costs the first wins, which is the widest range.
    first, second = divmod(int((noise + below_costs[:, None] + above_costs).argmin()), len(above))
    return Range(-float(below[first]), float(above[second]), float(noise[first, second]))


def _with_headroom(peaks: torch.Tensor) -> torch.Tensor:
    peaks = peaks.double().clamp(min=0)
    typical = (peaks.amax(1).median() / peaks.max()).nan_to_num(1.0)
    return peaks.flatten() * (1 + _HEADROOM * (1 - typical))


def _peak_weights(profile: TensorProfile) -> torch.Tensor:
    """What clipping each example's peak in each channel costs, per unit of squared error."""
    # A channel that did not matter to these examples may matter to others.
    sensitivity = profile.sensitivity + 0.1 * profile.sensitivity.mean()
    return (sensitivity * _PEAK_WEIGHT / profile.elements).expand_as(profile.highs)


def _clipping_costs(
    peaks: torch.Tensor, weights: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    limits = peaks.max() * _FRACTIONS.double()
    return limits, torch.stack([(peaks - limit).relu_().square_() @ weights for limit in limits])


def _unsaturated(table: Table, low: float, high: float) -> tuple[float, float]:
    """The part of [low, high] outside which the table's 8-bit result no longer changes."""
    inputs = torch.linspace(low, high, 4096)
    results = table(inputs)
    tolerance = (results.max() - results.min()) / STEPS / 4
    off_the_floor = ((results - results[0]).abs() > tolerance).nonzero()
    off_the_ceiling = ((results - results[-1]).abs() > tolerance).nonzero()
    if not len(off_the_floor) or not len(off_the_ceiling):
        return low, high
    first, last = inputs[off_the_floor.min() - 1], inputs[off_the_ceiling.max() + 1]
    return min(float(first), 0.0), max(float(last), 0.0)
