#include "ops/elementwise/tiling.h"

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/layout.h"
#include "base/tasks.h"
#include "ops/copy.h"

namespace fused_quant {
namespace {

constexpr int64_t kTileElements = 8192;  // Keeps the tiles of three 8-bit tensors in L1.
constexpr int64_t kTransposedRows = 32;  // Enough to fill the tiles of a transposition.
constexpr int64_t kWorthOneCall = 256;   // Shorter rows are faster copied together.
constexpr int64_t kTasksPerWorker = 4;

// The tensor to walk in memory order: the widest one, so that narrower ones are transposed.
size_t leading_tensor(std::span<const Tensor> tensors) {
  size_t lead = 0;
  for (size_t i = 1; i < tensors.size(); ++i) {
    if (element_size(tensors[i].dtype) > element_size(tensors[lead].dtype) &&
        has_distinct_elements(tensors[i])) {
      lead = i;
    }
  }
  return lead;
}

}  // namespace

Tensor broadcast_to(const Tensor& tensor, const Dims& sizes) {
  Tensor view{tensor.dtype, sizes, Dims(sizes.size())};
  const size_t added = sizes.size() - tensor.sizes.size();
  for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
    if (tensor.sizes[axis] != 1) view.strides[added + axis] = tensor.strides[axis];
  }
  return view;
}

Tiling::Tiling(std::span<const Tensor> tensors, double cycles_per_element, Isa isa, int threads)
    : isa_(isa),
      count_(tensors.size()),
      workers_(
          useful_workers(threads, cycles_per_element * static_cast<double>(tensors[0].numel()))),
      tasks_(workers_ == 1 ? 1 : workers_ * kTasksPerWorker) {
  if (tensors[0].numel() == 0) {
    tasks_ = 0;
    return;
  }
  for (size_t i = 0; i < count_; ++i) element_bytes_[i] = element_size(tensors[i].dtype);
  merge_axes(tensors);
  choose_tile(move_transposed_axis_to_rows());
  choose_staging();
  if (worker_bytes_ == 0 && axes_[1].size == 1) {
    axes_[0].tile = round_up(ceil_div(axes_[0].size, tasks_), kCacheLine);
  }
  for (Axis& axis : axes_) {
    axis.tiles = ceil_div(axis.size, axis.tile);
    tiles_ *= axis.tiles;
  }
  tasks_ = std::min(tasks_, tiles_);
}

void Tiling::merge_axes(std::span<const Tensor> tensors) {
  std::vector<Axis> axes;
  for (int64_t index = 0; index < tensors[0].rank(); ++index) {
    Axis axis{tensors[0].sizes[index]};
    for (size_t i = 0; i < count_; ++i)
      axis.strides[i] = tensors[i].strides[index] * element_bytes_[i];
    if (axis.size > 1) axes.push_back(axis);
  }
  const size_t lead = leading_tensor(tensors);
  std::ranges::sort(axes, {}, [lead](const Axis& axis) { return std::abs(axis.strides[lead]); });
  const auto continues = [](const Axis& outer, const Axis& inner) {
    return std::ranges::equal(outer.strides, inner.strides, [&](int64_t step, int64_t stride) {
      return step == stride * inner.size;
    });
  };
  for (const Axis& axis : axes) {
    if (!axes_.empty() && continues(axis, axes_.back())) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, element_bytes_});
  if (axes_.size() == 1) axes_.emplace_back();
}

bool Tiling::move_transposed_axis_to_rows() {
  for (size_t i = 0; i < count_; ++i) {
    if (std::abs(axes_[0].strides[i]) <= element_bytes_[i]) continue;
    const auto adjacent = std::ranges::find(axes_, element_bytes_[i],
                                            [i](const Axis& axis) { return axis.strides[i]; });
    if (adjacent == axes_.end()) continue;
    std::rotate(axes_.begin() + 1, adjacent, adjacent + 1);
    return true;
  }
  return false;
}

void Tiling::choose_tile(bool transposes) {
  Axis& columns = axes_[0];
  Axis& rows = axes_[1];
  const int64_t widest = kTileElements / (transposes ? std::min(rows.size, kTransposedRows) : 1);
  const int64_t even_share = ceil_div(columns.size, ceil_div(columns.size, widest));
  columns.tile = std::min(columns.size, round_up(even_share, kCacheLine));
  int64_t height = std::max<int64_t>(kTileElements / columns.tile, 1);
  // Rows in multiples of 16 fill whole transposed tiles, and often whole registers.
  if (height > 8) height = round_up(height, 16);
  rows.tile = std::min(rows.size, height);
}

