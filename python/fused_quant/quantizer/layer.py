"""One view of convolutions, transposed convolutions and linear layers."""

import torch
from torch.fx import Node

from fused_quant.quantizer import nodes


class Layer:
    """A layer's node in a float graph. Its weight and bias are changed in place."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.weight = nodes.constant(nodes.operand(node, 1))
        self.groups: int = nodes.arguments(node).get("groups", 1)
        self.transposed = nodes.is_transposed(node)
        #: The channel axis of the input and of the result.
        self.axis = nodes.rank(node) - self.weight.ndim + 1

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
    def bias(self) -> torch.Tensor:
        return nodes.constant(nodes.operand(self.node, 2))

    @property
    def filters(self) -> torch.Tensor:
        """The weight, viewed as [groups, outputs per group, inputs per group, taps]."""
        grouped = self.weight.view(self.groups, -1, self.weight.shape[1], self.weight[0, 0].numel())
        return grouped.transpose(1, 2) if self.transposed else grouped

    @property
    def out_channels(self) -> int:
        return self.weight.shape[1] * self.groups if self.transposed else self.weight.shape[0]

    def scale_outputs(self, gain: torch.Tensor, offset: torch.Tensor | float = 0.0) -> None:
        """Makes the layer give `gain * result + offset`, channel by channel."""
        self.filters.mul_(gain.view(self.groups, -1, 1, 1))
        self.bias.mul_(gain).add_(offset)

    def scale_inputs(self, gain: torch.Tensor) -> None:
        """Makes the layer act as if each input channel were multiplied by its gain."""
        self.filters.mul_(gain.view(self.groups, 1, -1, 1))
