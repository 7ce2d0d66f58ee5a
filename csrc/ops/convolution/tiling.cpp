#include "ops/convolution/tiling.h"

#include <algorithm>

#include "base/tasks.h"

namespace fused_quant::convolution {
namespace {

// No cache holds more, and it keeps the sizes tried far from overflow.
constexpr int64_t kMostBoxPixels = 1 << 16;
constexpr double kTaskCycles = 150;
// In a whole model a layer's weights start outside the core's own caches. If they are small
// enough, they stay there for its later boxes.
constexpr double kCachedWeightBytes = 400 << 10;
constexpr double kColdBytesPerCycle = 12;
constexpr double kWarmBytesPerCycle = 24;
// Layers this large drive each other out of the last-level cache too.
constexpr double kLastLevelWeightBytes = 6 << 20;
constexpr double kMemoryBytesPerCycle = 5;
// The share of the shorter of loading and multiplying that the longer fails to hide.
constexpr double kExposed = 0.3;

// Layers that are split by pixels pass them on within each core. One that is split by channels
// moves its input and its output between cores, which is slow.
constexpr double kCyclesPerMovedByte = 0.5;
constexpr double kCyclesPerTransposedByte = 0.1;
// In a whole model the threads are awake, and each already holds its share of the input.
constexpr double kModelEagerness = 3;

// The size, in whole granules, that cuts `length` into at most `count` boxes most evenly.
int64_t even_size(int64_t length, int64_t count, int64_t granule) {
  return std::min(length, round_up(ceil_div(length, count), granule));
}

// Grows the box along one axis as far as the cache allows, but no further than `limit`.
void grow(const Algorithm& algorithm, int axis, int64_t limit, Extent& box) {
  const int64_t length = algorithm.problem().axes[axis].output;
  const int64_t granule = algorithm.granule()[axis];
  int64_t fits = ceil_div(box[axis], granule);
  int64_t too_many =
      ceil_div(std::min({length, limit, kMostBoxPixels / (volume(box) / box[axis])}), granule) + 1;
  for (int64_t middle = too_many - 1; middle > fits; middle = (fits + too_many) / 2) {
    box[axis] = std::min(length, middle * granule);
    (algorithm.cache_share(box) <= 1 ? fits : too_many) = middle;
  }
  box[axis] = even_size(length, ceil_div(length, fits * granule), granule);
}

Extent largest_box(const Algorithm& algorithm) {
  const Problem& problem = algorithm.problem();
  const Extent lengths = problem.along(&Axis::output);
  Extent box = algorithm.granule();
  for (int axis = 0; axis < kAxes; ++axis) box[axis] = std::min(box[axis], lengths[axis]);
  // A few rows come before a whole one, so that most staged rows serve several outputs.
  const Axis& rows = problem.axes[kRows];
  if (rows.kernel > 1) {
    grow(algorithm, kColumns, 16, box);
    grow(algorithm, kRows, 2 * ceil_div(rows.window(1) - 1, rows.stride), box);
  }
  for (int axis = kAxes; axis-- > 0;) {
    grow(algorithm, axis, lengths[axis], box);
    if (box[axis] < lengths[axis]) break;
  }
  return box;
}

// Makes the box smaller along the outermost axis that allows it.
bool shrink(const Algorithm& algorithm, Extent& box) {
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t granule = algorithm.granule()[axis];
    if (box[axis] <= granule) continue;
    const int64_t length = algorithm.problem().axes[axis].output;
    box[axis] =
        even_size(length, ceil_div(length, round_up(box[axis], granule) - granule), granule);
    return true;
  }
  return false;
}

// The nearest box that gives each worker the same pixels to within a few, whatever the granule.
Extent balanced(const Algorithm& algorithm, Extent box, int workers) {
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t length = algorithm.problem().axes[axis].output;
    if (length == 1) continue;
    box[axis] = ceil_div(length, round_up(ceil_div(length, box[axis]), workers));
    break;
  }
  return box;
}

// A box as tall as one worker's rows, and as wide as the cache then allows.
Extent upright(const Algorithm& algorithm, int workers) {
  const Extent lengths = algorithm.problem().along(&Axis::output);
  const Extent granule = algorithm.granule();
  Extent box = {1, 1, even_size(lengths[kRows], workers, granule[kRows]),
                std::min(granule[kColumns], lengths[kColumns])};
  if (volume(box) < kMostBoxPixels) grow(algorithm, kColumns, lengths[kColumns], box);
  return box;
}

