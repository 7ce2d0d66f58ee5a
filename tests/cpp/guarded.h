// Memory that lies against a protected page, so that a stray access is a crash.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <span>

namespace fused_quant::testing {

class Guarded {
 public:
  static constexpr int kFill = 0xA5;

  // The guard is right after the bytes, or else right before them.
  Guarded(size_t bytes, bool guard_after) : size_(bytes) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t inner = (bytes + page - 1) / page * page;
    mapped_ = inner + 2 * page;
    mapping_ = static_cast<std::byte*>(
        mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(mapping_ + page, inner, PROT_READ | PROT_WRITE);
    data_ = mapping_ + page + (guard_after ? inner - bytes : 0);
    std::memset(data_, kFill, bytes);
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(mapping_, mapped_); }

  std::span<std::byte> bytes() const { return {data_, size_}; }

 private:
  size_t size_;
  size_t mapped_;
  std::byte* mapping_;
  std::byte* data_;
};

}  // namespace fused_quant::testing
