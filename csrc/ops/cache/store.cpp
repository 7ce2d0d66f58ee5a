#include "ops/cache/store.h"

#include <iterator>
#include <utility>

#include "ops/operation.h"

namespace fused_quant {
namespace {

// Dynamic quantization makes a new plan on every call. This stops those from filling the limit.
constexpr size_t kMaxEntries = 2048;
// Allowed for an entry's own bookkeeping and for a plan's small tables.
constexpr size_t kEntryBytes = 4096;

}  // namespace

Cached CacheStore::find(std::string_view key) {
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return {};
  touch(found->second);
  return found->second->cached;
}

void CacheStore::put_weights(std::string key, const Weights& weights) {
  const std::scoped_lock lock(mutex_);
  insert({std::move(key), {weights, std::nullopt}});
}

void CacheStore::put_plan(std::string key, Cached cached, std::string_view weights_key) {
  const std::scoped_lock lock(mutex_);
  std::optional<Position> weights_entry;
  if (cached.weights) {
    const auto found = index_.find(weights_key);
    if (found == index_.end()) return;
    const std::optional<Weights>& held = found->second->cached.weights;
    if (!held || &held->prepared() != &cached.weights->prepared()) return;
    weights_entry = found->second;
  }
  insert({std::move(key), std::move(cached), weights_entry});
}

void CacheStore::recount(std::string_view weights_key) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = index_.find(weights_key); found != index_.end()) count(found->second);
  trim();
}

void CacheStore::set_limit(size_t limit) {
  const std::scoped_lock lock(mutex_);
  limit_ = limit;
  trim();
}

void CacheStore::clear() {
  const std::scoped_lock lock(mutex_);
  index_.clear();
  entries_.clear();
  bytes_ = 0;
}

void CacheStore::insert(Entry entry) {
  if (const auto stale = index_.find(entry.key); stale != index_.end()) erase(stale->second);
  entries_.push_front(std::move(entry));
  const auto position = entries_.begin();
  index_.emplace(position->key, position);
  touch(position);
  count(position);
  trim();
}

void CacheStore::touch(Position position) {
  entries_.splice(entries_.begin(), entries_, position);
  if (const auto weights = position->weights_entry) {
    entries_.splice(entries_.begin(), entries_, *weights);
  }
}

void CacheStore::count(Position position) {
  const auto& [weights, plan] = position->cached;
  bytes_ -= position->bytes;
  // A plan holds its constants in converted form, which is about as much again as its key.
  position->bytes = kEntryBytes + 2 * position->key.capacity();
  if (weights && !plan) position->bytes += weights->bytes();
  if (plan) position->bytes += plan->operation()->table_bytes;
  bytes_ += position->bytes;
  // Too large to keep: it goes by itself, without driving out all the others first.
  if (position->bytes > limit_) erase(position);
}

void CacheStore::erase(Position position) {
  const auto remove = [this](Position doomed) {
    bytes_ -= doomed->bytes;
    index_.erase(doomed->key);
    return entries_.erase(doomed);
  };
  if (!position->cached.plan) {
    for (auto older = std::next(position); older != entries_.end();) {
      older = older->weights_entry == position ? remove(older) : std::next(older);
    }
  }
  remove(position);
}

void CacheStore::trim() {
  while (bytes_ > limit_ || entries_.size() > kMaxEntries) erase(std::prev(entries_.end()));
}

}  // namespace fused_quant
