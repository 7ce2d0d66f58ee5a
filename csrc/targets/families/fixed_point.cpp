#include "kernels/convolution/fixed_point.h"

#include "targets/dispatch.h"
#include FUSED_QUANT_TARGET_HEADER

namespace fused_quant::targets {
namespace {

using namespace kernels;
using S = Target::Simd;

template <class Dot, bool Lanewise, int... Counts>
constexpr FixedPointKernels::Tiles whole_tiles(Rows<Counts...> /*rows*/) {
  if constexpr (Dot::kInput == DType::float32) {
    return {};
  } else {
    return []<int... Index>(std::integer_sequence<int, Index...>) {
      return FixedPointKernels::Tiles{{run_whole_tiles<Dot, Lanewise, Counts, Index + 1>...}};
    }(std::make_integer_sequence<int, sizeof...(Counts)>{});
  }
}

template <int Vectors>
constexpr Kernel<FinishJob> kFinish = finish_bytes<S, Vectors, FixedPointScales<S, Vectors>>;

template <class... Dot, int... Centicycles, class... GemmRows, class... LanewiseRows>
constexpr FixedPointKernels fixed_point_kernels(
    Dots<Use<Dot, Centicycles, GemmRows, LanewiseRows>...> /*dots*/) {
  return {
      .tiles = {{whole_tiles<Dot, false>(GemmRows{}), whole_tiles<Dot, true>(LanewiseRows{})}...},
      .finish_bytes = {kFinish<1>, kFinish<2>, kFinish<3>, kFinish<4>}};
}

}  // namespace

template <>
const FixedPointKernels& compiled<FixedPointKernels, Target::kIsa>() {
  static constexpr FixedPointKernels kTable = fixed_point_kernels(Target::ConvolutionDots{});
  return kTable;
}

}  // namespace fused_quant::targets
