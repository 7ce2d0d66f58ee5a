// The plain convolution that defines the result. It shares no loop with the fast paths, and takes
// only arguments that they have accepted.
#pragma once

#include <optional>
#include <vector>

#include "fused_quant/convolution.h"

namespace fused_quant::reference {

struct Convolution {
  Operand inp;
  Operand weight;
  std::optional<Operand> bias;
  ConvolutionOptions options;
  Operand out;  // Its data is not touched.
};

struct Value {
  // The stored integer, or the float32 that is then rounded to a float output's type.
  double stored;
  double real;  // Before any rounding.
  // The sum of the sizes of the terms, which scales the error of float arithmetic.
  double magnitude;
};

// Whether the sums are integers, so that every kernel must give exactly `stored`.
bool is_exact(const Convolution& convolution);

// In the order of a contiguous tensor.
std::vector<Value> evaluate(const Convolution& convolution);

// Calls body(index) for each index of a tensor, last axis fastest.
template <class Body>
void for_each_element(const Dims& sizes, const Body& body) {
  if (Tensor{.sizes = sizes}.numel() == 0) return;
  Dims index(sizes.size());
  for (bool more = true; more;) {
    body(index);
    more = false;
    for (size_t axis = sizes.size(); !more && axis-- > 0;) {
      more = ++index[axis] < sizes[axis];
      if (!more) index[axis] = 0;
    }
  }
}

double stored_value(const Tensor& tensor, const Dims& index);

}  // namespace fused_quant::reference
