#include "ops/conversion.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "base/buffer.h"
#include "base/errors.h"
#include "ops/copy.h"
#include "ops/elementwise/formula.h"
#include "ops/sequence.h"

namespace fused_quant {
namespace {

// A dense tensor whose axes lie in the same order as those of `like`.
CheckedOperand temporary_like(const Tensor& like, const Encoding& encoding) {
  Dims order(like.sizes.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t axis) { return std::abs(like.strides[axis]); });
  Tensor tensor{encoding.dtype, like.sizes, Dims(order.size())};
  int64_t stride = 1;
  for (const int64_t axis : order) {
    tensor.strides[axis] = stride;
    stride *= std::max<int64_t>(like.sizes[axis], 1);
  }
  return {std::move(tensor), encoding.quantization};
}

}  // namespace

Result<std::shared_ptr<const Operation>> make_conversion(const CheckedOperand& from,
                                                         const CheckedOperand& to, Isa isa,
                                                         int threads) {
  if (Encoding::of(to).keeps(Encoding::of(from))) {
    return std::shared_ptr<const Operation>(make_copy(from.tensor, to.tensor, isa, threads));
  }
  return make_elementwise({kernels::Formula::identity, {from}, to}, isa, threads);
}

Status convert_constant(const CheckedOperand& from, const CheckedOperand& to, Isa isa,
                        void* destination) {
  FQ_ASSIGN(const auto conversion, make_conversion(from, to, isa, 1));
  FQ_ASSIGN(const auto workspace, Buffer<std::byte>::allocate(conversion->workspace_bytes));
  return conversion->run({{&from.tensor.data, 1}, {&destination, 1}, workspace.data()}, {});
}

Result<std::shared_ptr<const Operation>> make_constant_fill(float value, const CheckedOperand& to,
                                                            Isa isa, int threads) {
  alignas(float) std::array<std::byte, sizeof(float)> element{};
  FQ_TRY(convert_constant({contiguous(DType::float32, {}, &value), {}},
                          {contiguous(to.tensor.dtype, {}), to.quantization}, isa, element.data()));
  return make_fill(element.data(), to.tensor, isa, threads);
}

Conversions::Conversions(CheckedOperand inp, const Encoding& read, const Encoding& written,
                         CheckedOperand out)
    : inp_(std::move(inp)),
      out_(std::move(out)),
      converts_input_(!read.keeps(Encoding::of(inp_))),
      converts_output_(written != Encoding::of(out_)),
      input_(converts_input_ ? temporary_like(inp_.tensor, read) : inp_),
      output_(converts_output_ ? temporary_like(out_.tensor, written) : out_) {}

Conversions Conversions::for_moving(const CheckedOperand& inp, const CheckedOperand& out) {
  const Encoding moved = out.quantization.per_tensor() ? Encoding::of(out) : Encoding{};
  return {inp, moved, moved, out};
}

Result<Plan> Conversions::around(std::shared_ptr<const Operation> kernel, Isa isa,
                                 int threads) const {
  if (!converts_input_ && !converts_output_) return make_plan(std::move(kernel));
  auto sequence = std::make_shared<Sequence>();
  sequence->kernel = kernel->kernel;
  sequence->inputs = kernel->inputs;
  sequence->inputs[0] = inp_.tensor;
  sequence->outputs = kernel->outputs;
  sequence->outputs[0] = out_.tensor;
  std::vector<Place> sources(kernel->inputs.size(), Place::input());
  std::vector<Place> destinations(kernel->outputs.size(), Place::output());
  for (size_t i = 0; i < sources.size(); ++i) sources[i].index = i;
  for (size_t i = 0; i < destinations.size(); ++i) destinations[i].index = i;

  if (converts_input_) {
    sources[0] = sequence->add_temporary(input_.tensor);
    FQ_ASSIGN(auto conversion, make_conversion(inp_, input_, isa, threads));
    sequence->add_step(std::move(conversion), {Place::input()}, {sources[0]});
  }
  if (converts_output_) destinations[0] = sequence->add_temporary(output_.tensor);
  sequence->add_step(std::move(kernel), sources, destinations);
  if (converts_output_) {
    FQ_ASSIGN(auto conversion, make_conversion(output_, out_, isa, threads));
    sequence->add_step(std::move(conversion), {destinations[0]}, {Place::output()});
  }
  return make_plan(std::move(sequence));
}

}  // namespace fused_quant
