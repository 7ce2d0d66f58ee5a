"""Finds the tensors that may as well take the range of a concatenation that reads them.

A skip connection has other readers too, so on a range of its own it is rounded twice on the way
into the concatenation, by a pass over memory. On the shared range it is rounded once and written in
place, but its other readers get coarser steps.
"""

import math

from torch.fx import Node

from fused_quant.quantizer.profiling import Profile
from fused_quant.quantizer.regions import Regions, Role

#: Up to this ratio of steps, the other readers gain no more noise than the concatenation sheds.
_MOST_COARSENING = math.sqrt(2)


def share_ranges(groups: list[list[Node]], regions: Regions, profile: Profile) -> list[list[Node]]:
    """Joins some of the groups of tensors that share a range."""
    group_of = {node: group for group in groups for node in group}
    own_width = {node: _width(group, profile) for group in groups for node in group}
    for node, role in regions.roles.items():
        if role is not Role.CONCATENATION or node not in group_of:
            continue
        for operand in filter(group_of.__contains__, regions.operands(node)):
            if group_of[operand] is group_of[node]:
                continue
            joined = group_of[operand] + group_of[node]
            narrowest = min(own_width[member] for member in joined)
            if _width(joined, profile) <= _MOST_COARSENING * narrowest:
                group_of |= dict.fromkeys(joined, joined)
    return list({id(group): group for group in group_of.values()}.values())


def _width(group: list[Node], profile: Profile) -> float:
    tensors = [profile.tensors[node] for node in group]
    high = max(float(tensor.highs.max()) for tensor in tensors)
    low = min(float(tensor.lows.min()) for tensor in tensors)
    return max(high, 0) - min(low, 0)
