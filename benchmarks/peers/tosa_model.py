"""Arm's TOSA reference model, on a chain of operators given by their keyword arguments."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from tosa_tools import tosa_reference_model

_ENUMERATIONS = {"rounding_mode": "rounding_mode", "mode": "resize_mode", "nan_mode": "nan_mode"}


@dataclass(frozen=True)
class Node:
    """One operator. The model checks its result's type and shape, which are those of `like`.

    In `arguments`, arrays are tensor operands and tuples are shape operands, both in TOSA's order.
    The rest are attributes. After the first node, the previous result is the first operand.
    """

    operator: str
    arguments: Mapping[str, Any]
    like: np.ndarray
    int4: tuple[str, ...] = ()  # The int8 operands that stand for int4.


def runner(*nodes: Node) -> Callable[[], np.ndarray]:
    """Serializes the graph once. Each call then runs the model, which must find it valid."""
    text, inputs = _module(nodes)
    graph = _run_tool("tosa-translate", "--serialize", stdin=text.encode())
    if nodes[-1].like.itemsize == 8:
        return partial(_run_through_files, graph, inputs)

    def run() -> np.ndarray:
        outputs, status = tosa_reference_model.run(graph, inputs)
        if status != tosa_reference_model.GraphStatus.TOSA_VALID:
            raise RuntimeError(f"the reference model says {status}")
        return outputs[0].view(nodes[-1].like.dtype)

    return run


def _run_tool(name: str, *arguments: str, stdin: bytes = b"") -> bytes:
    tool = resources.files("tosa_tools") / "bin" / name
    command = [str(tool), *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def _run_through_files(graph: bytes, inputs: list[np.ndarray]) -> np.ndarray:
    """For int48 results, which the model's Python interface does not return."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        names = [f"TosaInput_{index}" for index in range(len(inputs))]
        for input_name, values in zip(names, inputs, strict=True):
            np.save(folder / input_name, values)
        (folder / "graph.tosa").write_bytes(graph)
        description = {
            "tosa_file": "graph.tosa",
            "ifm_name": names,
            "ifm_file": [f"{input_name}.npy" for input_name in names],
            "ofm_name": ["TosaOutput_0"],
            "ofm_file": ["result.npy"],
        }
        (folder / "test.json").write_text(json.dumps(description))
        _run_tool("tosa_reference_model", "--test_desc", str(folder / "test.json"))
        return np.load(folder / "result.npy")


def tensor_type(array: np.ndarray) -> str:
    """MLIR's spelling, with int64 standing for int48."""
    sizes = "".join(f"{size}x" for size in array.shape)
    return f"tensor<{sizes}i{min(48, 8 * array.itemsize)}>"


def _attribute(name: str, value: Any) -> str:
    if name == "acc_type":
        return f"i{value.removeprefix('INT')}"
    if name in _ENUMERATIONS:
        return f"#tosa.{_ENUMERATIONS[name]}<{value.replace('NEAREST', 'NEAREST_NEIGHBOR')}>"
    if isinstance(value, list):
        return f"array<i64: {', '.join(map(str, value))}>"
    if isinstance(value, np.integer):
        return f"{value} : i{8 * value.itemsize}"
    return str(value).lower()


def _module(nodes: tuple[Node, ...]) -> tuple[str, list[np.ndarray]]:
    inputs: dict[str, np.ndarray] = {}
    lines = []
    operands: dict[str, str] = {}

    def constant(name: str, operator: str, values: Any, stored: str, kind: str) -> None:
        lines.append(
            f'{name} = "{operator}"() {{values = dense<{values}> : {stored}}} : () -> {kind}'
        )
        operands[name] = kind

    for index, node in enumerate(nodes):
        attributes = []
        for role, value in node.arguments.items():
            name = f"%{role}_{index}"
            if isinstance(value, tuple):
                stored, kind = f"tensor<{len(value)}xindex>", f"!tosa.shape<{len(value)}>"
                constant(name, "tosa.const_shape", list(value), stored, kind)
            elif not isinstance(value, np.ndarray):
                attributes.append(f"{role} = {_attribute(role, value)}")
            elif value.itemsize == 8 or role in node.int4:
                # The model's Python interface takes neither type as an input.
                kind = tensor_type(value).replace("i8", "i4")
                constant(name, "tosa.const", value.tolist(), kind, kind)
            else:
                inputs[name] = np.ascontiguousarray(value).view(f"i{value.itemsize}")
                operands[name] = tensor_type(value)
        result, kind = f"%result_{index}", tensor_type(node.like)
        lines.append(
            f'{result} = "tosa.{node.operator}"({", ".join(operands)}) {{{", ".join(attributes)}}}'
            f" : ({', '.join(operands.values())}) -> {kind}"
        )
        operands = {result: kind}
    parameters = ", ".join(f"{name}: {tensor_type(value)}" for name, value in inputs.items())
    body = "\n".join([*lines, f"return {result} : {kind}"])
    return f"func.func @main({parameters}) -> {kind} {{\n{body}\n}}", list(inputs.values())