// What a task spends on moving its pixels between cores, and on transposing its results.
double moving_cycles(const Algorithm& algorithm, const Extent& box, int64_t splits) {
  const Problem& problem = algorithm.problem();
  const auto read =
      static_cast<double>(problem.channels.inputs() * element_size(problem.input.dtype));
  const auto written =
      static_cast<double>(problem.channels.outputs() * element_size(problem.output.dtype));
  const bool transposes = problem.planar_output() && !algorithm.writes_planes();
  const double pixel = (splits > 1 ? kCyclesPerMovedByte * (read + written) : 0) +
                       (transposes ? kCyclesPerTransposedByte * written : 0);
  return pixel * static_cast<double>(volume(box)) / static_cast<double>(splits);
}

Tiling evaluate(const Algorithm& algorithm, const Extent& box, const BoxCost& cost, int64_t splits,
                int workers, bool whole_model) {
  Tiling tiling{.box = box, .splits = splits, .workers = workers};
  double fullness = 1;
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t length = algorithm.problem().axes[axis].output;
    const int64_t granule = std::min(algorithm.granule()[axis], box[axis]);
    tiling.boxes[axis] = ceil_div(length, box[axis]);
    fullness *= static_cast<double>(round_up(length, granule)) /
                static_cast<double>(tiling.boxes[axis] * round_up(box[axis], granule));
  }
  // Short boxes at the edges help only where a worker has others to average them with.
  const auto rounds = static_cast<double>(ceil_div(tiling.tasks(), workers));
  const double boxes = 1 + (rounds - 1) * fullness;
  const auto panels = static_cast<double>(ceil_div(algorithm.panels().count(), splits));
  const double weights = panels * cost.panel_bytes;
  const double multiplying = boxes * panels * cost.panel;
  const bool evicted = whole_model && weights * static_cast<double>(splits) > kLastLevelWeightBytes;
  const double reloading =
      weights > kCachedWeightBytes ? (rounds - 1) * weights / kWarmBytesPerCycle : 0;
  const double loading =
      weights / (evicted ? kMemoryBytesPerCycle : kColdBytesPerCycle) + reloading;
  tiling.cycles = boxes * (cost.prepare + moving_cycles(algorithm, box, splits)) +
                  rounds * kTaskCycles + std::max(multiplying, loading) +
                  kExposed * std::min(multiplying, loading) + cost.stalling * reloading;
  return tiling;
}

}  // namespace

Tiling choose_tiling(const Algorithm& algorithm, const PlanOptions& options) {
  const Extent largest = largest_box(algorithm);
  Extent box = largest;
  Tiling best = evaluate(algorithm, box, algorithm.cost(box), 1, 1, options.whole_model);
  const int workers =
      useful_workers(options.threads, best.cycles * (options.whole_model ? kModelEagerness : 1));
  const int64_t enough_boxes = volume(best.boxes) + int64_t{2} * workers;
  const int64_t most_splits = std::min<int64_t>(algorithm.panels().count(), workers);
  int64_t boxes = 0;
  const auto consider = [&](const Extent& box) {
    const BoxCost cost = algorithm.cost(box);
    for (int64_t splits = 1; splits <= most_splits; splits += std::max<int64_t>(splits / 4, 1)) {
      const Tiling tiling = evaluate(algorithm, box, cost, splits, workers, options.whole_model);
      if (tiling.cycles < best.cycles) best = tiling;
      boxes = volume(tiling.boxes);
    }
  };
  do {
    consider(box);
  } while (boxes < enough_boxes && shrink(algorithm, box));
  if (workers > 1 && !algorithm.problem().planar()) {
    consider(balanced(algorithm, largest, workers));
    box = upright(algorithm, workers);
    if (volume(box) <= kMostBoxPixels && algorithm.cache_share(box) <= 1) consider(box);
  }
  best.workers = static_cast<int>(std::min<int64_t>(best.workers, best.tasks()));
  return best;
}

}  // namespace fused_quant::convolution
