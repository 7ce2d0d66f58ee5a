#include "ops/copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/tasks.h"
#include "targets/dispatch.h"

namespace fused_quant {
namespace {

using kernels::CopyKernels;
using kernels::CopyPlane;

// A box with no axis of size 1 and none that continues another, the destination's innermost first.
struct MergedBox {
  explicit MergedBox(const CopyBox& box) {
    for (const CopyAxis& axis : box) {
      if (axis.size != 1) insert(axis);
    }
    for (int i = count - 1; i > 0; --i) {
      CopyAxis& inner = axes[i - 1];
      if (axes[i].source_stride == inner.size * inner.source_stride &&
          axes[i].destination_stride == inner.size * inner.destination_stride) {
        inner.size *= take(i).size;
      }
    }
  }

  // Removes an axis. Past the last one, gives an axis of size 1.
  CopyAxis take(int index) {
    if (index >= count) return {};
    const CopyAxis taken = axes[index];
    for (int i = index + 1; i < count; ++i) axes[i - 1] = axes[i];
    axes[--count] = {};
    return taken;
  }

  CopyBox axes;
  int count = 0;

 private:
  void insert(const CopyAxis& axis) {
    int i = count++;
    for (; i > 0 && std::abs(axes[i - 1].destination_stride) > std::abs(axis.destination_stride);
         --i) {
      axes[i] = axes[i - 1];
    }
    axes[i] = axis;
  }
};

// One kernel call, repeated over the other axes.
class BoxCopier {
 public:
  BoxCopier(const CopyKernels& kernels, const CopyBox& box, int64_t element_bytes)
      : rest_(box), function_(kernels.runs) {
    int64_t item = element_bytes;
    if (rest_.axes[0].source_stride == item && rest_.axes[0].destination_stride == item) {
      item *= rest_.take(0).size;
    }
    const CopyAxis inner = rest_.take(0);
    int outer = 0;
    if (inner.destination_stride == item && item <= 8 && (item & (item - 1)) == 0) {
      int adjacent = 0;
      while (adjacent < rest_.count && rest_.axes[adjacent].source_stride != item) ++adjacent;
      const bool can_transpose = adjacent < rest_.count;
      if (inner.source_stride == 0 && (!can_transpose || inner.size > kMostPlanes)) {
        function_ = kernels.fill;
      } else if (can_transpose) {
        function_ = kernels.transpose;
        outer = adjacent;
      }
    }
    plane_ = {item, inner, rest_.take(outer)};
  }

  void copy(const std::byte* source, std::byte* destination) const {
    copy(rest_.count, source, destination);
  }

 private:
  // Up to this many repeats of each item are faster as interleaved planes than as fills.
  static constexpr int64_t kMostPlanes = 4;

  void copy(int axes, const std::byte* source, std::byte* destination) const {
    if (axes == 0) return function_(plane_, source, destination);
    const CopyAxis& axis = rest_.axes[axes - 1];
    for (int64_t i = 0; i < axis.size; ++i) {
      copy(axes - 1, source + i * axis.source_stride, destination + i * axis.destination_stride);
    }
  }

  MergedBox rest_;
  CopyKernels::Function function_;
  CopyPlane plane_{};
};

CopyBox box_between(const Tensor& from, const Tensor& to) {
  const int64_t element = element_size(to.dtype);
  CopyBox box;
  for (int64_t axis = 0; axis < to.rank(); ++axis) {
    box[axis] = {to.sizes[axis], from.strides[axis] * element, to.strides[axis] * element};
  }
  return box;
}

class Copy final : public Operation {
 public:
  Copy(const Tensor& from, const Tensor& to, Isa isa, int threads)
      : isa_(isa),
        element_bytes_(element_size(to.dtype)),
        box_(MergedBox(box_between(from, to)).axes) {
    inputs = {from};
    outputs = {to};
    kernel = join("copy/", name(isa));
    workers_ = useful_workers(threads, static_cast<double>(to.numel() * element_bytes_) / 16);
    // The outermost axis that can be shared out evenly, or else the longest.
    const int64_t plenty = int64_t{16} * workers_;
    for (int axis = 1; axis < kMaxRank; ++axis) {
      if (box_[axis].size >= std::min(plenty, box_[split_].size)) split_ = axis;
    }
  }

  // Reads this element in place of an input.
  void hold(const void* element) {
    std::memcpy(held_.data(), element, element_bytes_);
    inputs.clear();
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    const auto* source =
        inputs.empty() ? held_.data() : static_cast<const std::byte*>(arguments.inputs[0]);
    auto* destination = static_cast<std::byte*>(arguments.outputs[0]);
    const CopyAxis& axis = box_[split_];
    const int64_t share = std::max<int64_t>(1, ceil_div(axis.size, workers_));
    for_each_task(threads, workers_, ceil_div(axis.size, share), [&](int64_t task, int) {
      const int64_t start = task * share;
      CopyBox part = box_;
      part[split_].size = std::min(share, axis.size - start);
      copy_box(isa_, part, element_bytes_, source + start * axis.source_stride,
               destination + start * axis.destination_stride);
    });
    return {};
  }

 private:
  Isa isa_;
  int64_t element_bytes_;
  CopyBox box_;
  int workers_ = 1;
  int split_ = 0;
  std::array<std::byte, sizeof(int64_t)> held_{};
};

}  // namespace

void copy_box(Isa isa, const CopyBox& box, int64_t element_bytes, const std::byte* source,
              std::byte* destination) {
  if (std::ranges::any_of(box, [](const CopyAxis& axis) { return axis.size == 0; })) return;
  BoxCopier(targets::kernels_for<CopyKernels>(isa), box, element_bytes).copy(source, destination);
}

std::shared_ptr<Operation> make_copy(const Tensor& from, const Tensor& to, Isa isa, int threads) {
  return std::make_shared<Copy>(from, to, isa, threads);
}

std::shared_ptr<const Operation> make_fill(const void* element, const Tensor& to, Isa isa,
                                           int threads) {
  auto fill =
      std::make_shared<Copy>(Tensor{to.dtype, to.sizes, Dims(to.sizes.size())}, to, isa, threads);
  fill->hold(element);
  return fill;
}

}  // namespace fused_quant
