// Comparing a convolution's output with the reference's.
#pragma once

#include <cmath>

#include "base/errors.h"
#include "random.h"

namespace fused_quant::testing {

using reference::Convolution;
using reference::Value;

// How far a stored result may be from the reference's.
inline double tolerance(const Operand& out, const Value& value, bool exact) {
  if (exact) return 0;
  const double error = 2e-5 * value.magnitude;
  if (out.qparams.quantized()) return 1 + error / std::ranges::min(out.qparams.scale);
  const double precision = out.tensor.dtype == DType::float32   ? 0
                           : out.tensor.dtype == DType::float16 ? 0x1p-10
                                                                : 0x1p-7;
  return error + precision * std::abs(value.real) + 1e-7;
}

// Checks the results, and that the gaps between them are untouched.
inline std::string compare(const Convolution& convolution, const std::vector<Value>& expected,
                           std::span<std::byte> memory) {
  const Tensor& out = convolution.out.tensor;
  const bool exact = reference::is_exact(convolution);
  std::string fault;
  const Value* value = expected.data();
  double rounded = 0;
  const Tensor scratch{out.dtype, {}, {}, &rounded};
  reference::for_each_element(out.sizes, [&](const Dims& index) {
    Random::write(scratch, {}, value->stored);
    const double want = reference::stored_value(scratch, {});
    const double got = reference::stored_value(out, index);
    if (got != want && !(std::abs(got - want) <= tolerance(convolution.out, *value, exact)) &&
        fault.empty()) {
      fault = join("got ", got, " for ", want, ", off by ", got - want, ", at ", index);
    }
    const int64_t element = element_size(out.dtype);
    const int64_t offset =
        std::inner_product(index.begin(), index.end(), out.strides.begin(), int64_t{0});
    std::memset(const_cast<std::byte*>(static_cast<const std::byte*>(out.data)) + offset * element,
                Guarded::kFill, element);
    ++value;
  });
  const bool untouched =
      std::ranges::all_of(memory, [](std::byte byte) { return byte == std::byte{Guarded::kFill}; });
  return untouched ? fault : "wrote between the output's elements";
}

inline std::string describe(const Convolution& convolution) {
  const auto of = [](const Tensor& tensor) {
    return join(tensor.dtype, tensor.sizes, tensor.strides);
  };
  const ConvolutionOptions& options = convolution.options;
  return join("form ", static_cast<int>(options.form), " inp ", of(convolution.inp.tensor),
              " weight ", of(convolution.weight.tensor), " out ", of(convolution.out.tensor),
              " stride ", options.stride, " padding ", options.padding, " dilation ",
              options.dilation, " groups ", options.groups);
}

}  // namespace fused_quant::testing
