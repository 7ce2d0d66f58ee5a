#include "ops/window/planning.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/layout.h"
#include "ops/conversion.h"

namespace fused_quant {
namespace {

// Whether working on the stored bytes agrees with working on the real numbers.
bool can_read_bytes(const WindowProblem& problem, const Encoding& inp) {
  // Otherwise distinct bytes could stand for equal numbers.
  const float scale = inp.quantization.scale();
  if (!inp.plain_bytes() || scale == 0 || !std::isfinite(256 * scale)) return false;
  int64_t taps = 1;
  for (const AxisMap& axis : problem.axes) {
    if (axis.may_be_empty()) return false;
    taps *= axis.most_taps();
  }
  return problem.reduction != Reduction::average || taps <= kernels::kMostSummedBytes;
}

Encoding written_encoding(const WindowProblem& problem, const Encoding& read, const Encoding& out) {
  if (problem.reduction == Reduction::maximum) return read;
  const bool to_bytes = read.plain_bytes() && out.plain_bytes() &&
                        read.quantization.scale() / out.quantization.scale() < 0x1p22F;
  return to_bytes ? out : Encoding{};
}

}  // namespace

Result<CheckedOperand> check_spatial_input(const Operand& inp, int64_t spatial_axes) {
  FQ_REQUIRE(spatial_axes == 2 || spatial_axes == 3, "spatial_axes must be 2 or 3, got ",
             spatial_axes);
  FQ_ASSIGN(CheckedOperand checked, check_operand("inp", inp));
  const Dims& sizes = inp.tensor.sizes;
  const int64_t rank = inp.tensor.rank();
  FQ_REQUIRE(rank == spatial_axes + 1 || rank == spatial_axes + 2, "inp must have ",
             spatial_axes + 1, " or ", spatial_axes + 2, " axes, got sizes ", sizes);
  FQ_REQUIRE(std::find(sizes.end() - spatial_axes - 1, sizes.end(), 0) == sizes.end(),
             "only the batch of inp may be empty, got sizes ", sizes);
  return checked;
}

Result<CheckedOperand> check_window_output(const WindowProblem& problem, const Tensor& inp,
                                           const Output& out) {
  Dims sizes(inp.sizes.begin(), inp.sizes.end() - problem.spatial_axes);
  for (int64_t axis = 0; axis < problem.spatial_axes; ++axis) {
    sizes.push_back(problem.axis(axis).output_size);
  }
  return check_output(out, sizes, is_channels_last(inp));
}

Result<Plan> plan_windowed(const WindowProblem& problem, const CheckedOperand& inp,
                           const CheckedOperand& out, const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  const Encoding given = Encoding::of(inp);
  const bool on_bytes = out.tensor.numel() > 0 && can_read_bytes(problem, given);
  const Encoding read = on_bytes ? given.unclamped() : Encoding{};
  const Conversions conversions(inp, read, written_encoding(problem, read, Encoding::of(out)), out);
  return conversions.around(
      make_windowed(problem, conversions.input(), conversions.output(), isa, options.threads), isa,
      options.threads);
}

}  // namespace fused_quant
