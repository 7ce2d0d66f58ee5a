// Building and passing on a Status.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "fused_quant/status.h"
#include "fused_quant/tensor.h"

namespace fused_quant {

void append(std::string& text, std::string_view part);
void append(std::string& text, double part);
void append(std::string& text, DType part);
void append(std::string& text, const Dims& part);
void append_integer(std::string& text, bool negative, uint64_t bits);
void append(std::string& text, std::integral auto part) {
  append_integer(text, std::cmp_less(+part, 0), static_cast<uint64_t>(part));
}

template <class... Parts>
std::string join(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <class... Parts>
[[gnu::cold, gnu::noinline]] Status failure(Code code, const Parts&... parts) {
  return {code, join(parts...)};
}

inline const Status& status_of(const Status& status) { return status; }
template <class T>
const Status& status_of(const Result<T>& result) {
  return result.status();
}

}  // namespace fused_quant

// Returns a failure whose message is the remaining arguments, unless `condition` holds.
#define FQ_REQUIRE_AS(code, condition, ...)                                  \
  do {                                                                       \
    if (!(condition)) [[unlikely]] {                                         \
      return ::fused_quant::failure(::fused_quant::Code::code, __VA_ARGS__); \
    }                                                                        \
  } while (false)

#define FQ_REQUIRE(condition, ...) FQ_REQUIRE_AS(invalid_argument, condition, __VA_ARGS__)

// Returns the failure in a Status or a Result, if there is one.
#define FQ_TRY(expression)                                         \
  do {                                                             \
    if (const auto& fq_outcome = (expression); !fq_outcome.ok()) { \
      return ::fused_quant::status_of(fq_outcome);                 \
    }                                                              \
  } while (false)

#define FQ_PASTE_TOKENS(a, b) a##b
#define FQ_PASTE(a, b) FQ_PASTE_TOKENS(a, b)

// FQ_ASSIGN(auto value, make_value()) unwraps a Result or returns its failure.
// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define FQ_ASSIGN(target, ...)                         \
  auto FQ_PASTE(fq_result_, __LINE__) = (__VA_ARGS__); \
  FQ_TRY(FQ_PASTE(fq_result_, __LINE__));              \
  target = *std::move(FQ_PASTE(fq_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
