#include "ops/convolution/bands.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/tasks.h"

namespace fused_quant::convolution {
namespace {

constexpr int kPlanes = kRows - 1;         // The axis of the batch.
constexpr int64_t kBandBytes = 320 << 10;  // Of the depthwise layer's input.
// The processor's prefetcher follows a strip this far past a band. Left empty, so that it does not
// pull the next worker's band out of that core's cache.
constexpr int64_t kRowsFetchedAhead = 16;
// What a layer spends on having the workers meet, and on each byte that two of them share.
constexpr double kMeetingCycles = 4000;
constexpr double kCyclesPerSharedByte = 1.5;
// For each byte of a tensor that is too large to stay in cache.
constexpr double kCyclesPerSpilledByte = 0.05;

struct Rows {
  int64_t plane = -1;
  int64_t first = 0;
  int64_t end = 0;
};

// One side of the depthwise layer: a dense tensor with its channels innermost.
struct Image {
  Extent size;
  Extent strides;

  int64_t row_bytes() const { return strides[kRows]; }
  int64_t offset(const Rows& rows) const {
    return (rows.plane * size[kRows] + rows.first) * row_bytes();
  }
};

Image input_of(const Problem& problem) {
  const Extent size = problem.along(&Axis::input);
  return {size, dense_strides(size, problem.channels.inputs() * element_size(problem.input.dtype))};
}

Image output_of(const Problem& problem) {
  const Extent size = problem.along(&Axis::output);
  return {size,
          dense_strides(size, problem.channels.outputs() * element_size(problem.output.dtype))};
}

bool lies_as(const Image& image, const Extent& strides) {
  for (int axis = 0; axis < kAxes; ++axis) {
    if (image.size[axis] > 1 && strides[axis] != image.strides[axis]) return false;
  }
  return true;
}

// Whether a layer's outputs are as many as the image's pixels, all on one axis.
bool is_flat(const Problem& problem, const Image& image) {
  return problem.along(&Axis::output) == Extent{1, 1, 1, volume(image.size)};
}

bool writes(const Problem& problem, const Image& image) {
  const Image own = output_of(problem);
  return !problem.planar_output() && own.strides[kColumns] == image.strides[kColumns] &&
         (own.size == image.size || is_flat(problem, image)) &&
         lies_as(own, problem.along(&Axis::output_stride));
}

bool reads_densely(const Problem& problem) {
  return !problem.planar_input() && lies_as(input_of(problem), problem.along(&Axis::input_stride));
}

bool reads_each_pixel_alone(const Problem& problem, const Image& image) {
  return is_flat(problem, image) && problem.axes[kColumns].pointwise() && problem.taps() == 1 &&
         reads_densely(problem) && input_of(problem).strides[kColumns] == image.strides[kColumns];
}

// Those rows of the image, as a layer's outputs.
Box box_of(const Driver& layer, const Image& image, const Rows& rows) {
  const int64_t width = image.size[kColumns];
  if (is_flat(layer.problem(), image)) {
    return {{0, 0, 0, (rows.plane * image.size[kRows] + rows.first) * width},
            {1, 1, 1, (rows.end - rows.first) * width}};
  }
  return {{0, rows.plane, rows.first, 0}, {1, 1, rows.end - rows.first, width}};
}

// Where a whole tensor would start, if this band lay at `offset` in it. Layers address a band from
// there, and touch nothing outside it.
std::byte* origin_of(std::byte* band, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it lies outside the workspace.
  return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(band) - offset);
}

// The time of one worker that takes this share of a layer.
double cycles_for(const Driver& layer, double share) {
  return layer.tiling().cycles * layer.tiling().workers * share;
}

class Bands final : public Operation {
 public:
  FQ_PLANNING Bands(const Driver& producer, const Driver& depthwise)
      : layers_{producer, depthwise},
        rows_(depthwise.problem().axes[kRows]),
        wide_(input_of(depthwise.problem())),
        filtered_(output_of(depthwise.problem())) {
    const int64_t planes = wide_.size[kPlanes];
    const int64_t fitting = std::max<int64_t>(kBandBytes / wide_.row_bytes() / rows_.stride, 1);
    workers_ = std::max(producer.tiling().workers, depthwise.tiling().workers);
    bands_ = std::min(rows_.output,
                      round_up(ceil_div(rows_.output, fitting), ceil_div(workers_, planes)));
    workers_ = static_cast<int>(std::min<int64_t>(workers_, planes * bands_));
    lay_out();
  }

  // Whether it beats running the first two layers apart.
  FQ_PLANNING bool pays() const {
    const double shared =
        workers_ > wide_.size[kPlanes] ? static_cast<double>(rows_.window(1) - rows_.stride) : 0;
    const auto all_rows = static_cast<double>(wide_.size[kPlanes] * rows_.input);
    const auto row_bytes = static_cast<double>(wide_.row_bytes());
    const double spilled =
        all_rows * row_bytes / workers_ > kBandBytes ? all_rows * row_bytes / workers_ : 0;
    const double together =
        cycles_for(layers_[0],
                   busiest_share() + shared / 2 / all_rows * std::min(workers_ - 1, 2)) +
        cycles_for(layers_[1], busiest_share());
    const double apart =
        layers_[0].tiling().cycles + layers_[1].tiling().cycles + spilled * kCyclesPerSpilledByte +
        (workers_ > 1 ? kMeetingCycles + shared / 2 * row_bytes * kCyclesPerSharedByte : 0);
    return together < apart;
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    const Driver::Memory memory(arguments);
    for_each_task(threads, workers_, wide_.size[kPlanes] * bands_,
                  [this, memory, worker = Worker{}](int64_t task, int seat) mutable {
                    run_band(task, memory, memory.workspace + seat * worker_bytes_, worker);
                  });
    return {};
  }

