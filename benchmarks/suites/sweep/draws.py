"""Seeded random choices that every family of shapes shares."""

import math
import random
from collections.abc import Sequence

import torch

from benchmarks.suites.sweep.call import Operand


class Draw(random.Random):
    def spread(self, low: float, high: float) -> int:
        """Log-uniform, so that small and large values are equally common."""
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def channels(self, low: int = 8, high: int = 384) -> int:
        """Usually a multiple of eight, as in most networks."""
        count = self.spread(low, high)
        return count if self.random() < 0.25 else max(8, count // 8 * 8)

    def batch(self) -> int:
        return self.choice((1, 1, 1, 2, 5))

    def byte_type(self) -> torch.dtype:
        return self.choice((torch.int8, torch.uint8))

    def extents(self, positions: float, smallest: Sequence[int]) -> list[int]:
        """Spatial sizes, not quite equal, whose product is near `positions`."""
        side = positions ** (1 / len(smallest))
        return [max(least, round(side * self.uniform(0.7, 1.4))) for least in smallest]

    def normal(self, shape: Sequence[int]) -> torch.Tensor:
        generator = torch.Generator().manual_seed(self.getrandbits(32))
        return torch.randn(*shape, generator=generator)

    def activations(self, shape: Sequence[int], dtype: torch.dtype, channels_last: bool) -> Operand:
        if not channels_last:
            return Operand.of(self.normal(shape), dtype)
        batch, channels, *extents = shape
        return Operand.of(self.normal((batch, *extents, channels)).movedim(-1, 1), dtype)
