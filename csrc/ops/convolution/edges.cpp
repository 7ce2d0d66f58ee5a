#include "ops/convolution/edges.h"

#include "ops/conversion.h"
#include "ops/copy.h"

namespace fused_quant::convolution {

Tensor dense_with_innermost(DType dtype, const Dims& sizes, int64_t axis) {
  Dims outer = sizes;
  outer[axis] = 1;
  Dims strides = contiguous_strides(outer);
  for (int64_t& stride : strides) stride *= sizes[axis];
  strides[axis] = 1;
  return {dtype, sizes, strides};
}

Edges::Edges(std::vector<CheckedOperand> inputs, CheckedOperand out, Isa isa, int threads)
    : inputs_(std::move(inputs)), output_(std::move(out)), isa_(isa), threads_(threads) {
  for (const CheckedOperand& input : inputs_) {
    input_places_.push_back(Place::input(sequence_->inputs.size()));
    sequence_->inputs.push_back(input.tensor);
  }
  sequence_->outputs = {output_.tensor};
}

Result<std::shared_ptr<const Operation>> Edges::convert(const CheckedOperand& from,
                                                        const CheckedOperand& to) const {
  // A change of layout alone must neither clamp nor round.
  if (Encoding::of(from) == Encoding::of(to))
    return {make_copy(from.tensor, to.tensor, isa_, threads_)};
  return make_conversion(from, to, isa_, threads_);
}

Status Edges::replace_input(size_t index, CheckedOperand temporary) {
  FQ_TRY(check_tensor("a converted input", temporary.tensor));
  FQ_ASSIGN(auto conversion, convert(inputs_[index], temporary));
  const Place place = sequence_->add_temporary(temporary.tensor);
  sequence_->add_step(std::move(conversion), {std::exchange(input_places_[index], place)}, {place});
  inputs_[index] = std::move(temporary);
  return {};
}

Status Edges::replace_output(CheckedOperand temporary) {
  FQ_TRY(check_tensor("the unconverted result", temporary.tensor));
  FQ_ASSIGN(last_conversion_, convert(temporary, output_));
  output_place_ = sequence_->add_temporary(temporary.tensor);
  output_ = std::move(temporary);
  return {};
}

Result<Plan> Edges::plan(const std::vector<LayerStep>& steps) {
  if (steps.size() == 1 && sequence_->workspace_bytes == 0 && steps[0].input_offset == 0 &&
      steps[0].output_offset == 0) {
    return make_plan(steps[0].operation);
  }
  for (const LayerStep& step : steps) {
    std::vector<Place> sources = input_places_;
    sources[0] = sources[0] + step.input_offset;
    sequence_->add_step(step.operation, std::move(sources), {output_place_ + step.output_offset});
  }
  if (last_conversion_) sequence_->add_step(last_conversion_, {output_place_}, {Place::output()});
  sequence_->kernel = steps.empty() ? "empty" : steps.back().operation->kernel;
  return make_plan(sequence_);
}

}  // namespace fused_quant::convolution
