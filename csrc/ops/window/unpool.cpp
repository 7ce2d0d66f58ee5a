#include <algorithm>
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
    FQ_TRY(check_indices(indices));
    FQ_TRY(clear_->run(arguments, threads));
    visit_unsigned(element_size(outputs[0].dtype), [&]<class T>(TypeTag<T>) {
      for_each_task(threads, workers_, sizes_.n * groups_, [&](int64_t task, int) {
        scatter(task, static_cast<const T*>(arguments.inputs[0]), indices,
                static_cast<T*>(arguments.outputs[0]));
      });
    });
    return {};
  }

 private:
  // Calls body(plane, pixel) for each element in one group of channels of one image; the two turn
  // strides into offsets. Each plane goes in order, so the last of several equal indices wins.
  template <class Body>
  void for_each_element(int64_t task, const Body& body) const {
    const Nchw sizes = sizes_;
    const int64_t n = task / groups_;
    const int64_t first = task % groups_ * group_;
    const int64_t end = std::min(first + group_, sizes.c);
    for (int64_t h = 0; h < sizes.h; ++h) {
      for (int64_t w = 0; w < sizes.w; ++w) {
        for (int64_t c = first; c < end; ++c) {
          body([=](const Nchw& by) { return n * by.n + c * by.c; },
               [=](const Nchw& by) { return h * by.h + w * by.w; });
        }
      }
    }
  }

  Status check_indices(const int64_t* indices) const {
    const auto positions = static_cast<uint64_t>(out_sizes_.h * out_sizes_.w);
    uint64_t largest = 0;  // Negative indices count as very large.
    for (int64_t task = 0; task < sizes_.n * groups_; ++task) {
      for_each_element(task, [&](auto plane, auto pixel) {
        largest = std::max<uint64_t>(largest, indices[plane(positions_) + pixel(positions_)]);
      });
    }
    FQ_REQUIRE(largest < positions, "indices has ", static_cast<int64_t>(largest),
               ", but each plane of out has ", positions, " elements");
    return {};
  }

  template <class T>
  void scatter(int64_t task, const T* values, const int64_t* indices, T* out) const {
    const int64_t width = out_sizes_.w;
    const int64_t row_gap = destination_.h - width * destination_.w;
    for_each_element(
        task, [=, from = source_, at = positions_, to = destination_](auto plane, auto pixel) {
          const int64_t index = indices[plane(at) + pixel(at)];
          const int64_t gaps = row_gap == 0 ? 0 : index / width * row_gap;
          out[plane(to) + index * to.w + gaps] = values[plane(from) + pixel(from)];
        });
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
