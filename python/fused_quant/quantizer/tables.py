"""Chains of one-input functions, as plain callables."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch.fx import Node

from fused_quant.passes.editor import evaluate
from fused_quant.quantizer import nodes
from fused_quant.quantizer.regions import Regions


@dataclass(frozen=True)
class Table:
    """The only thing that the graph does with `source`."""

    source: Node
    links: list[Node]

    @property
    def result(self) -> Node:
        return self.links[-1]

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        known = {self.source: values}
        for link in self.links:
            numbers = filter(nodes.is_constant, link.all_input_nodes)
            known |= {number: nodes.constant(number).squeeze() for number in numbers}
            known[link] = evaluate(link, known.__getitem__)
        return known[self.result]


def find_tables(regions: Regions) -> dict[Node, Table]:
    """By source, the chains that have one result and a source with no other use."""
    chains = defaultdict(list)
    for link, source in regions.sources.items():
        chains[source].append(link)
    return {
        source: Table(source, links)
        for source, links in chains.items()
        if set(nodes.readers(source)) <= set(links) and all(map(regions.is_inner, links[:-1]))
    }
