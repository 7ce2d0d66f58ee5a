// Instruction sets. They differ in speed alone: quantized results are the same bytes on all.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "fused_quant/status.h"

namespace fused_quant {

// Within one architecture, later is faster.
enum class Isa : uint8_t { portable, avx2, avx_vnni, avx512_vnni, neon, neon_dot, neon_i8mm };

std::string_view name(Isa isa);

// Those that this build holds and this processor can run, slowest first.
const std::vector<Isa>& available_isas();

// The available instruction set of that name.
Result<Isa> find_isa(std::string_view isa_name);

// The one named by the environment variable FUSED_QUANT_ISA, read once, or else the fastest.
Result<Isa> default_isa();

}  // namespace fused_quant
