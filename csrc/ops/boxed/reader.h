// Takes an operator's arguments one after another, in schema order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/errors.h"
#include "fused_quant/boxed.h"

namespace fused_quant {

// A read that fails gives an empty value and leaves its reason in finish(). So a planner reads all
// its arguments without checks, and then calls plan().
class ArgumentReader {
 public:
  ArgumentReader(std::span<const Argument> arguments, const CallOptions& options)
      : arguments_(arguments), options_(options) {}

  // T is one of Argument's alternatives. `role` is the name in the schema, for messages.
  template <class T>
  T next(std::string_view role) {
    std::optional<T> value = optional<T>(role);
    if (!value) refuse(role);
    return std::move(value).value_or(T{});
  }
  template <class T>
  std::optional<T> optional(std::string_view role);

  // The block of six qparams that describes `tensor`.
  Operand operand(std::string_view role, Tensor tensor);
  // The block of six qparams for the first result.
  Output output();

  // The usual start of a schema: N tensors, then their blocks.
  template <class... Roles>
  std::array<Operand, sizeof...(Roles)> operands(Roles... roles) {
    std::array<Tensor, sizeof...(Roles)> tensors = {next<Tensor>(roles)...};
    size_t index = 0;
    return {operand(roles, std::move(tensors[index++]))...};
  }

  // The strides that the caller wants for a result.
  std::optional<Dims> out_strides(size_t result) const;
  const CallOptions& options() const { return options_; }

  // The first failure so far, or else whether arguments are left over.
  Status finish() const;

  // Calls planner(values..., PlanOptions) if all the arguments were right.
  template <class Planner, class... Values>
  Result<Plan> plan(Planner planner, const Values&... values) const {
    FQ_TRY(finish());
    return planner(values..., options_.plan);
  }

 private:
  struct Block {
    QParams qparams;
    DType dtype = DType::float32;
  };

  const Argument& take();
  Block block(std::string_view role);
  void refuse(std::string_view role);
  void record(Status status);

  std::span<const Argument> arguments_;
  const CallOptions& options_;
  size_t position_ = 0;
  Status status_;
};

template <class T>
std::optional<T> ArgumentReader::optional(std::string_view role) {
  const Argument& argument = take();
  if (const T* value = std::get_if<T>(&argument)) return *value;
  if constexpr (std::is_same_v<T, double>) {
    if (const auto* whole = std::get_if<int64_t>(&argument)) return static_cast<double>(*whole);
  } else if constexpr (std::is_same_v<T, std::vector<double>>) {
    if (const auto* whole = std::get_if<Dims>(&argument)) return T(whole->begin(), whole->end());
  }
  if (!std::holds_alternative<std::monostate>(argument)) refuse(role);
  return std::nullopt;
}

}  // namespace fused_quant
