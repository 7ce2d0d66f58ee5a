// Byte strings that are equal only if everything they describe is. A key holds the contents of
// the small constants, but only the address of the weights: Weights::matches confirms those.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "fused_quant/boxed.h"

namespace fused_quant {

constexpr size_t kWeightArgument = 1;

std::string weights_key(const Operand& weight, const ConvolutionOptions& options);

// None if a constant is malformed or too large to be worth comparing.
std::optional<std::string> plan_key(const Operator& op, std::span<const Argument> arguments,
                                    const CallOptions& options);

}  // namespace fused_quant
