"""Fused quantized operators for PyTorch. Importing this registers ``torch.ops.fused_quant``."""

import importlib
from typing import TYPE_CHECKING, Any

from fused_quant import operators
from fused_quant._C import (
    available_isas,
    cache_bytes,
    cache_limit,
    clear_cache,
    convolution_kernels,
    isa,
    set_cache_limit,
)
from fused_quant.kernel_choice import forced, kernel_for
from fused_quant.keywords import convolution
from fused_quant.qparams import QParams

if TYPE_CHECKING:
    from fused_quant import ascend as ascend
    from fused_quant import executorch as executorch
    from fused_quant import nn as nn
    from fused_quant import tosa as tosa
    from fused_quant.compiler import compile as compile
    from fused_quant.passes import fuse as fuse
    from fused_quant.passes.report import explain as explain
    from fused_quant.quantizer import FusedQuantQuantizer as FusedQuantQuantizer
    from fused_quant.quantizer import quantize as quantize

__version__ = "0.1.0"

# What is slow to import waits for its first use.
_LAZY_MODULES = ("ascend", "executorch", "nn", "tosa")
_LAZY_NAMES = {
    "FusedQuantQuantizer": "quantizer",
    "compile": "compiler",
    "explain": "passes.report",
    "fuse": "passes",
    "quantize": "quantizer",
}

__all__ = [
    "QParams",
    "available_isas",
    "cache_bytes",
    "cache_limit",
    "clear_cache",
    "convolution",
    "convolution_kernels",
    "forced",
    "isa",
    "kernel_for",
    "set_cache_limit",
]

operators.register()


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_LAZY_MODULES, *_LAZY_NAMES]
