#include "ops/convolution/choose.h"

#include <algorithm>
#include <span>

#include "fused_quant/convolution.h"
#include "targets/dispatch.h"

namespace fused_quant {
namespace {

std::span<const kernels::DotKernels> dots_of(Isa isa) {
  const auto& table = targets::kernels_for<kernels::ConvolutionKernels>(isa);
  return {table.dots, static_cast<size_t>(table.dot_count)};
}

}  // namespace

std::vector<std::string> convolution_kernels(Isa isa) {
  if (!find_isa(name(isa)).ok()) return {};
  std::vector<std::string> names = {"winograd2", "winograd4"};
  for (const kernels::DotKernels& dot : dots_of(isa)) {
    if (dot.gemm.max_vectors > 0) names.push_back(join("gemm_", dot.name));
    if (dot.planar != nullptr) names.push_back(join("planar_", dot.name));
    if (dot.lanewise.max_vectors > 0) names.push_back(join("lanewise_", dot.name));
  }
  return names;
}

namespace convolution {
namespace {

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
    propose_planar(problem, isa, dot, algorithms);
    if (dot.gemm.max_vectors > 0) propose_winograd(problem, isa, dot, algorithms);
  }
  if (!forced.empty()) {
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

}  // namespace convolution
}  // namespace fused_quant
