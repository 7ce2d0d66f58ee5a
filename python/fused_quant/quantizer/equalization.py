"""Rescales channels so that those which matter fill their tensor's 8-bit range.

A gain divides a channel's rounding noise by its square, but shrinks the weights that read the
channel and so multiplies theirs. It also uses up the room that the channel has for larger values
than calibration showed, so channels that cause little noise are left alone.

Gains do not pass unchanged through a curved activation f, such as SiLU or hardswish. There a
channel x becomes gain * x + offset, and its readers use undo * f(gain * x + offset) for f(x). That
is an approximation, so its error joins the noise. It pays for channels so narrow that f is nearly
straight across them, and for those so wide that f is nearly a ReLU.
"""

from dataclasses import dataclass

import torch

from fused_quant.quantizer.grid import WEIGHT_MAX
from fused_quant.quantizer.profiling import Profile, TensorProfile
from fused_quant.quantizer.ranges import rounding_noise
from fused_quant.quantizer.rounding import COMPENSATED_SHARE
from fused_quant.quantizer.streams import Stream
from fused_quant.quantizer.tables import Table

_TINY = 1e-30
#: A channel's own range is known less well than its tensor's, so gains leave it this much room.
_ROOM = 1.5
#: The room doubles for a channel of which only this many values were seen.
_FEW_ELEMENTS = 32
_MAX_GAIN = 1024.0
_GAINS = 2 ** torch.arange(-3, 6.1, 0.5)
#: Factors tried on the range of a curved activation, and on the ranges that come after it.
_RESIZES = torch.cartesian_prod(2 ** torch.arange(-3, 0.1, 0.5), 2 ** torch.arange(-3, 3.1, 0.5))
_QUANTILES = 48
#: An approximation is only fitted to this many values or more.
_MIN_ELEMENTS = 256
#: An approximation's error is smooth across the image, so it adds up where white noise cancels.
_SMOOTH_ERROR_WEIGHT = 6.0
#: Biases take up the mean of that error, except next to zero padding.
_MEAN_WEIGHT = 0.5
#: Each doubling of a channel must save this share of the average channel's noise.
_TOLL = 0.2


@dataclass(frozen=True)
class _Load:
    """Per channel of some tensors, as things stand."""

    noise: torch.Tensor
    #: The largest share of a tensor's range that the channel takes.
    fill: torch.Tensor
    #: The factor that a gain must leave free above the channel's peak.
    room: torch.Tensor

    @classmethod
    def of(cls, tensors: list[TensorProfile], channels: int) -> "_Load":
        noise, fill, room = torch.zeros(channels), torch.zeros(channels), torch.ones(channels)
        for tensor in tensors:
            peaks = tensor.highs.maximum(-tensor.lows)
            noise += tensor.rounding_sensitivity * rounding_noise(tensor.width)
            fill = fill.maximum(peaks.amax(0) / (peaks.max() + _TINY))
            # A channel that only some examples excite may go much further on new ones.
            unevenness = (peaks.amax(0) + _TINY) / (peaks.median(0).values + _TINY)
            room = room.maximum(unevenness.clamp(1 + _FEW_ELEMENTS / tensor.elements, _MAX_GAIN))
        return cls(noise, fill, _ROOM * room)


def equalize(stream: Stream, profile: Profile) -> None:
    """Changes the weights at both ends of the stream."""
    tensors = [profile.tensors[node] for node in stream.tensors if node in profile.tensors]
    if not tensors or not stream.consumers:
        return
    weight_noise = _weight_noise(stream, profile)
    if stream.curved:
        layer, table = stream.curved
        source = profile.tensors[layer.node]
        if source.elements < _MIN_ELEMENTS:
            return
        gain, offset, undo = _Search(table, source, tensors, stream.is_linear).best(weight_noise)
        layer.scale_outputs(gain, offset)
    else:
        undo = 1 / _exact_gains(_Load.of(tensors, len(weight_noise)), weight_noise)
    for producer in stream.producers:
        producer.scale_outputs(1 / undo, torch.zeros_like(undo))
    for consumer in stream.consumers:
        consumer.scale_inputs(undo)


def _weight_noise(stream: Stream, profile: Profile) -> torch.Tensor:
    """Per channel, from rounding the weights that read it."""
    noises = []
    for layer in stream.consumers:
        steps = layer.filters.abs().amax((2, 3), keepdim=True) / WEIGHT_MAX
        noise = (profile.weights[layer.node] * steps.square() / 12).sum((1, 3)).flatten()
        # A filter with one input channel has a scale of its own, which takes up any gain.
        noises.append(noise * (layer.filters.shape[2] > 1))
    return COMPENSATED_SHARE * torch.stack(noises).sum(0)


