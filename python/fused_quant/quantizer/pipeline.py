"""`quantize`: from a float model and examples to a q/dq program."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from fused_quant.quantizer import capture
from fused_quant.quantizer.annotation import FusedQuantQuantizer
from fused_quant.quantizer.folding import fold_into_layers


def quantize(model: nn.Module, calibration: Iterable[Any]) -> ExportedProgram:
    """Quantizes a float model, which is left as it was."""
    batches = [(item,) if torch.is_tensor(item) else tuple(item) for item in calibration]
    if not batches:
        raise ValueError("the calibration set is empty")
    example = tuple(tensor[:1] for tensor in batches[0])
    graph = capture.functional_graph(capture.export(capture.inference_copy(model), example))
    fold_into_layers(graph)
    prepared = prepare_pt2e(graph, FusedQuantQuantizer())
    with torch.no_grad():
        for batch in batches:
            prepared(*batch)
    converted = convert_pt2e(prepared)
    # A new module holds only the tensors that the graph still uses.
    return capture.export(GraphModule(converted, converted.graph), example)
