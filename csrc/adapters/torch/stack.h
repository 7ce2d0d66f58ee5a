// Reading the dispatcher's stack, whose values the kernel owns.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/torch/tensors.h"
#include "fused_quant/boxed.h"

namespace fused_quant::torch {

struct Parameter {
  enum class Element : uint8_t { tensor, dtype, boolean, integer, real, string };

  // `type` is spelled as in a schema, such as "int[]?".
  static Parameter parse(std::string name, std::string_view type);

  std::string name;
  Element element = Element::tensor;
  bool is_list = false;
  bool is_optional = false;
};

// Frees every value when it goes, also after an error.
class OwnedStack {
 public:
  OwnedStack(const Value* values, std::span<const Parameter> parameters)
      : values_(values), parameters_(parameters) {}
  OwnedStack(const OwnedStack&) = delete;
  OwnedStack& operator=(const OwnedStack&) = delete;
  ~OwnedStack();

  // The first `count` values. Tensors among them stay valid until a storage is resized.
  std::vector<Argument> arguments(size_t count) const;
  TensorHandle* tensor(size_t position) const { return to_handle<TensorHandle>(values_[position]); }
  const std::string& name(size_t position) const { return parameters_[position].name; }

 private:
  const Value* values_;
  std::span<const Parameter> parameters_;
};

}  // namespace fused_quant::torch
