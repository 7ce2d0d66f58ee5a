"""Reads the compiled tile kernels: each inner loop must multiply, and keep its sums in registers.

Run it on an object file to list the loops. With llvm-mca's options after that, it also estimates
each one's cycles, which is how tiles and costs are chosen where there is no hardware:

    python tests/cross/inner_loops.py OBJECT -mtriple=aarch64 -mcpu=neoverse-n2
"""

import re
import subprocess
import sys
from typing import NamedTuple

# The multiplying instruction of each dot product.
X86_VNNI = {"ByteDot": "vpdpbusd", "WordDot": "vpdpwssd", "FloatDot": "vfmadd"}
NEON = {"WordDot": "smull", "ByLaneDot": "smlal|sdot", "FloatDot": "fmla"}
INSTRUCTIONS = {
    "avx_vnni": X86_VNNI,
    "avx512_vnni": X86_VNNI,
    "neon": NEON | {"SignedPairDot": "smull", "SplitPairDot": "smlal"},
    "neon_dot": NEON | {"ByteDot": "sdot"},
    "neon_i8mm": NEON | {"ByteDot": "sdot", "MatrixDot": "smmla"},
}

KERNEL = re.compile(r"run_rows<\S*::(\w+Dot)<(.*?)>, (true|false), (\d+), (\d+), (true|false)")
BRANCH = re.compile(r"(?:j\w+|b|b\.\w+|cbn?z|tbn?z)\s.*?([0-9a-f]+) <")
SPILL = re.compile(r"%[xyz]mm.*\(%rsp\)|\(%rsp\).*%[xyz]mm|\s[qdsv]\d+.*\[sp")


class Loop(NamedTuple):
    dot: str
    label: str
    registers: int  # That hold sums.
    body: list[str]


def shortest_loop(function, instruction):
    """The least backward branch whose span holds the instruction."""
    found = re.findall(r"^\s*([0-9a-f]+):\t(.*)$", function, re.MULTILINE)
    lines = [(int(address, 16), text) for address, text in found]
    spans = [
        [text for address, text in lines if int(branch[1], 16) <= address <= end]
        for end, last in lines
        if (branch := BRANCH.match(last))
    ]
    multiplying = [span for span in spans if any(re.search(instruction, text) for text in span)]
    return min(multiplying, key=len, default=[])


def loops(path, isa):
    objdump = "aarch64-linux-gnu-objdump" if isa.startswith("neon") else "objdump"
    command = [objdump, "--disassemble", "--demangle", "--no-show-raw-insn", path]
    for function in subprocess.check_output(command, text=True).split("\n\n"):
        if kernel := KERNEL.search(function.partition("\n")[0]):
            dot, arguments, lanewise, rows, vectors, _ = kernel.groups()
            kind = "lanewise" if lanewise == "true" else "gemm"
            label = f"{dot}<{arguments.replace('fused_quant::', '')}> {kind} {rows}x{vectors}"
            body = shortest_loop(function, INSTRUCTIONS[isa][dot])
            # In HalfLast, two rows share the last vector.
            shared = int(rows) // 2 if "HalfLast" in kernel[0] else 0
            yield Loop(dot, label, int(rows) * int(vectors) - shared, body)


def faults(path, isa):
    found = list(loops(path, isa))
    for dot in INSTRUCTIONS[isa].keys() - {loop.dot for loop in found}:
        yield f"{isa} has no kernel for {dot}"
    for loop in found:
        instruction = INSTRUCTIONS[isa][loop.dot]
        if sum(bool(re.search(instruction, text)) for text in loop.body) < loop.registers:
            yield f"{loop.label} has fewer than {loop.registers} of {instruction} in its loop"
        if spills := sum(bool(SPILL.search(text)) for text in loop.body):
            yield f"{loop.label} moves {spills} vectors to or from the stack in its loop"


def cycles(loop, options):
    source = "\n".join(text for text in loop.body if not BRANCH.match(text))
    command = ["llvm-mca-19", "-iterations=100", "-all-views=0", "-summary-view", *options]
    report = subprocess.check_output(command, input=source, text=True)
    return int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / 100


if __name__ == "__main__":
    path, *mca_options = sys.argv[1:]
    target = re.search(r"fused_quant_(\w+)\.dir", path)[1]
    for label, loop in sorted({loop.label: loop for loop in loops(path, target)}.items()):
        cost = (
            f"{cycles(loop, mca_options) / loop.registers:.2f} cycles a vector"
            if mca_options
            else ""
        )
        print(f"{label:64} {len(loop.body):4} instructions  {cost}")
    sys.exit("\n".join(faults(path, target)) or 0)
