#include "ops/convolution/algorithm.h"

#include <algorithm>
#include <limits>

#include "targets/dispatch.h"

namespace fused_quant::convolution {

Algorithm::Algorithm(std::string algorithm_name, const Problem& problem, Isa isa,
                     const kernels::DotKernels& dot, DType staged, const Panels& panels)
    : name_(std::move(algorithm_name)),
      problem_(problem),
      isa_(isa),
      kernels_(targets::kernels_for<kernels::ConvolutionKernels>(isa)),
      dot_(dot),
      form_(problem.input.dtype, problem.zero_point, staged),
      panels_(panels),
      output_bytes_(element_size(problem.output.dtype)) {}

double Algorithm::tile_cycles(const kernels::TileKernels& tiles, int64_t pixels,
                              double steps) const {
  // A step takes at least the latency of one addition, and the time to load its operands.
  constexpr double kLatency = 4;
  constexpr double kLoadCycles = 0.55;
  constexpr double kTileOverhead = 12;
  constexpr double kCallOverhead = 30;
  const double vectors = panels_.mean_vectors();
  const bool lanewise = &tiles == &dot_.lanewise;
  double cycles = kCallOverhead;
  for (const int64_t rows : {tiles.rows[panels_.vectors() - 1], 4, 3, 2, 1}) {
    if (rows > tiles.rows[panels_.vectors() - 1]) continue;
    const auto height = static_cast<double>(rows);
    const double loads = vectors + height * (lanewise ? vectors : 1) + 1;
    const double step = std::max({height * vectors * dot_.cycles, loads * kLoadCycles, kLatency});
    const int64_t count = (pixels - (rows > 3 && pixels % rows == 1 ? 2 : 0)) / rows;
    cycles += static_cast<double>(count) * (steps * step + kTileOverhead);
    pixels -= count * rows;
  }
  return cycles;
}

double Algorithm::finish_cycles() const {
  return panels_.mean_vectors() * kernels_.cycles_per_op * (output_bytes_ == 1 ? 7 : 14);
}

FQ_PLANNING Status PackingAlgorithm::pack_weights(const Filters& filters, const std::string& format,
                                                  const FilterSource& source, const Terms& terms) {
  const kernels::DotKernels& dot = dot_kernels();
  vector_bytes_ = panels().lanes() * step_bytes(dot);
  panel_bytes_ = std::ssize(terms) / dot.depth * panels().vectors() * vector_bytes_;
  const std::string key = join(name(), "/", dot.depth, "x", dot.slice, "x", panels().vectors(), "x",
                               panels().lanes(), "/", format);
  FQ_ASSIGN(weights_, filters.packed(key, [&] { return pack(source, terms, panels(), dot); }));
  return {};
}

Status check_step_reach(int64_t bytes) {
  FQ_REQUIRE_AS(unsupported, bytes <= std::numeric_limits<int32_t>::max(),
                "one output reads from a window of ", bytes, " bytes, which is more than 2 GiB");
  return {};
}

}  // namespace fused_quant::convolution
