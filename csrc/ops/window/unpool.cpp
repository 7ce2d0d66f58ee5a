#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/tasks.h"
#include "fused_quant/pooling.h"
#include "ops/conversion.h"
#include "ops/window/planning.h"

namespace fused_quant {
namespace {

// The sizes or strides of [N?, C, H, W].
struct Nchw {
  Nchw(const Dims& values, int64_t absent)
      : n(values.size() == 4 ? values[0] : absent),
        c(values.end()[-3]),
        h(values.end()[-2]),
        w(values.end()[-1]) {}

  int64_t n, c, h, w;
};

// Input elements along a row, or along the channels of a pixel.
struct Run {
  int64_t n, c, h, w;
  int64_t length;
  bool along_channels;

  int64_t start(const Nchw& by) const { return n * by.n + c * by.c + h * by.h + w * by.w; }
  int64_t step(const Nchw& by) const { return along_channels ? by.c : by.w; }
};

class Unpool final : public Operation {
 public:
  // `clear` fills the output with real zero.
  Unpool(const Tensor& inp, const Tensor& indices, std::shared_ptr<const Operation> clear,
         int threads)
      : sizes_(inp.sizes, 1),
        source_(inp.strides, 0),
        positions_(indices.strides, 0),
        out_sizes_(clear->outputs[0].sizes, 1),
        destination_(clear->outputs[0].strides, 0),
        workers_(useful_workers(threads, 4 * static_cast<double>(inp.numel()))),
        group_(std::abs(destination_.c) == 1 ? std::min(sizes_.c, kCacheLine) : 1),
        groups_(ceil_div(sizes_.c, group_)),
        clear_(std::move(clear)) {
    inputs = {inp, indices};
    outputs = clear_->outputs;
    kernel = "max_unpool/portable";
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    const auto* indices = static_cast<const int64_t*>(arguments.inputs[1]);
    FQ_TRY(check_indices(indices, threads));
    FQ_TRY(clear_->run(arguments, threads));
    visit_unsigned(element_size(outputs[0].dtype), [&]<class T>(TypeTag<T>) {
      for_each_task(threads, workers_, sizes_.n * groups_, [&](int64_t task, int) {
        for_each_run(task, [&](const Run& run) {
          scatter(run, static_cast<const T*>(arguments.inputs[0]), indices,
                  static_cast<T*>(arguments.outputs[0]));
        });
      });
    });
    return {};
  }

 private:
  // Calls body(run) for one group of channels of one image. Each plane goes in order, so the last
  // of several equal indices wins.
  template <class Body>
  void for_each_run(int64_t task, const Body& body) const {
    const int64_t n = task / groups_;
    const int64_t c = task % groups_ * group_;
    for (int64_t h = 0; h < sizes_.h; ++h) {
      if (group_ == 1) {
        body(Run{n, c, h, 0, sizes_.w, false});
        continue;
      }
      for (int64_t w = 0; w < sizes_.w; ++w)
        body(Run{n, c, h, w, std::min(group_, sizes_.c - c), true});
    }
  }

  Status check_indices(const int64_t* indices, const Threads& threads) const {
    const auto positions = static_cast<uint64_t>(out_sizes_.h * out_sizes_.w);
    std::atomic<int64_t> bad_index = 0;
    for_each_task(threads, workers_, sizes_.n * groups_, [&](int64_t task, int) {
      for_each_run(task, [&](const Run& run) {
        const int64_t* first = indices + run.start(positions_);
        const int64_t step = run.step(positions_);
        for (int64_t i = 0; i < run.length; ++i) {
          // Negative indices count as very large.
          if (static_cast<uint64_t>(first[i * step]) >= positions) bad_index = first[i * step];
        }
      });
    });
    FQ_REQUIRE(bad_index == 0, "indices has ", bad_index.load(), ", but each plane of out has ",
               positions, " elements");
    return {};
  }

  template <class T>
  void scatter(Run run, const T* values, const int64_t* indices, T* out) const {
    const Nchw to = destination_;
    const int64_t width = out_sizes_.w;
    const int64_t row_gap = to.h - width * to.w;
    const int64_t value_step = run.step(source_);
    const int64_t index_step = run.step(positions_);
    const int64_t plane_step = run.along_channels ? to.c : 0;
    values += run.start(source_);
    indices += run.start(positions_);
    out += run.n * to.n + run.c * to.c;
    for (int64_t i = 0; i < run.length; ++i) {
      const int64_t index = indices[i * index_step];
      const int64_t gaps = row_gap == 0 ? 0 : index / width * row_gap;
      out[i * plane_step + index * to.w + gaps] = values[i * value_step];
    }
  }

  Nchw sizes_;
  Nchw source_;
  Nchw positions_;
  Nchw out_sizes_;
  Nchw destination_;
  int workers_;
  int64_t group_;
  int64_t groups_;
  std::shared_ptr<const Operation> clear_;
};

}  // namespace

Result<Plan> plan_max_unpool(const Operand& inp, const Tensor& indices, const Dims& output_size,
                             const Output& out, const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  FQ_ASSIGN(const CheckedOperand input, check_spatial_input(inp, 2));
  FQ_TRY(check_tensor("indices", indices));
  FQ_REQUIRE_AS(invalid_type, indices.dtype == DType::int64, "indices must be int64, got ",
                indices.dtype);
  FQ_REQUIRE(indices.sizes == inp.tensor.sizes, "indices has sizes ", indices.sizes,
             ", but inp has ", inp.tensor.sizes);
  FQ_ASSIGN(const Dims plane, check_per_axis("output_size", output_size, 2, 1));
  Dims sizes = inp.tensor.sizes;
  std::ranges::copy(plane, sizes.end() - 2);
  FQ_ASSIGN(const CheckedOperand output, check_output(out, sizes, is_channels_last(inp.tensor)));
  const Conversions conversions = Conversions::for_moving(input, output);
  FQ_ASSIGN(auto clear, make_constant_fill(0, conversions.output(), isa, options.threads));
  return conversions.around(std::make_shared<Unpool>(conversions.input().tensor, indices,
                                                     std::move(clear), options.threads),
                            isa, options.threads);
}

}  // namespace fused_quant
