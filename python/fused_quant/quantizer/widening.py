"""Chooses the few activations that get 16 bits. Layers on those are two to three times slower."""

from collections.abc import Sequence

from fused_quant.quantizer.ranges import Group, Range

#: Nothing is widened in a model whose rounding noise is expected to stay below this: -12 dB.
_TOLERABLE_NOISE = 10**-1.2
#: Nor where the noise is spread so evenly that a tensor causes less than this share of it.
_MIN_NOISE_SHARE = 0.15
_MAX_ELEMENT_SHARE = 0.1


def choose_wide(groups: Sequence[Group], ranges: Sequence[Range]) -> set[int]:
    """The indices of the groups to store as int16."""
    sizes = [sum(profile.size for profile in group.profiles) for group in groups]
    room = _MAX_ELEMENT_SHARE * sum(sizes)
    noise = sum(chosen.noise for chosen in ranges)
    wide = set()
    for index in sorted(range(len(groups)), key=lambda index: -ranges[index].noise):
        if noise <= _TOLERABLE_NOISE or ranges[index].noise < _MIN_NOISE_SHARE * noise:
            break
        if sizes[index] <= room:
            wide.add(index)
            room -= sizes[index]
            noise -= ranges[index].noise
    return wide
