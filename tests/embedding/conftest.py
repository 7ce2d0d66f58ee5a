import pytest

import fused_quant
from fused_quant.executorch.library import BUNDLED


@pytest.fixture(scope="session")
def load():
    """A function from the bytes of a `.pte` file to its method, in the real runtime."""
    if not BUNDLED.exists():
        pytest.skip("the package was built without FUSED_QUANT_EXECUTORCH")
    from executorch.runtime import Runtime

    fused_quant.executorch.load_kernels()

    def method_of(data):
        program = Runtime.get().load_program(data)
        method = program.load_method("forward")
        # A method does not keep its program's bytes alive.
        return lambda *inputs, _program=program: method.execute(inputs)

    return method_of
