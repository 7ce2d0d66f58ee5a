#include "base/errors.h"

#include <array>
#include <cstdio>

namespace fused_quant {

void append(std::string& text, std::string_view part) { text += part; }

void append_integer(std::string& text, bool negative, uint64_t bits) {
  if (negative) text += '-';
  text += std::to_string(negative ? -bits : bits);
}

void append(std::string& text, double part) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::snprintf(digits.data(), digits.size(), "%g", part));
}

void append(std::string& text, DType part) { text += name(part); }

void append(std::string& text, const Dims& part) {
  text += '[';
  for (size_t i = 0; i < part.size(); ++i) text += (i > 0 ? ", " : "") + std::to_string(part[i]);
  text += ']';
}

}  // namespace fused_quant
