// The conversions before and after a convolution or matrix product, for operands that its kernels
// cannot take as they are.
#pragma once

#include <memory>
#include <vector>

#include "ops/convolution/layer.h"
#include "ops/sequence.h"
#include "ops/validate.h"

namespace fused_quant::convolution {

// The same sizes, dense, with one axis innermost.
Tensor dense_with_innermost(DType dtype, const Dims& sizes, int64_t axis);

class Edges {
 public:
  Edges(std::vector<CheckedOperand> inputs, CheckedOperand out, Isa isa, int threads);

  // What the kernels read and write: the caller's tensors, until they are replaced.
  const CheckedOperand& input(size_t index = 0) const { return inputs_[index]; }
  const CheckedOperand& output() const { return output_; }

  Status replace_input(size_t index, CheckedOperand temporary);
  Status replace_output(CheckedOperand temporary);

  Result<Plan> plan(const std::vector<LayerStep>& steps);

 private:
  Result<std::shared_ptr<const Operation>> convert(const CheckedOperand& from,
                                                   const CheckedOperand& to) const;

  std::vector<CheckedOperand> inputs_;
  CheckedOperand output_;
  Isa isa_;
  int threads_;
  std::shared_ptr<Sequence> sequence_ = std::make_shared<Sequence>();
  std::vector<Place> input_places_;
  Place output_place_ = Place::output();
  std::shared_ptr<const Operation> last_conversion_;
};

}  // namespace fused_quant::convolution
