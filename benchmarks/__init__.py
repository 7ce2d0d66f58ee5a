"""Timings of fused_quant beside its peers. Run `python -m benchmarks --help`."""
