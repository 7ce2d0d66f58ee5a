// The cache's memory: weights and plans by key, in order of last use.
#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "fused_quant/convolution.h"

namespace fused_quant {

// Prepared weights, a plan that uses them, or a plan that uses none.
struct Cached {
  std::optional<Weights> weights;
  std::optional<Plan> plan;
};

// A plan keeps its weights' memory alive, so it is held only for as long as they are. Thread-safe;
// the slow work of comparing and packing is the caller's, outside the lock.
class CacheStore {
 public:
  explicit CacheStore(size_t limit) : limit_(limit) {}

  // Empty on a miss.
  Cached find(std::string_view key);
  void put_weights(std::string key, const Weights& weights);
  // `weights_key` is where `cached.weights` were put, if there are any.
  void put_plan(std::string key, Cached cached, std::string_view weights_key);
  // Counts the weights again, since planning packs them.
  void recount(std::string_view weights_key);

  void set_limit(size_t limit);
  size_t limit() const { return limit_; }
  size_t bytes() const { return bytes_; }
  void clear();

 private:
  struct Entry;
  using Position = std::list<Entry>::iterator;
  struct Entry {
    std::string key;
    Cached cached;
    std::optional<Position> weights_entry;
    size_t bytes = 0;
  };

  void insert(Entry entry);
  void touch(Position position);
  void count(Position position);
  void erase(Position position);
  void trim();

  std::mutex mutex_;
  std::list<Entry> entries_;  // Newest first. Weights always come before their plans.
  // Ordered, because comparing long keys stops at the first difference and hashing them does not.
  std::map<std::string_view, Position> index_;
  std::atomic<size_t> limit_;
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace fused_quant
