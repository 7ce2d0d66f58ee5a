// AVX-512 VNNI: 32 registers, with exact dot products of bytes and of words.
#pragma once

#include "fused_quant/isa.h"
#include "simd/avx512_vnni.h"
#include "targets/tiles.h"

namespace fused_quant::targets {

struct Avx512VnniTarget {
  static constexpr Isa kIsa = Isa::avx512_vnni;
  using Simd = simd::Avx512Vnni;
  static constexpr float kCyclesPerOp = 0.3F;
  using ConvolutionDots =
      Dots<Use<kernels::ByteDot<Simd>, 50, Rows<8, 6, 6, 6>, Rows<8, 8, 4, 4>>,
           Use<kernels::WordDot<Simd>, 50, Rows<8, 8, 8, 6>, Rows<4, 4, 4, 4>>,
           Use<kernels::FloatDot<Simd>, 50, Rows<8, 8, 8, 6>, Rows<4, 4, 4, 4>>>;

  // AMD's cores add in two more pipes than they multiply in. Intel's have two pipes for it all.
  static bool has_spare_adders() { return __builtin_cpu_is("amd"); }
  static constexpr float kCrossedCycles = 5.5F;  // For one step of one vector.

  // Four entries take eight shuffles. Intel's cores run those in one pipe: a figure derived, not
  // measured.
  static float sparse_entry_cycles() {
    if (!Simd::can_list_nonzeros()) return 0;
    return has_spare_adders() ? 0.92F : 2.2F;
  }
};

using Target = Avx512VnniTarget;

}  // namespace fused_quant::targets
