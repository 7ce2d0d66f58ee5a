"""Measures each tensor's range, and how much its errors matter to the model's result.

Sensitivity is the noise power at the model's outputs, as a share of their signal power, that
independent errors of unit variance would cause. To first order that is the squared gradient of a
random projection of the outputs, so one backward pass measures it for all tensors at once.
"""

import contextlib
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.utils import _pytree as pytree

from fused_quant.quantizer import nodes
from fused_quant.quantizer.layer import Layer
from fused_quant.quantizer.progress import progress
from fused_quant.quantizer.samples import Arguments

_VALUES_PER_CHANNEL = 1024
#: Where no gradient arrives, as before an argmax, all channels then count alike.
_UNMEASURED = 1e-20


@dataclass(frozen=True)
class TensorProfile:
    lows: torch.Tensor  #: [examples, channels]
    highs: torch.Tensor  #: [examples, channels]
    values: torch.Tensor  #: [channels, some], drawn at random.
    sensitivity: torch.Tensor  #: [channels], to errors in all of a channel's elements.
    elements: int  #: Per channel, over all examples.

    @property
    def size(self) -> int:
        return self.elements * len(self.sensitivity)

    @property
    def width(self) -> torch.Tensor:
        return self.highs.max().clamp(min=0) - self.lows.min().clamp(max=0)

    @functools.cached_property
    def rounding_sensitivity(self) -> torch.Tensor:
        """Leaves out a channel's resting value: zero is exact, and biases make up for others."""
        is_active = self.values != self.values.median(1, keepdim=True).values
        return self.sensitivity * is_active.float().mean(1)


@dataclass(frozen=True)
class Profile:
    tensors: dict[Node, TensorProfile]
    #: Each weight's sensitivity, shaped like `Layer.filters`, once the bias has absorbed the mean.
    weights: dict[Node, torch.Tensor]


@dataclass
class _Record:
    lows: list[torch.Tensor] = field(default_factory=list)
    highs: list[torch.Tensor] = field(default_factory=list)
    values: list[torch.Tensor] = field(default_factory=list)
    squares: torch.Tensor = field(default_factory=lambda: torch.zeros(()))
    elements: int = 0


def measure(
    model: GraphModule, batches: Sequence[Arguments], watched: Collection[Node], layers: list[Layer]
) -> Profile:
    """Profiles the watched tensors, and the weights of the layers."""
    recorder = _Recorder(model, watched, layers, max(_VALUES_PER_CHANNEL // len(batches), 1))
    signal = sum(map(recorder.differentiate, progress(batches, "Measuring ranges"))) or 1.0
    tensors = {
        node: TensorProfile(
            torch.cat(record.lows),
            torch.cat(record.highs),
            torch.cat(record.values, dim=1),
            _finite(record.squares / signal) + _UNMEASURED,
            record.elements,
        )
        for node, record in recorder.records.items()
    }
    return Profile(tensors, {n: _finite(total / signal) for n, total in recorder.weights.items()})


def _finite(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(0.0, 0.0, 0.0)


def _by_channel(node: Node, values: torch.Tensor) -> torch.Tensor:
    """As [examples, channels, positions]. The channel axis is one whose size never varies."""
    if values.ndim < 2 or not is_concrete_int(node.meta["val"].shape[1]):
        return values.reshape(len(values) if values.ndim > 1 else 1, 1, -1)
    return values.reshape(*values.shape[:2], -1)


class _Recorder(Interpreter):
    def __init__(
        self, model: GraphModule, watched: Collection[Node], layers: list[Layer], draws: int
    ) -> None:
        super().__init__(model)
        self.extra_traceback = False
        self.records = {node: _Record() for node in watched}
        self.weights = {layer.node: torch.zeros_like(layer.filters) for layer in layers}
        self._layers = {layer.node: layer for layer in layers}
        self._draws = draws
        self._generator = torch.Generator().manual_seed(0)
        self._calls: list[tuple[Layer, torch.Tensor, torch.Tensor, torch.Tensor]] = []

    @torch.enable_grad()
    def differentiate(self, batch: Arguments) -> float:
        """Records one batch, and returns the power of its outputs."""
        self._calls.clear()
        inputs = pytree.tree_leaves(pytree.tree_map_only(torch.Tensor, torch.clone, batch))
        results = pytree.tree_leaves(self.run(*inputs, enable_io_processing=False))
        outputs = [result for result in results if getattr(result, "requires_grad", False)]
        if any(output.isnan().any() for output in outputs):
            raise ValueError("the float model gives NaN on a calibration input")
        directions = [torch.randn(output.shape, generator=self._generator) for output in outputs]
        # An operator without a derivative leaves what comes before it unmeasured.
        with contextlib.suppress(RuntimeError):
            torch.autograd.backward(outputs, directions)
        for layer, mean, weight, bias in self._calls:
            if weight.grad is not None and bias.grad is not None:
                absorbed = bias.grad.view(layer.groups, -1, 1, 1) * mean.view(
                    layer.groups, 1, -1, 1
                )
                self.weights[layer.node] += (layer.as_filters(weight.grad) - absorbed).square()
        return sum(float(_finite(output.detach()).double().square().sum()) for output in outputs)

    def run_node(self, node: Node) -> Any:
        if layer := self._layers.get(node):
            source = self.env[nodes.operand(node)]
            weight, bias = (self._as_leaf(nodes.operand(node, index)) for index in (1, 2))
            self._calls.append((layer, layer.channel_means(source.detach()), weight, bias))
        value = super().run_node(node)
        if node in self.records and not value.numel():
            self._record(node, torch.zeros(1))
        elif node in self.records:
            self._record(node, value.detach())
            value = value if value.requires_grad else value.detach().requires_grad_().clone()
            value.register_hook(lambda gradient: self._record_gradient(node, gradient))
        return value

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is torch.ops.aten.copy.default:  # It has no derivative, but copy_ has.
            return args[0].clone().copy_(args[1])
        return super().call_function(target, args, kwargs)

    def _as_leaf(self, node: Node) -> torch.Tensor:
        leaf: torch.Tensor = self.env[node].detach().requires_grad_()
        self.env[node] = leaf
        return leaf

    def _record(self, node: Node, value: torch.Tensor) -> None:
        record, values = self.records[node], _by_channel(node, value)
        lows, highs = values.amin(2), values.amax(2)
        # Infinities, such as the padding before a max pool, will saturate whatever the range.
        record.lows.append(_finite(lows))
        record.highs.append(_finite(highs))
        count = len(values) * values.shape[2]
        drawn = torch.randint(count, (self._draws,), generator=self._generator)
        record.values.append(_finite(values[drawn % len(values), :, drawn // len(values)].T))
        record.squares = record.squares.expand(values.shape[1])
        record.elements += count

    def _record_gradient(self, node: Node, gradient: torch.Tensor) -> None:
        norms = torch.linalg.vector_norm(_by_channel(node, gradient), dim=2)
        record = self.records[node]
        record.squares = record.squares + norms.square().sum(0)
