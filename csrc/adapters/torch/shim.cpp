#include "adapters/torch/shim.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

namespace fused_quant::torch {
namespace {

#if defined(__APPLE__)
constexpr const char* kLibrary = "@rpath/libtorch_cpu.dylib";
#else
constexpr const char* kLibrary = "libtorch_cpu.so";
#endif

// Indexed by DType.
const auto& scalar_types() {
  static const auto kScalarTypes = [] {
    std::array<int32_t, static_cast<size_t>(DType::float64) + 1> types{};
    for (size_t i = 0; i < types.size(); ++i) {
      const std::string symbol = "aoti_torch_dtype_" + std::string(name(static_cast<DType>(i)));
      types[i] = find_constant(symbol.c_str());
    }
    return types;
  }();
  return kScalarTypes;
}

}  // namespace

void* find_symbol(const char* name) {
  void* library = dlopen(kLibrary, RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = dlsym(library != nullptr ? library : RTLD_DEFAULT, name);
  if (symbol == nullptr) {
    throw std::runtime_error(std::string("fused_quant needs torch 2.13 or newer, but found no ") +
                             name);
  }
  return symbol;
}

void throw_last_error() {
  void* message = find_symbol("torch_exception_get_what_without_backtrace");
  throw std::runtime_error(reinterpret_cast<const char* (*)()>(message)());
}

int32_t find_constant(const char* name) {
  return reinterpret_cast<int32_t (*)()>(find_symbol(name))();
}

const Shim& shim() {
  static const Shim kShim;
  return kShim;
}

int32_t to_scalar_type(DType dtype) { return scalar_types()[static_cast<size_t>(dtype)]; }

std::optional<DType> from_scalar_type(int32_t scalar_type) {
  const auto& types = scalar_types();
  const auto index = static_cast<size_t>(std::ranges::find(types, scalar_type) - types.begin());
  if (index == types.size()) return std::nullopt;
  return static_cast<DType>(index);
}

}  // namespace fused_quant::torch
