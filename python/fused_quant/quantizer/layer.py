"""One view of convolutions, transposed convolutions and linear layers."""

import math

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import optimization_hint

from fused_quant.quantizer import nodes


class Layer:
    """A layer's node in a float graph. Its weight and bias are changed in place."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.weight = nodes.constant(nodes.operand(node, 1))
        self.bias = nodes.constant(nodes.operand(node, 2))
        self.groups: int = nodes.arguments(node).get("groups", 1)
        self.transposed = nodes.is_transposed(node)
        #: The channel axis of the input and of the result.
        self.axis = nodes.rank(node) - self.weight.ndim + 1
        #: The layer now stands for `gain * result + offset` of the one with the original weights.
        self.original_weight, self.original_bias = self.weight.clone(), self.bias.clone()
        self.gain, self.offset = torch.ones_like(self.bias), torch.zeros_like(self.bias)

    @staticmethod
    def fits(node: Node) -> bool:
        """Whether the node is a layer whose weight and bias are plain constants."""
        return (
            nodes.name(node) in nodes.LAYERS
            and nodes.is_float(node)
            and all(argument is None or nodes.is_constant(argument) for argument in node.args[1:3])
            and nodes.rank(nodes.operand(node, 1)) > 1
        )

    @property
    def out_channels(self) -> int:
        return len(self.bias)

    @property
    def multiplies(self) -> int:
        """On the example that the graph was traced with."""
        outputs = math.prod(map(optimization_hint, self.node.meta["val"].shape))
        return int(outputs * self.weight.numel() // self.out_channels)

    @property
    def filters(self) -> torch.Tensor:
        return self.as_filters(self.weight)

    @property
    def matrices(self) -> torch.Tensor:
        """The weight as [groups, outputs per group, weights per filter]."""
        return self.filters.flatten(2)

    def as_filters(self, weight: torch.Tensor) -> torch.Tensor:
        """A view as [groups, outputs per group, inputs per group, taps]."""
        grouped = weight.view(self.groups, -1, weight.shape[1], weight[0, 0].numel())
        return grouped.transpose(1, 2) if self.transposed else grouped

    def scale_outputs(self, gain: torch.Tensor, offset: torch.Tensor) -> None:
        """Makes the layer give `gain * result + offset`, channel by channel."""
        self.filters.mul_(gain.view(self.groups, -1, 1, 1))
        self.bias.mul_(gain).add_(offset)
        self.gain, self.offset = self.gain * gain, self.offset * gain + offset

    def scale_inputs(self, gain: torch.Tensor) -> None:
        """Makes the layer act as if each input channel were multiplied by its gain."""
        self.filters.mul_(gain.view(self.groups, 1, -1, 1))

    def geometry(self, name: str) -> list[int]:
        """The stride, dilation or padding, with one value per spatial axis."""
        values = nodes.arguments(self.node).get(name, [])
        return list(values) * (self.weight.ndim - 2) if len(values) == 1 else list(values)

    def channel_means(self, values: torch.Tensor) -> torch.Tensor:
        """Of the layer's input or result."""
        return values[None].mean([a for a in range(values.ndim + 1) if a != self.axis + 1])

    def patches(self, source: torch.Tensor) -> torch.Tensor:
        """What each result reads, as a view [*batch, *result positions, channels, *kernel]."""
        kernel, dilations = self.weight.shape[2:], self.geometry("dilation")
        spans = [step * (size - 1) for size, step in zip(kernel, dilations, strict=True)]
        padding = nodes.arguments(self.node).get("padding")
        if isinstance(padding, str):
            sides = [(span // 2, span - span // 2) for span in spans if padding == "same"]
        else:
            sides = [(side, side) for side in self.geometry("padding")]
        if any(map(any, sides)):
            source = torch.nn.functional.pad(source, [n for pair in reversed(sides) for n in pair])
        for axis, (span, stride) in enumerate(zip(spans, self.geometry("stride"), strict=True)):
            source = source.unfold(self.axis + 1 + axis, span + 1, stride)[..., :: dilations[axis]]
        return source.movedim(self.axis, self.axis + len(kernel))
