// Running a chosen algorithm: tasks, threads, planar outputs, and the maps folded into it.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "ops/convolution/choose.h"
#include "ops/operation.h"

namespace fused_quant::convolution {

class Driver final : public Operation {
 public:
  static constexpr size_t kMostInputs = 4;

  // The memory of a run, by value so that it reaches another core in one move.
  struct Memory {
    explicit Memory(const Arguments& arguments);

    std::array<const std::byte*, kMostInputs> inputs{};
    std::byte* output;
    std::byte* workspace;
  };

  // The algorithm's problem describes the first operand and the output.
  Driver(Choice choice, Epilogue epilogue, std::vector<Tensor> operands, Tensor output);

  const Problem& problem() const { return choice_.algorithm->problem(); }
  const Tiling& tiling() const { return choice_.tiling; }
  int64_t worker_bytes() const { return worker_bytes_; }

  Status run(const Arguments& arguments, const Threads& threads) const override;
  // Makes all channels of some outputs on this thread, with one worker's share of workspace.
  // `last_size` is that of the last box that the share was used for, or zeros.
  void run_region(const Memory& memory, const Box& region, Extent& last_size) const;

  const Driver* driver() const override { return this; }
  std::shared_ptr<const Operation> followed_by(const Operation& next,
                                               size_t position) const override;
  // As followed_by, if `next` is a ByteMap.
  std::optional<Driver> with_map(const Operation& next, size_t position) const;

 private:
  struct Follower {
    std::shared_ptr<const ByteMap> map;
    size_t other;  // The input that it also reads, or 0 if it is unary.
    bool other_first;
  };
  // A box, and one of some parts of its panels.
  struct Piece {
    Box box;
    int64_t part;
    int64_t parts;
    bool new_box;
  };

  void run_piece(const Memory& memory, std::byte* share, const Piece& piece,
                 Extent& last_size) const;
  void apply_followers(const Memory& memory, const Box& box, ChannelRange channels) const;

  Choice choice_;
  std::shared_ptr<const Epilogue> epilogue_;
  size_t operands_;  // Any further inputs are the followers'.
  std::vector<Follower> followers_;
  Extent band_strides_{};
  // Places in each worker's share of the workspace.
  int64_t scratch_;
  int64_t epilogue_scratch_;
  int64_t band_ = -1;  // A planar output's box, if it is to be transposed.
  int64_t worker_bytes_;
};

}  // namespace fused_quant::convolution
