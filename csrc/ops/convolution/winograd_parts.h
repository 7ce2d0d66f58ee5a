// The weights' side of Winograd convolution: their transform, and the bounds that make it exact.
//
// A kernel is cut into parts of up to 3x3 taps, each over its own shifted and strided view of the
// input, and the parts are summed like further channels. Positions where a part's transformed
// weights are all zero are skipped.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/convolution/table.h"
#include "ops/convolution/filters.h"
#include "ops/convolution/problem.h"

namespace fused_quant::convolution {

struct WinogradVariant {
  int64_t tile;
  // The weight transform, scaled to integers. kernels/convolution/winograd.h undoes the scale.
  std::array<std::array<float, 3>, 6> transform;
  int64_t gain;           // The most that two passes of it can enlarge a weight.
  int64_t largest_input;  // Once centred and transformed.
  int64_t sum_bits;       // Sums below 2^sum_bits in size come out exact.
  double input_ops;       // Vector instructions for one tile.
  double output_ops;
  kernels::WinogradKernels kernels::ConvolutionKernels::* kernels;

  int64_t span() const { return tile + 2; }
  int64_t positions() const { return span() * span(); }
};

constexpr std::array<WinogradVariant, 2> kWinogradVariants = {{
    {.tile = 2,
     .transform = {{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}},
     .gain = 9,
     .largest_input = 4 * 128,
     .sum_bits = 29,
     .input_ops = 80,
     .output_ops = 50,
     .kernels = &kernels::ConvolutionKernels::winograd2},
    {.tile = 4,
     .transform = {{{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}},
     .gain = 144,
     .largest_input = 100 * 128,
     .sum_bits = 25,
     .input_ops = 290,
     .output_ops = 240,
     .kernels = &kernels::ConvolutionKernels::winograd4},
}};

// Unsupported unless these filters give exact sums for every input.
Status check_exact(const WinogradVariant& variant, const Filters& filters, bool crossed);

class WinogradParts {
 public:
  WinogradParts(const Problem& problem, const WinogradVariant& variant);

  int64_t count() const { return std::ssize(parts_); }
  // Where a part's view of the input starts. It may be one stride before the kernel's own.
  const Extent& first_tap(int64_t part) const { return parts_[part].first_tap; }

  // Calls body(position, part) for all that are not skipped. Positions run column by column.
  template <class Body>
  void for_each_product(const Body& body) const {
    for (int64_t position = 0; position < variant_.positions(); ++position) {
      for (int64_t part = 0; part < count(); ++part) {
        if (reaches(parts_[part].rows, position % variant_.span()) &&
            reaches(parts_[part].columns, position / variant_.span())) {
          body(position, part);
        }
      }
    }
  }

  // From [tap][channel] to [part][position][channel]. Floats hold these integers exactly.
  void transform(const float* filter, float* values) const;

 private:
  // Three places along an axis that hold taps first, first + stride and first + 2 * stride, as far
  // as the kernel has them. A lone tap goes in the middle, where it leaves both ends at zero.
  struct Triple {
    int64_t first;
    std::array<bool, 3> used;
  };
  struct Part {
    Extent first_tap;
    Triple rows;
    Triple columns;
  };

  static std::vector<Triple> triples_of(const Axis& axis);
  bool reaches(const Triple& triple, int64_t position) const {
    return position == 0 ? triple.used[0] : position < variant_.span() - 1 || triple.used[2];
  }

  const WinogradVariant& variant_;
  int64_t inputs_;
  Extent tap_strides_;  // In a filter.
  Extent strides_;
  std::vector<Part> parts_;
};

}  // namespace fused_quant::convolution
