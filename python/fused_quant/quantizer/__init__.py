"""Post-training quantization for the fused operators, on torchao's PT2E flow."""

from fused_quant.quantizer.annotation import FusedQuantQuantizer
from fused_quant.quantizer.pipeline import quantize

__all__ = ["FusedQuantQuantizer", "quantize"]
