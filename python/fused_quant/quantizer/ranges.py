"""Chooses each activation's range by weighing rounding error against clipping error.

New inputs reach further than the calibration set did, most of all in the last layers, where a
channel may only answer to one class. So ranges also get headroom, where it costs least.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from fused_quant.quantizer.profiling import TensorProfile
from fused_quant.quantizer.tables import Table

STEPS = 255
#: How far peaks may grow, in gaps between the highest example and the middle one: as a rule, now
#: and then, and rarely.
_REACHES = torch.tensor([0.2, 1.5, 4.0])
#: Rows of weights for those three cases, from the least cautious to the most.
_CAUTIONS = torch.tensor(
    [[1, p, p / 5] for p in (0, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1)]
)
#: Headroom may add this share to the model's rounding noise.
_ALLOWANCE = 0.15
#: Where a map's peak is clipped so are its neighbours, and their errors add up coherently.
_PEAK_WEIGHT = 64
_ANY_INPUT = torch.linspace(-20, 20, 4001).sinh()
_FRACTIONS = 2 ** torch.linspace(0, -6, 73).double()


@dataclass(frozen=True)
class Group:
    """Tensors that share one range."""

    profiles: list[TensorProfile]
    #: The function that all their values come from, and the one that alone reads them, if any.
    writer: Table | None
    reader: Table | None


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    #: The expected share of noise at the model's outputs, from rounding to 8 bits.
    noise: float


def rounding_noise(width: torch.Tensor) -> torch.Tensor:
    """The variance of the error when a range of that width is cut into 8-bit steps."""
    return (width / STEPS) ** 2 / 12


def choose_ranges(groups: Sequence[Group]) -> Sequence[Range]:
    """The most cautious ranges that the allowance covers."""
    plans = list(zip(*map(_ranges_by_caution, groups), strict=True)) or [()]
    noises = [sum(chosen.noise for chosen in plan) for plan in plans]
    return plans[sum(noise <= noises[0] * (1 + _ALLOWANCE) for noise in noises) - 1]


def _ranges_by_caution(group: Group) -> list[Range]:
    lows = -torch.cat([_grown(-profile.lows) for profile in group.profiles], dim=1)
    highs = torch.cat([_grown(profile.highs) for profile in group.profiles], dim=1)
    if group.writer:
        reach = group.writer(_ANY_INPUT).nan_to_num(0.0)
        lows, highs = lows.maximum(reach.min().clamp(max=0)), highs.minimum(reach.max().relu())
    if group.reader:
        low, high = _unsaturated(group.reader, float(lows.min()), float(highs.max()))
        lows, highs = lows.clamp(min=low), highs.clamp(max=high)
    weights = torch.cat([_peak_weights(profile) for profile in group.profiles]).double()
    sensitivity = sum(float(profile.rounding_sensitivity.sum()) for profile in group.profiles)
    below, below_costs = _clipping_costs(-lows, weights)
    above, above_costs = _clipping_costs(highs, weights)
    noise = sensitivity * rounding_noise(below[:, None] + above)
    # Among equal costs the first wins, which is the widest range.
    best = (noise + below_costs[..., None] + above_costs[:, None]).flatten(1).argmin(1)
    choices = (divmod(index, len(above)) for index in best.tolist())
    return [Range(-float(below[i]), float(above[j]), float(noise[i, j])) for i, j in choices]


def _grown(peaks: torch.Tensor) -> torch.Tensor:
    """From [examples, channels] to [reaches, examples * channels]."""
    peaks = peaks.double().clamp(min=0)
    gap = 1 - (peaks.amax(1).median() / peaks.max()).nan_to_num(1.0)
    return torch.outer(1 + _REACHES.double() * gap, peaks.flatten())


def _peak_weights(profile: TensorProfile) -> torch.Tensor:
    """What clipping each example's peak in each channel costs, per unit of squared error."""
    # A channel that did not matter to these examples may matter to others.
    sensitivity = profile.sensitivity + 0.1 * profile.sensitivity.mean()
    return (sensitivity * _PEAK_WEIGHT / profile.elements).repeat(len(profile.highs))


def _clipping_costs(
    peaks: torch.Tensor, weights: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Limits to try, and their costs as [cautions, limits]."""
    limits = peaks.max() * _FRACTIONS
    # The sum of weight * (peak - limit)^2 over the higher peaks follows from three running sums.
    peaks, order = peaks.sort(1)
    moments = torch.stack([weights[order] * peaks**power for power in range(3)])
    sums = torch.nn.functional.pad(moments.flip(2).cumsum(2), (1, 0))
    higher = len(weights) - torch.searchsorted(peaks, limits.repeat(len(peaks), 1), right=True)
    count, first, second = sums.gather(2, higher.expand(3, -1, -1))
    return limits, _CAUTIONS.double() @ (second - 2 * limits * first + limits**2 * count)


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
