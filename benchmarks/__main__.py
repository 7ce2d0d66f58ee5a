"""Times fused_quant beside its peers, prints Markdown tables and saves them as JSON."""

import argparse
import importlib
import json
import os
import pkgutil
import re
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

from benchmarks import suites
from benchmarks.options import Options
from benchmarks.report import Table, describe_machine
from benchmarks.timing import Effort

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]

# Each library reads its variable once, so suites are imported only after these are set.
_AVX2_ENVIRONMENT = {
    "FUSED_QUANT_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("suite", nargs="?", choices=["all", *SUITES], default="all", help="what to measure")
    add("--threads", nargs="+", type=_positive, default=[1, 2], metavar="N", help="thread counts")
    add("--only", default="", metavar="PATTERN", help="regular expression for names or groups")
    add("--rounds", type=_positive, default=Effort.rounds, help="turns that each runner takes")
    add("--avx2", action="store_true", help="hold all to AVX2; omit peers that cannot be held")
    add("--cache", type=Path, default="build/bench/cache", help="folder for prepared models")
    add("--output", type=Path, default="build/bench", help="folder for JSON results")
    add("--chart", type=Path, default="docs/speedup.svg", help="where the model chart goes")
    arguments = parser.parse_args()
    try:
        arguments.only = re.compile(arguments.only)
    except re.error as error:
        parser.error(f"--only {arguments.only!r} is not a regular expression: {error}")
    return arguments


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _run_suite(name: str, options: Options, output: Path) -> list[Table]:
    suite = importlib.import_module(f"{suites.__name__}.{name}")
    machine = describe_machine(options.avx2)
    print(f"## {name}\n\n{machine}\n", flush=True)
    output.mkdir(parents=True, exist_ok=True)
    path = output / f"{name}{'-avx2' if options.avx2 else ''}.json"
    tables = []
    for table in suite.run(options):
        print(table.markdown(), end="\n\n", flush=True)
        tables.append(table)
        results = {"machine": machine, "tables": [asdict(table) for table in tables]}
        path.write_text(json.dumps(results, indent=1))
    return tables


def main() -> int:
    arguments = _parse_arguments()
    if arguments.avx2:
        os.environ.update(_AVX2_ENVIRONMENT)
    # The peers' interfaces are deprecated or experimental, and say so at length.
    warnings.filterwarnings("ignore", module=r"torch|executorch|benchmarks\.peers")
    options = Options(
        threads=tuple(sorted(set(arguments.threads))),
        only=arguments.only,
        cache=arguments.cache,
        chart=arguments.chart,
        effort=Effort(rounds=arguments.rounds),
        avx2=arguments.avx2,
    )
    names = SUITES if arguments.suite == "all" else [arguments.suite]
    tables = [table for name in names for table in _run_suite(name, options, arguments.output)]
    if not tables:
        print(f"No case matches --only {options.only.pattern!r}.", file=sys.stderr)
    return int(not tables or any(table.failures for table in tables))


if __name__ == "__main__":
    sys.exit(main())
