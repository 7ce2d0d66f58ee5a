#include <algorithm>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "ops/elementwise/formula.h"
#include "ops/elementwise/tiling.h"
#include "ops/encoding.h"
#include "targets/dispatch.h"

namespace fused_quant {
namespace {

using kernels::ElementwiseKernels;
using kernels::Formula;

// One operand. Qparams along an axis become two more tensors of the tiling, broadcast like any.
struct Side {
  DType dtype;
  Quantization quantization;  // An output's holds reciprocals in place of scales.
  size_t slot = 0;            // Of its tensor in the tiling. Those two follow it.

  kernels::RunFormat format(const Tiling::Pointers& run, int64_t start) const {
    kernels::RunFormat result{dtype,
                              !quantization.per_tensor(),
                              quantization.scales.data(),
                              quantization.zero_points.data(),
                              quantization.min,
                              quantization.max};
    if (result.varying) {
      result.factors = reinterpret_cast<const float*>(run[slot + 1]) + start;
      result.zero_points = reinterpret_cast<const int32_t*>(run[slot + 2]) + start;
    }
    return result;
  }

  std::byte* values(const Tiling::Pointers& run, int64_t start) const {
    return run[slot] + start * element_size(dtype);
  }

  void point_to(const void* data, Tiling::Pointers& pointers) const {
    pointers[slot] = Tiling::pointer(data);
    if (quantization.per_tensor()) return;
    pointers[slot + 1] = Tiling::pointer(quantization.scales.data());
    pointers[slot + 2] = Tiling::pointer(quantization.zero_points.data());
  }
};

// The output, then the inputs.
struct Sides {
  FQ_PLANNING explicit Sides(const ElementwiseProblem& problem) {
    const Dims& sizes = problem.output.tensor.sizes;
    add(problem.output, sizes);
    for (float& scale : list[0].quantization.scales) scale = reciprocal_of(scale);
    for (const CheckedOperand& input : problem.inputs) add(input, sizes);
  }

  FQ_PLANNING void add(const CheckedOperand& operand, const Dims& sizes) {
    const Quantization& quantization = operand.quantization;
    list.push_back({operand.tensor.dtype, quantization, tensors.size()});
    tensors.push_back(broadcast_to(operand.tensor, sizes));
    if (quantization.per_tensor()) return;
    for (const size_t length : {quantization.scales.size(), quantization.zero_points.size()}) {
      Tensor along_axis{DType::int32, operand.tensor.sizes, Dims(operand.tensor.sizes.size())};
      along_axis.strides[quantization.axis] = length > 1 ? 1 : 0;
      tensors.push_back(broadcast_to(along_axis, sizes));
    }
  }

  std::vector<Side> list;
  std::vector<Tensor> tensors;
};

class FloatElementwise final : public Operation {
 public:
  FloatElementwise(const ElementwiseProblem& problem, Sides sides, Isa isa, int threads)
      : kernels_(targets::kernels_for<ElementwiseKernels>(isa)),
        formula_(problem.formula),
        alpha_(problem.alpha),
        sides_(std::move(sides.list)),
        tiling_(sides.tensors, 0.1 * static_cast<double>(sides.tensors.size()), isa, threads) {
    for (const CheckedOperand& input : problem.inputs) inputs.push_back(input.tensor);
    outputs = {problem.output.tensor};
    kernel = join("elementwise_float/", name(isa));
    workspace_bytes = tiling_.workspace_bytes();
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    Tiling::Pointers data{};
    sides_[0].point_to(arguments.outputs[0], data);
    for (size_t i = 1; i < sides_.size(); ++i) sides_[i].point_to(arguments.inputs[i - 1], data);
    tiling_.for_each_run(data, arguments.workspace, threads,
                         [this](const Tiling::Pointers& run, int64_t count) {
                           for (int64_t start = 0; start < count; start += kPiece) {
                             run_piece(run, start, std::min(kPiece, count - start));
                           }
                         });
    return {};
  }

 private:
  static constexpr int64_t kPiece = 2048;

  // Tensors that are float32 already are read and written in place.
  void run_piece(const Tiling::Pointers& run, int64_t start, int64_t count) const {
    alignas(kCacheLine) float buffers[2][kPiece];
    const Side& out = sides_[0];
    const bool float_out = out.dtype == DType::float32;
    float* result = float_out ? reinterpret_cast<float*>(out.values(run, start)) : buffers[0];
    const auto reals = [&](const Side& side, float* buffer) -> const float* {
      const std::byte* values = side.values(run, start);
      if (side.dtype == DType::float32) return reinterpret_cast<const float*>(values);
      kernels_.dequantize(side.format(run, start), values, buffer, count);
      return buffer;
    };
    const float* first = reals(sides_[1], result);
    const float* second = sides_.size() > 2 ? reals(sides_[2], buffers[1]) : first;
    if (formula_ != Formula::identity || (float_out && first != result)) {
      kernels_.compute(formula_, alpha_, first, second, result, count);
      first = result;
    }
    if (!float_out) kernels_.quantize(out.format(run, start), first, out.values(run, start), count);
  }

  const ElementwiseKernels& kernels_;
  Formula formula_;
  float alpha_;
  std::vector<Side> sides_;
  Tiling tiling_;
};

}  // namespace

FQ_PLANNING std::shared_ptr<const Operation> make_float_elementwise(
    const ElementwiseProblem& problem, Isa isa, int threads) {
  return std::make_shared<FloatElementwise>(problem, Sides(problem), isa, threads);
}

}  // namespace fused_quant
