// Running a chosen algorithm: tasks, threads, planar outputs, and the maps folded into it.
#pragma once

#include <memory>
#include <vector>

#include "ops/convolution/choose.h"
#include "ops/operation.h"

namespace fused_quant::convolution {

class Driver final : public Operation {
 public:
  // The algorithm's problem describes the first operand and the output.
  Driver(Choice choice, Epilogue epilogue, std::vector<Tensor> operands, Tensor output);

  Status run(const Arguments& arguments, const Threads& threads) const override;
  std::shared_ptr<const Operation> followed_by(const Operation& next,
                                               size_t position) const override;

 private:
  struct Follower {
    std::shared_ptr<const ByteMap> map;
    size_t other;  // The input that it also reads, or 0 if it is unary.
    bool other_first;
  };
  struct Worker;

  void run_task(const Arguments& arguments, int64_t index, Worker& worker) const;
  void apply_followers(const Arguments& arguments, const Box& box, ChannelRange channels) const;

  Choice choice_;
  std::shared_ptr<const Epilogue> epilogue_;
  size_t operands_;  // Any further inputs are the followers'.
  std::vector<Follower> followers_;
  Extent band_strides_{};
  // Places in each worker's share of the workspace.
  int64_t scratch_;
  int64_t epilogue_scratch_;
  int64_t band_ = 0;  // A planar output's box, before it is transposed.
  int64_t worker_bytes_;
};

}  // namespace fused_quant::convolution
