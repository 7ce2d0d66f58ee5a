#include "kernels/convolution/crossed.h"
#include "kernels/convolution/finish.h"
#include "kernels/convolution/interleave.h"
#include "kernels/convolution/narrow.h"
#include "kernels/convolution/planar.h"
#include "kernels/convolution/sliding.h"
#include "kernels/convolution/sparse.h"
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

template <class T>
constexpr CrossedKernels crossed_kernels() {
  CrossedKernels crossed{};
  if constexpr (requires { T::has_spare_adders; }) {
    crossed.dot = {.name = "crossed",
                   .input = DType::int16,
                   .weight = DType::int16,
                   .depth = 2 * S::kLanes,
                   .slice = 2,
                   .cycles = T::kCrossedCycles};
    crossed.pays = T::has_spare_adders;
    crossed.transform_terms[0] = winograd_terms<typename T::Simd, 2>;
    crossed.transform_terms[1] = winograd_terms<typename T::Simd, 4>;
    unroll<kMostCrossedRows - kLeastCrossedRows + 1>([&](auto r) {
      crossed.multiply[r] =
          multiply_crossed<typename T::Simd, kLeastCrossedRows + r, kCrossedVectors>;
    });
    crossed.multiply_one_vector = multiply_crossed<typename T::Simd, kMostCrossedRows, 1>;
  }
  return crossed;
}

template <class T>
constexpr SparseKernels sparse_kernels() {
  if constexpr (requires { T::sparse_entry_cycles; }) {
    return {
        {.name = "sparse", .input = DType::uint8, .weight = DType::int8, .depth = 1, .slice = 1},
        T::sparse_entry_cycles,
        list_nonzeros<typename T::Simd>,
        {multiply_sparse<typename T::Simd, 1>, multiply_sparse<typename T::Simd, 2>}};
  }
  return {};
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
          .stack = stack<S>,
          .spread = spread<S>,
          .narrow = {narrow_kernel<S, 1>(), narrow_kernel<S, 2>(), narrow_kernel<S, 4>()},
          .slide = {sliding_kernel<S, 1>(), sliding_kernel<S, 2>()},
          .winograd2 = {winograd_input<S, 2>, winograd_output<S, 2>, winograd_output_bytes<S, 2>},
          .winograd4 = {winograd_input<S, 4>, winograd_output<S, 4>, winograd_output_bytes<S, 4>},
          .crossed = crossed_kernels<Target>(),
          .sparse = sparse_kernels<Target>(),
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
