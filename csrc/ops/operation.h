// What stands behind a Plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fused_quant/plan.h"

namespace fused_quant {

namespace convolution {
class Driver;
}

// The memory of one run, already checked.
struct Arguments {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  std::byte* workspace;  // Cache-aligned, with unspecified contents.
};

// An elementwise operator on 8-bit values, in a form that the producer of its input can apply to
// results that are still in cache.
class ByteMap {
 public:
  virtual ~ByteMap() = default;
  // Over `count` adjacent elements. `out` may be either input; a unary map ignores `second`.
  virtual void apply(const std::byte* first, const std::byte* second, std::byte* out,
                     int64_t count) const = 0;
};

class Operation {
 public:
  virtual ~Operation() = default;

  // Not called if the only output is empty. Fails only on bad contents, such as indices.
  virtual Status run(const Arguments& arguments, const Threads& threads) const = 0;

  // Non-null if this is such a map, with one or two inputs of the output's sizes.
  virtual std::shared_ptr<const ByteMap> byte_map() const { return nullptr; }

  // Non-null if this is one run of a convolution algorithm.
  virtual const convolution::Driver* driver() const { return nullptr; }

  // One operation that does this one's work and then `next`'s, or null if there is none or it
  // would be no faster. This one's output is next.inputs[position], and nothing else reads it.
  // The result takes this one's inputs and then next's other ones, and gives next's outputs.
  virtual std::shared_ptr<const Operation> followed_by(const Operation& /*next*/,
                                                       size_t /*position*/) const {
    return nullptr;
  }

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::string kernel;
  int64_t workspace_bytes = 0;
  int64_t table_bytes = 0;  // Of any large tables that it holds, apart from weights.
};

// The last step of planning: refuses an impossible workspace.
Result<Plan> make_plan(std::shared_ptr<const Operation> operation);

}  // namespace fused_quant
