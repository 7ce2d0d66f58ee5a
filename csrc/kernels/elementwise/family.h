// Elementwise kernels. Each works on `count` adjacent elements, and may write over an input of
// the same type.
#pragma once

#include <cstdint>

#include "base/arithmetic.h"
#include "fused_quant/tensor.h"
#include "kernels/byte_format.h"

namespace fused_quant::kernels {

// In float32, with each operation rounded:
enum class Formula : uint8_t {
  identity,
  relu,        // max(a, 0)
  hardswish,   // a * min(max(a + 3, 0), 6) / 6
  add,         // a + b
  scaled_add,  // a + alpha * b
  mul,         // a * b
};

// How a run is stored. Float types use only `dtype`.
struct RunFormat {
  DType dtype;
  bool varying;          // Whether the two arrays have one value per element, or one for all.
  const float* factors;  // Scales for dequantizing, and their reciprocals for quantizing.
  const int32_t* zero_points;
  int32_t min;
  int32_t max;
};

// A binary formula from bytes to bytes. No result may reach 2^31 steps.
struct ByteArithmetic {
  Formula formula;
  float alpha;
  float first_scale;
  float second_scale;
  float reciprocal;
  ByteFormat first;
  ByteFormat second;
  ByteFormat out;
};

struct alignas(kCacheLine) ByteTable {
  uint8_t values[256];
  // For 16-entry shuffles. Row i is row i of `values`, xor the row before it in the same half of
  // the table, repeated to fill a register.
  uint8_t differences[16][kCacheLine];
};

struct ElementwiseKernels {
  void (*dequantize)(const RunFormat&, const void* source, float* reals, int64_t count);
  void (*quantize)(const RunFormat&, const float* reals, void* destination, int64_t count);
  // A unary formula is given `first` twice.
  void (*compute)(Formula, float alpha, const float* first, const float* second, float* out,
                  int64_t count);
  // `second` repeats after `period` elements, a multiple of kCacheLine, unless that is 0.
  void (*combine_bytes)(const ByteArithmetic&, const uint8_t* first, const uint8_t* second,
                        uint8_t* out, int64_t count, int64_t period);
  void (*look_up)(const ByteTable&, const uint8_t* source, uint8_t* out, int64_t count);
};

}  // namespace fused_quant::kernels
