import json
import os
import re

import pytest

from tests.support import run_python

# What the smallest GPUs with int8 tensor cores of this kind give to one block.
SHARED_BYTES = 99 * 1024
PROGRAM = """
import json
from tests.cuda.compile_kernels import compiled
print(json.dumps({{
    name: [(kernel.asm["ptx"], len(kernel.asm["cubin"]), kernel.metadata.shared) for kernel in pair]
    for name, pair in compiled({}).items()
}}))
"""


@pytest.mark.parametrize(("capability", "instruction"), [(80, "mma.sync"), (90, "wgmma.mma_async")])
def test_kernels_use_int8_tensor_cores_and_only_the_formulas_fused_multiply_add(
    capability, instruction
):
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    layers = json.loads(run_python(PROGRAM.format(capability), env=environment))
    for name, kernels in layers.items():
        for ptx, machine_code_bytes, shared_bytes in kernels:
            assert machine_code_bytes > 0
            assert shared_bytes <= SHARED_BYTES
            # ptxas may fuse a product and a sum, unless they name their rounding.
            assert not re.search(r"\b(fma|mad)\.\S*f64|\b(mad|mul|add|sub)\.f(32|64)|\.ftz", ptx)
        assert "fma" not in kernels[0][0]
        ptx = kernels[1][0]
        assert "fma.rn.f32" in ptx and "mul.rn.f32" not in ptx
        assert bool(re.search(rf"{instruction}\S*\.s32\.s8\.s8", ptx)) == (name != "depthwise")
    assert "ld.global.b8" not in layers["dense"][1][0], "inputs are loaded a byte at a time"
