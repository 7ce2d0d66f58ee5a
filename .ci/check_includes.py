"""Checks that the C++ includes under csrc/ point one way, from the adapters down to base/."""

import re
import sys
from pathlib import Path

CSRC = Path(__file__).parent.parent / "csrc"

# What each directory may include, besides itself and the public headers.
ALLOWED = {
    "include": set(),
    "adapters": set(),
    "ops": {"targets", "kernels", "simd", "base"},
    "targets": {"kernels", "simd", "base"},
    "kernels": {"simd", "base"},
    "simd": {"base"},
    "base": set(),
    # It shares no loop with the fast paths.
    "reference": {"base"},
}


def violations(path: Path) -> list[str]:
    layer = path.relative_to(CSRC).parts[0]
    allowed = ALLOWED[layer] | {layer, "fused_quant"}
    included = re.findall(r'^#include "([^"/]+)/([^"]+)"', path.read_text(), re.MULTILINE)
    return [
        f"{path.relative_to(CSRC.parent)}: {layer}/ may not include {directory}/{header}"
        for directory, header in included
        if directory not in allowed
    ]


if __name__ == "__main__":
    sources = sorted([*CSRC.rglob("*.h"), *CSRC.rglob("*.cpp")])
    sys.exit("\n".join(line for path in sources for line in violations(path)) or 0)
