#include "adapters/torch/scratch.h"

#include <sys/mman.h>

#include <cstdint>
#include <stdexcept>
#include <string>

namespace fused_quant::torch {
namespace {

// Fresh memory costs page faults, so each thread keeps up to this much between calls.
constexpr size_t kKeptBytes = size_t{32} << 20U;
constexpr size_t kHugePage = size_t{2} << 20U;
constexpr size_t kSmallBytes = kHugePage / 8;

}  // namespace

std::span<std::byte> Mapping::reserve(size_t bytes) {
  if (bytes <= usable_.size()) return usable_.first(bytes);
  release();
  const bool huge = bytes > kSmallBytes;
  const size_t usable = huge ? (bytes + kHugePage - 1) / kHugePage * kHugePage : kSmallBytes;
  const size_t length = huge ? usable + kHugePage : usable;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw std::runtime_error("cannot allocate " + std::to_string(bytes) + " bytes");
  }
  mapped_ = {static_cast<std::byte*>(start), length};
  usable_ = mapped_.subspan(huge ? -reinterpret_cast<uintptr_t>(start) % kHugePage : 0, usable);
#ifdef MADV_HUGEPAGE
  if (huge) madvise(usable_.data(), usable, MADV_HUGEPAGE);
#endif
  return usable_.first(bytes);
}

void Mapping::release() {
  if (!mapped_.empty()) munmap(mapped_.data(), mapped_.size());
  mapped_ = usable_ = {};
}

Scratch::Scratch(size_t bytes) {
  thread_local Mapping kept;
  bytes_ = (bytes <= kKeptBytes ? kept : temporary_).reserve(bytes);
}

}  // namespace fused_quant::torch
