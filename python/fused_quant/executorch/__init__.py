"""Fused programs for the ExecuTorch runtime. This needs the `executorch` package."""

from fused_quant.executorch.library import load_kernels
from fused_quant.executorch.lowering import export

__all__ = ["export", "load_kernels"]