  FQ_PLANNING std::shared_ptr<const Operation> followed_by(const Operation& next,
                                                           size_t position) const override {
    auto merged = std::make_shared<Bands>(*this);
    const Driver* layer = next.driver();
    if (layer == nullptr) {
      const std::optional<Driver> last = layers_.back().with_map(next, position);
      if (!last || inputs.size() + next.inputs.size() - 1 > Driver::kMostInputs) return nullptr;
      merged->layers_.back() = *last;
    } else {
      if (layers_.size() > 2 || layer->inputs.size() > 1 ||
          !writes(layers_[1].problem(), filtered_) ||
          !reads_each_pixel_alone(layer->problem(), filtered_) ||
          cycles_for(*layer, busiest_share()) > layer->tiling().cycles + kMeetingCycles) {
        return nullptr;
      }
      merged->layers_.push_back(*layer);
    }
    merged->lay_out();
    return merged;
  }

 private:
  // What a worker's share of the workspace holds from its last band.
  struct Worker {
    Rows wide;
    std::array<Extent, 3> sizes{};
  };

  double busiest_share() const {
    const int64_t planes = wide_.size[kPlanes];
    return static_cast<double>(ceil_div(planes * bands_, workers_) *
                               ceil_div(rows_.output, bands_)) /
           static_cast<double>(planes * rows_.output);
  }

  FQ_PLANNING void lay_out() {
    const int64_t height = ceil_div(rows_.output, bands_);
    WorkspaceLayout layout;
    layout.reserve(std::min(rows_.window(height), rows_.input) * wide_.row_bytes());
    filtered_band_ = layout.reserve(layers_.size() > 2 ? height * filtered_.row_bytes() : 0);
    inputs = {layers_[0].inputs[0]};
    kernel.clear();
    for (size_t i = 0; i < layers_.size(); ++i) {
      scratch_[i] = layout.reserve(layers_[i].worker_bytes());
      inputs.insert(inputs.end(), layers_[i].inputs.begin() + 1, layers_[i].inputs.end());
      kernel += (i > 0 ? " + " : "") + layers_[i].kernel;
    }
    outputs = layers_.back().outputs;
    if (workers_ > 1) layout.reserve(std::min(kRowsFetchedAhead * wide_.row_bytes(), kBandBytes));
    worker_bytes_ = layout.size();
    workspace_bytes = worker_bytes_ * workers_;
  }

  void run_band(int64_t task, const Driver::Memory& memory, std::byte* share,
                Worker& worker) const {
    const int64_t band = task % bands_;
    const Rows out{task / bands_, rows_.output * band / bands_, rows_.output * (band + 1) / bands_};
    const int64_t top = out.first * rows_.stride - rows_.before;
    const Rows wide{out.plane, std::clamp<int64_t>(top, 0, rows_.input),
                    std::clamp<int64_t>(top + rows_.window(out.end - out.first), 0, rows_.input)};
    // The rows that the last band shares with this one are moved up, and not made again.
    const Rows last = std::exchange(worker.wide, wide);
    Rows fresh = wide;
    if (last.plane == wide.plane && last.first <= wide.first && wide.first < last.end &&
        last.end <= wide.end) {
      fresh.first = last.end;
      std::memmove(share, share + (wide.first - last.first) * wide_.row_bytes(),
                   (last.end - wide.first) * wide_.row_bytes());
    }
    const std::array<std::byte*, 3> results = {
        origin_of(share, wide_.offset(wide)),
        layers_.size() > 2 ? origin_of(share + filtered_band_, filtered_.offset(out))
                           : memory.output,
        memory.output};
    auto further = memory.inputs.begin() + 1;
    for (size_t i = 0; i < layers_.size(); ++i) {
      Driver::Memory own = memory;
      if (i > 0) own.inputs[0] = results[i - 1];
      const auto count = std::ssize(layers_[i].inputs) - 1;
      std::copy_n(further, count, own.inputs.begin() + 1);
      further += count;
      own.output = results[i];
      own.workspace = share + scratch_[i];
      layers_[i].run_region(
          own, i == 0 ? box_of(layers_[0], wide_, fresh) : box_of(layers_[i], filtered_, out),
          worker.sizes[i]);
    }
  }

  std::vector<Driver> layers_;
  Axis rows_;       // The depthwise layer's.
  Image wide_;      // Its input.
  Image filtered_;  // Its output.
  int64_t bands_;   // In each plane.
  int workers_;
  // Places in each worker's share of the workspace, which the band of `wide_` starts.
  int64_t filtered_band_ = 0;
  std::array<int64_t, 3> scratch_{};
  int64_t worker_bytes_ = 0;
};

}  // namespace

FQ_PLANNING std::shared_ptr<const Operation> by_bands(const Driver& producer,
                                                      const Driver& depthwise) {
  const Problem& problem = depthwise.problem();
  const Image wide = input_of(problem);
  if (problem.channels.group_inputs != 1 || depthwise.inputs.size() > 1 ||
      problem.axes[kRows].kernel == 1 || wide.size[0] > 1 || !problem.axes[0].pointwise() ||
      !problem.axes[kPlanes].pointwise() || volume(wide.size) == 0 || !reads_densely(problem) ||
      !writes(producer.problem(), wide)) {
    return nullptr;
  }

  auto bands = std::make_shared<Bands>(producer, depthwise);
  return bands->pays() ? bands : nullptr;
}

}  // namespace fused_quant::convolution
