#include "kernels/convolution/finish.h"
#include "kernels/convolution/interleave.h"
#include "kernels/convolution/planar.h"
#include "kernels/convolution/stage.h"
#include "kernels/convolution/table.h"
#include "kernels/convolution/tile.h"
#include "kernels/convolution/winograd.h"
#include "targets/dispatch.h"
#include FUSED_QUANT_TARGET_HEADER

namespace fused_quant::targets {
namespace {

using namespace kernels;
using S = Target::Simd;

template <class Dot, bool Lanewise, int... Counts>
constexpr TileKernels tile_kernels(Rows<Counts...> /*rows*/) {
  return []<int... Index>(std::integer_sequence<int, Index...>) {
    return TileKernels{
        sizeof...(Counts), {Counts...}, {run_tiles<Dot, Lanewise, Counts, Index + 1>...}};
  }(std::make_integer_sequence<int, sizeof...(Counts)>{});
}

template <class Dot, int Centicycles, class GemmRows, class LanewiseRows>
constexpr DotKernels dot_kernels(Use<Dot, Centicycles, GemmRows, LanewiseRows> /*use*/) {
  DotKernels dot{.name = Dot::kName,
                 .input = Dot::kInput,
                 .weight = Dot::kWeight,
                 .depth = Dot::kDepth,
                 .slice = Dot::kDepth,
                 .run = Dot::kRun,
                 .cycles = Centicycles / 100.0F,
                 .gemm = tile_kernels<Dot, false>(GemmRows{}),
                 .lanewise = tile_kernels<Dot, true>(LanewiseRows{})};
  if constexpr (requires { Dot::kLeastWeight; }) dot.least_weight = Dot::kLeastWeight;
  if constexpr (DeepDot<Dot>) {
    dot.slice = Dot::kSlice;
  } else if constexpr (Dot::kDepth > 1 && Dot::kRun == 0) {
    unroll<kMaxVectors>([&](auto v) {
      dot.interleave[0][v] = interleave<S, Dot::kDepth, false, v + 1>;
      if constexpr (Dot::kDepth == 2) dot.interleave[1][v] = interleave<S, 2, true, v + 1>;
    });
    constexpr int kVectors = tile_kernels<Dot, false>(GemmRows{}).max_vectors;
    if constexpr (kVectors > 0) dot.planar = run_planar<Dot, kVectors>;
    dot.planar_vectors = kVectors;
  }
  return dot;
}

template <class... Uses>
constexpr ConvolutionKernels convolution_kernels(Dots<Uses...> /*dots*/) {
  return {.lanes = S::kLanes,
          .cycles_per_op = Target::kCyclesPerOp,
          .cache_bytes = S::kBytes == 64 ? 1 << 20 : 512 << 10,
          .dot_count = sizeof...(Uses),
          .dots = {dot_kernels(Uses{})...},
          .stage = stage<S, false>,
          .stage_widened = stage<S, true>,
          .spread = spread<S>,
          .winograd2 = {winograd_input<S, 2>, winograd_output<S, 2>},
          .winograd4 = {winograd_input<S, 4>, winograd_output<S, 4>},
          .finish_bytes = {finish_bytes<S, 1>, finish_bytes<S, 2>, finish_bytes<S, 3>,
                           finish_bytes<S, 4>},
          .finish = finish<S>,
          .add_to_totals = add_to_totals<S>};
}

}  // namespace

template <>
const ConvolutionKernels& compiled<ConvolutionKernels, Target::kIsa>() {
  static constexpr ConvolutionKernels kTable = convolution_kernels(Target::ConvolutionDots{});
  return kTable;
}

}  // namespace fused_quant::targets
