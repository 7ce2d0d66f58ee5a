"""Chooses each layer's run length, buying the most speed for a fixed allowance of noise."""

from itertools import pairwise

from fused_quant.quantizer import lanes
from fused_quant.quantizer.grid import WEIGHT_MAX
from fused_quant.quantizer.layer import Layer
from fused_quant.quantizer.profiling import Profile
from fused_quant.quantizer.rounding import COMPENSATED_SHARE

#: One decibel more noise.
_ALLOWANCE = 0.26


def choose_runs(layers: list[Layer], profile: Profile, activation_noise: float) -> dict[Layer, int]:
    """The run length that each layer's weights must allow, or 0."""
    noises = {layer: _noise_by_run(layer, profile) for layer in layers}
    allowance = _ALLOWANCE * (activation_noise + sum(noise[0] for noise in noises.values()))
    offers = []
    for index, (layer, noise) in enumerate(noises.items()):
        for shorter, longer in pairwise(noise):
            saving = max(layer.multiplies, 1) * (1 / lanes.RATES[shorter] - 1 / lanes.RATES[longer])
            offers.append(((noise[longer] - noise[shorter]) / saving, longer, index))
    runs = dict.fromkeys(layers, 0)
    for _, run, index in sorted(offers):
        layer = layers[index]
        cost = noises[layer][run] - noises[layer][runs[layer]]
        if run > runs[layer] and cost <= allowance:
            runs[layer] = run
            allowance -= cost
    return runs


def _noise_by_run(layer: Layer, profile: Profile) -> dict[int, float]:
    """The noise that the layer's rounded weights are expected to cause at the model's outputs."""
    weights = layer.matrices.flatten(0, 1)
    sensitivity = COMPENSATED_SHARE * profile.weights[layer.node].sum((2, 3)).flatten()
    errors = {0: (weights.abs().amax(1) / WEIGHT_MAX).square() / 12}
    if lanes.gains_from_runs(layer) and sensitivity.any():
        for run in filter(None, lanes.RATES):
            _, errors[run] = lanes.bounded_scales(weights, lanes.Lanes.of(layer, run))
    return {run: float(sensitivity @ error) for run, error in errors.items()}
