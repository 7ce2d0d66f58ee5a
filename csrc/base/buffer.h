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

struct FreeBlock {
  void operator()(void* block) const { std::free(block); }
};

struct AlignedBlock {
  std::unique_ptr<void, FreeBlock> owner;
  void* start = nullptr;
};

// Zeroed and cache-aligned, in huge pages if it is large and the system has them.
Result<AlignedBlock> allocate_block(int64_t bytes);

// Such a block as an array.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;

  static Result<Buffer> allocate(int64_t count) {
    Buffer buffer;
    FQ_ASSIGN(buffer.block_, allocate_block(saturating_mul(count, sizeof(T))));
    buffer.size_ = count;
    return buffer;
  }

  T* data() const { return static_cast<T*>(block_.start); }
  int64_t size() const { return size_; }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  AlignedBlock block_;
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
