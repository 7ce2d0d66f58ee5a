"""The kernels and the delegate, for `executorch.runtime` in this process."""

import ctypes
import os
from pathlib import Path

from fused_quant import _C

BACKEND = "FusedQuantBackend"
BUNDLED = Path(_C.__file__).with_name("libfused_quant_executorch.so")


def load_kernels(library: str | os.PathLike[str] = BUNDLED) -> None:
    """Registers the kernels and the delegate. Call it before loading a method that uses them.

    Args:
        library: The file of the CMake target `fused_quant::executorch`. The package holds one if
            it was installed with `FUSED_QUANT_EXECUTORCH=1` in the environment.
    """
    # This also loads the runtime libraries that ours links to, wherever it was built.
    from executorch.runtime import Runtime

    # A second copy would abort the process, by registering each kernel twice.
    if Runtime.get().backend_registry.is_available(BACKEND):
        return
    if not Path(library).is_file():
        raise FileNotFoundError(
            f"{library} does not exist. Install fused_quant with FUSED_QUANT_EXECUTORCH=1 in the "
            "environment, or pass the library that CMake builds with -DFUSED_QUANT_EXECUTORCH=ON"
        )
    ctypes.CDLL(str(Path(library).resolve()))