void Tiling::choose_staging() {
  const Axis& columns = axes_[0];
  const Axis& rows = axes_[1];
  const auto has_runs = [&](size_t i) { return columns.strides[i] == element_bytes_[i]; };
  const auto is_one_run = [&](size_t i) {
    return has_runs(i) && (rows.tile == 1 || rows.strides[i] == columns.tile * element_bytes_[i]);
  };
  // A tensor that repeats on every row is cheap to stage, since later tiles reuse the copy.
  for (size_t i = 0; i < count_ && columns.tile >= kWorthOneCall; ++i) {
    row_by_row_ = row_by_row_ || (has_runs(i) && !is_one_run(i) && rows.strides[i] != 0);
  }
  WorkspaceLayout layout;
  for (size_t i = 0; i < count_; ++i) {
    // The last tile across is narrower than the others, and so no longer one run.
    const bool whole_rows = rows.tile == 1 || columns.tile == columns.size;
    staged_[i] = row_by_row_ ? !has_runs(i) : !(is_one_run(i) && whole_rows);
    if (staged_[i])
      staging_offsets_[i] = layout.reserve(rows.tile * columns.tile * element_bytes_[i]);
  }
  worker_bytes_ = layout.size();
}

int64_t Tiling::period(size_t tensor) const {
  if (axes_.empty() || axes_[1].strides[tensor] != 0) return 0;
  if (axes_[0].strides[tensor] == 0) return 1;
  return axes_[0].tiles == 1 && axes_[1].tile > 1 && !row_by_row_ ? axes_[0].size : 0;
}

void Tiling::run(const Job& job, std::byte* workspace, const Threads& threads) const {
  for_each_task(threads, workers_, tasks_, [&](int64_t task, int worker) {
    Tile previous;
    for (int64_t index = tiles_ * task / tasks_; index < tiles_ * (task + 1) / tasks_; ++index) {
      const Tile tile = tile_at(job.data, index);
      run_tile(job, tile, previous, workspace + worker * worker_bytes_);
      previous = tile;
    }
  });
}

Tiling::Tile Tiling::tile_at(const Pointers& data, int64_t index) const {
  Tile tile{data};
  for (size_t position = 0; position < axes_.size(); ++position) {
    const Axis& axis = axes_[position];
    const int64_t start = index % axis.tiles * axis.tile;
    index /= axis.tiles;
    for (size_t i = 0; i < count_; ++i) tile.data[i] += start * axis.strides[i];
    if (position < 2)
      (position == 0 ? tile.columns : tile.rows) = std::min(axis.tile, axis.size - start);
  }
  return tile;
}

void Tiling::run_tile(const Job& job, const Tile& tile, const Tile& previous,
                      std::byte* staging) const {
  const PerTensor& column_strides = axes_[0].strides;
  PerTensor row_strides = axes_[1].strides;
  Pointers run = tile.data;
  for (size_t i = 0; i < count_; ++i) {
    if (!staged_[i]) continue;
    const int64_t element = element_bytes_[i];
    run[i] = staging + staging_offsets_[i];
    row_strides[i] = tile.columns * element;
    const bool still_there = tile.data[i] == previous.data[i] && tile.columns == previous.columns &&
                             tile.rows <= previous.rows;
    if (i == 0 || still_there) continue;
    copy_box(isa_,
             {{{tile.columns, column_strides[i], element},
               {tile.rows, axes_[1].strides[i], row_strides[i]}}},
             element, tile.data[i], run[i]);
  }

  if (row_by_row_) {
    for (int64_t row = 0; row < tile.rows; ++row) {
      Pointers line{};
      for (size_t i = 0; i < count_; ++i) line[i] = run[i] + row * row_strides[i];
      job.function(job.body, line, tile.columns);
    }
  } else {
    job.function(job.body, run, tile.rows * tile.columns);
  }

  if (staged_[0]) {
    copy_box(isa_,
             {{{tile.columns, element_bytes_[0], column_strides[0]},
               {tile.rows, row_strides[0], axes_[1].strides[0]}}},
             element_bytes_[0], run[0], tile.data[0]);
  }
}

}  // namespace fused_quant
