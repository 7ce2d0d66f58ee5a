#include "ops/convolution/epilogue.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace fused_quant::convolution {
namespace {

constexpr int64_t kInt32Max = std::numeric_limits<int32_t>::max();

// Finite, so that a sum of 0 cannot make NaN of it.
float to_finite(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

kernels::Destination pixels_from(kernels::Destination out, int64_t first) {
  out.offsets += first;
  out.pixels = std::min(Epilogue::kPixelsAtOnce, out.pixels - first);
  return out;
}

int64_t* totals_in(std::byte* scratch) {
  return reinterpret_cast<int64_t*>(scratch + Epilogue::kScratchBytes / 3);
}

}  // namespace

FQ_PLANNING Result<Epilogue> Epilogue::make(const kernels::ConvolutionKernels& kernels,
                                            const EpilogueSpec& spec) {
  Epilogue epilogue;
  epilogue.kernels_ = &kernels;
  epilogue.integer_result_ = spec.integer_result;
  epilogue.out_type_ = spec.out_type;
  epilogue.byte_zero_point_ = spec.out.zero_point();
  epilogue.min_ = spec.out.min;
  epilogue.max_ = spec.out.max;
  epilogue.products_at_once_ = kInt32Max / std::max<int64_t>(spec.largest_product, 1);
  const int64_t room = spec.channels + kernels::kMaxPanelChannels;
  FQ_ASSIGN(epilogue.wide_offset_, Buffer<int64_t>::allocate(room));
  FQ_ASSIGN(epilogue.offset_, Buffer<int32_t>::allocate(room));
  FQ_ASSIGN(epilogue.multiplier_, Buffer<float>::allocate(room));
  FQ_ASSIGN(epilogue.addend_, Buffer<float>::allocate(room));
  FQ_ASSIGN(epilogue.zero_point_, Buffer<int32_t>::allocate(room));

  bool sums_fit = true;
  bool steps_fit = true;
  for (int64_t c = 0; c < spec.channels; ++c) {
    const ChannelSum sum = spec.sum(c);
    // A bias that could cancel the sum joins it as an integer, where that loses nothing. Only the
    // fraction is left for float32, or a bias too large for the sum to matter much.
    const double units = sum.bias / sum.unit;
    const double whole =
        spec.integer && std::abs(units) <= spec.whole_bias_limit ? std::nearbyint(units) : 0;
    const double scale = spec.out.scale(c);
    const double addend = (sum.bias - whole * sum.unit) / scale;
    epilogue.multiplier_[c] = to_finite(sum.unit / scale);
    epilogue.addend_[c] = spec.out.quantized ? to_finite(addend) : static_cast<float>(addend);
    epilogue.zero_point_[c] = spec.out.zero_point(c);
    epilogue.wide_offset_[c] = static_cast<int64_t>(whole) - sum.excess;
    epilogue.offset_[c] = static_cast<int32_t>(epilogue.wide_offset_[c]);  // Modulo 2^32.
    const double bound = static_cast<double>(sum.bound) + std::abs(whole);
    epilogue.has_headroom_ = epilogue.has_headroom_ && bound < 0x1p25 &&
                             (epilogue.multiplier_[c] == 0 || epilogue.multiplier_[c] > 0x1p-100F);
    sums_fit = sums_fit && bound <= kInt32Max;
    steps_fit = steps_fit &&
                (spec.integer_result ? spec.integer_result->fits_fixed_point(c, bound)
                                     : bound * epilogue.multiplier_[c] + std::abs(addend) < 0x1p30);
  }
  epilogue.sum_type_ = !spec.integer ? DType::float32 : (sums_fit ? DType::int32 : DType::int64);
  epilogue.to_bytes_ = epilogue.sum_type_ == DType::int32 && steps_fit &&
                       element_size(spec.out_type) == 1 && spec.out.zero_points.size() == 1;
  if (epilogue.to_bytes_ && spec.integer_result) {
    // The fixed-point kernels multiply unsigned numbers, so they take the sum plus 2^31.
    for (int64_t c = 0; c < spec.channels; ++c) epilogue.offset_[c] ^= INT32_MIN;
  }
  for (int64_t c = spec.channels; c < room; ++c) {
    epilogue.offset_[c] = epilogue.offset_[c - spec.channels];
    epilogue.multiplier_[c] = epilogue.multiplier_[c - spec.channels];
    epilogue.addend_[c] = epilogue.addend_[c - spec.channels];
  }
  return epilogue;
}

kernels::ByteEpilogue Epilogue::byte_epilogue(const Panel& panel) const {
  const int32_t shift = out_type_ == DType::int8 ? 128 : 0;
  return {&offset_[panel.first],
          &multiplier_[panel.first],
          &addend_[panel.first],
          static_cast<int16_t>(byte_zero_point_ + shift),
          static_cast<uint8_t>(min_ + shift),
          static_cast<uint8_t>(max_ + shift),
          static_cast<uint8_t>(shift),
          integer_result_ ? &integer_result_->fixed_point() : nullptr,
          panel.first,
          has_headroom_};
}

void Epilogue::run(const kernels::DotKernels& dot, const kernels::TileKernels& tiles,
                   const Panel& panel, kernels::TileJob job, std::byte* scratch) const {
  const auto kernel = tiles.run[panel.vectors - 1];
  int64_t pixel = 0;
  if (to_bytes_) {
    const kernels::ByteEpilogue constants = byte_epilogue(panel);
    job.epilogue = &constants;
    if (!integer_result_) return kernel(job);
    const auto& whole = integer_result_->byte_kernels().tiles[&dot - kernels_->dots];
    pixel = whole[&tiles == &dot.lanewise ? 1 : 0].run[panel.vectors - 1](job);
    job.epilogue = nullptr;
  }
  const int64_t width = panel.vectors * kernels_->lanes;
  for (; pixel < job.out.pixels; pixel += kPixelsAtOnce) {
    const kernels::Destination out = pixels_from(job.out, pixel);
    kernels::TileJob part = job;
    part.input_offsets += pixel;
    part.out = {.data = scratch, .pixels = out.pixels};
    part.sum_stride = width * 4;
    if (sum_type_ != DType::int64) {
      kernel(part);
      finish_sums(scratch, panel, out);
      continue;
    }
    int64_t* totals = totals_in(scratch);
    std::fill_n(totals, out.pixels * width, 0);
    const int64_t run = std::max(dot.run, 1);
    const int64_t steps_at_once = products_at_once_ / (dot.depth * run) * run;
    for (int64_t step = 0; step < job.step_count; step += steps_at_once) {
      part.steps = job.steps + step;
      part.step_count = std::min(steps_at_once, job.step_count - step);
      part.weights = job.weights + step * width * step_bytes(dot);
      kernel(part);
      kernels_->add_to_totals(reinterpret_cast<int32_t*>(scratch), totals, out.pixels * width);
    }
    finish_sums(totals, panel, out);
  }
}

void Epilogue::finish(const int32_t* sums, const Panel& panel, const kernels::Destination& out,
                      std::byte* scratch) const {
  if (sum_type_ != DType::int64) return finish_sums(sums, panel, out);
  const int64_t width = panel.vectors * kernels_->lanes;
  for (int64_t pixel = 0; pixel < out.pixels; pixel += kPixelsAtOnce) {
    const kernels::Destination part = pixels_from(out, pixel);
    std::copy_n(sums + pixel * width, part.pixels * width, totals_in(scratch));
    finish_sums(totals_in(scratch), panel, part);
  }
}

void Epilogue::finish_plane(const int32_t* sums, int64_t channel, int64_t pixels,
                            std::byte* out) const {
  const auto repeated = [&]<class T>(const Buffer<T>& constants) {
    std::array<T, kernels::kMaxVectorBytes / 4> lanes;
    lanes.fill(constants[channel]);
    return lanes;
  };
  const int64_t start = 0;
  kernels_->finish({.sums = sums,
                    .out = {out, &start, 1, pixels},
                    .offset = repeated(offset_).data(),
                    .sum_type = DType::int32,
                    .out_type = out_type_,
                    .multiplier = repeated(multiplier_).data(),
                    .addend = repeated(addend_).data(),
                    .zero_point = repeated(zero_point_).data(),
                    .min = min_,
                    .max = max_,
                    .one_channel = true});
}

void Epilogue::finish_sums(const void* sums, const Panel& panel,
                           const kernels::Destination& out) const {
  const bool wide = sum_type_ == DType::int64;
  const kernels::ByteEpilogue constants = byte_epilogue(panel);
  const kernels::FinishJob job{
      .sums = sums,
      .sum_stride = panel.vectors * kernels_->lanes * (wide ? 8 : 4),
      .out = out,
      .offset = wide ? static_cast<void*>(&wide_offset_[panel.first]) : &offset_[panel.first],
      .epilogue = &constants,
      .sum_type = sum_type_,
      .out_type = out_type_,
      .multiplier = constants.multiplier,
      .addend = constants.addend,
      .zero_point = &zero_point_[panel.first],
      .min = min_,
      .max = max_};
  if (integer_result_) {
    if (to_bytes_) return integer_result_->byte_kernels().finish_bytes[panel.vectors - 1](job);
    return integer_result_->finish(job, panel.first);
  }
  (to_bytes_ ? kernels_->finish_bytes[panel.vectors - 1] : kernels_->finish)(job);
}

}  // namespace fused_quant::convolution
