#include "fused_quant/isa.h"

#include <array>
#include <cstdlib>

#if defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "base/errors.h"

namespace fused_quant {
namespace {

#if defined(__aarch64__) && defined(__APPLE__)
bool has_feature(const char* feature) {
  int value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(feature, &value, &size, nullptr, 0) == 0 && value != 0;
}
#endif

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
#elif defined(__aarch64__) && defined(__APPLE__)
  if (isa == Isa::neon_dot) return has_feature("hw.optional.arm.FEAT_DotProd");
  if (isa == Isa::neon_i8mm) return has_feature("hw.optional.arm.FEAT_I8MM");
#elif defined(__aarch64__) && defined(__linux__)
  // Bits 20 and 13 are HWCAP_ASIMDDP and HWCAP2_I8MM, which older C libraries do not name.
  const bool dot = (getauxval(AT_HWCAP) >> 20U & 1U) != 0;
  if (isa == Isa::neon_dot) return dot;
  if (isa == Isa::neon_i8mm) return dot && (getauxval(AT_HWCAP2) >> 13U & 1U) != 0;
#endif
  return isa == Isa::portable || isa == Isa::neon;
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
    FQ_REQUIRE_AS(unsupported, !available_isas().empty(),
                  "this processor has none of the instruction sets that the library was built for");
    const char* forced = std::getenv("FUSED_QUANT_ISA");
    if (forced == nullptr || *forced == '\0') return available_isas().back();
    Result<Isa> found = find_isa(forced);
    FQ_REQUIRE_AS(unsupported, found.ok(), "FUSED_QUANT_ISA: ", found.status().message());
    return found;
  }();
  return kDefault;
}

}  // namespace fused_quant
