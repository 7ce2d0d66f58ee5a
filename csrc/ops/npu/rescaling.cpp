#include "ops/npu/rescaling.h"

#include <algorithm>
#include <cmath>

#include "ops/npu/checks.h"
#include "ops/npu/map.h"
#include "targets/dispatch.h"

namespace fused_quant::tosa {
namespace {

using enum DType;

constexpr IntegerRange kShifts = {2, 62};

bool is_unsigned(DType dtype) { return dtype == uint8 || dtype == uint16; }

Status check_types(DType input, const Rescale& rescale) {
  const DType output = rescale.output_dtype;
  FQ_TRY(check_input("output", {output}, {int8, uint8, int16, uint16, int32}));
  FQ_REQUIRE(!is_unsigned(input) || !is_unsigned(output),
             "input_unsigned and output_unsigned cannot both be set");
  FQ_REQUIRE(!(is_unsigned(input) || is_unsigned(output)) ||
                 std::max(element_size(input), element_size(output)) <= 2,
             "input_unsigned and output_unsigned need 8 or 16 bits on both sides, got ", input,
             " to ", output);
  FQ_REQUIRE(rescale.rounding_mode <= RoundingMode::double_round, "rounding_mode is unknown");
  FQ_REQUIRE(!rescale.scale32 || input != int64, "scale32 must be false for int48 input");
  FQ_REQUIRE(rescale.scale32 || rescale.rounding_mode != RoundingMode::double_round,
             "rounding_mode DOUBLE_ROUND needs scale32");
  FQ_TRY(check_zero_point("input_zp", rescale.input_zp, input));
  return check_zero_point("output_zp", rescale.output_zp, output);
}

Result<kernels::MapSettings> check_rescale(DType input, const Dims& sizes, const Rescale& rescale) {
  FQ_TRY(check_types(input, rescale));
  FQ_REQUIRE(!rescale.per_channel || !sizes.empty(),
             "per_channel needs an input with at least one axis");
  const int64_t channels = rescale.per_channel ? sizes.back() : 1;
  FQ_REQUIRE(std::ssize(rescale.multiplier) == channels && std::ssize(rescale.shift) == channels,
             "multiplier and shift must have length ", channels,
             rescale.per_channel ? " with" : " without", " per_channel, got ",
             rescale.multiplier.size(), " and ", rescale.shift.size());
  FQ_TRY(
      check_range("multiplier", rescale.multiplier, {0, rescale.scale32 ? INT32_MAX : INT16_MAX}));
  FQ_TRY(check_range("shift", rescale.shift, kShifts));
  const IntegerRange range = range_of(rescale.output_dtype);
  return kernels::MapSettings{.input_zp = static_cast<int32_t>(rescale.input_zp),
                              .output_zp = static_cast<int32_t>(rescale.output_zp),
                              .min = static_cast<int32_t>(range.min),
                              .max = static_cast<int32_t>(range.max),
                              .round = rescale.rounding_mode == RoundingMode::double_round};
}

class Sums final : public convolution::IntegerResult {
 public:
  Sums(int64_t limit, Isa isa)
      : finish_(targets::kernels_for<kernels::NpuKernels>(isa).finish_sums),
        byte_kernels_(targets::kernels_for<kernels::FixedPointKernels>(isa)),
        settings_{.limit = limit} {}

  Status add_rescale(const kernels::MapSettings& settings, const Rescale& rescale,
                     int64_t channels) {
    const int64_t room = channels + kernels::kMaxPanelChannels + 1;
    FQ_ASSIGN(multiplier_, Buffer<int32_t>::allocate(room));
    FQ_ASSIGN(shift_, Buffer<int32_t>::allocate(room));
    FQ_ASSIGN(scaled_multiplier_, Buffer<uint32_t>::allocate(room));
    FQ_ASSIGN(last_shift_, Buffer<int32_t>::allocate(room));
    for (auto& addend : addend_) {
      FQ_ASSIGN(addend, Buffer<uint64_t>::allocate(room / 2 + 1));
    }
    settings_.rescale = settings;
    fixed_point_ = {scaled_multiplier_.data(),
                    {addend_[0].data(), addend_[1].data()},
                    last_shift_.data(),
                    settings.round};
    std::fill_n(shift_.data(), room, kShifts.min);
    for (int64_t c = 0; c < channels; ++c) {
      multiplier_[c] = static_cast<int32_t>(rescale.multiplier[rescale.per_channel ? c : 0]);
      shift_[c] = static_cast<int32_t>(rescale.shift[rescale.per_channel ? c : 0]);
      derive_fixed_point(c);
    }
    return {};
  }

  void finish(const kernels::FinishJob& job, int64_t first_channel) const override {
    kernels::SumSettings settings = settings_;
    if (multiplier_.size() > 0) {
      settings.multiplier = &multiplier_[first_channel];
      settings.shift = &shift_[first_channel];
    }
    finish_(settings, job);
  }

