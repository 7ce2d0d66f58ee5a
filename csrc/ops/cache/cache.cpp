#include "fused_quant/cache.h"

#include <pthread.h>

#include <utility>

#include "base/errors.h"
#include "ops/cache/keys.h"
#include "ops/cache/store.h"
#include "ops/convolution/weights.h"

namespace fused_quant {
namespace {

// Serves the making of one plan, and remembers which weights that took.
class CheckedWeights final : public WeightStore {
 public:
  CheckedWeights(CacheStore& store, const Threads& threads) : store_(store), threads_(threads) {}

  Result<Weights> get(const Operand& weight, const ConvolutionOptions& options) override {
    key_ = weights_key(weight, options);
    served_ = store_.find(key_).weights;
    if (served_ && served_->matches(weight.tensor, threads_)) return *served_;
    FQ_ASSIGN(const Weights prepared, Weights::prepare(weight, options));
    store_.put_weights(key_, prepared);
    served_ = prepared;
    return prepared;
  }

  const std::string& key() const { return key_; }
  const std::optional<Weights>& served() const { return served_; }

 private:
  CacheStore& store_;
  const Threads& threads_;
  std::string key_;
  std::optional<Weights> served_;
};

}  // namespace

Cache::Cache(size_t limit) : store_(std::make_unique<CacheStore>(limit)) {}

Cache::~Cache() = default;

Cache& Cache::global() {
  // Never destroyed, since other threads may still be calling while the process exits.
  static Cache* const kGlobal = [] {
    // Threads that a child does not inherit may hold locks in the store and in its weights, so
    // the child abandons them all.
    pthread_atfork(nullptr, nullptr, [] {
      std::unique_ptr<CacheStore>& store = global().store_;
      store = std::make_unique<CacheStore>(store.release()->limit());
    });
    return new Cache();
  }();
  return *kGlobal;
}

Result<Plan> Cache::plan(const Operator& op, std::span<const Argument> arguments,
                         const CallOptions& options, const Threads& threads) {
  std::optional<std::string> key = plan_key(op, arguments, options);
  if (key) {
    auto [weights, plan] = store_->find(*key);
    // The key holds the argument's address and layout, so the view that the operator took of it
    // last time is a view of it now.
    const auto unchanged = [&](const Weights& held) {
      return held.matches(held.prepared().original, threads);
    };
    if (plan && (!weights || unchanged(*weights))) return *std::move(plan);
  }
  CheckedWeights weights(*store_, threads);
  Result<Plan> plan = op.plan(arguments, {options.plan, options.out_strides, &weights});
  store_->recount(weights.key());
  if (plan.ok() && key) store_->put_plan(*std::move(key), {weights.served(), *plan}, weights.key());
  return plan;
}

void Cache::set_limit(size_t limit) { store_->set_limit(limit); }

size_t Cache::limit() const { return store_->limit(); }

size_t Cache::bytes() const { return store_->bytes(); }

void Cache::clear() { store_->clear(); }

}  // namespace fused_quant
