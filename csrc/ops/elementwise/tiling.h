// Presents tensors of the same sizes and any strides to a kernel as runs of adjacent elements.
//
// The tensors are cut into tiles of rows and columns. A tensor whose part of a tile is not already
// such a run, because it is sliced, transposed or broadcast, goes through the workspace.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fused_quant/plan.h"

namespace fused_quant {

class Tiling {
 public:
  // Three tensors, each with per-axis scales and zero points.
  static constexpr size_t kMaxTensors = 9;
  using Pointers = std::array<std::byte*, kMaxTensors>;

  // Inputs and the output share one array. Only its first entry is ever written through.
  static std::byte* pointer(const void* data) {
    return static_cast<std::byte*>(const_cast<void*>(data));
  }

  // The first tensor is written, and the others are read.
  Tiling(std::span<const Tensor> tensors, double cycles_per_element, Isa isa, int threads);

  int64_t workspace_bytes() const { return workers_ * worker_bytes_; }

  // After how many elements a tensor's values repeat in every run, or 0 if they may not.
  int64_t period(size_t tensor) const;

  // Calls body(pointers, count) on runs that together cover the tensors, which start at `data`.
  template <class Body>
  void for_each_run(const Pointers& data, std::byte* workspace, const Threads& threads,
                    const Body& body) const {
    const RunFunction function = [](const void* erased, const Pointers& run, int64_t count) {
      (*static_cast<const Body*>(erased))(run, count);
    };
    run({data, function, &body}, workspace, threads);
  }

 private:
  using RunFunction = void (*)(const void* body, const Pointers& run, int64_t count);
  using PerTensor = std::array<int64_t, kMaxTensors>;

  struct Job {
    const Pointers& data;
    RunFunction function;
    const void* body;
  };
  struct Axis {
    int64_t size = 1;
    PerTensor strides{};  // In bytes.
    int64_t tile = 1;     // How much of the axis one tile takes.
    int64_t tiles = 1;
  };
  struct Tile {
    Pointers data{};
    int64_t columns = 0;
    int64_t rows = 0;
  };

  void merge_axes(std::span<const Tensor> tensors);
  bool move_transposed_axis_to_rows();
  void choose_tile(bool transposes);
  void choose_staging();
  void run(const Job& job, std::byte* workspace, const Threads& threads) const;
  Tile tile_at(const Pointers& data, int64_t index) const;
  void run_tile(const Job& job, const Tile& tile, const Tile& previous, std::byte* staging) const;

  Isa isa_;
  size_t count_;
  PerTensor element_bytes_{};
  std::vector<Axis> axes_;  // Columns, rows, then the rest.
  bool row_by_row_ = false;
  std::array<bool, kMaxTensors> staged_{};
  PerTensor staging_offsets_{};
  int64_t worker_bytes_ = 0;
  int workers_;
  int64_t tasks_;
  int64_t tiles_ = 1;
};

// A view with the given sizes, which repeats `tensor` along its new axes and those of size 1.
Tensor broadcast_to(const Tensor& tensor, const Dims& sizes);

}  // namespace fused_quant
