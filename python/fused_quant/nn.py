"""Eager convolution modules with quantized weights, for inference.

A module's whole state is plain tensors. So ``load_state_dict`` on a new module of the same
geometry also restores the qparams and stored types.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar, cast

import torch
from torch import Tensor

from fused_quant.keywords import named_padding
from fused_quant.qparams import QParams, schema_block, torch_dtype

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose2d"]

_Module = TypeVar("_Module", bound="_Convolution")

_ROLES = ("inp", "weight", "out")
# Each is empty if it does not apply. The range, (quant_min, quant_max), is in the stored type.
_FIELDS = ("scale", "zero_point", "range", "axis")
_GEOMETRY = (
    "in_channels",
    "out_channels",
    "kernel_size",
    "stride",
    "padding",
    "dilation",
    "groups",
)


def _float_block(dtype: torch.dtype) -> tuple[Any, ...]:
    return (None, None, dtype, 0, 0, None)


class _Convolution(torch.nn.Module):
    _float_type: ClassVar[Any]
    _geometry: ClassVar[tuple[str, ...]] = (*_GEOMETRY, "padding_mode")
    _out_channel_axis: ClassVar[int] = 0

    weight: Tensor
    bias: Tensor | None
    kernel_size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...] | str
    dilation: tuple[int, ...]
    groups: int
    padding_mode: str

    def __init__(
        self,
        *args: Any,
        inp_qparams: QParams | None = None,
        out_qparams: QParams | None = None,
        **kwargs: Any,
    ) -> None:
        """Takes the arguments of the torch.nn module of the same name. The weights start at 0."""
        super().__init__()
        device = kwargs.pop("device", None)
        # torch.nn checks and expands the geometry.
        template = self._float_type(*args, **kwargs, device="meta")
        for name in self._geometry:
            setattr(self, name, getattr(template, name))
        self.register_buffer("weight", torch.zeros(template.weight.shape, dtype=torch.int8))
        self.register_buffer(
            "bias", None if template.bias is None else torch.zeros(template.bias.shape)
        )
        # Copies of the range and axis buffers as Python numbers, so that tracing sees constants.
        self._limits: dict[str, tuple[Any, ...]] = {}
        self._set_qparams("weight", QParams(1.0), torch.int8)
        inp_dtype = self._set_qparams("inp", inp_qparams, torch.int8)
        self._set_qparams("out", out_qparams, inp_dtype)
        self.to(device)

    @classmethod
    def from_float(
        cls: type[_Module],
        module: torch.nn.Module,
        inp_qparams: QParams | None = None,
        out_qparams: QParams | None = None,
        weight_qparams: QParams | None = None,
    ) -> _Module:
        """Quantizes a copy of ``module``'s weights, by default to symmetric per-channel int8.

        Without ``inp_qparams`` the input is float, and without ``out_qparams`` the result is.
        """
        if not isinstance(module, cls._float_type):
            wanted, given = cls._float_type.__name__, type(module).__name__
            raise TypeError(f"module must be a torch.nn.{wanted}, got {given}")
        geometry = {name: getattr(module, name) for name in cls._geometry}
        has_bias = module.bias is not None
        result = cls(**geometry, bias=has_bias, inp_qparams=inp_qparams, out_qparams=out_qparams)
        weight = module.weight.detach().to("cpu", torch.float32)
        result._set_qparams("weight", weight_qparams or cls._symmetric(weight), torch.int8)
        result.weight = result._quantize("weight", weight).contiguous()
        if has_bias:
            result.bias = module.bias.detach().to(torch.float32, copy=True)
        return result.to(module.weight.device).train(module.training)

    @classmethod
    def _symmetric(cls, weight: Tensor) -> QParams:
        largest = weight.movedim(cls._out_channel_axis, 0).flatten(1).abs().amax(1)
        if not largest.isfinite().all():
            raise ValueError("the weights hold NaN or infinity")
        scale = (largest / 127).clamp_min(torch.finfo(torch.float32).tiny)
        return QParams(scale, quant_min=-127, axis=cls._out_channel_axis)

    def qparams(self, role: str) -> QParams | None:
        """Those of ``"inp"``, ``"weight"`` or ``"out"``. None means float."""
        block = self._block(role, torch.float32)
        return None if block[0] is None else QParams(*block)

    def _set_qparams(self, role: str, qparams: QParams | None, dtype: torch.dtype) -> torch.dtype:
        values = [torch.empty(0) for _ in _FIELDS]
        if qparams is not None:
            dtype = dtype if qparams.dtype is None else torch_dtype(qparams.dtype)
            scale, zero_point, _, low, high, axis = schema_block(role, qparams, dtype, self.weight)
            values = [
                scale.detach().to(torch.float32, copy=True).flatten(),
                torch.tensor([0]) if zero_point is None else zero_point.clone().flatten(),
                torch.tensor([low, high], dtype=dtype),
                torch.tensor([] if axis is None else [axis], dtype=torch.int64),
            ]
        for field, value in zip(_FIELDS, values, strict=True):
            self.register_buffer(f"{role}_{field}", value.to(self.weight.device))
        self._read_limits(role)
        return dtype

    def _read_limits(self, role: str) -> None:
        limits, axis = self.get_buffer(f"{role}_range"), self.get_buffer(f"{role}_axis").tolist()
        self._limits[role] = (
            (limits.dtype, *limits.tolist(), axis[0] if axis else None) if limits.numel() else ()
        )

    def _block(self, role: str, float_dtype: torch.dtype) -> tuple[Any, ...]:
        if not self._limits[role]:
            return _float_block(float_dtype)
        buffers = self._buffers
        return (buffers[f"{role}_scale"], buffers[f"{role}_zero_point"], *self._limits[role])

    def _quantize(self, role: str, values: Tensor) -> Tensor:
        blocks = (*_float_block(values.dtype), *self._block(role, values.dtype))
        return cast(Tensor, torch.ops.fused_quant.quantize.default(values, *blocks))

    def _operands(self, inp: Tensor) -> tuple[Any, ...]:
        """The tensors and their qparams. Quantizes a float input if there are qparams for it."""
        float_dtype = inp.dtype if inp.is_floating_point() else torch.float32
        if self._limits["inp"] and inp.is_floating_point():
            inp = self._quantize("inp", inp)
        return (
            inp,
            self.weight,
            self.bias,
            *self._block("inp", float_dtype),
            *self._block("weight", float_dtype),
            *_float_block(torch.float32),
            *self._block("out", float_dtype),
        )

    def _load_from_state_dict(
        self, state_dict: Mapping[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        # Loading copies into the buffers, so they first take the stored lengths and types.
        for name, buffer in list(self.named_buffers(recurse=False, remove_duplicate=False)):
            stored = state_dict.get(prefix + name)
            if not isinstance(stored, Tensor) or name == "bias":
                continue
            if name != "weight" or stored.shape == buffer.shape:
                setattr(self, name, torch.empty_like(stored, device=buffer.device))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
        for role in _ROLES:
            self._read_limits(role)

    def extra_repr(self) -> str:
        geometry = (f"{name}={getattr(self, name)!r}" for name in self._geometry)
        types = (f"{role}={(self._limits[role] or ['float'])[0]}" for role in _ROLES)
        return ", ".join([*geometry, f"bias={self.bias is not None}", *types])


class _Conv(_Convolution):
    def forward(self, inp: Tensor) -> Tensor:
        if isinstance(self.padding, str):
            pairs = named_padding(self.padding, self.kernel_size, self.stride, self.dilation)
        else:
            pairs = [each for each in self.padding for _ in ("before", "after")]
        if self.padding_mode != "zeros":
            inp, pairs = _padded(inp, pairs, self.padding_mode), [0]
        result = torch.ops.fused_quant.convolution.default(
            *self._operands(inp), self.stride, pairs, self.dilation, self.groups
        )
        return cast(Tensor, result)


def _padded(inp: Tensor, pairs: list[int], mode: str) -> Tensor:
    last_axis_first = [each for end in range(len(pairs), 0, -2) for each in pairs[end - 2 : end]]
    if inp.dtype != torch.uint16:
        return torch.nn.functional.pad(inp, last_axis_first, mode)
    # torch cannot pad uint16, and these modes only move values.
    return _padded(inp.view(torch.int16), pairs, mode).view(torch.uint16)


class Conv1d(_Conv):
    """``torch.nn.Conv1d`` with quantized weights and optional qparams."""

    _float_type = torch.nn.Conv1d


class Conv2d(_Conv):
    """``torch.nn.Conv2d`` with quantized weights and optional qparams."""

    _float_type = torch.nn.Conv2d


class Conv3d(_Conv):
    """``torch.nn.Conv3d`` with quantized weights and optional qparams."""

    _float_type = torch.nn.Conv3d


class ConvTranspose2d(_Convolution):
    """``torch.nn.ConvTranspose2d`` with quantized weights and optional qparams."""

    _float_type: ClassVar[Any] = torch.nn.ConvTranspose2d
    _geometry = (*_GEOMETRY, "output_padding")
    _out_channel_axis = 1

    output_padding: tuple[int, ...]

    def forward(self, inp: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        geometry = (self.stride, self.padding, self.kernel_size, 2, self.dilation)
        output_padding = self._float_type._output_padding(self, inp, output_size, *geometry)
        result = torch.ops.fused_quant.convolution_transposed.default(
            *self._operands(inp),
            self.stride,
            self.padding,
            output_padding,
            self.dilation,
            self.groups,
        )
        return cast(Tensor, result)
