// Tensors that claim vast sizes over little memory must be planned or refused at once, rather than
// fill the memory with tables.
#include "base/errors.h"
#include "harness.h"

namespace fused_quant::testing {
namespace {

constexpr int64_t kVast = int64_t{1} << 32;

Operand expanded(const Dims& sizes) {
  static constexpr int8_t kOne = 1;
  return {{DType::int8, sizes, Dims(sizes.size(), 0), &kOne}, {{1}}};
}

std::string unless_refused(const Status& status, int64_t size) {
  const bool named = status.message().find(join(size)) != std::string::npos;
  return status.code() == Code::unsupported && named ? "" : join(size, ": ", status.message());
}

Status plan_linear_with_axes_that_do_not_merge() {
  FQ_ASSIGN(const Weights weights, Weights::prepare(expanded({3, 2}), {WeightForm::linear}));
  const Tensor inp{DType::int8, {kVast, 2, 2, 2, 2, 2}, {243, 81, 27, 9, 3, 1}};
  return plan_convolution({inp, {{1}}}, weights, {}, {}).status();
}

}  // namespace
}  // namespace fused_quant::testing

int main() {
  using namespace fused_quant;
  using namespace fused_quant::testing;
  Tally tally;
  const Result<Plan> columns = plan_bmm(expanded({1, 1, 2}), expanded({1, 2, kVast}), {});
  tally.record(unless_refused(columns.status(), kVast));
  tally.record(unless_refused(Weights::prepare(expanded({kVast, 0, 1})).status(), kVast));
  constexpr int64_t kTaps = int64_t{1} << 26;
  const Result<Weights> phases =
      Weights::prepare(expanded({1, 1, kTaps}), {WeightForm::transposed, {kTaps}});
  tally.record(unless_refused(phases.status(), kTaps));
  tally.record(plan_linear_with_axes_that_do_not_merge().message());
  return tally.finish("limits");
}
