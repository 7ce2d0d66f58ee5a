"""The integer grid of a tensor, in the form that `convert_pt2e` reads."""

import torch
from torchao.quantization.pt2e import ObserverBase

WEIGHT_MAX = 127
#: Scales stay far enough above zero for their reciprocals and products to be finite.
MIN_SCALE = 1e-18


class Grid(ObserverBase):  # type: ignore[misc]
    """An observer whose scale and zero point are already chosen. Calling it rounds to the grid."""

    def __init__(
        self, scale: torch.Tensor, zero_point: torch.Tensor, dtype: torch.dtype, axis: int | None
    ) -> None:
        super().__init__(dtype)
        self.scale, self.zero_point, self.ch_axis = scale, zero_point, axis
        self.qscheme = torch.per_tensor_affine if axis is None else torch.per_channel_symmetric
        self.quant_max = torch.iinfo(dtype).max
        self.quant_min = torch.iinfo(dtype).min if axis is None else -WEIGHT_MAX

    @classmethod
    def for_activations(cls, low: float, high: float, dtype: torch.dtype) -> "Grid":
        """Spans [low, high], which must include zero."""
        limits = torch.iinfo(dtype)
        scale = max((high - low) / (limits.max - limits.min), MIN_SCALE) if high > low else 1.0
        zero_point = limits.min + round(-low / scale)
        return cls(torch.tensor(scale), torch.tensor(zero_point), dtype, None)

    @classmethod
    def for_weights(cls, scales: torch.Tensor, axis: int) -> "Grid":
        return cls(scales, torch.zeros_like(scales, dtype=torch.int64), torch.int8, axis)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        zero_point = int(self.zero_point)
        steps = (values * (1 / self.scale)).round_()
        return steps.clamp_(self.quant_min - zero_point, self.quant_max - zero_point).mul_(
            self.scale
        )

    def calculate_qparams(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.scale, self.zero_point
