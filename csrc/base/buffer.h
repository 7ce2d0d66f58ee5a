// Heap memory whose size depends on the caller's data, so that running out is a Status.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace fused_quant {

// No tensor, buffer or workspace is larger than this. It leaves 15 bits of room in offsets.
constexpr int64_t kMaxBytes = int64_t{1} << 48;

// A zeroed, cache-aligned array.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;

  static Result<Buffer> allocate(int64_t count) {
    const int64_t bytes = saturating_mul(count, sizeof(T));
    Buffer buffer;
    // calloc gets large blocks from the system already zeroed, and refuses huge ones at once.
    if (bytes <= kMaxBytes) buffer.block_.reset(std::calloc(bytes + kCacheLine, 1));
    FQ_REQUIRE_AS(out_of_memory, buffer.block_, "cannot allocate ", bytes, " bytes");
    buffer.size_ = count;
    return buffer;
  }

  T* data() const {
    auto* start = static_cast<char*>(block_.get());
    return reinterpret_cast<T*>(start + (-reinterpret_cast<uintptr_t>(start) % kCacheLine));
  }
  int64_t size() const { return size_; }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  std::unique_ptr<void, Free> block_;
  int64_t size_ = 0;
};

// Hands out cache-aligned offsets into a workspace.
class WorkspaceLayout {
 public:
  int64_t reserve(int64_t bytes) {
    const int64_t offset = size_;
    // Past kMaxBytes the exact figure no longer matters: the plan is refused.
    size_ += round_up(bytes > kMaxBytes ? kMaxBytes + 1 : bytes, kCacheLine);
    return offset;
  }
  int64_t size() const { return size_; }

 private:
  int64_t size_ = 0;
};

}  // namespace fused_quant
