// Workspace for the calls that one thread makes.
#pragma once

#include <cstddef>
#include <span>

namespace fused_quant::torch {

// Memory straight from the system, in huge pages if it is large. Those take fewer faults and TLB
// entries, and spread evenly over the sets of the L2 cache.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { release(); }

  // Throws std::runtime_error if there is not enough memory. Earlier contents are lost.
  std::span<std::byte> reserve(size_t bytes);

 private:
  void release();

  std::span<std::byte> mapped_;
  std::span<std::byte> usable_;
};

// Lasts for one call. Every call of a thread gets the same memory, which is thus likely in cache,
// unless it asks for more than is worth keeping.
class Scratch {
 public:
  explicit Scratch(size_t bytes);

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  Mapping temporary_;
  std::span<std::byte> bytes_;
};

}  // namespace fused_quant::torch
