"""Chooses every scale, zero point and weight of a graph that `prepare_pt2e` has marked."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import nn
from torch.fx import GraphModule, Node

from fused_quant.quantizer import nodes
from fused_quant.quantizer.equalization import equalize
from fused_quant.quantizer.fitting import fit_layers
from fused_quant.quantizer.grid import Grid
from fused_quant.quantizer.layer import Layer
from fused_quant.quantizer.profiling import Profile, measure
from fused_quant.quantizer.ranges import Group, choose_ranges
from fused_quant.quantizer.regions import Regions, Role, find_regions
from fused_quant.quantizer.runs import choose_runs
from fused_quant.quantizer.samples import Arguments
from fused_quant.quantizer.sharing import share_ranges
from fused_quant.quantizer.streams import find_streams
from fused_quant.quantizer.tables import Table, find_tables
from fused_quant.quantizer.widening import choose_wide

_MAX_HELD_ELEMENTS = 48_000_000


def calibrate(model: GraphModule, prepared: GraphModule, batches: Sequence[Arguments]) -> None:
    """`prepared` is `model` with observers, and shares its weights, which are changed in place."""
    regions = find_regions(model.graph)
    tables = find_tables(regions)
    layers = [Layer(node) for node in regions.roles if Layer.fits(node)]
    groups = _activations_by_observer(model, prepared)
    activations = [node for group in groups for node in group]

    profile = measure(model, batches, activations, layers)
    for stream in find_streams(layers, tables):
        equalize(stream, profile)
    profile = measure(model, batches, activations, layers)

    groups = share_ranges(groups, regions, profile)
    described = [_describe(group, profile, regions, tables) for group in groups]
    ranges = choose_ranges(described)
    wide = choose_wide(described, ranges)
    grids: dict[Node, Grid] = {}
    for index, (group, chosen) in enumerate(zip(groups, ranges, strict=True)):
        dtype = torch.int16 if index in wide else torch.uint8
        grids |= dict.fromkeys(group, Grid.for_activations(chosen.low, chosen.high, dtype))

    noise = sum(chosen.noise for index, chosen in enumerate(ranges) if index not in wide)
    runs = choose_runs(layers, profile, noise)
    for layer, grid in fit_layers(model, _affordable(batches, profile), grids, runs).items():
        grids[nodes.operand(layer.node, 1)] = grid
    _install({node.name: grid for node, grid in grids.items()}, prepared)


def _describe(
    group: list[Node], profile: Profile, regions: Regions, tables: dict[Node, Table]
) -> Group:
    profiles = [profile.tensors[node] for node in group]
    reader = tables.get(group[0]) if len(group) == 1 else None
    return Group(profiles, _only_writer(group, regions, tables), reader)


def _only_writer(group: list[Node], regions: Regions, tables: dict[Node, Table]) -> Table | None:
    """The clamp or table that all values of the tensors come from, if there is one."""
    first, *others = group
    for node in others:
        is_copy = regions.roles.get(node) in (Role.VIEW, Role.SELECTION)
        if not is_copy or "pad" in nodes.name(node):
            return None
    if regions.roles.get(first) is Role.TAIL:
        return Table(nodes.operand(first), [first])
    return tables.get(regions.sources[first]) if first in regions.sources else None


def _affordable(batches: Sequence[Arguments], profile: Profile) -> Sequence[Arguments]:
    """Fitting holds each activation for all its batches at once, so wide models get fewer."""
    largest = max((tensor.size for tensor in profile.tensors.values()), default=1)
    return batches[:: math.ceil(largest / _MAX_HELD_ELEMENTS)]


def _observers(prepared: GraphModule) -> list[tuple[str, Node]]:
    """Each observer's attribute name, and the node that it observes."""
    calls = [node for node in prepared.graph.nodes if node.op == "call_module"]
    return [(str(call.target), nodes.operand(call)) for call in calls]


def _activations_by_observer(model: GraphModule, prepared: GraphModule) -> list[list[Node]]:
    by_name = {node.name: node for node in model.graph.nodes}
    groups: dict[nn.Module, list[Node]] = defaultdict(list)
    for attribute, observed in _observers(prepared):
        observer = prepared.get_submodule(attribute)
        if not hasattr(observer, "ch_axis"):
            groups[observer].append(by_name[observed.name])
    return list(groups.values())


def _install(grids: dict[str, Grid], prepared: GraphModule) -> None:
    for attribute, observed in _observers(prepared):
        if observed.name in grids:
            prepared.set_submodule(attribute, grids[observed.name])
        else:  # The weight of a layer whose bias is computed at run time.
            prepared.get_submodule(attribute)(nodes.constant(observed))
