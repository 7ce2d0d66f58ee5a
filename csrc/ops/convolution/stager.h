// Staging: copying the input that one box of outputs reads into scratch memory, padded, with its
// channels innermost, and in the type that the dot product takes. Each input element is copied
// about once, whatever the kernel's size, and no kernel after it has an edge to handle.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fused_quant/isa.h"
#include "kernels/convolution/table.h"
#include "ops/convolution/problem.h"

namespace fused_quant::convolution {

// The kernels that read a staged array round up to a panel, and spreading looks a vector ahead.
constexpr int64_t kStagedSlack = (kernels::kMaxVectors + 1) * kernels::kMaxVectorBytes;

// How stored values become staged ones.
struct StagedForm {
  StagedForm(DType stored, int32_t stored_zero_point, DType staged);

  bool changes_values() const { return recoding.flip != 0 || widens; }
  int64_t stored_bytes() const { return widens ? 1 : bytes; }

  int64_t bytes;  // Of a staged element.
  bool widens;
  kernels::Recoding recoding{};
  uint32_t stored_padding = 0;
  int32_t zero_point = 0;  // Once staged.
  int32_t largest = 0;     // No staged value is further from 0.
};

struct Box {
  Extent origin;
  Extent size;
};

struct ChannelRange {
  int64_t first;
  int64_t count;
};

// Places first, first + step, ... of an axis, `length` of them, against an input of `size`.
kernels::Clipped clip(int64_t first, int64_t step, int64_t length, int64_t size);

// How many bytes are the input's own, from one channel of the first of `pixels` that lie `stride`
// apart. Nothing is known unless they adjoin.
int64_t readable_bytes(const Problem& problem, int64_t pixels, int64_t stride, int64_t channel);

// Where the tile kernels find an output's inputs: at dot(output, outputs) + dot(tap, taps).
struct InputStrides {
  Extent outputs;
  Extent taps;
};

class Stager {
 public:
  // For boxes of up to `largest_box` outputs, with room for `channels` in each pixel.
  Stager(const Problem& problem, const StagedForm& form, const Extent& largest_box,
         int64_t channels);

  // Whether an axis keeps the order of the input. If its outputs would leave most of that window
  // unread, it is staged as one strided copy for each tap instead.
  static bool keeps_window(const Problem& problem, int axis);

  const InputStrides& input_strides() const { return input_strides_; }
  // The same in rows, but in pixels along the columns.
  const InputStrides& steps() const { return steps_; }
  // The staged array, and how much of it a box of outputs fills.
  const Extent& strides() const { return strides_; }
  int64_t staged_length(int axis, int64_t outputs) const;
  int64_t staged_bytes() const { return staged_bytes_; }
  // With room to read a few vectors past the end, and to transpose planes.
  int64_t scratch_bytes() const;
  double cycles(const kernels::ConvolutionKernels& kernels) const;

  // `input` is the whole tensor. The staged array starts at `scratch`.
  void stage(Isa isa, const std::byte* input, const Box& box, ChannelRange channels,
             std::byte* scratch) const;

 private:
  // Staged places from `start` on, which hold inputs first, first + step, ... between padding.
  struct Segment {
    int64_t start;
    int64_t first;
    int64_t step;
    kernels::Clipped span;
  };

  Segment segment(int axis, const Box& box, int64_t tap) const;
  void stage_rectangle(Isa isa, kernels::StageJob job, ChannelRange channels,
                       std::byte* planes) const;

  Problem problem_;
  StagedForm form_;
  Extent largest_box_;
  Extent segments_{};
  std::array<bool, kAxes> keeps_window_{};
  Extent strides_{};
  InputStrides input_strides_{};
  InputStrides steps_{};
  int64_t staged_bytes_;
};

}  // namespace fused_quant::convolution
