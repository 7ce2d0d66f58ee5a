"""Decides which nodes of a float graph will run on integers.

Integers start at layers and matrix products, and spread forward through every operator that has a
kernel. What comes before the first layer, such as input normalization, stays in float.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from torch.fx import Graph, Node

from fused_quant.quantizer import nodes


class Role(Enum):
    LAYER = auto()  #: Convolution or linear, with constant weights.
    KERNEL = auto()  #: Any other operator whose result needs a scale of its own.
    TAIL = auto()  #: Folds into its producer: a clamp, or batch normalization under QAT.
    TABLE = auto()  #: A link in a chain of functions of one tensor.
    SELECTION = auto()  #: Keeps its input's scale.
    VIEW = auto()  #: Keeps its input's scale, and is no reason in itself to quantize.
    CONCATENATION = auto()


@dataclass
class Regions:
    """The role of each integer node, in graph order."""

    roles: dict[Node, Role] = field(default_factory=dict)
    #: For each table link, the tensor that it is a function of.
    sources: dict[Node, Node] = field(default_factory=dict)
    #: Nodes whose result some integer node reads.
    wanted: set[Node] = field(default_factory=set)

    def is_inner(self, node: Node) -> bool:
        """Whether the result stays inside one kernel, so that it must not be rounded."""
        users = nodes.readers(node)
        if any(self.roles.get(user) is Role.TAIL for user in users):
            return True
        return node in self.sources and all(
            self.sources.get(user) is self.sources[node] for user in users
        )

    def operands(self, node: Node) -> list[Node]:
        """The activations that an integer node reads."""
        if self.roles[node] is Role.TABLE:
            return nodes.tensor_inputs(node)
        if self.roles[node] in (Role.KERNEL, Role.CONCATENATION):
            return _float_inputs(node)
        return [nodes.operand(node)]


def find_regions(graph: Graph) -> Regions:
    regions = Regions()
    variables = set(graph.find_nodes(op="placeholder"))
    for node in graph.nodes:
        if variables.isdisjoint(node.all_input_nodes):
            continue
        variables.add(node)
        if _gives_floats(node) and (role := _role(node, regions, variables)):
            regions.roles[node] = role
    _drop_unwanted(regions)
    return regions


def _gives_floats(node: Node) -> bool:
    return nodes.is_float(node) or isinstance(node.meta.get("val"), list | tuple)


def _float_inputs(node: Node) -> list[Node]:
    return list(filter(nodes.is_float, node.all_input_nodes))


def _role(node: Node, regions: Regions, variables: set[Node]) -> Role | None:
    name = nodes.name(node)
    if name in nodes.LAYERS:
        return None if nodes.operand(node, 1) in variables else Role.LAYER
    if name in nodes.MATRIX_PRODUCTS:
        return Role.KERNEL
    if regions.roles.keys().isdisjoint(node.all_input_nodes):
        return None
    if _is_tail(node, regions.roles):
        return Role.TAIL
    if name == "div" and node.args[1] in nodes.tensor_inputs(node):
        return None  # The divisor might round to zero.
    if name in nodes.POINTWISE and (source := _only_source(nodes.tensor_inputs(node), regions)):
        regions.sources[node] = source
        return Role.TABLE
    if name in nodes.ARITHMETIC:
        return Role.KERNEL if _float_inputs(node) == node.all_input_nodes else None
    if name in nodes.CONCATENATIONS:
        return Role.CONCATENATION
    if node.all_input_nodes[0] not in regions.roles:
        return None
    families = {
        Role.KERNEL: nodes.AVERAGES,
        Role.SELECTION: nodes.SELECTIONS,
        Role.VIEW: nodes.VIEWS,
    }
    return next((role for role, names in families.items() if name in names), None)


def _is_tail(node: Node, roles: dict[Node, Role]) -> bool:
    producer = node.all_input_nodes[0]
    if nodes.readers(producer) != [node]:
        return False
    if nodes.name(node) in nodes.BATCH_NORMS:
        return roles.get(producer) is Role.LAYER and nodes.name(producer) != "linear"
    return (
        nodes.name(node) in nodes.CLAMPS
        and nodes.tensor_inputs(node) == [producer]
        and roles.get(producer) in (Role.LAYER, Role.KERNEL, Role.TAIL)
    )


def _only_source(inputs: Iterable[Node], regions: Regions) -> Node | None:
    sources = {regions.sources.get(node, node) for node in inputs}
    return sources.pop() if len(sources) == 1 else None


def _drop_unwanted(regions: Regions) -> None:
    """Leaves in float the nodes that would round a value only to hand it to a float operator."""
    for node, role in reversed(list(regions.roles.items())):
        if node in regions.wanted or _pays_without_readers(node, regions):
            regions.wanted.update(regions.operands(node))
        elif role is not Role.TAIL:
            del regions.roles[node]
            regions.sources.pop(node, None)


def _pays_without_readers(node: Node, regions: Regions) -> bool:
    role = regions.roles[node]
    if role is Role.TABLE:
        return any(user.op == "output" for user in node.users)
    if nodes.name(node) in nodes.ARITHMETIC:
        # Not so for an attention mask of minus infinity, added before a softmax.
        return all(operand in regions.roles for operand in regions.operands(node))
    return role not in (Role.VIEW, Role.TAIL)
