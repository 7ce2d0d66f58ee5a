// Lays out a box of the input so that each 32-bit lane holds one channel of several lines: rows of
// the kernel or, if it has just one row, its taps. One dot product then covers that many taps.
//
// Adjacent output rows read mostly the same lines, so a block of them shares its bundles of lines.
// The result is [outer axes][block][bundle][column][channel][line].
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/arithmetic.h"
#include "ops/convolution/stager.h"

namespace fused_quant::convolution {

// Which lines a block of output rows reads, and where each tap finds its own.
class Lines {
 public:
  // A line's place relative to the block's first input: `rows` of the input, and then a tap.
  struct Line {
    int64_t rows;
    Extent tap;

    bool operator==(const Line&) const = default;
  };
  struct Place {
    int64_t bundle;
    int64_t slot;    // In the lane.
    int64_t column;  // In taps.
  };

  Lines(const Problem& problem, int64_t depth, int64_t block_rows);

  // Whether blocks of more than one row can be used.
  static bool can_share(const Problem& problem);

  const std::vector<Line>& all() const { return lines_; }
  int64_t depth() const { return depth_; }
  int64_t block_rows() const { return block_rows_; }
  bool shifted() const { return shifted_; }  // Whether the lines are one row, shifted.
  int64_t bundles() const { return ceil_div(std::ssize(lines_), depth_); }
  // For each input channel, on average over a block's rows.
  double steps() const;
  Place place(int64_t row, const Extent& tap) const;

 private:
  Line line_of(int64_t row, Extent tap) const;
  int64_t index_of(int64_t row, const Extent& tap) const;

  Axis rows_;
  Extent kernel_;
  int64_t depth_;
  int64_t block_rows_;
  bool shifted_;
  std::vector<Line> lines_;
};

class Interleaver {
 public:
  // For boxes of up to `largest_box` outputs, with room for `channels` in each pixel.
  Interleaver(const Problem& problem, const StagedForm& form, const Lines& lines,
              const Extent& largest_box, int64_t channels);

  // The result has rows() rows, one for each bundle, of row_pixels() pixels.
  int64_t rows() const { return blocks_[0] * blocks_[1] * blocks_[kRows] * lines_.bundles(); }
  int64_t row_pixels() const { return row_pixels_; }
  int64_t row_bytes() const { return row_bytes_; }
  // From one output, block or tap to the next: in rows, but in pixels along the columns.
  InputStrides steps() const;

  int64_t bytes() const;  // Of the result.
  int64_t scratch_bytes() const;
  double cycles(const kernels::ConvolutionKernels& kernels) const;

  // `input` is the whole tensor. The result starts at `scratch`.
  void run(Isa isa, const kernels::DotKernels& dot, const std::byte* input, const Box& box,
           ChannelRange channels, std::byte* scratch) const;

 private:
  // Each fills in the source of a job, for one bundle of one plane of the box.
  void read_input(const std::byte* input, const Box& box, ChannelRange channels, const Extent& at,
                  kernels::InterleaveJob& job) const;
  void read_staged(const std::byte* staged, const Box& box, const Extent& at,
                   kernels::InterleaveJob& job) const;

  const Problem& problem_;
  const StagedForm& form_;
  const Lines& lines_;
  int64_t channels_;
  Extent blocks_;
  Stager stager_;
  bool stages_;  // Only if the input's rows cannot be read as they lie.
  int64_t row_pixels_;
  int64_t row_bytes_;  // With room for the kernel to write too far.
};

}  // namespace fused_quant::convolution
