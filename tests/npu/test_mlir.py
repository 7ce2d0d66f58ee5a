"""MLIR lowers tosa.conv2d to linalg.conv_2d_nhwc_fhwc_q, which gives our kernel's integers."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks.peers.tosa_model import tensor_type
from fused_quant import tosa
from tests.npu.checks import assert_everywhere, draw, share_unclamped

RUNNER = shutil.which("mlir-cpu-runner-19")
TO_LINALG = (
    "--pass-pipeline=builtin.module(func.func(tosa-to-linalg-named,tosa-to-linalg,"
    "tosa-to-arith{include-apply-rescale=true},tosa-to-tensor))"
)
TO_LLVM = (
    "--one-shot-bufferize=bufferize-function-boundaries",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--finalize-memref-to-llvm",
    "--convert-arith-to-llvm",
    "--convert-func-to-llvm",
    "--convert-cf-to-llvm",
    "--reconcile-unrealized-casts",
)

# MLIR 19 is older than TOSA 1.0, so zero points and scales are attributes.
PROGRAM = """
func.func private @printMemrefI32(tensor<*xi32>)
func.func @main() {{
  %x = arith.constant dense<{x}> : {x_type}
  %w = arith.constant dense<{w}> : {w_type}
  %b = arith.constant dense<{b}> : {b_type}
  %sums = tosa.conv2d %x, %w, %b {{
    pad = array<i64: 1, 2, 0, 3>, stride = array<i64: 2, 1>, dilation = array<i64: 1, 2>,
    quantization_info = #tosa.conv_quant<input_zp = -19, weight_zp = 7>
  }} : ({x_type}, {w_type}, {b_type}) -> {sums_type}
  %bytes = tosa.rescale %sums {{
    input_zp = 0 : i32, output_zp = 11 : i32, scale32 = true, double_round = true,
    per_channel = true, multiplier = array<i32: {multiplier}>, shift = array<i8: {shift}>
  }} : ({sums_type}) -> {bytes_type}
  %widened = tosa.cast %bytes : ({bytes_type}) -> {sums_type}
  %first = tensor.cast %sums : {sums_type} to tensor<*xi32>
  %second = tensor.cast %widened : {sums_type} to tensor<*xi32>
  call @printMemrefI32(%first) : (tensor<*xi32>) -> ()
  call @printMemrefI32(%second) : (tensor<*xi32>) -> ()
  return
}}
"""


def pipe(text, *command):
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def printed_tensors(linalg):
    libraries = Path(RUNNER).resolve().parent.parent / "lib"
    shared = ",".join(f"{libraries}/libmlir_{kind}runner_utils.so.19.1" for kind in ("", "c_"))
    options = ("-e", "main", "-entry-point-result=void", f"-shared-libs={shared}")
    output = pipe(pipe(linalg, "mlir-opt-19", *TO_LLVM), RUNNER, *options)
    listings = re.findall(r"data =\s*([-\d\s,\[\]]+)", output)
    return [np.int32([int(value) for value in re.findall(r"-?\d+", text)]) for text in listings]


@pytest.mark.skipif(not RUNNER, reason="needs Debian's mlir-19-tools and libmlir-19")
def test_lowered_conv2d_gives_the_same_integers():
    rng = np.random.default_rng(0)
    x, w = draw(rng, np.int8, 2, 10, 9, 5), draw(rng, np.int8, 19, 3, 2, 5)
    b = rng.integers(-9999, 9999, 19, np.int32)
    multiplier, shift = tosa.multiplier_and_shift(rng.uniform(5e-4, 1e-3, 19))
    rescale = tosa.Rescale(multiplier, shift, output_zp=11, rounding_mode="DOUBLE_ROUND")

    def ours(rescale=None):
        geometry = {"pad": [1, 2, 0, 3], "stride": [2, 1], "dilation": [1, 2]}
        return tosa.conv2d(x, w, b, -19, 7, **geometry, rescale=rescale)

    arrays = {"x": x, "w": w, "b": b, "sums": ours(), "bytes": ours(rescale)}
    program = PROGRAM.format(
        x=x.tolist(),
        w=w.tolist(),
        b=b.tolist(),
        multiplier=", ".join(map(str, multiplier)),
        shift=", ".join(map(str, shift)),
        **{f"{name}_type": tensor_type(array) for name, array in arrays.items()},
    )
    linalg = pipe(program, "mlir-opt-19", TO_LINALG)
    assert "linalg.conv_2d_nhwc_fhwc_q" in linalg
    sums, rescaled = printed_tensors(linalg)
    assert share_unclamped(rescaled.astype(np.int8)) > 0.9
    assert_everywhere(lambda: ours().ravel(), sums)
    assert_everywhere(lambda: ours(rescale).ravel(), rescaled.astype(np.int8))
