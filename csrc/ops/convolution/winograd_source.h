// Where Winograd's input transform finds its pixels: in the input if it can read whole vectors of
// channels there, and otherwise in a staged copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/convolution/table.h"
#include "ops/convolution/stager.h"

namespace fused_quant::convolution {

class WinogradSource {
 public:
  // For boxes of up to `largest_box` outputs, and a kernel that reads `lanes` * 2 channels at once.
  WinogradSource(const Problem& problem, const StagedForm& form, const Extent& largest_box,
                 int64_t lanes);

  const std::optional<Stager>& stager() const { return stager_; }

  // Stages a box if need be. Returns a job with the channels and their coding filled in.
  kernels::WinogradInputJob open(Isa isa, const std::byte* input, const Box& box,
                                 std::byte* staged) const;
  // Fills in the pixels of a run of tiles from output `first` of that box, as seen from `tap`.
  // Tiles may overhang the box's window. What lies there counts as padding, and is never read.
  void locate(const std::byte* input, const Box& box, const std::byte* staged, const Extent& first,
              const Extent& tap, int64_t tile, kernels::WinogradInputJob& job) const;

 private:
  const Problem& problem_;
  const StagedForm& form_;
  std::optional<Stager> stager_;
};

}  // namespace fused_quant::convolution
