#include "fused_quant/isa.h"

#include <array>
#include <cstdlib>

#include "base/errors.h"

namespace fused_quant {
namespace {

bool processor_runs(Isa isa) {
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA also has F16C and BMI2.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::avx2) return avx2;
  if (isa == Isa::avx_vnni) return avx2 && __builtin_cpu_supports("avxvnni");
  if (isa == Isa::avx512_vnni) {
    return avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
  }
#endif
  return isa == Isa::portable;
}

}  // namespace

std::string_view name(Isa isa) {
  static constexpr std::array<std::string_view, 7> kNames = {
      "portable", "avx2", "avx_vnni", "avx512_vnni", "neon", "neon_dot", "neon_i8mm"};
  const auto index = static_cast<size_t>(isa);
  return index < kNames.size() ? kNames[index] : "unknown";
}

const std::vector<Isa>& available_isas() {
  static const std::vector<Isa> kAvailable = [] {
    std::vector<Isa> built = {FUSED_QUANT_BUILT_ISAS};
    std::erase_if(built, [](Isa isa) { return !processor_runs(isa); });
    return built;
  }();
  return kAvailable;
}

Result<Isa> find_isa(std::string_view isa_name) {
  for (const Isa isa : available_isas()) {
    if (name(isa) == isa_name) return isa;
  }
  std::string choices;
  for (const Isa isa : available_isas()) choices += join(choices.empty() ? "" : ", ", name(isa));
  return failure(Code::unsupported, "instruction set '", isa_name,
                 "' is not available here; choose from ", choices);
}

Result<Isa> default_isa() {
  static const Result<Isa> kDefault = []() -> Result<Isa> {
    const char* forced = std::getenv("FUSED_QUANT_ISA");
    if (forced == nullptr || *forced == '\0') return available_isas().back();
    Result<Isa> found = find_isa(forced);
    FQ_REQUIRE_AS(unsupported, found.ok(), "FUSED_QUANT_ISA: ", found.status().message());
    return found;
  }();
  return kDefault;
}

}  // namespace fused_quant
