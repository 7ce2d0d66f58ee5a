"""`compile`: a fused program as a module that crosses into C++ once per stretch of fused nodes."""

from fused_quant.compiler.module import CompiledModule, compile
from fused_quant.compiler.profile import NodeTime

__all__ = ["CompiledModule", "NodeTime", "compile"]
