"""`quantize`: from a float model and examples to a q/dq program."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils import _pytree as pytree
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from fused_quant.quantizer import capture, samples
from fused_quant.quantizer.annotation import FusedQuantQuantizer
from fused_quant.quantizer.calibration import calibrate
from fused_quant.quantizer.folding import fold_into_layers


def quantize(model: nn.Module, calibration: Iterable[Any]) -> ExportedProgram:
    """Quantizes a float model to uint8 activations and int8 weights.

    Args:
        model: Any module that `torch.export` can trace. It is quantized as in eval mode, and is
            not changed.
        calibration: Typical inputs: tensors, tuples of arguments, or a `DataLoader`. It is iterated
            once. What a tuple holds beyond the arguments of `forward`, such as labels, is ignored.

    Returns:
        An ordinary q/dq program for `fuse` or `compile`, which takes float32 on the CPU. The batch
        is dynamic, and so is every other size that the model does not fix.

    Raises:
        ValueError: The calibration set is empty or not finite, or the model gives NaN on it.
    """
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.random.fork_rng(devices=[]),
    ):
        model = capture.inference_copy(model)
        sample = samples.read(model, calibration)
        program = capture.export(model, sample)
        guards = capture.guards(program)
        _check_shapes(guards, sample)
        graph = capture.functional_graph(program)
        del model, program
        fold_into_layers(graph)
        prepared = prepare_pt2e(GraphModule(graph, copy.deepcopy(graph.graph)), _AlreadyFolded())
        calibrate(graph, prepared, sample.batches)
        return capture.export_with_guards(convert_pt2e(prepared), guards, sample)


class _AlreadyFolded(FusedQuantQuantizer):
    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        return model


def _check_shapes(guards: nn.Module, sample: samples.Sample) -> None:
    """Calibration runs without guards, so a shape that takes another branch must be caught here."""
    for example in sample.shapes:
        try:
            guards(*pytree.tree_leaves(example))
        except AssertionError as error:
            shapes = [list(tensor.shape) for tensor in samples.tensors(example)]
            raise ValueError(
                f"one graph cannot serve the calibration input of shape {shapes} and the largest "
                f"one, since the model treats them differently: {error}"
            ) from error
