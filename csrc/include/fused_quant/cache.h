// Plans and packed weights kept between calls, for hosts whose operators have no state.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "fused_quant/boxed.h"

namespace fused_quant {

class CacheStore;

// Every hit is confirmed by the contents of the weights, bias, tables and qparams, so a result
// depends on the present arguments alone. Weights are packed again only if they, their qparams or
// the geometry change. The least recently used go first. Thread-safe.
class Cache {
 public:
  static constexpr size_t kDefaultLimit = size_t{256} << 20U;

  explicit Cache(size_t limit = kDefaultLimit);
  ~Cache();

  // The one that the adapters share. In a forked child it starts empty.
  static Cache& global();

  // As op.plan(arguments, options), but options.weights is ignored. `threads` compare the weights.
  Result<Plan> plan(const Operator& op, std::span<const Argument> arguments,
                    const CallOptions& options = {}, const Threads& threads = {});

  // In bytes. A limit of 0 turns caching off.
  void set_limit(size_t limit);
  size_t limit() const;
  size_t bytes() const;
  void clear();

 private:
  std::unique_ptr<CacheStore> store_;
};

}  // namespace fused_quant
