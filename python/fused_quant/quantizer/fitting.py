"""Runs the float and the quantized model side by side, and fits each layer as it is reached."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from fused_quant.quantizer import lanes, nodes
from fused_quant.quantizer.grid import MIN_SCALE, WEIGHT_MAX, Grid
from fused_quant.quantizer.layer import Layer
from fused_quant.quantizer.progress import progress
from fused_quant.quantizer.rounding import MAX_BLOCK, Observations, round_weights
from fused_quant.quantizer.samples import Arguments

_MIN_ROWS = 4096
_ROWS_PER_WEIGHT = 8


class _Execution:
    """All batches, advanced together one node at a time."""

    def __init__(self, model: GraphModule, batches: Sequence[Arguments]) -> None:
        self._interpreter = Interpreter(model)
        placeholders = model.graph.find_nodes(op="placeholder")
        copies = pytree.tree_map_only(torch.Tensor, torch.clone, list(batches))
        self._values = [dict(zip(placeholders, pytree.tree_leaves(b), strict=True)) for b in copies]

    def __getitem__(self, node: Node) -> list[Any]:
        return [values[node] for values in self._values]

    def run(self, node: Node, grid: Grid | None = None) -> None:
        for values in self._values:
            self._interpreter.env = values
            value = values[node] if node in values else self._interpreter.run_node(node)
            values[node] = grid(value) if grid else value

    def replace(self, node: Node, value: torch.Tensor) -> None:
        for values in self._values:
            values[node] = value

    def release_inputs(self, node: Node) -> None:
        for finished in self._interpreter.user_to_last_uses.get(node, []):
            for values in self._values:
                del values[finished]


def fit_layers(
    model: GraphModule,
    batches: Sequence[Arguments],
    grids: Mapping[Node, Grid],
    runs: dict[Layer, int],
) -> dict[Layer, Grid]:
    """Puts each layer's weights on a grid, which it returns, and corrects its bias."""
    reference, quantized = _Execution(model, batches), _Execution(model, batches)
    layers = {layer.node: layer for layer in runs}
    weight_grids = {}
    for node in progress(list(model.graph.nodes), "Rounding weights"):
        layer = layers.get(node)
        if layer:
            reference.replace(nodes.operand(node, 1), layer.original_weight)
            reference.replace(nodes.operand(node, 2), layer.original_bias)
        reference.run(node)
        reference.release_inputs(node)
        if layer:
            sources = quantized[nodes.operand(node)]
            weight_grids[layer] = _fit_weights(layer, runs[layer], sources, reference[node])
            quantized.run(node)
            _correct_bias(layer, quantized[node], reference[node])
        quantized.run(node, grids.get(node))
        quantized.release_inputs(node)
    return weight_grids


def _fit_weights(
    layer: Layer, run: int, sources: list[torch.Tensor], results: list[torch.Tensor]
) -> Grid:
    weights = layer.matrices
    scales = (weights.abs().amax(2, keepdim=True) / WEIGHT_MAX).clamp(min=MIN_SCALE)
    budget = None
    if run:
        layout = lanes.Lanes.of(layer, run)
        scales = lanes.bounded_scales(weights[0], layout)[0].view_as(scales)
        budget = lanes.LaneBudget((weights / scales)[0], layout)
    if layer.transposed:
        # Its scales lie along the weight's second axis, which the groups share.
        scales = scales.amax(0, keepdim=True)
        steps = (weights / scales).round()
    else:
        steps = round_weights(weights, scales, _observe(layer, sources, results), budget)
    layer.filters.copy_((steps * scales).view(layer.filters.shape))
    return Grid.for_weights(scales.flatten(), axis=int(layer.transposed))


def _observe(
    layer: Layer, sources: list[torch.Tensor], results: list[torch.Tensor]
) -> Observations:
    """Draws positions at random, the same share of each batch's."""
    length = layer.matrices.shape[2]
    rows = max(_MIN_ROWS, _ROWS_PER_WEIGHT * min(length, MAX_BLOCK))
    share = rows * layer.out_channels / sum(result.numel() for result in results)
    generator = torch.Generator().manual_seed(0)
    patches, targets = [], []
    for source, result in zip(sources, results, strict=True):
        by_position = result.movedim(layer.axis, -1)[None]
        count = by_position.shape[:-1].numel()
        drawn = torch.randperm(count, generator=generator)[: 1 + int(share * count)]
        positions = torch.unravel_index(drawn.sort().values, by_position.shape[:-1])
        patches.append(layer.patches(source)[None][positions].flatten(1))
        targets.append(by_position[positions] * layer.gain + layer.offset)
    grouped = (torch.cat(part).unflatten(1, (layer.groups, -1)) for part in (patches, targets))
    return Observations(*(part.transpose(0, 1).contiguous() for part in grouped))


def _correct_bias(layer: Layer, results: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    """Removes each channel's mean error, from the bias and from the results at hand."""
    sizes = torch.tensor([float(result.numel()) for result in results])

    def mean(batches: list[torch.Tensor]) -> torch.Tensor:
        return sizes / sizes.sum() @ torch.stack([layer.channel_means(batch) for batch in batches])

    correction = mean(expected) * layer.gain + layer.offset - mean(results)
    # The mean error of a few values is mostly their own noise.
    count = sizes.sum() / layer.out_channels
    correction *= count / (count + 2)
    layer.bias.add_(correction)
    for result in results:
        result.movedim(layer.axis, -1).add_(correction)
