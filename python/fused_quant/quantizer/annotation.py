"""The PT2E quantizer: puts q/dq where the fused operators read and write integers."""

import torch
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import (
    FakeQuantize,
    MinMaxObserver,
    MovingAverageMinMaxObserver,
    PerChannelMinMaxObserver,
)
from torchao.quantization.pt2e.quantizer import (
    QuantizationAnnotation,
    QuantizationSpec,
    QuantizationSpecBase,
    Quantizer,
    SharedQuantizationSpec,
)
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from fused_quant.quantizer import nodes
from fused_quant.quantizer.folding import fold_into_layers
from fused_quant.quantizer.grid import WEIGHT_MAX
from fused_quant.quantizer.regions import Regions, Role, find_regions


class FusedQuantQuantizer(Quantizer):  # type: ignore[misc]
    """Annotates every operator that fused_quant has a kernel for.

    Activations are uint8 with one scale and zero point, weights are symmetric int8 with a scale per
    output channel, and biases stay float. There is nothing to configure: pass it to `prepare_pt2e`,
    or with `is_qat=True` to `prepare_qat_pt2e`.
    """

    def __init__(self, *, is_qat: bool = False) -> None:
        super().__init__()
        self.is_qat = is_qat
        self._activation = QuantizationSpec(
            torch.uint8,
            FakeQuantize.with_args(observer=MovingAverageMinMaxObserver)
            if is_qat
            else MinMaxObserver,
            quant_min=0,
            quant_max=255,
            qscheme=torch.per_tensor_affine,
        )

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        # Folding replaces parameters by constants, which training could no longer update.
        if not self.is_qat:
            fold_into_layers(model)
        return model

    def annotate(self, model: GraphModule) -> GraphModule:
        regions = find_regions(model.graph)
        for node in regions.roles:
            node.meta[Q_ANNOTATION_KEY] = self._annotation(node, regions)
        return model

    def validate(self, model: GraphModule) -> None:
        """Every graph is valid: what has no kernel stays in float."""

    def _annotation(self, node: Node, regions: Regions) -> QuantizationAnnotation:
        role = regions.roles[node]
        inputs: dict[Node, QuantizationSpecBase] = {
            operand: self._activation
            for operand in regions.operands(node)
            if nodes.is_float(operand) and not regions.is_inner(operand)
        }
        output = self._activation
        if role is Role.LAYER:
            inputs[nodes.operand(node, 1)] = self._weight(int(nodes.is_transposed(node)))
        elif role in (Role.SELECTION, Role.VIEW):
            mover = nodes.operand(node) if nodes.name(node) == "getitem" else node
            output = SharedQuantizationSpec((nodes.operand(mover), mover))
        elif role is Role.CONCATENATION and (shared := list(filter(_only_concatenated, inputs))):
            output = SharedQuantizationSpec((shared[0], node))
            inputs |= dict.fromkeys(shared[1:], output)
        # A kernel that no integer node reads gives float directly, which loses nothing.
        rounds = node in regions.wanted or role in (Role.SELECTION, Role.CONCATENATION)
        if not rounds or not nodes.is_float(node) or regions.is_inner(node):
            output = None
        return QuantizationAnnotation(inputs, output, _annotated=True)

    def _weight(self, axis: int) -> QuantizationSpec:
        observer = PerChannelMinMaxObserver
        return QuantizationSpec(
            torch.int8,
            _PerChannelFakeQuantize.with_args(observer=observer) if self.is_qat else observer,
            quant_min=-WEIGHT_MAX,
            quant_max=WEIGHT_MAX,
            qscheme=torch.per_channel_symmetric,
            ch_axis=axis,
        )


class _PerChannelFakeQuantize(FakeQuantize):  # type: ignore[misc]
    """PT2E passes the channel axis only to classes with "PerChannel" in their name."""


def _only_concatenated(node: Node) -> bool:
    """Such a tensor loses nothing by taking the wider range of the concatenation from the start."""
    return all(nodes.name(user) in nodes.CONCATENATIONS for user in nodes.readers(node))
