// From sums to results: the constants of the formula, and the route that sums take to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "base/buffer.h"
#include "kernels/convolution/table.h"
#include "ops/convolution/integer_result.h"
#include "ops/convolution/pack.h"
#include "ops/validate.h"

namespace fused_quant::convolution {

// What one output channel's sum means.
struct ChannelSum {
  double unit = 1;  // The real value of 1.
  double bias = 0;
  // Of an integer sum:
  int64_t excess = 0;  // What the kernels' sum holds beyond the true one.
  int64_t bound = 0;   // The true one is no further from 0.
};

struct EpilogueSpec {
  int64_t channels;
  std::function<ChannelSum(int64_t channel)> sum;
  bool integer;
  // A bias of up to this many units is added to the integer sum, all but its fraction.
  double whole_bias_limit;
  int64_t largest_product;  // Of a staged input and a weight.
  DType out_type;
  const Quantization& out;                              // Per tensor or per channel.
  std::shared_ptr<const IntegerResult> integer_result;  // Null for the float formula.
};

class Epilogue {
 public:
  static constexpr int64_t kPixelsAtOnce = 24;
  // For that many pixels' sums, as int32 and as int64.
  static constexpr int64_t kScratchBytes = kPixelsAtOnce * kernels::kMaxPanelChannels * (4 + 8);

  static Result<Epilogue> make(const kernels::ConvolutionKernels& kernels,
                               const EpilogueSpec& spec);

  // Runs a tile kernel of `dot` for a panel, and stores its results in job.out.
  void run(const kernels::DotKernels& dot, const kernels::TileKernels& tiles, const Panel& panel,
           kernels::TileJob job, std::byte* scratch) const;
  // Whether the float formula makes bytes of the sums in registers. Then any kernel can apply it.
  bool makes_bytes() const { return to_bytes_ && !integer_result_; }
  kernels::ByteEpilogue byte_epilogue(const Panel& panel) const;
  // Stores the results for int32 sums [pixel][panel.vectors] that are in memory already.
  void finish(const int32_t* sums, const Panel& panel, const kernels::Destination& out,
              std::byte* scratch) const;

  // The same for adjacent pixels of one channel. Only for the float formula and sums that fit
  // int32.
  void finish_plane(const int32_t* sums, int64_t channel, int64_t pixels, std::byte* out) const;

 private:
  void finish_sums(const void* sums, const Panel& panel, const kernels::Destination& out) const;

  const kernels::ConvolutionKernels* kernels_ = nullptr;
  std::shared_ptr<const IntegerResult> integer_result_;
  DType sum_type_ = DType::int32;
  bool to_bytes_ = false;         // Whether a ByteEpilogue is enough.
  int64_t products_at_once_ = 0;  // As many as int32 is sure to hold.
  DType out_type_ = DType::float32;
  bool has_headroom_ = true;
  int32_t byte_zero_point_ = 0;
  int32_t min_ = 0;
  int32_t max_ = 0;
  // Per channel, with a panel of slack. In it, those of a ByteEpilogue start over from channel 0.
  Buffer<int64_t> wide_offset_;
  Buffer<int32_t> offset_;
  Buffer<float> multiplier_;
  Buffer<float> addend_;
  Buffer<int32_t> zero_point_;
};

}  // namespace fused_quant::convolution
