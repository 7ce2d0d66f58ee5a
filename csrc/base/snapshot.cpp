#include "base/snapshot.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/layout.h"
#include "base/tasks.h"

namespace fused_quant {
namespace {

constexpr int64_t kLongestRun = 1 << 15;
constexpr double kBytesPerCycle = 16;

// A tensor as numbered runs of adjacent bytes, in the order of its strides.
class Runs {
 public:
  explicit Runs(const Tensor& tensor)
      : order_(tensor.rank()), element_(element_size(tensor.dtype)) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(
        order_, {}, [&](int64_t axis) { return std::pair(-std::abs(tensor.strides[axis]), axis); });
    outer_ = permuted(tensor, order_);
    int64_t length = 1;
    while (outer_.rank() > 0 && (outer_.strides.back() == length || outer_.sizes.back() == 1)) {
      length *= outer_.sizes.back();
      outer_.sizes.pop_back();
      outer_.strides.pop_back();
    }
    row_bytes_ = length * element_;
  }

  const Dims& order() const { return order_; }
  int64_t count() const { return outer_.numel() * ceil_div(row_bytes_, kLongestRun); }

  // Calls body(bytes in the tensor, offset in a snapshot, length).
  template <class Body>
  void visit(int64_t run, const Body& body) const {
    const int64_t pieces = ceil_div(row_bytes_, kLongestRun);
    const int64_t start = run % pieces * kLongestRun;
    int64_t offset = 0;
    for (int64_t axis = outer_.rank(), rest = run / pieces; axis-- > 0;
         rest /= outer_.sizes[axis]) {
      offset += rest % outer_.sizes[axis] * outer_.strides[axis];
    }
    body(static_cast<const std::byte*>(outer_.data) + offset * element_ + start,
         run / pieces * row_bytes_ + start, std::min(kLongestRun, row_bytes_ - start));
  }

 private:
  Dims order_;
  int64_t element_;
  Tensor outer_;
  int64_t row_bytes_;
};

}  // namespace

Tensor snapshot(const Tensor& tensor, std::byte* memory) {
  const Runs runs(tensor);
  for (int64_t run = 0, count = runs.count(); run < count; ++run) {
    runs.visit(run, [&](const std::byte* bytes, int64_t offset, int64_t length) {
      std::memcpy(memory + offset, bytes, length);
    });
  }
  Tensor copy{tensor.dtype, tensor.sizes, tensor.strides, memory};
  const Dims dense = contiguous_strides(permuted(tensor, runs.order()).sizes);
  for (size_t i = 0; i < dense.size(); ++i) copy.strides[runs.order()[i]] = dense[i];
  return copy;
}

bool matches_snapshot(const Tensor& tensor, const std::byte* memory, const Threads& threads) {
  const Runs runs(tensor);
  const auto total = static_cast<double>(tensor.numel() * element_size(tensor.dtype));
  std::atomic<bool> same = true;
  const int workers = useful_workers(threads.count, total / kBytesPerCycle);
  for_each_task(threads, workers, runs.count(), [&](int64_t run, int /*worker*/) {
    runs.visit(run, [&](const std::byte* bytes, int64_t offset, int64_t length) {
      if (std::memcmp(memory + offset, bytes, length) != 0) same = false;
    });
  });
  return same;
}

}  // namespace fused_quant
