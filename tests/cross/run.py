"""Runs the C++ kernel tests on every instruction set, from an x86-64 Debian machine.

It needs g++-aarch64-linux-gnu, qemu-user and libsimde-dev. This is `make test-cross`.
"""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import inner_loops

ROOT = Path(__file__).parents[2]
VNNI = ["avx_vnni", "avx512_vnni"]
NEON = ["neon", "neon_dot", "neon_i8mm"]
TESTS = {"test_convolution": ["600", "0"], "test_siblings": ["1500", "0"], "test_npu": []}
QEMU_ARM = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu"]


class Processor(NamedTuple):
    label: str
    build: Path
    launcher: list[str]
    isas: list[str] | None  # What it must detect besides portable, where that is known.


class Outcome(NamedTuple):
    isas: list[str]
    checksum: str
    faults: list[str]


def build(name, jobs, *options):
    directory = ROOT / "build" / "cross" / name
    configure = ["-S", ROOT, "-B", directory, "-G", "Ninja", "-DFUSED_QUANT_TESTS=ON", *options]
    subprocess.run(["cmake", *configure], check=True)
    subprocess.run(["cmake", "--build", directory, f"-j{jobs}", "--target", *TESTS], check=True)
    return directory


def test(processor):
    faults, printed = [], ""
    for program, arguments in TESTS.items():
        command = [*processor.launcher, processor.build / program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        printed += done.stdout
        if done.returncode != 0:
            faults.append(f"{program} ended with {done.returncode}\n{done.stdout}{done.stderr}")
    summary = re.search(r"instruction sets: portable(.*)\nchecksum: (\w+)", printed)
    isas, checksum = (summary[1].split(), summary[2]) if summary else ([], "none")
    if processor.isas not in (None, isas):
        faults.append(f"detected {isas} instead of {processor.isas}")
    verdict = "FAILED" if faults else "passed"
    print(f"{verdict}: {' '.join(['portable', *isas])} ({processor.label})", flush=True)
    return Outcome(isas, checksum, faults)


def emulated_processors(x86, arm):
    return [
        Processor("emulated, QEMU max", arm, [*QEMU_ARM, "max"], NEON),
        Processor("emulated, QEMU Cortex-A76", arm, [*QEMU_ARM, "cortex-a76"], NEON[:2]),
        Processor("emulated, QEMU Cortex-A53", arm, [*QEMU_ARM, "cortex-a53"], NEON[:1]),
        Processor("emulated, QEMU Haswell", x86, ["qemu-x86_64", "-cpu", "Haswell"], ["avx2"]),
        Processor("emulated, QEMU Nehalem", x86, ["qemu-x86_64", "-cpu", "Nehalem"], []),
    ]


def loop_faults(directory, isas):
    for isa in isas:
        (path,) = directory.glob(f"CMakeFiles/fused_quant_{isa}.dir/**/convolution.cpp.o")
        found = list(inner_loops.faults(path, isa))
        print(f"{'FAILED' if found else 'passed'}: inner loops of {isa}")
        yield from found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--simde", action="store_true", help="emulate VNNI even if the CPU has it")
    options = parser.parse_args()

    x86 = build("x86", options.jobs)
    arm = build("arm", options.jobs, "--toolchain", ROOT / "cmake" / "aarch64-linux-gnu.cmake")
    native = test(Processor("native", x86, [], None))
    processors = emulated_processors(x86, arm)
    if missing := [isa for isa in VNNI if options.simde or isa not in native.isas]:
        chosen = f"-DFUSED_QUANT_ISAS={';'.join(missing)}"
        simde = build("simde", options.jobs, chosen, "-DFUSED_QUANT_SIMDE=ON")
        launcher = [] if "avx2" in native.isas else ["qemu-x86_64", "-cpu", "Haswell"]
        processors.append(Processor("emulated, SIMDe", simde, launcher, missing))
    else:
        print("skipped: SIMDe, since this CPU runs both VNNI sets")

    faults = [*native.faults, *loop_faults(x86, VNNI), *loop_faults(arm, NEON)]
    with ThreadPoolExecutor(options.jobs) as pool:
        for processor, outcome in zip(processors, pool.map(test, processors), strict=True):
            faults += [f"{processor.label}: {fault}" for fault in outcome.faults]
            if outcome.checksum != native.checksum:
                faults.append(f"{processor.label}: the siblings' bytes differ from native ones")
    return "\n".join(faults) or 0


if __name__ == "__main__":
    sys.exit(main())
