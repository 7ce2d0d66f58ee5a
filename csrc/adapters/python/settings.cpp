// Instruction sets, forced kernels and the cache.
#include <optional>
#include <string>

#include "adapters/python/bindings.h"
#include "adapters/python/convert.h"

namespace fused_quant::python {
namespace {

Isa current_isa() {
  const std::optional<Isa> forced = torch::plan_options(1).isa;
  return forced ? *forced : unwrap(default_isa());
}

std::vector<std::string_view> isa_names() {
  std::vector<std::string_view> names;
  for (const Isa isa : available_isas()) names.push_back(name(isa));
  return names;
}

using Name = std::optional<std::string>;

std::pair<Name, Name> force(const Name& isa, const Name& kernel) {
  const PlanOptions before = torch::plan_options(1);
  torch::force(isa ? std::optional(unwrap(find_isa(*isa))) : std::nullopt, kernel.value_or(""));
  return {before.isa ? Name(name(*before.isa)) : std::nullopt,
          before.kernel.empty() ? std::nullopt : Name(before.kernel)};
}

}  // namespace

void bind_settings(py::module_& module) {
  using py::arg;
  module.def("isa", [] { return name(current_isa()); }, "The instruction set in use.");
  module.def("available_isas", isa_names, "The instruction sets that can run here, slowest first.");
  module.def(
      "convolution_kernels", [] { return convolution_kernels(current_isa()); },
      "The kernels that can be forced on the instruction set in use.");
  module.def("force", force, arg("isa"), arg("kernel"),
             "Sets both choices for the whole process, and returns the earlier ones.");

  // Made now, so that no thread is making it when another forks.
  Cache& cache = Cache::global();
  module.def("cache_bytes", [&cache] { return cache.bytes(); }, "The memory that the cache holds.");
  module.def("cache_limit", [&cache] { return cache.limit(); }, "The most that it may hold.");
  module.def(
      "set_cache_limit", [&cache](size_t limit) { cache.set_limit(limit); }, arg("limit"),
      "Sets the most bytes that the cache may hold. 0 turns it off.");
  module.def("clear_cache", [&cache] { cache.clear(); }, "Frees all cached weights and plans.");
}

}  // namespace fused_quant::python