def _exact_gains(load: _Load, weight_noise: torch.Tensor) -> torch.Tensor:
    """Never below 1, and never past the tensor's range, so a ReLU6 clamps what it did before."""
    balanced = (load.noise / (weight_noise + _TINY)) ** 0.25
    largest = (1 / (load.room * load.fill + _TINY)).clamp(1, _MAX_GAIN)
    attainable = (load.noise / largest.square()).mean()
    needed = (load.noise / (attainable / 2 + _TINY)).sqrt()
    return balanced.minimum(largest).minimum(needed).clamp(min=1)


class _Search:
    """Tries gains and offsets through a curved activation. Arrays are [candidates, channels]."""

    def __init__(
        self, table: Table, source: TensorProfile, tensors: list[TensorProfile], may_flip: bool
    ) -> None:
        inputs = _quantiles(source)
        results = table(inputs)
        self._gains, self._offsets = _candidates(inputs, results, may_flip)
        moved = self._gains[..., None] * inputs + self._offsets[..., None]
        changed = table(moved)
        self._undos, errors = _proportional_fit(changed, results)
        self._is_allowed = (self._undos > 0) | may_flip

        result, *later = tensors
        own = _Load.of([result], len(inputs))
        self._later = _Load.of(later, len(inputs))
        self._error_noise = _SMOOTH_ERROR_WEIGHT * result.sensitivity * errors
        # Rounding before the table counts as far as the table's slope passes it on.
        slopes = (changed.diff() / moved.diff()).nan_to_num(0.0, 0.0, 0.0).square().mean(2)
        self._noise = own.noise * (1 + slopes)
        self._room = torch.where(self._undos.abs() < 1, own.room, 1.0)
        self._fill = changed.abs().amax(2) / (results.abs().max() + _TINY)

    def best(self, weight_noise: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Each channel's gain, offset and undo, for the ranges that give the least noise in all."""
        own, later = _RESIZES.T[..., None, None]
        undos = self._undos.abs()
        noise = (self._noise * own.square() + self._later.noise * later.square()) * undos.square()
        noise += self._error_noise + weight_noise / undos.square()
        fits = (self._fill * self._room <= own) & (self._later.fill * self._room <= later * undos)
        noise = noise.where(fits & self._is_allowed & noise.isfinite(), torch.inf)
        noise += (_TOLL * noise.amin(1).mean(1).min() * undos.log2().abs()).nan_to_num(torch.inf)
        least, choices = noise.min(1)
        choice = choices[least.sum(1).argmin()], torch.arange(len(weight_noise))
        return self._gains[choice], self._offsets[choice], self._undos[choice]


def _quantiles(tensor: TensorProfile) -> torch.Tensor:
    """[channels, quantiles], out to the extremes."""
    ranks = torch.linspace(0, tensor.values.shape[1] - 1, _QUANTILES).long()
    values = tensor.values.sort(1).values[:, ranks]
    values[:, 0], values[:, -1] = tensor.lows.amin(0), tensor.highs.amax(0)
    return values


def _candidates(
    inputs: torch.Tensor, results: torch.Tensor, may_flip: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """Gains and offsets. The first candidate changes nothing.

    The results can take no offset, which would change the meaning of their readers' zero padding.
    So a channel is stretched either about zero, or about the root of the line that best fits its
    results, which moves it onto the straight part of the activation.
    """
    centred = inputs - inputs.mean(1, keepdim=True)
    slope = (centred * results).mean(1) / centred.square().mean(1)
    root = (inputs.mean(1) - results.mean(1) / slope).nan_to_num(0.0, 0.0, 0.0)
    side = (inputs.mean(1) - root).sign() if may_flip else torch.ones_like(root)
    about_zero = torch.cat([torch.ones(1), _GAINS])[:, None].expand(-1, len(inputs))
    about_root = _GAINS[:, None] * side
    offsets = torch.cat([torch.zeros_like(about_zero), -about_root * root])
    return torch.cat([about_zero, about_root]), offsets


def _proportional_fit(
    changed: torch.Tensor, results: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The factors that take each candidate's values closest to the results, and their errors."""
    changed, results = (
        values - (1 - _MEAN_WEIGHT**0.5) * values.mean(-1, keepdim=True)
        for values in (changed, results)
    )
    factors = (changed * results).sum(2) / (changed.square().sum(2) + _TINY)
    factors[0] = 1
    return factors, (factors[..., None] * changed - results).square().mean(2)
