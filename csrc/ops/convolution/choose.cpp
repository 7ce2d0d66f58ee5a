#include "ops/convolution/choose.h"

#include <algorithm>
#include <span>

#include "base/elements.h"
#include "fused_quant/convolution.h"
#include "ops/convolution/by_density.h"
#include "targets/dispatch.h"

namespace fused_quant {
namespace {

const kernels::ConvolutionKernels& table_of(Isa isa) {
  return targets::kernels_for<kernels::ConvolutionKernels>(isa);
}

std::span<const kernels::DotKernels> dots_of(Isa isa) {
  return {table_of(isa).dots, static_cast<size_t>(table_of(isa).dot_count)};
}

bool runs_sparse(Isa isa) {
  const auto entry_cycles = table_of(isa).sparse.entry_cycles;
  return entry_cycles != nullptr && entry_cycles() > 0;
}

}  // namespace

std::vector<std::string> convolution_kernels(Isa isa) {
  if (!find_isa(name(isa)).ok()) return {};
  std::vector<std::string> names = {"winograd2", "winograd4"};
  if (table_of(isa).crossed.pays != nullptr) {
    names.insert(names.end(), {"winograd2_crossed", "winograd4_crossed"});
  }
  if (table_of(isa).slide[0] != nullptr) names.emplace_back("sliding_bytes");
  if (table_of(isa).narrow[0] != nullptr) names.emplace_back("narrow_bytes");
  if (runs_sparse(isa)) names.emplace_back("sparse_bytes");
  for (const kernels::DotKernels& dot : dots_of(isa)) {
    if (dot.gemm.max_vectors > 0) names.push_back(join("gemm_", dot.name));
    if (dot.planar != nullptr) names.push_back(join("planar_", dot.name));
    if (dot.lanewise.max_vectors > 0) names.push_back(join("lanewise_", dot.name));
  }
  return names;
}

namespace convolution {
namespace {

// A ReLU deep in a trained network leaves about this share of its outputs above 0.
constexpr double kUsualDensity = 0.3;
// Inputs are seldom sparser than this, so a second copy of the weights would go unused.
constexpr double kLeastDensity = 0.2;
// To sample the input. With several workers, the others wait while their lines cross to one core.
constexpr double kSamplingCycles = 2000;
constexpr double kSharedSamplingCycles = 5000;

bool suits(const kernels::DotKernels& dot, const Problem& problem, const Filters& filters) {
  if (is_floating(problem.input.dtype) || is_floating(dot.input))
    return dot.input == problem.input.dtype;
  if (dot.least_weight != 0 && filters.min() < dot.least_weight) return false;
  return dot.weight == DType::int16 || (element_size(problem.input.dtype) == 1 &&
                                        filters.min() >= INT8_MIN && filters.max() <= INT8_MAX);
}

}  // namespace

Result<Choice> choose(const Problem& problem, const Filters& filters, Isa isa,
                      const PlanOptions& options) {
  // Filters with no weights give the bias alone, which any choice of kernel must allow.
  const std::string_view forced = filters.size() > 0 ? std::string_view(options.kernel) : "";
  Algorithms algorithms;
  for (const kernels::DotKernels& dot : dots_of(isa)) {
    if (!suits(dot, problem, filters)) continue;
    if (dot.gemm.max_vectors > 0) propose_gemm(problem, isa, dot, algorithms);
    propose_lanewise(problem, isa, dot, algorithms);
    propose_narrow(problem, isa, dot, algorithms);
    propose_planar(problem, isa, dot, algorithms);
    propose_sliding(problem, isa, dot, algorithms);
    if (dot.gemm.max_vectors > 0) propose_winograd(problem, isa, dot, algorithms);
  }
  const kernels::CrossedKernels& crossed = table_of(isa).crossed;
  if (crossed.pays != nullptr && (crossed.pays() || !forced.empty()) &&
      suits(crossed.dot, problem, filters)) {
    propose_winograd(problem, isa, crossed.dot, algorithms);
  }
  if (!forced.empty()) {
    if (runs_sparse(isa) && suits(table_of(isa).sparse.dot, problem, filters))
      propose_sparse(problem, isa, kUsualDensity, algorithms);
    std::erase_if(algorithms, [&](const auto& algorithm) { return algorithm->name() != forced; });
  }
  std::vector<Tiling> tilings;
  for (const auto& algorithm : algorithms) tilings.push_back(choose_tiling(*algorithm, options));

  Status refusal;
  while (!algorithms.empty()) {
    const auto best = std::ranges::min_element(tilings, {}, &Tiling::cycles);
    const auto algorithm = algorithms.begin() + (best - tilings.begin());
    refusal = (*algorithm)->prepare(filters, best->box);
    if (refusal.ok()) return Choice{std::move(*algorithm), *best};
    algorithms.erase(algorithm);
    tilings.erase(best);
  }
  if (forced.empty() || refusal.code() == Code::out_of_memory) return refusal;
  return failure(Code::unsupported, "kernel '", forced, "' does not apply to this convolution on ",
                 name(isa), refusal.ok() ? "" : ": ", refusal.message());
}

std::optional<SparseChoice> choose_sparse(const Problem& problem, const Filters& filters,
                                          const PlanOptions& options, const Choice& dense) {
  const Isa isa = dense.algorithm->isa();
  if (!options.kernel.empty() || !runs_sparse(isa) ||
      !suits(table_of(isa).sparse.dot, problem, filters) ||
      problem.zero_point != range_of(problem.input.dtype).min ||
      problem.channels.inputs() < kLeastSampledChannels ||
      volume(problem.along(&Axis::input)) == 0) {
    return std::nullopt;
  }
  Algorithms sparse;
  for (const double density : {kUsualDensity, 0.0}) propose_sparse(problem, isa, density, sparse);
  if (sparse.empty()) return std::nullopt;
  const Tiling tiling = choose_tiling(*sparse[0], options);
  const double least = choose_tiling(*sparse[1], options).cycles;
  const double sampling = dense.tiling.workers > 1 ? kSharedSamplingCycles : kSamplingCycles;
  const double even = kUsualDensity * (dense.tiling.cycles - sampling - least) /
                      std::max(tiling.cycles - least, 1.0);
  if (even < kLeastDensity || !sparse[0]->prepare(filters, tiling.box).ok()) return std::nullopt;
  return SparseChoice{{std::move(sparse[0]), tiling}, std::min(even, 1.0)};
}

}  // namespace convolution
}  // namespace fused_quant
