"""The operators' schemas, read from kernels.yaml."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from fused_quant import _C

NAMESPACE = "fused_quant"

_OUT_SCHEMA = re.compile(rf"{NAMESPACE}::(\w+)\.out\((.*), \*, (.*)\) -> .*")


@dataclass(frozen=True)
class Schema:
    """An operator's two overloads. Parameters are (name, type) pairs."""

    name: str
    out: str
    functional: str
    arguments: tuple[tuple[str, str], ...]
    results: tuple[tuple[str, str], ...]


def _parameters(text: str) -> tuple[tuple[str, str], ...]:
    declarations = (part.split() for part in re.sub(r"\(\w!\)", "", text).split(","))
    return tuple((name, kind) for kind, name in declarations)


def _parse(out_schema: str) -> Schema:
    match = _OUT_SCHEMA.fullmatch(out_schema)
    if match is None:
        raise ValueError(f"kernels.yaml has a schema that is not an out variant: {out_schema}")
    name, arguments, outs = match.groups()
    results = _parameters(outs)
    returns = ", ".join(kind for _, kind in results)
    functional = f"{NAMESPACE}::{name}({arguments}) -> ({returns})"
    return Schema(name, out_schema, functional, _parameters(arguments), results)


@functools.cache
def schemas() -> dict[str, Schema]:
    """Every operator, by name."""
    # The build puts it beside the extension, which an editable install keeps apart from the source.
    text = Path(_C.__file__).with_name("kernels.yaml").read_text()
    parsed = (_parse(entry["func"]) for entry in yaml.safe_load(text))
    return {schema.name: schema for schema in parsed}