  // The lifted multiplier must fit 32 bits, and the whole numerator 64 with room for the last
  // step of double rounding, which the kernel takes in all channels or in none.
  bool fits_fixed_point(int64_t channel, double bound) const override {
    if (multiplier_.size() == 0 || (fixed_point_.double_round && shift_[channel] < 32))
      return false;
    const double multiplier = std::ldexp(multiplier_[channel], lift(channel));
    const double half = std::ldexp(1, shift_[channel] - 1 + lift(channel));
    return multiplier < 0x1p32 && bound * multiplier + half < 0x1.fp62;
  }

  const kernels::FixedPoint& fixed_point() const override { return fixed_point_; }
  const kernels::FixedPointKernels& byte_kernels() const override { return byte_kernels_; }

 private:
  // Multiplying the numerator and the divisor by 2^lift changes nothing, and makes the divisor at
  // least 2^32. From a shift of 31 up it is 2, so the nudges of double rounding, -2^30 and 2^30,
  // differ by exactly one in the high half.
  int lift(int64_t channel) const { return std::max(1, 32 - shift_[channel]); }

  // All modulo 2^64.
  void derive_fixed_point(int64_t c) {
    const uint64_t multiplier = static_cast<uint64_t>(multiplier_[c]) << lift(c);
    const uint64_t rounding =
        (uint64_t{1} << (shift_[c] - 1)) - (fixed_point_.double_round ? 1 << 30 : 0);
    scaled_multiplier_[c] = static_cast<uint32_t>(multiplier);
    addend_[c % 2][c / 2] = (rounding << lift(c)) - (multiplier << 31);
    last_shift_[c] = shift_[c] + lift(c) - 32;
  }

  decltype(kernels::NpuKernels::finish_sums) finish_;
  const kernels::FixedPointKernels& byte_kernels_;
  kernels::SumSettings settings_;
  Buffer<int32_t> multiplier_;
  Buffer<int32_t> shift_;
  kernels::FixedPoint fixed_point_{};
  Buffer<uint32_t> scaled_multiplier_;
  Buffer<uint64_t> addend_[2];
  Buffer<int32_t> last_shift_;
};

}  // namespace

Result<convolution::IntegerOutput> make_output(DType input, const Dims& sizes,
                                               const std::optional<Rescale>& rescale,
                                               const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  auto sums = std::make_shared<Sums>(sum_range(input).max, isa);
  if (rescale) {
    FQ_ASSIGN(const auto settings, check_rescale(sum_type(input), sizes, *rescale));
    FQ_TRY(sums->add_rescale(settings, *rescale, sizes.back()));
  }
  FQ_ASSIGN(const Tensor output,
            check_result(rescale ? rescale->output_dtype : sum_type(input), sizes));
  return convolution::IntegerOutput{unscaled(output, rescale ? rescale->output_zp : 0),
                                    std::move(sums)};
}

Result<Plan> plan_rescale(const Tensor& input, const Rescale& rescale, const PlanOptions& options) {
  FQ_TRY(check_input("input", input, {int8, uint8, int16, uint16, int32, int64}));
  MapProblem problem{.name = "rescale", .kernel = &kernels::NpuKernels::rescale, .inputs = {input}};
  FQ_ASSIGN(problem.settings, check_rescale(input.dtype, input.sizes, rescale));
  FQ_ASSIGN(problem.output, check_result(rescale.output_dtype, input.sizes));
  if (rescale.multiplier.size() == 1) {
    problem.settings.multiplier = static_cast<int32_t>(rescale.multiplier[0]);
    problem.settings.shift = static_cast<int32_t>(rescale.shift[0]);
  } else {
    problem.channel_values.emplace_back(rescale.multiplier.begin(), rescale.multiplier.end());
    problem.channel_values.emplace_back(rescale.shift.begin(), rescale.shift.end());
  }
  return plan_map(std::move(problem), options);
}

Result<Scale> multiplier_and_shift(double scale, bool scale32) {
  FQ_REQUIRE(std::isfinite(scale) && scale >= 0, "scale must be finite and not negative, got ",
             scale);
  const int bits = scale32 ? 31 : 15;
  int exponent = 0;
  std::frexp(scale, &exponent);
  int shift = std::min<int>(bits - exponent, kShifts.max);
  if (std::round(std::ldexp(scale, shift)) == std::ldexp(1, bits)) --shift;
  FQ_REQUIRE(shift >= kShifts.min, "scale is ", scale, ", which is too large for a multiplier of ",
             bits + 1, " bits");
  return Scale{static_cast<int32_t>(std::round(std::ldexp(scale, shift))),
               static_cast<int8_t>(shift)};
}

}  // namespace fused_quant::tosa
