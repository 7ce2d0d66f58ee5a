// Changing a tensor's stored type, qparams and strides.
#pragma once

#include <memory>

#include "fused_quant/isa.h"
#include "fused_quant/status.h"
#include "ops/encoding.h"
#include "ops/operation.h"
#include "ops/validate.h"

namespace fused_quant {

// quantize(dequantize(from)) between tensors of the same sizes. It is a plain copy if only the
// strides change.
Result<std::shared_ptr<const Operation>> make_conversion(const CheckedOperand& from,
                                                         const CheckedOperand& to, Isa isa,
                                                         int threads);

// The same now, on the calling thread, for a constant.
Status convert_constant(const CheckedOperand& from, const CheckedOperand& to, Isa isa,
                        void* destination);

// An operation with no inputs that sets all of a per-tensor `to` to a real number.
Result<std::shared_ptr<const Operation>> make_constant_fill(float value, const CheckedOperand& to,
                                                            Isa isa, int threads);

// Lets a kernel that knows few encodings serve them all, by converting its first input and first
// output where need be.
class Conversions {
 public:
  // The kernel reads and writes the given encodings.
  Conversions(CheckedOperand inp, const Encoding& read, const Encoding& written,
              CheckedOperand out);

  // For a kernel that only moves stored values.
  static Conversions for_moving(const CheckedOperand& inp, const CheckedOperand& out);

  // What to plan the kernel on: the caller's own tensors, or dense temporaries.
  const CheckedOperand& input() const { return input_; }
  const CheckedOperand& output() const { return output_; }

  Result<Plan> around(std::shared_ptr<const Operation> kernel, Isa isa, int threads) const;

 private:
  CheckedOperand inp_;
  CheckedOperand out_;
  bool converts_input_;
  bool converts_output_;
  CheckedOperand input_;
  CheckedOperand output_;
};

}  // namespace fused_quant
